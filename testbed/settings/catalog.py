"""From a built-in name or a file, and command-line changes, to a checked experiment or bench."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import firmware_configs
from testbed import plugins
from testbed.core.config import references
from testbed.core.config.array import AntennaArray
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.fields import Section
from testbed.core.config.given import IN_A_FILE, RECORDED, Given, Origin
from testbed.core.config.parsing import require_shallow
from testbed.core.config.reading import (
    S,
    Table,
    as_typed,
    merged,
    parse_assignment,
    read_toml,
    validate,
)
from testbed.core.config.references import is_reference
from testbed.core.config.urls import WITH_LOGINS
from testbed.core.errors import InputError, suggest
from testbed.plugins.options import OPTION_TABLES
from testbed.settings.options import with_options
from testbed.settings.own_task import for_its_own_task

_BUILTIN_FOLDER = Path(__file__).with_name("builtin")

Builtins = Mapping[str, Callable[[], Table]]


@dataclass(frozen=True)
class Layer:
    """Settings, and where they came from. Later layers win."""

    origin: str
    table: Table
    built_in: bool = False

    def __post_init__(self) -> None:
        require_shallow(self.table, self.origin)


def builtin_experiments() -> Builtins:
    return {name: partial(read_toml, path) for name, path in _files_in(_BUILTIN_FOLDER).items()}


def example_benches() -> dict[str, Path]:
    """Starting points for a lab. Their addresses are not the user's, so they only get copied."""
    return _files_in(Path(firmware_configs.__file__).with_name("benches"))


@cache
def builtin_benches() -> Builtins:
    """Listing reads every installed package, and a sweep asks for each of its points."""
    return {name: partial(plugins.load, "benches", name) for name in plugins.names("benches")}


def assignments(texts: Sequence[str]) -> tuple[list[Layer], list[Layer]]:
    """``--set`` values for the experiment, and for the bench: those that start with ``bench.``."""
    experiment, bench = [], []
    for text in texts:
        table, origin = parse_assignment(text), as_typed("--set", text)
        if isinstance(table.get("bench"), dict):
            bench.append(Layer(origin, table["bench"]))
        elif table.keys() & (Bench.model_fields.keys() - Experiment.model_fields.keys()):
            again = as_typed("--set", f"bench.{text}")
            raise InputError(f"{origin}: that is the bench's setting; write {again}")
        else:
            experiment.append(Layer(origin, table))
    return experiment, bench


def load_experiment(source: str | Experiment, changes: Sequence[Layer] = ()) -> Experiment:
    layers = [*(own := _layers("experiment", source, builtin_experiments())), *changes]
    experiment = _resolve(Experiment, layers)
    _require_one_array(experiment, layers)
    with_array = experiment.model_copy(update={"array": experiment.array or AntennaArray()})
    experiment.note(_given(with_array, source, own, changes))
    _require_plugin(layers, "scheme", "schemes", experiment.scheme)
    _require_plugin(layers, "learning.task", "tasks", experiment.learning.task)
    _require_plugin(layers, "channel.fading", "channels", experiment.channel.fading)
    folder_of = partial(_folder_of, source, layers)
    anchored = {
        "scheme": references.anchored(experiment.scheme, folder_of("scheme")),
        "data": experiment.data.resolved(partial(folder_of, "data")),
        "channel": experiment.channel.resolved(partial(folder_of, "channel")),
        "learning": experiment.learning.resolved(partial(folder_of, "learning")),
        "array": experiment.array and experiment.array.resolved(partial(folder_of, "array")),
    }
    beneath = [layer for layer in own if layer.built_in or not isinstance(source, str)]
    models = (layer.table.get("learning", {}).get("model") for layer in reversed(beneath))
    model = next(filter(None, models), "softmax")
    experiment = for_its_own_task(experiment.model_copy(update=anchored), model)
    scheme = _scheme_of(source, own) if changes else experiment.scheme
    return with_options(experiment, scheme, _merged(changes), partial(_origin, layers))


def _require_one_array(experiment: Experiment, layers: Sequence[Layer]) -> None:
    """``link.server_antennas`` replaces what an earlier layer says, and no later one may differ."""
    if not (count := experiment.link.server_antennas):
        return
    for layer in reversed(layers):
        array = layer.table.get("array")
        for key, value in (("antennas", count), ("movable", False)):
            if isinstance(array, dict) and array.get(key, value) != value:
                raise InputError(
                    f"{layer.origin}: array.{key} contradicts link.server_antennas = {count}, "
                    "which stands for that many fixed antennas; remove one of the two"
                )
        if "server_antennas" in layer.table.get("link", {}):
            return


def _scheme_of(source: str | Experiment, own: Sequence[Layer]) -> str:
    named = {key: value for key, value in _merged(own).items() if key == "scheme"}
    scheme = validate(Experiment, named, partial(_origin, own)).scheme
    return references.anchored(scheme, _folder_of(source, own, "scheme"))


def load_bench(source: str | Bench, changes: Sequence[Layer] = ()) -> Bench:
    layers = [*(own := _layers("bench", source, builtin_benches())), *changes]
    bench = _resolve(Bench, layers)
    bench.note(_given(bench, source, own, changes))
    _require_plugin(layers, "backend", "backends", bench.backend)

    def with_driver(key: str, group: plugins.Group, spec: Any) -> Any:
        _require_plugin(layers, key, group, spec.driver)
        driver = references.anchored(spec.driver, _folder_of(source, layers, key, "driver"))
        return spec.model_copy(update={"driver": driver})

    anchored = {
        "server": bench.server and with_driver("server", "drivers", bench.server),
        "radios": tuple(with_driver("radios", "drivers", spec) for spec in bench.radios),
        "stage": with_driver("stage", "stages", bench.stage),
    }
    if keys := bench.control.keys:
        folder = (_folder_of(source, layers, "control", "keys") / Path(keys).expanduser()).resolve()
        anchored["control"] = bench.control.model_copy(update={"keys": str(folder)})
    # A run's record has the folder as the run used it.
    if (origin := bench.given.origins.get("calibration.folder")) and origin.rank != RECORDED:
        start = _folder_of(source, layers, "calibration", "folder")
        anchored["calibration"] = bench.calibration.anchored(start)
    return bench.model_copy(update=anchored)


def _given(
    document: Section, source: str | Section, own: Sequence[Layer], changes: Sequence[Layer]
) -> Given:
    if isinstance(source, Section) and source.given.source:
        name, origins = source.given.source, dict(source.given.origins)
    else:
        *_, last = own
        is_file = isinstance(source, str) and not last.built_in
        name = str(Path(last.origin).resolve()) if is_file else last.origin.lower()
        recorded = is_file and Path(name).with_name("run.json").is_file()
        table = last.table if isinstance(source, str) else _set_in(source)
        origin = Origin(last.origin, RECORDED if recorded else IN_A_FILE)
        origins = dict.fromkeys(() if last.built_in else _keys(document, table), origin)
    rank = max([IN_A_FILE, *(origin.rank for origin in origins.values())]) + 1
    for layer in changes:
        origins |= dict.fromkeys(_keys(document, layer.table), Origin(layer.origin, rank))
    built_ins = [layer.origin.lower() for layer in own if layer.built_in]
    return Given(name, origins, built_in=built_ins[-1] if built_ins else None)


def _set_in(section: Section) -> Table:
    return section.model_dump(exclude_unset=True, warnings=False)


def _keys(section: Section, table: Table) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(inner := getattr(section, key, None), Section) and isinstance(value, dict):
            yield from (f"{key}.{rest}" for rest in _keys(inner, value))
        elif key in OPTION_TABLES and isinstance(value, dict):
            yield from (f"{key}.{name}" for name in value)
        else:
            yield key


def _folder_of(source: object, layers: Sequence[Layer], *location: str) -> Path:
    """A path in a file starts from that file's folder, and any other from the current one."""
    origin = _origin(layers, location)
    return Path(origin).parent if origin == source else Path()


def _files_in(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.glob("*.toml"), key=lambda path: path.stem)
    return {path.stem: path for path in paths}


def _layers(kind: str, source: str | Experiment | Bench, builtins: Builtins) -> list[Layer]:
    if not isinstance(source, str):
        return [
            Layer(
                f"the {kind} '{source.name}'",
                source.model_dump(context=WITH_LOGINS, warnings=False),
            )
        ]
    if source.lower() in builtins:
        table, built_in = dict(builtins[source.lower()]()), True
    elif Path(source).exists() or Path(source).suffix or "/" in source:
        name = os.fsencode(Path(source).stem).decode(errors="replace")
        table, built_in = {"name": name} | read_toml(Path(source)), False
    else:
        remedy = suggest(source, builtins)
        raise InputError(f"'{source}' is neither a file nor a built-in {kind}; {remedy}")
    base = table.pop("base", None)
    if base is None:
        return [Layer(source, table, built_in)]
    if str(base).lower() not in builtins:
        raise InputError(
            f"{source}: base must be a built-in {kind}; {suggest(str(base), builtins)}"
        )
    return [*_layers(kind, base, builtins), Layer(source, table, built_in)]


def _resolve(schema: type[S], layers: Sequence[Layer]) -> S:
    return validate(schema, _merged(layers), partial(_origin, layers))


def _merged(layers: Sequence[Layer]) -> Table:
    table: Table = {}
    for layer in layers:
        table = merged(table, layer.table)
    return table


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
    if not is_reference(name) and not plugins.exists(group, name):
        remedy = suggest(name, plugins.names(group))
        raise InputError(f"{_origin(layers, key.split('.'))}: {key}: '{name}' is unknown; {remedy}")
