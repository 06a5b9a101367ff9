"""Settings that the user gave and that nothing reads. Varying one would show "no difference"."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from testbed.core.config.array import AntennaArray
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.given import IN_A_FILE, RECORDED, Origin
from testbed.core.errors import InputError
from testbed.plugins.options import OPTION_TABLES
from testbed.settings import catalog
from testbed.settings.readers import Condition, Use, conditions

Case = tuple[Experiment, Bench]
_MOST_CAUSES = 3


class _Finding(NamedTuple):
    key: str
    cause: str | None
    problem: str | None


def require_read(cases: Sequence[Case], use: Use = "run", varied: Collection[str] = ()) -> None:
    """Refuse a setting that none of these cases reads, such as the points of a sweep."""
    problems: dict[str, dict[str | None, str | None]] = defaultdict(dict)
    for case in cases:
        for key, cause, problem in _findings(*case, use, varied):
            problems[key].setdefault(cause, problem)
    unread = ([*own.values()][:_MOST_CAUSES] for own in problems.values() if None not in own)
    if found := [str(problem) for own in unread for problem in own]:
        raise InputError("\n".join(found))


def _findings(
    experiment: Experiment, bench: Bench, use: Use, varied: Collection[str]
) -> Iterator[_Finding]:
    origins = experiment.given.origins | {
        f"bench.{key}": origin for key, origin in bench.given.origins.items()
    }
    unmet = [one for one in conditions(experiment, bench, use) if not one.met]
    for key, origin in origins.items():
        causes = [one for one in unmet if _within(key, one.keys)]
        replaced = origin.rank > IN_A_FILE and any(one.even_the_default for one in causes)
        value = _value(experiment, bench, key)
        if origin.rank == RECORDED or (_is_stock(key, value, origin) and not replaced):
            continue
        causes = [one for one in causes if not one.only_if_varied or _within(key, varied)]
        cause = next((one for one in causes if not _overruled(key, origins, one)), None)
        name = key if origin.rank > IN_A_FILE else key.removeprefix("bench.")
        said = cause and f"{origin.where}: {name} has no effect {cause.unless}; remove it"
        yield _Finding(key, cause and cause.unless, said)


def _overruled(key: str, origins: dict[str, Origin], condition: Condition) -> bool:
    """A later change may switch off what a file sets up, and a file serves many runs: an
    experiment's suits any bench, and a bench's any experiment."""
    rank = origins[key].rank
    for switch in condition.switches:
        if switch.startswith("bench.") != key.startswith("bench.") or not switch:
            if rank == IN_A_FILE:
                return True
        elif switch in origins and origins[switch].rank > rank:
            return True
    return False


def _is_stock(key: str, value: Any, origin: Origin) -> bool:
    """Files that ``testbed init`` writes spell out every default, and a built-in's values."""
    if key.partition(".")[0] in OPTION_TABLES:
        return False
    default, *built_in = _stock_cases()
    cases = [default, *built_in] if origin.rank == IN_A_FILE else [default]
    return any(_value(*case, key) == value for case in cases)


@cache
def _stock_cases() -> list[Case]:
    default = Experiment(array=AntennaArray()), Bench()
    experiments = map(catalog.load_experiment, catalog.builtin_experiments())
    benches = map(catalog.load_bench, catalog.builtin_benches())
    return [
        default,
        *((experiment, default[1]) for experiment in experiments),
        *((default[0], bench) for bench in benches),
    ]


def _value(experiment: Experiment, bench: Bench, key: str) -> Any:
    value: Any = bench if key.startswith("bench.") else experiment
    for part in key.removeprefix("bench.").split("."):
        value = getattr(value, part, None)
    return value


def _within(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)
