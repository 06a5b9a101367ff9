"""From a built-in name or a file, and command-line changes, to a checked experiment or bench."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import firmware_configs
from testbed.core import imports, plugins
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.reading import S, Table, merged, parse_assignment, read_toml, validate
from testbed.core.config.urls import WITH_LOGINS
from testbed.core.errors import InputError

_BUILTIN_FOLDER = Path(__file__).with_name("builtin")

Builtins = Mapping[str, Callable[[], Table]]


@dataclass(frozen=True)
class Layer:
    """Settings, and where they came from. Later layers win."""

    origin: str
    table: Table


def builtin_experiments() -> Builtins:
    return {name: partial(read_toml, path) for name, path in _files_in(_BUILTIN_FOLDER).items()}


def example_benches() -> dict[str, Path]:
    """Starting points for a lab. Their addresses are not the user's, so they only get copied."""
    return _files_in(Path(firmware_configs.__file__).with_name("benches"))


def builtin_benches() -> Builtins:
    return {name: partial(plugins.load, "benches", name) for name in plugins.names("benches")}


def assignments(texts: Sequence[str]) -> tuple[list[Layer], list[Layer]]:
    """``--set`` values for the experiment, and for the bench: those that start with ``bench.``."""
    experiment, bench = [], []
    for text in texts:
        table = parse_assignment(text)
        if isinstance(table.get("bench"), dict):
            bench.append(Layer(f"--set {text}", table["bench"]))
        elif table.keys() & (Bench.model_fields.keys() - Experiment.model_fields.keys()):
            raise InputError(f"--set {text}: that is the bench's setting; write --set bench.{text}")
        else:
            experiment.append(Layer(f"--set {text}", table))
    return experiment, bench


def load_experiment(source: str | Experiment, changes: Sequence[Layer] = ()) -> Experiment:
    layers = [*_layers("experiment", source, builtin_experiments()), *changes]
    experiment = _resolve(Experiment, layers)
    _require_plugin(layers, "scheme", "schemes", experiment.scheme)
    folder_of = partial(_folder_of, source, layers)
    anchored = {
        "scheme": imports.anchored(experiment.scheme, folder_of("scheme")),
        "data": experiment.data.resolved(partial(folder_of, "data")),
        "learning": experiment.learning.resolved(partial(folder_of, "learning")),
    }
    return experiment.model_copy(update=anchored)


def load_bench(source: str | Bench, changes: Sequence[Layer] = ()) -> Bench:
    layers = [*_layers("bench", source, builtin_benches()), *changes]
    bench = _resolve(Bench, layers)
    _require_plugin(layers, "backend", "backends", bench.backend)

    def with_driver(key: str, group: plugins.Group, spec: Any) -> Any:
        _require_plugin(layers, key, group, spec.driver)
        driver = imports.anchored(spec.driver, _folder_of(source, layers, key, "driver"))
        return spec.model_copy(update={"driver": driver})

    anchored = {
        "server": bench.server and with_driver("server", "drivers", bench.server),
        "radios": tuple(with_driver("radios", "drivers", spec) for spec in bench.radios),
        "stage": with_driver("stage", "stages", bench.stage),
    }
    if keys := bench.control.keys:
        folder = (_folder_of(source, layers, "control", "keys") / Path(keys).expanduser()).resolve()
        anchored["control"] = bench.control.model_copy(update={"keys": str(folder)})
    return bench.model_copy(update=anchored)


def _folder_of(source: object, layers: Sequence[Layer], *location: str) -> Path:
    """A path in a file starts from that file's folder, and any other from the current one."""
    origin = _origin(layers, location)
    return Path(origin).parent if origin == source else Path()


def _files_in(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.glob("*.toml"), key=lambda path: path.stem)
    return {path.stem: path for path in paths}


def _layers(kind: str, source: str | Experiment | Bench, builtins: Builtins) -> list[Layer]:
    if not isinstance(source, str):
        return [Layer(f"the {kind} '{source.name}'", source.model_dump(context=WITH_LOGINS))]
    if source.lower() in builtins:
        table = dict(builtins[source.lower()]())
    elif Path(source).exists() or Path(source).suffix or "/" in source:
        table = {"name": Path(source).stem} | read_toml(Path(source))
    else:
        remedy = plugins.suggest(source, builtins)
        raise InputError(f"'{source}' is neither a file nor a built-in {kind}; {remedy}")
    base = table.pop("base", None)
    if base is None:
        return [Layer(source, table)]
    if str(base).lower() not in builtins:
        raise InputError(
            f"{source}: base must be a built-in {kind}; {plugins.suggest(str(base), builtins)}"
        )
    return [*_layers(kind, base, builtins), Layer(source, table)]


def _resolve(schema: type[S], layers: Sequence[Layer]) -> S:
    table: Table = {}
    for layer in layers:
        table = merged(table, layer.table)
    return validate(schema, table, partial(_origin, layers))


def _origin(layers: Sequence[Layer], location: Sequence[Any]) -> str:
    """The last layer that reaches deepest into this location."""

    def depth(layer: Layer) -> int:
        value: Any = layer.table
        for reached, part in enumerate(location):
            if not isinstance(value, dict) or part not in value:
                return reached
            value = value[part]
        return len(location)

    if not location:
        return " with ".join(layer.origin for layer in layers)
    return max(reversed(layers), key=depth).origin


def _require_plugin(layers: Sequence[Layer], key: str, group: plugins.Group, name: str) -> None:
    if not imports.is_reference(name) and not plugins.exists(group, name):
        remedy = plugins.suggest(name, plugins.names(group))
        raise InputError(f"{_origin(layers, [key])}: {key}: '{name}' is unknown; {remedy}")
