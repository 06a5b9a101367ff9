"""Experiment and bench files."""

import tomllib
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.core.config.parsing import MAX_DEPTH, parse_document
from testbed.core.config.reading import MAX_FILE_BYTES
from testbed.core.config.writing import commented_toml
from testbed.core.errors import InputError
from testbed.experiment.sweep.grid import plan_points
from testbed.settings.catalog import (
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
        CLEAN.replace("\n", "\r"),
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
        ("", "is empty"),
        ("\ufeff# What to learn.\r\n\r\n", "has only comments"),
        ("rounds = " + "9" * 5000, "thousands of digits"),
        ("Rounds = 3", "did you mean 'rounds'"),
        ("step_size = 3", "did you mean 'learning.step_size'"),
        ("rounds = true", "whole number"),
        ("rounds = '3'", "whole number, not '3'; write it without quotes"),
        ("rounds = 2.5", "whole number"),
        ("link = 3", "link must be a table"),
        ("format_version = 2", "upgrade"),
        ("base = 'biased'", "did you mean 'biased-ota'"),
        ("[learning]\nstep_size = nan", "finite"),
        ("[channel]\ndistances_m = [5]", "give one for each device"),
        ("[data]\nfolder = 'x'", "would be ignored"),
        (f"learning.widths = {[8] * 17}", "widths has too many entries; give at most 16$"),
        (f"name = '{'x' * 201}'", "name must have at most 200 characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_the_file_and_the_remedy(content, message, tmp_path):
    with pytest.raises(InputError, match=rf"mine\.toml.*{message}"):
        load_experiment(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("line", "shown", "remedy"),
    [
        ("rounds =\u00a03", "rounds =<U+00A0>3", "no-break space (U+00A0); type a plain space"),
        ("\u200brounds = 3", "<U+200B>rounds = 3", "zero width space (U+200B); delete it"),
        ("scheme = \u201cvanilla\u201d", None, "type a straight quote"),
        ("link.tx_power_dbm = \u22123", None, "minus sign (U+2212); type a plain minus"),
        ("learning.step_size = 1e\u20133", None, "en dash"),
        ("scheme = vanilla # it\u2019s simple", None, "put text in quotes"),
        ('data.folder = "C:\\Users\\lab"', None, "use single quotes"),
        ("array.movable = False", None, "lower case"),
        ("learning.step_size = 0,5", None, "write a number as 0.5"),
        ("link.carrier_hz = 2.4 GHz", None, "without a unit"),
        ("rounds: 3", None, "key = value"),
        ("learning.gradient_bound =", None, "remove the line"),
        ("```toml", None, "remove the lines of backticks"),
        ("; rounds", None, "start a comment with #"),
        ("seed = 2", None, "given twice"),
        ('name = "mine', None, "check the quotes"),
        ("data.mirror = https://me:secret@host/", "data.mirror = https://host/", "in quotes"),
    ],
)
@pytest.mark.parametrize("ending", ["", "\r\n"])
def test_a_slip_of_typing_shows_its_line_and_its_remedy(line, shown, remedy, ending, tmp_path):
    with pytest.raises(InputError) as refusal:
        load_experiment(saved(tmp_path, f"seed = 1\r\n{line}{ending}"))
    place, quoted, said = str(refusal.value).splitlines()
    assert "mine.toml: not valid TOML at line 2" in place
    assert quoted.strip() == (shown or line) and remedy in said


def test_a_pasted_minus_on_the_command_line_is_named():
    with pytest.raises(InputError, match="type a plain minus"):
        experiment("link.tx_power_dbm=\u22123")


@given(text=st.text("ab=.,[]{}\"'\\#1 \r\n\u00a0", max_size=30))
def test_any_text_is_read_or_refused(text):
    try:
        expected = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        with pytest.raises(InputError, match="at line"):
            parse_document(text, "mine.toml")
    else:
        assert parse_document(text, "mine.toml") == expected


def test_a_file_is_read_up_to_its_last_allowed_byte(tmp_path):
    full = CLEAN.ljust(MAX_FILE_BYTES - 1, "#") + "\n"
    assert load_experiment(saved(tmp_path, full)).rounds == 1000
    with pytest.raises(InputError, match="larger than 1,000,000 bytes"):
        load_experiment(saved(tmp_path, full + "\n"))


NESTINGS = {
    "dotted": lambda count: "x" + ".a" * count + " = 1",
    "quoted": lambda count: "x" + ' . "a"' * count + " = 1",
    "lists": lambda count: "x = " + "[" * count + "]" * count,
    "tables": lambda count: "x = " + "{a=" * count + "1" + "}" * count,
    "dotted inside": lambda count: "x = {" + ".".join("a" * count) + " = 1}",
}


@pytest.mark.parametrize("nesting", NESTINGS.values(), ids=NESTINGS)
def test_options_may_be_nested_up_to_the_limit(nesting, tmp_path):
    def both(count):
        setting = f"stage.options.{nesting(count)}"
        return partial(load_bench, saved(tmp_path, setting)), partial(bench, setting)

    deepest, flagged = (load() for load in both(MAX_DEPTH - 3))
    assert deepest.stage.options["x"] and flagged.stage.options
    assert load_bench(saved(tmp_path, commented_toml(deepest, "A test."))) == deepest
    for count in (MAX_DEPTH - 2, 300, 2000, 100_000):
        for load in both(count):
            with pytest.raises(InputError, match="nested over 32 deep") as refusal:
                load()
            assert len(str(refusal.value)) < 400


def test_a_varied_value_is_held_to_the_same_depth():
    for axis in ("learning.widths=" + "[" * 2000, "a" + ".a" * 2000 + "=1,2"):
        with pytest.raises(InputError, match=r"--vary .* nested over"):
            plan_points("biased-ota", "ideal", (), [axis], None)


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
