"""With the default lease, on the vendors' drivers: from a fault until the transmitter is silent."""

import pytest

from testbed.core.config.control import DEFAULT_LEASE_S
from tests.control.silence import seconds_to_silence


@pytest.mark.radio_stack
@pytest.mark.parametrize("ending", ["SIGKILL", "SIGSTOP"])
@pytest.mark.parametrize("victim", ["controller", "node", "host"])
@pytest.mark.parametrize("name", ["emulated-usrp", "emulated-pluto"])
def test_a_transmitter_is_silent_within_the_lease(name, victim, ending, tmp_path):
    seconds = seconds_to_silence(name, victim, ending, tmp_path)
    print(f"\n{name}, {ending} to the {victim}: silent after {seconds:.1f} s")
    assert seconds < DEFAULT_LEASE_S
