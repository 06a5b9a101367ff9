"""What ``testbed init`` writes."""

import re

import pytest

from testbed.core.config.array import AntennaArray
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.reading import section_of
from testbed.drivers.pluto_options import PlutoOptions
from testbed.drivers.usrp_options import UsrpOptions
from testbed.settings.catalog import (
    builtin_benches,
    example_benches,
    load_bench,
    load_experiment,
)
from testbed.settings.starting_files import starting_files
from testbed.settings.unread import require_read

BENCHES = {name: name for name in builtin_benches()} | example_benches()


def loaded(texts, folder):
    for name, text in texts.items():
        (folder / name).write_text(text)
    return load_experiment(str(folder / "experiment.toml")), load_bench(str(folder / "bench.toml"))


def described(schema):
    for key, field in schema.model_fields.items():
        if field.description:
            yield key, field.description
        if inner := section_of(field.annotation):
            yield from described(inner)


def uncommented(text):
    return re.sub(r"^# (\[\w+\]$|\w+ = \S)", r"\1", text, flags=re.MULTILINE)


@pytest.mark.parametrize("name", BENCHES)
def test_the_files_show_every_setting_and_suit_each_other(name, tmp_path):
    texts = starting_files("biased-ota", name).texts
    experiment, bench = loaded(texts, tmp_path)
    assert bench == load_bench(str(BENCHES[name]))
    assert experiment.scheme == "zero-bias"
    require_read([(experiment, bench)])
    options = {"pluto": PlutoOptions, "usrp": UsrpOptions}
    drivers = [options[bench.server.driver]] if bench.server else options.values()
    for file, schemas in (("experiment.toml", [Experiment]), ("bench.toml", [Bench, *drivers])):
        for key, description in (pair for schema in schemas for pair in described(schema)):
            assert description in texts[file]
            assert re.search(rf"^#? *\[*{key}\b", texts[file], re.MULTILINE)


def test_a_setting_holds_once_it_is_uncommented(tmp_path):
    texts = starting_files("biased-ota", "usrps-one-clock").texts
    experiment, bench = loaded({name: uncommented(text) for name, text in texts.items()}, tmp_path)
    assert experiment.array == AntennaArray()
    assert bench == load_bench(str(example_benches()["usrps-one-clock"]))
    assert bench.modem.model_fields_set > {"fft_size", "corrections"}


def test_radios_can_be_added_to_the_simulators_file(tmp_path):
    texts = starting_files("biased-ota", "sim").texts
    radio = '\n{}\ndriver = "pluto"\naddress = "ip:127.0.0.{}"\n'
    texts["bench.toml"] = texts["bench.toml"].replace('backend = "sim"', 'backend = "radios"')
    texts["bench.toml"] += radio.format("[server]", 1) + radio.format("[[radios]]", 2)
    assert loaded(texts, tmp_path)[1].radios[0].address == "ip:127.0.0.2"


def test_an_array_needs_more_of_its_bench():
    assert "4 receive channels" in starting_files("movable-antenna", "usrps-one-clock").notes[0]
    assert not starting_files("movable-antenna", "sim").notes


@pytest.mark.parametrize(
    ("array", "moves"),
    [
        ("array.antennas = 2", True),
        ("array = {antennas = 2, movable = false}", False),
        ("link.server_antennas = 2", False),
    ],
)
def test_only_antennas_that_move_need_a_stage(array, moves, tmp_path):
    (tmp_path / "mine.toml").write_text(array)
    (note,) = starting_files(str(tmp_path / "mine.toml"), "b210s-one-clock").notes
    assert "2 receive channels" in note and ("[stage]" in note) == moves
