"""From a report to a twin: its tables, and the text of its file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from textwrap import wrap
from typing import Any

from testbed.core.config.bench import Bench, Modem
from testbed.core.config.fields import FORMAT_VERSION, Section
from testbed.core.config.simulation import SimulatedRadio, Simulation
from testbed.core.config.writing import inline_toml
from testbed.core.errors import one_line
from testbed.tools.twin import front_ends, loop, oscillators
from testbed.tools.twin.echoes import echoes
from testbed.tools.twin.entries import Entry, Source
from testbed.tools.twin.report import Report

_WIDTH = 98
_LONGEST_NAME = 150
_RADIOS = "simulation.radios"


@dataclass(frozen=True)
class Table:
    path: str
    entries: list[Entry]

    @classmethod
    def of(cls, path: str, schema: type[Section], *parts: Iterable[Entry]) -> "Table":
        return cls(path, [entry.within(schema) for part in parts for entry in part])


@dataclass(frozen=True)
class Twin:
    report: Report
    tables: list[Table]

    @classmethod
    def of(cls, report: Report) -> "Twin":
        server = Table.of(
            "simulation.server",
            SimulatedRadio,
            front_ends.of_the_server(report),
            oscillators.of_a_radio(report, report.server),
        )
        radios = [
            Table.of(
                _RADIOS,
                SimulatedRadio,
                front_ends.of_a_device(report, radio),
                oscillators.of_a_radio(report, radio),
            )
            for radio in report.radios
        ]
        paths = echoes(report)
        delays = [e.value or 0 for one in radios for e in one.entries if e.key == "delay_samples"]
        ahead_s = 2 * max(Simulation().max_delay_samples, *delays) / report.server.sample_rate_hz
        ahead_s += max((echo["delay_s"] for echo in paths.value or ()), default=0.0)
        simulation = Table.of(
            "simulation",
            Simulation,
            loop.of_the_radios(report),
            loop.of_the_loop(report, ahead_s),
            oscillators.of_all(report),
            [paths],
        )
        changed = report.modem.model_dump(mode="json", exclude_defaults=True)
        modem = Table.of("modem", Modem, (Entry(*pair, "declared") for pair in changed.items()))
        bench = Table.of("", Bench, loop.of_the_bench(report))
        return cls(report, [bench, modem, simulation, server, *radios])

    @property
    def name(self) -> str:
        return f"twin of {one_line(self.report.bench)[:_LONGEST_NAME]}"

    def keys(self, source: Source) -> list[str]:
        """Of the settings that come from there, for one radio or more."""
        return list(dict.fromkeys(key for key, _ in self._from(source)))

    def figures(self) -> list[dict[str, Any]]:
        found, radios = [], 0
        for table in self.tables:
            path = f"{_RADIOS}[{radios}]" if table.path == _RADIOS else table.path
            radios += table.path == _RADIOS
            found += [vars(one) | {"key": f"{path}.{one.key}".lstrip(".")} for one in table.entries]
        return found

    def assumptions(self) -> dict[str, str]:
        """Each assumed setting, and why."""
        return {key: entry.note for key, entry in self._from("assumed")}

    def text(self) -> str:
        heading = (
            f"A simulated bench, from the calibration of '{self.report.bench:.{_LONGEST_NAME}}' at "
            f"{self.report.measured:.40}. Each figure is measured (+- is one standard error), "
            "reported by the radios, declared by that bench, or still assumed. Where a line is a "
            "comment, the simulator's default holds. Further devices take the radios in turn."
        )
        lines = [
            f"# {line}"
            for paragraph in (heading, f"Still assumed: {', '.join(self.keys('assumed'))}.")
            for line in wrap(one_line(paragraph), _WIDTH)
        ]
        lines += ["", f"format_version = {FORMAT_VERSION}", f"name = {inline_toml(self.name)}"]
        lines += ['backend = "sim"']
        for table in filter(lambda one: one.entries, self.tables):
            if table.path:
                lines += ["", f"[[{_RADIOS}]]" if table.path == _RADIOS else f"[{table.path}]"]
            lines += map(_line, table.entries)
        return "\n".join(lines) + "\n"

    def _from(self, source: Source) -> Iterator[tuple[str, Entry]]:
        for table in self.tables:
            for entry in table.entries:
                if entry.source == source:
                    yield f"{table.path}.{entry.key}".lstrip("."), entry


def _line(entry: Entry) -> str:
    said = f"{entry.source}: {entry.note}" if entry.note else entry.source
    if entry.value is None:
        return f"# {entry.key}  # {said}"
    return f"{entry.key} = {inline_toml(entry.value)}  # {said}"
