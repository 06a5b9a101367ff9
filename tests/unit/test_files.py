"""Experiment and bench files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.core.config.writing import commented_toml
from testbed.core.errors import InputError
from testbed.experiment.catalog import (
    builtin_benches,
    builtin_experiments,
    load_bench,
    load_experiment,
)
from tests.support import bench, experiment

CLEAN = 'rounds = 1000\nscheme = "min-variance"\n[channel]\nfading = "rician"\n'


def saved(tmp_path, content, name="mine.toml"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("1000", "1e3"),
        CLEAN.replace("rician", "Rician").replace("min-variance", "MIN-Variance"),
    ],
)
def test_files_as_people_save_them(variant, tmp_path):
    clean = load_experiment(saved(tmp_path, CLEAN))
    assert load_experiment(saved(tmp_path, variant)) == clean and clean.rounds == 1000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (b"#" * 2_000_000, "larger than"),
        ("Rounds = 3", "did you mean 'rounds'"),
        ("step_size = 3", "did you mean 'learning.step_size'"),
        ("rounds = true", "whole number"),
        ("rounds = 2.5", "whole number"),
        ("link = 3", "link must be a table"),
        ("format_version = 2", "upgrade"),
        ("base = 'biased'", "did you mean 'biased-ota'"),
        ("[learning]\nstep_size = nan", "finite"),
        ("[channel]\ndistances_m = [5]", "give one for each device"),
        ("[data]\nfolder = 'x'", "would be ignored"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_the_file_and_the_remedy(content, message, tmp_path):
    with pytest.raises(InputError, match=rf"mine\.toml.*{message}"):
        load_experiment(saved(tmp_path, content))


def test_an_error_names_the_flag_that_caused_it():
    with pytest.raises(InputError, match=r"^--set link\.bandwidth_hz=wide: link\.bandwidth_hz"):
        experiment("link.bandwidth_hz=wide", "link.tx_power_dbm=3")
    with pytest.raises(InputError, match=r"write --set bench\.audit=false"):
        experiment("audit=false")


def test_a_base_is_changed_only_where_the_file_says(tmp_path):
    path = saved(tmp_path, "base = 'biased-ota-printed'\n[channel]\nradius_m = 5", "é 1.toml")
    loaded = load_experiment(path)
    assert (loaded.channel.radius_m, loaded.channel.reference_loss_db) == (5, 40)
    assert loaded.name == "é 1"


def test_a_data_folder_is_relative_to_its_file(tmp_path):
    path = saved(tmp_path, "[data]\nsource = 'folder'\nfolder = 'digits'")
    assert load_experiment(path).data.folder == str(tmp_path / "digits")


def test_written_files_read_back_the_same(tmp_path):
    faulty = bench("simulation.faults=[{kind='slip', device=1, round=2}]", "audit=false")
    cases = [(load_bench, faulty)] + [(load_bench, load_bench(name)) for name in builtin_benches()]
    cases += [(load_experiment, load_experiment(name)) for name in builtin_experiments()]
    for load, settings in cases:
        assert load(saved(tmp_path, commented_toml(settings, "A test."))) == settings


@given(name=st.text(max_size=30))
def test_any_name_survives_writing(name, tmp_path_factory):
    named = experiment().model_copy(update={"name": name})
    path = saved(tmp_path_factory.getbasetemp(), commented_toml(named, "A test."))
    assert load_experiment(path).name == name
