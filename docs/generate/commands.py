"""``commands.md``: every command, with its arguments and flags."""

from collections.abc import Iterator
from typing import Any

from typer.core import TyperArgument, TyperGroup, TyperOption
from typer.main import get_command

from docs.generate.markup import alternatives, document, fenced, interval, number, prose, table
from testbed.cli import app

_INTRODUCTION = """\
This page lists every command of `testbed` with its arguments and flags. `--help` after a command
shows the same text, and `testbed --version` prints the installed version.
[Files and conventions](../files.md#commands) explains what all commands share, such as the exit
status. The keys that `--set` takes are the [settings](settings.md)."""

_VALUES = {"integer": "N", "float": "X", "path": "PATH"}


def page() -> str:
    commands = dict(_leaves("testbed", get_command(app)))
    overview = [
        (f"[`{name}`](#{name.replace(' ', '-')})", prose(command.help).partition("\n\n")[0])
        for name, command in commands.items()
    ]
    blocks = [_INTRODUCTION, table(("Command", "What it does"), overview)]
    for name, command in commands.items():
        arguments = [one for one in command.params if isinstance(one, TyperArgument)]
        flags = [one for one in command.params if isinstance(one, TyperOption) and not one.hidden]
        usage = [name, *map(_placeholder, arguments), *(_flag(f) for f in flags if f.required)]
        rows = [(f"`{_placeholder(a)}`".replace("|", "` or `"), *_explained(a)) for a in arguments]
        rows += [(f"`{_flag(one)}`", *_explained(one)) for one in flags]
        blocks += [
            f"## `{name}`",
            prose(command.help),
            fenced(" ".join([*usage, "[FLAGS]"]), "text"),
            table(("Argument or flag", "Default", "Meaning"), rows),
        ]
    return document("Commands", blocks)


def _leaves(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(command, TyperGroup):
        for word in sorted(command.commands):
            yield from _leaves(f"{name} {word}", command.commands[word])
    elif not command.hidden:
        yield name, command


def _placeholder(argument: TyperArgument) -> str:
    word = argument.metavar or str(argument.name).upper() + "..." * (argument.nargs < 0)
    return word if argument.required or word.startswith("[") else f"[{word}]"


def _flag(option: TyperOption) -> str:
    spellings = "`, `".join([*option.opts, *option.secondary_opts])
    if option.is_flag:
        return spellings
    return f"{spellings} {option.metavar or _VALUES.get(option.type.name.split()[0], 'TEXT')}"


def _explained(parameter: TyperArgument | TyperOption) -> tuple[str, str]:
    kind: dict[str, Any] = dict(parameter.type.to_info_dict())
    sentences = [prose(parameter.help or "")]
    if choices := kind.get("choices"):
        sentences.append(f"One of {alternatives([f'`{choice}`' for choice in choices])}.")
    if limits := interval(kind.get("min"), kind.get("max")):
        sentences.append(f"Range: {limits}.")
    if parameter.multiple and "repeat" not in sentences[0].lower():
        sentences.append("May be repeated.")
    return _default(parameter), " ".join(sentences)


def _default(parameter: TyperArgument | TyperOption) -> str:
    default = parameter.default
    if parameter.required:
        return "required"
    if isinstance(default, bool):
        spellings = parameter.opts if default else parameter.secondary_opts
        return f"`{spellings[0]}`" if spellings else ""
    if isinstance(default, int | float):
        return f"`{number(default)}`"
    return f"`{default}`" if default else ""
