"""A radio that ranging has given up on, and what its own read-back says about that."""

from contextlib import suppress

from testbed.core.errors import BenchError, InfeasibleLink, printable
from testbed.core.radio import ReadBack
from testbed.link.state import LinkState
from testbed.link.wiring import SERVER_NODE
from testbed.net import messages as m


class NotHeard(BenchError):
    def __init__(self, radio: int, message: str) -> None:
        super().__init__(message)
        self.radio = radio


class Unheard(BenchError):
    """A radio could not be found, or not be followed from shot to shot."""


class Missing(Unheard):
    """Ranging finds its preamble, but its pilots are gone again in every sounding."""

    def __init__(self, radio: int, message: str) -> None:
        super().__init__(message)
        self.radio = radio


class NoSignal(NotHeard, Unheard):
    """Its bursts went out in time, and the server found none of them."""

    def __init__(self, radio: int, finding: str, cause: str | None = None) -> None:
        """``cause`` is a finding, a semicolon and a remedy."""
        remedy = "; `testbed doctor` looks for the cause"
        super().__init__(radio, f"{finding}: {cause}" if cause else finding + remedy)
        self.finding = finding


class TooWeak(InfeasibleLink, NotHeard, Unheard):
    """A simulated radio works, and the experiment's own channel buries it in the noise."""


class NoReadBack(BenchError):
    """The radio should have one, but did not give it."""


def read_back(link: LinkState, radio: int) -> ReadBack | None:
    if not link.states[radio].capabilities.reads_back:
        return None
    node = SERVER_NODE if radio == m.SERVER_RADIO else link.wiring.radios[radio].node
    reply = link.ask(node, m.ReadRadio(radio))
    if reply.read_back is None:
        raise NoReadBack(printable(reply.failure))
    return reply.read_back


def reports(link: LinkState, radio: int) -> dict[str, list[str]]:
    """The faults of each end of a link that tells them. Nothing is changed or transmitted."""
    told = {}
    for who, end in (("its radio", radio), ("the server's radio", m.SERVER_RADIO)):
        with suppress(NoReadBack):  # It may work all the same, which the air will show.
            if report := read_back(link, end):
                told[who] = report.faults
    return told


def faults_in(told: dict[str, list[str]]) -> str | None:
    faults = [f"{who} reports: {printable(fault)}" for who, own in told.items() for fault in own]
    return "; also, ".join(faults) or None
