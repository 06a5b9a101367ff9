"""A first sum on any bench. ``pytest --bench lab.toml`` runs this on a lab's own radios."""

from testbed.tools.link_test import link_test
from tests.support import named_bench


def test_three_devices_add_up(bench_name):
    bench = named_bench(bench_name)
    devices = min(3, len(bench.radios)) if bench.channel == "physical" else 3
    result = link_test(bench, devices, snr_db=20.0, shots=10, seed=0)
    print(f"{bench_name}: {result['nmse_db']:.2f} dB, repeats {result['repeats']}")
    assert result["failed_shots"] == 0
    assert result["floor_db"] - 0.5 < result["nmse_db"] < result["floor_db"] + 3.75
