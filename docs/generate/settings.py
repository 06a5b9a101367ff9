"""``settings.md``: every table of an experiment and a bench, from the models' JSON schemas."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from docs.generate.markup import alternatives, document, interval, number, prose, table
from docs.generate.options import built_in_options
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.drivers.pluto_options import PlutoOptions
from testbed.drivers.usrp_options import UsrpOptions

Schema = Mapping[str, Any]

_INTRODUCTION = """\
This page lists every setting of an [experiment](#experiment) and of a [bench](#bench), under the
TOML table that holds it. A file needs only the settings that differ from its `base`, or from the
defaults below; [Files and conventions](../files.md#experiments-and-benches) shows one. Built-in
experiments and benches change some of the defaults. An empty default means that the setting is
not given unless you give it.

On the command line, write a setting with its table, as in `--set learning.step_size=0.1`. A
bench's settings start with `bench.` there, as in `--set bench.modem.max_repeats=10`."""
_EXPERIMENT = """\
An [experiment](../glossary.md#experiment) says what to learn, and over which channel. These
settings stand at the top of its file, before any table."""
_BENCH = """\
A [bench](../glossary.md#bench) says what carries the sums. These settings stand at the top of its
file, before any table."""
_SCHEMES = """\
These are the options of the [built-in schemes](../schemes.md), for an experiment's tables
`[scheme_options]` and `[coding_options]`. A scheme that is not listed has none."""
_DRIVER = "These go in the `options` of `[server]` or `[[radios]]` when its `driver` is `{}`."

_HEADER = "Setting", "Values", "Default", "Meaning"
_NOUNS = {"integer": "whole number", "number": "number", "string": "text", "object": "table"}


def page() -> str:
    blocks = [_INTRODUCTION, "## Experiment", _EXPERIMENT, *_tables_of(Experiment)]
    blocks += ["## Bench", _BENCH, *_tables_of(Bench)]
    for driver, title, model in (("pluto", "Pluto", PlutoOptions), ("usrp", "USRP", UsrpOptions)):
        blocks += [f"## {title} options", _DRIVER.format(driver), *_tables_of(model)]
    rows = [(f"`{scheme}`", *_row(key, schema)) for scheme, key, schema in built_in_options()]
    blocks += ["## Scheme options", _SCHEMES, table(("Scheme", *_HEADER), rows)]
    return document("Settings", blocks)


def _tables_of(model: type[BaseModel]) -> Iterator[str]:
    schema = model.model_json_schema()
    return _tables(schema, "", schema.get("$defs", {}), {})


def _tables(schema: Schema, prefix: str, models: Schema, shown: dict[str, str]) -> Iterator[str]:
    """``shown`` has the heading under which each model has appeared."""
    settings = schema["properties"]
    inner = {key: name for key, one in settings.items() if (name := _model_in(one))}
    yield table(_HEADER, [_row(key, one) for key, one in settings.items() if key not in inner])
    for key, name in inner.items():
        setting, path = settings[key], prefix + key
        heading = f"`[[{path}]]`" if setting.get("type") == "array" else f"`[{path}]`"
        yield f"{'####' if prefix else '###'} {heading}"
        said = [one["description"] for one in (setting, models[name]) if "description" in one]
        if name in shown:
            yield " ".join([*map(prose, said[:1]), f"It has the settings of {shown[name]}."])
        else:
            shown[name] = heading
            yield " ".join(map(prose, said))
            yield from _tables(models[name], f"{path}.", models, shown)


def _model_in(setting: Schema) -> str:
    """The name of the model, if the setting is a table or a list of them."""
    inner = _given(setting.get("items", setting))
    return str(inner.get("$ref", "")).rpartition("/")[2]


def _given(setting: Schema) -> Schema:
    """Without the choice of leaving it out. Limits may stand on either level."""
    choices = [one for one in setting.get("anyOf", ()) if one.get("type") != "null"]
    return {**setting, **choices[0]} if len(choices) == 1 else setting


def _row(key: str, setting: Schema) -> tuple[str, ...]:
    default = "required"
    if "default" in setting:
        default = "" if setting["default"] is None else f"`{_literal(setting['default'])}`"
    return f"`{key}`", _values(setting), default, prose(setting.get("description", ""))


def _values(setting: Schema) -> str:
    setting = _given(setting)
    if "anyOf" in setting and "type" not in setting:
        return "; or ".join(_values(one) for one in setting["anyOf"] if one.get("type") != "null")
    if "enum" in setting or setting["type"] == "boolean":
        choices = setting.get("enum", (True, False))
        return alternatives([f"`{_literal(choice)}`" for choice in choices])
    if "prefixItems" in setting:
        return "pair of numbers"
    if setting["type"] == "array":
        most = f" of up to {setting['maxItems']}" if "maxItems" in setting else ""
        return f"list{most}; each: {_values(setting['items'])}"
    return ", ".join(filter(None, [_NOUNS[setting["type"]], _limits(setting)]))


def _limits(setting: Schema) -> str:
    # Pydantic keeps its own name for a limit that follows a validator.
    above, least, below, most = (
        setting.get(standard, setting.get(own))
        for standard, own in (
            ("exclusiveMinimum", "gt"),
            ("minimum", "ge"),
            ("exclusiveMaximum", "lt"),
            ("maximum", "le"),
        )
    )
    low, high = least if above is None else above, most if below is None else below
    return interval(low, high, above is not None, below is not None)


def _literal(value: Any) -> str:
    return number(value) if type(value) in (int, float) else json.dumps(value)
