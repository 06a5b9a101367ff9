"""Flower's own ``Client`` and ``ClientApp``, called as its runtime calls them, without a server."""

import time
from collections.abc import Mapping
from typing import Any

from flwr.app import (
    DEFAULT_TTL,
    Array,
    ArrayRecord,
    ConfigRecord,
    Context,
    Message,
    MessageType,
    Metadata,
    RecordDict,
)
from flwr.client import Client as FlowerClient
from flwr.clientapp import ClientApp
from flwr.common import (
    Code,
    EvaluateIns,
    EvaluateRes,
    FitIns,
    FitRes,
    GetParametersIns,
    GetParametersRes,
    MessageTypeLegacy,
    Status,
    ndarrays_to_parameters,
    parameters_to_ndarrays,
)
from flwr.compat.common import recorddict_compat as records

from testbed.core.errors import InputError
from testbed.learning.clients.interface import NOT_EVALUATED, SETTING, Arrays, Client, Config

_EXAMPLES = "num-examples"
_LOSSES = ("eval_loss", "loss", "test_loss", "val_loss")
_RUN_ID, _SERVER_ID, _FIRST_NODE_ID = 1, 1, 2


def is_app(named: Any) -> bool:
    return isinstance(named, ClientApp)


def of_client(made: Any) -> Client | None:
    return _Serialised(made) if isinstance(made, FlowerClient) else None


def of_app(app: ClientApp, device: int, devices: int, options: Config) -> Client:
    node_config: dict[str, Any] = {"partition-id": device, "num-partitions": devices}
    context = Context(_RUN_ID, _FIRST_NODE_ID + device, node_config, RecordDict(), dict(options))
    # Flower has no public way to ask which kind an app is, or what it has registered.
    if app._call:
        return _Serialised(_ClientOfApp(_Node(app, context)))
    return _ByMessages(_Node(app, context), "evaluate.default" in app._registered_funcs)


def as_arrays(given: Any) -> Any:
    """An ``ArrayRecord``'s by name. Anything else stays as it is."""
    if isinstance(given, ArrayRecord):
        return {name: array.numpy() for name, array in given.items()}
    return given


class _Node:
    """An app with its context, whose ``state`` lasts from one message to the next."""

    def __init__(self, app: ClientApp, context: Context) -> None:
        self._app = app
        self._context = context

    def ask(self, kind: str, content: RecordDict, config: Mapping[str, Any]) -> RecordDict:
        group, node = str(config.get("server-round", 0)), self._context.node_id
        about = Metadata(_RUN_ID, "", _SERVER_ID, node, "", group, time.time(), DEFAULT_TTL, kind)
        reply = self._app(Message(content=content, metadata=about), self._context)  # type: ignore[call-overload]
        if not isinstance(reply, Message):
            raise InputError(
                f"{SETTING}: the app's {kind} returned {type(reply).__name__}; "
                "return Message(content, reply_to=message)"
            )
        if reply.has_error():
            raise InputError(f"{SETTING}: the app's {kind} failed: {reply.error.reason!s:.300}")
        return reply.content


class _ClientOfApp(FlowerClient):
    """Through the app and not its ``client_fn``, so that its mods and its lifespan run."""

    def __init__(self, node: _Node) -> None:
        self._node = node

    def get_parameters(self, ins: GetParametersIns) -> GetParametersRes:
        content = records.getparametersins_to_recorddict(ins)
        reply = self._node.ask(MessageTypeLegacy.GET_PARAMETERS, content, ins.config)
        return records.recorddict_to_getparametersres(reply, keep_input=True)

    def fit(self, ins: FitIns) -> FitRes:
        content = records.fitins_to_recorddict(ins, keep_input=True)
        reply = self._node.ask(MessageType.TRAIN, content, ins.config)
        return records.recorddict_to_fitres(reply, keep_input=True)

    def evaluate(self, ins: EvaluateIns) -> EvaluateRes:
        content = records.evaluateins_to_recorddict(ins, keep_input=True)
        reply = self._node.ask(MessageType.EVALUATE, content, ins.config)
        return records.recorddict_to_evaluateres(reply)


class _Serialised:
    def __init__(self, client: FlowerClient) -> None:
        self._client = client

    def get_parameters(self, config: Config) -> Any:
        answer = self._client.get_parameters(GetParametersIns(dict(config)))
        if answer.status.code == Code.GET_PARAMETERS_NOT_IMPLEMENTED:
            return []
        _require_success("get_parameters", answer.status)
        return parameters_to_ndarrays(answer.parameters)

    def fit(self, arrays: Arrays, config: Config) -> Any:
        parameters = ndarrays_to_parameters(list(arrays.values()))
        answer = self._client.fit(FitIns(parameters, dict(config)))
        _require_success("fit", answer.status)
        return parameters_to_ndarrays(answer.parameters), answer.num_examples, answer.metrics

    def evaluate(self, arrays: Arrays, config: Config) -> Any:
        parameters = ndarrays_to_parameters(list(arrays.values()))
        answer = self._client.evaluate(EvaluateIns(parameters, dict(config)))
        if answer.status.code == Code.EVALUATE_NOT_IMPLEMENTED:
            return NOT_EVALUATED
        _require_success("evaluate", answer.status)
        return answer.loss, answer.num_examples, answer.metrics


class _ByMessages:
    """The Message API, with the keys that Flower's ``FedAvg`` has by default."""

    def __init__(self, node: _Node, evaluates: bool) -> None:
        self._node = node
        self._evaluates = evaluates

    def get_parameters(self, config: Config) -> Any:
        return []

    def fit(self, arrays: Arrays, config: Config) -> Any:
        reply, examples, metrics = self._ask(MessageType.TRAIN, arrays, config)
        if len(trained := list(reply.array_records.values())) != 1:
            raise InputError(
                f"{SETTING}: the app's train returned {len(trained)} ArrayRecords; return one"
            )
        return as_arrays(trained[0]), examples, metrics

    def evaluate(self, arrays: Arrays, config: Config) -> Any:
        if not self._evaluates:
            return NOT_EVALUATED
        _, examples, metrics = self._ask(MessageType.EVALUATE, arrays, config)
        name = next((name for name in _LOSSES if name in metrics), None)
        return name and metrics.pop(name), examples, metrics

    def _ask(
        self, kind: str, arrays: Arrays, config: Config
    ) -> tuple[RecordDict, Any, dict[str, Any]]:
        model = ArrayRecord({name: Array(values) for name, values in arrays.items()})
        content = RecordDict({"arrays": model, "config": ConfigRecord(dict(config))})
        reply = self._node.ask(kind, content, config)
        metrics = {
            key: one for table in reply.metric_records.values() for key, one in table.items()
        }
        if _EXAMPLES not in metrics:
            raise InputError(
                f"{SETTING}: the app's {kind} returned no '{_EXAMPLES}'; add it to its MetricRecord"
            )
        return reply, metrics.pop(_EXAMPLES), metrics


def _require_success(method: str, status: Status) -> None:
    if status.code != Code.OK:
        raise InputError(f"{SETTING}: {method} failed: {status.message:.300}")
