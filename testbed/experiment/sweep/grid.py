"""From ``--vary`` and ``--seeds`` to checked points, in the order in which they run."""

import hashlib
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.parsing import parse_values
from testbed.core.config.reading import as_typed, nested, validate
from testbed.core.config.urls import WITH_LOGINS, without_logins
from testbed.core.errors import Infeasible, InputError
from testbed.core.run_config import RunConfig
from testbed.settings.catalog import Layer, assignments, load_bench, load_experiment
from testbed.settings.unread import require_read

MAX_POINTS = 10_000
NONE_FEASIBLE = "no point of the sweep is feasible"


@dataclass(frozen=True)
class Point:
    experiment: Experiment
    bench: Bench
    varied: dict[str, Any]
    stored_name: str | None = None

    @cached_property
    def settings(self) -> str:
        """All that a worker needs to run it, as JSON."""
        return self._dumped(WITH_LOGINS, bench_source=self.bench.given.source)

    @cached_property
    def identity(self) -> str:
        return self._dumped(None)

    @cached_property
    def name(self) -> str:
        """Its folder's: readable, and the same only for the same settings."""
        return self.stored_name or _name(self.varied, self.experiment.seed, self.identity)

    @property
    def columns(self) -> dict[str, Any]:
        experiment = self.experiment
        always = {"name": experiment.name, "bench": self.bench.name, "scheme": experiment.scheme}
        return always | self.varied | {"seed": experiment.seed, "rounds": experiment.rounds}

    @property
    def snr_db(self) -> float | None:
        """As far as it is known without opening the channel."""
        asked_db = self.experiment.link.snr_db
        if asked_db is None and not self.experiment.channel.by_formula:
            return None
        return RunConfig(self.experiment, self.bench, 1, asked_snr_db=asked_db).snr_db

    @property
    def needs_the_bench_to_itself(self) -> bool:
        bench = self.bench
        simulated = bench.backend in ("ideal", "sim") and bench.stage.simulated
        return not simulated or bench.control.port != 0

    def _dumped(self, context: Any, **more: str) -> str:
        both = {"experiment": self.experiment, "bench": self.bench}
        return json.dumps(
            {key: part.model_dump(mode="json", context=context) for key, part in both.items()}
            | more
        )


@dataclass(frozen=True)
class Impossible:
    """A point whose settings contradict each other. It has a row in the table, and never runs."""

    varied: dict[str, Any]
    seed: int
    reason: str
    shared: dict[str, Any]
    """The columns in which the points that can run are all alike."""

    @property
    def snr_db(self) -> float | None:
        asked_db = self.varied.get("link.snr_db")
        return float(asked_db) if isinstance(asked_db, int | float) else None

    @property
    def identity(self) -> str:
        return json.dumps([self.varied, self.seed], default=str, sort_keys=True)

    @property
    def name(self) -> str:
        return _name(self.varied, self.seed, self.identity)

    @property
    def columns(self) -> dict[str, Any]:
        return self.shared | self.varied | {"seed": self.seed}


def plan_points(
    experiment: str, bench: str, settings: Sequence[str], vary: Sequence[str], seeds: int | None
) -> list[Point | Impossible]:
    """Every combination of the varied values, for every seed. All are checked before any runs."""
    axes: dict[str, list[Any]] = {}
    for text in vary:
        key, values = _axis(text)
        if key in axes or (key == "seed" and seeds):
            origin = as_typed("--vary", text)
            remedy = "give all its values once" if key in axes else "leave out --seeds"
            raise InputError(f"{origin}: {key} is varied twice; {remedy}")
        axes[key] = values
    size = math.prod(map(len, axes.values())) * (seeds or 1)
    if size > MAX_POINTS:
        raise InputError(f"the sweep has {size:,} points; split it into {MAX_POINTS:,} or fewer")
    listed = axes.pop("seed", None)
    chosen = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    variants = [_variant(experiment, bench, settings, one) for one in chosen]
    possible = [variant for variant in variants if isinstance(variant, Point)]
    _require_right_values(chosen, variants)
    require_read([(variant.experiment, variant.bench) for variant in possible], varied=axes)
    first, shared = possible[0].experiment.seed, _shared_columns(possible)
    points: list[Point | Impossible] = []
    for block, seed in enumerate(listed or range(first, first + (seeds or 1))):
        checked = validate(Experiment, {"seed": seed}, lambda _: "--vary" if listed else "--seeds")
        for turn in turns(len(possible), block):
            variant = possible[turn]
            seeded = variant.experiment.model_copy(update={"seed": checked.seed})
            points.append(Point(seeded, variant.bench, variant.varied))
        points += [
            Impossible(_cells(values), checked.seed, f"its settings conflict: {error}", shared)
            for values, error in zip(chosen, variants, strict=True)
            if isinstance(error, InputError)
        ]
    if len({point.identity for point in points}) < len(points):
        raise InputError("--vary: two of the values mean the same; give each once")
    return points


def turns(variants: int, block: int) -> list[int]:
    """The order of the variants for one seed: ABC, CBA, BCA, ACB, ...

    Over each pair of seeds all have the same mean place in time, which cancels a steady drift,
    and from pair to pair they change places.
    """
    order = [(block // 2 + place) % variants for place in range(variants)]
    return order[::-1] if block % 2 else order


def _axis(text: str) -> tuple[str, list[Any]]:
    key, _, raw = (part.strip() for part in text.partition("="))
    origin = as_typed("--vary", text)
    values = parse_values(raw, origin)
    if not key or not values or "" in values:
        raise InputError(f"{origin}: write it as KEY=A,B,..., such as scheme=vanilla,zero-bias")
    if re.fullmatch(r"-?[\d.]+(:-?[\d.]+)+", raw):
        raise InputError(f"{origin}: there are no ranges; list the values with commas, as 0,10,20")
    return key, values


def _require_right_values(
    chosen: Sequence[dict[str, Any]], variants: Sequence[Point | InputError]
) -> None:
    """A combination is merely infeasible if its settings conflict, or if each of its values works
    in another. Any other error is a mistake, such as a misspelt name."""
    outcomes = list(zip(chosen, variants, strict=True))
    working = {
        repr(pair) for values, one in outcomes if isinstance(one, Point) for pair in values.items()
    }
    for values, one in outcomes:
        if isinstance(one, Point | Infeasible):
            continue
        if not working or not working.issuperset(map(repr, values.items())):
            raise one
    if not any(isinstance(one, Point) for one in variants):
        raise InputError(f"{NONE_FEASIBLE}: {variants[0]}")


def _shared_columns(points: Sequence[Point]) -> dict[str, Any]:
    first, *others = (point.columns for point in points)
    return {
        key: value if all(other[key] == value for other in others) else None
        for key, value in first.items()
    }


def _name(varied: dict[str, Any], seed: int, identity: str) -> str:
    values = " ".join(map(str, varied.values()))
    words = re.sub(r"[^A-Za-z0-9.]+", "-", re.sub(r"(^|(?<= ))-(?=\d)", "minus", values))
    digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
    return f"{words[:60]}-seed{seed}-{digest}".lstrip("-.")


def _variant(
    experiment: str, bench: str, settings: Sequence[str], chosen: dict[str, Any]
) -> Point | InputError:
    changes, bench_changes = assignments(settings)
    for key, value in chosen.items():
        if key == "bench":
            bench = str(value)
            continue
        origin, parts = as_typed("--vary", f"{key}={value}"), key.split(".")
        if parts[0] in Bench.model_fields.keys() - Experiment.model_fields.keys():
            raise InputError(f"{origin}: that is the bench's setting; write --vary bench.{key}")
        table = nested(key, value)
        if parts[0] == "bench":
            bench_changes.append(Layer(origin, table["bench"]))
        else:
            changes.append(Layer(origin, table))
    try:
        loaded_bench = load_bench(bench, bench_changes)
        return Point(load_experiment(experiment, changes), loaded_bench, _cells(chosen))
    except InputError as error:
        return error


def _cells(chosen: dict[str, Any]) -> dict[str, Any]:
    cells = {
        key: json.dumps(value, default=str) if isinstance(value, list | dict) else value
        for key, value in chosen.items()
    }
    return cells | {key: without_logins(one) for key, one in cells.items() if isinstance(one, str)}
