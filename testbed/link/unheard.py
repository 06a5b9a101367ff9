"""A radio that ranging has given up on, and what its own read-back says about that."""

from testbed.core.errors import BenchError, printable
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


def read_back(link: LinkState, radio: int) -> ReadBack | None:
    if not link.states[radio].capabilities.reads_back:
        return None
    node = SERVER_NODE if radio == m.SERVER_RADIO else link.wiring.radios[radio].node
    return link.ask(node, m.ReadRadio(radio)).read_back


def reported_faults(link: LinkState, radio: int) -> str | None:
    """What the two ends of a link say is wrong with them. Nothing is changed or transmitted."""
    faults = [
        f"{who} reports: {printable(fault)}"
        for who, end in (("its radio", radio), ("the server's radio", m.SERVER_RADIO))
        if (report := read_back(link, end))
        for fault in report.faults
    ]
    return "; also, ".join(faults) or None
