"""A setting that the user gave and that nothing reads is refused, and no other."""

import re

import pytest

import testbed
from testbed.core.config.writing import commented_toml
from testbed.experiment.sweep.grid import plan_points
from testbed.settings import catalog
from testbed.settings.unread import require_read
from tests.support import cli

ECHO = "bench.simulation.echoes=[{delay_s=1e-6,power_db=-3}]"
LOSSES = f"channel.path_loss_db={[90] * 10}"


def check(*settings, experiment="biased-ota", on="sim", use="run"):
    ours, benchs = catalog.assignments(settings)
    case = catalog.load_experiment(str(experiment), ours), catalog.load_bench(str(on), benchs)
    require_read([case], use)


@pytest.mark.parametrize(
    ("setting", "reader"),
    [
        ("data.concentration=0.1", "data.partition=dirichlet"),
        ("data.shards_per_device=3", "data.partition=shards"),
        ("data.mirror=http://127.0.0.1/", "data.source=download"),
        ("learning.momentum=0.5", "learning.optimizer=adam"),
        ("learning.local_step_size=1", "learning.local_steps=2"),
        ("channel.rician_k_db=10", "channel.fading=rician"),
        ("channel.interior_share=0.3", "scheme=bb-interior"),
        ("bench.simulation.rx_channels=4", "array.antennas=4"),
        ("bench.simulation.warm_up_ppm=2", "bench.clock=free"),
        ("bench.simulation.stream_latency_s=0.01", "bench.timing=ranged"),
        ("bench.stage.speed_m_s=0.01", "array.antennas=4"),
    ],
)
def test_a_setting_needs_its_reader(setting, reader):
    key = re.escape(setting.partition("=")[0])
    with pytest.raises(testbed.InputError, match=rf"--set {key}=.*: {key} has no effect .*remove"):
        check(setting)
    check(setting, reader)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ([ECHO], {"on": "ideal"}),
        (["bench.modem.cyclic_prefix=64"], {"on": "ideal"}),
        (["bench.clock=free"], {"on": "ideal"}),
        (["link.carrier_hz=9e8"], {"on": "ideal"}),
        (["bench.audit=false"], {"on": "ideal", "use": "trials"}),
        (["bench.channel=physical"], {}),
        (["bench.emulation.radios=2"], {}),
        (["bench.simulation.loop_latency_s=0.01"], {"on": "emulated-usrp"}),
        (["bench.channel=physical", "channel.fading=none"], {"on": "emulated-usrp"}),
        ([LOSSES, "channel.reference_loss_db=60"], {}),
        (["scheme=zero-bias", "array.solver=pdd"], {"experiment": "movable-antenna"}),
        (["learning.step_size=0.5"], {"use": "reproduce"}),
        (["array.coherence_rounds=5"], {"experiment": "movable-antenna"}),
    ],
)
def test_what_this_bench_or_scheme_does_not_read_is_refused(settings, options):
    with pytest.raises(testbed.InputError, match=f"{settings[-1].partition('=')[0]} has no effect"):
        check(*settings, **options)


def test_a_file_serves_other_runs_than_its_own(tmp_path):
    (mine := tmp_path / "mine.toml").write_text(
        'link.carrier_hz = 9e8\n[data]\npartition = "dirichlet"\nconcentration = 0.1\n'
    )
    (lab := tmp_path / "lab.toml").write_text('base = "ideal"\nstage.speed_m_s = 0.1\n')
    check("data.partition=iid", "scheme=error-free", experiment=mine, on=lab)
    check(f"channel.path_loss_db={[90] * 20}", experiment="movable-antenna")
    mine.write_text("data.concentration = 0.1\n")
    with pytest.raises(testbed.InputError, match=r"mine.toml: data.concentration has no effect"):
        testbed.run(testbed.load_experiment(mine, {"rounds": 1}), lab)
    lab.write_text('base = "ideal"\nsimulation.image_dbc = -20\n')
    with pytest.raises(testbed.InputError, match=r"lab.toml: simulation.image_dbc has no effect"):
        check(on=lab)


def test_files_that_spell_out_a_built_in_are_taken(tmp_path):
    files = tmp_path / "experiment.toml", tmp_path / "bench.toml"
    for name in catalog.builtin_experiments():
        files[0].write_text(commented_toml(catalog.load_experiment(name), ""))
        for bench in catalog.builtin_benches():
            files[1].write_text(commented_toml(catalog.load_bench(bench), ""))
            check(experiment=files[0], on=files[1])
    for example in catalog.example_benches().values():
        check(on=example)


def test_a_sweep_needs_one_point_that_reads_what_it_varies(tmp_path):
    def planned(*vary):
        return plan_points("biased-ota", "ideal", (), vary, None)

    assert len(planned("data.concentration=0.1,1", "data.partition=iid,dirichlet")) == 4
    assert len(planned("link.tx_power_dbm=0,10", "scheme=error-free,vanilla")) == 4
    with pytest.raises(testbed.InputError, match="does not use the air"):
        planned("link.tx_power_dbm=0,10", "scheme=error-free")
    vary = ["--vary", "channel.rician_k_db=6,12"]
    result = cli("sweep", "biased-ota", *vary, "--out", tmp_path / "out")
    assert result.returncode == 2 and "unless channel.fading is 'rician'" in result.stderr
    assert not (tmp_path / "out").exists()
