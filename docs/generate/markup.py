"""Markdown that MkDocs and GitHub read alike."""

import re
from collections.abc import Iterable, Sequence

_NOTICE = "<!-- `make reference` writes this file from the code. Make your changes there. -->"
_CODE_SPAN = re.compile(r"``(.+?)``|`(.+?)`|(\$\S+\$)", re.DOTALL)
"""The last kind becomes one, since GitHub would set it as a formula."""
_POWERS_OF_TWO = {2**n - less: f"2^{n}" + " - 1" * less for n in range(32, 65) for less in (0, 1)}


def document(title: str, blocks: Iterable[str]) -> str:
    return "\n\n".join([f"# {title}", _NOTICE, *filter(None, blocks)]) + "\n"


def prose(text: str) -> str:
    """A docstring or a help text. Its formulas stay as they are, and its indented blocks too."""
    return "\n\n".join(
        paragraph if paragraph.startswith("    ") else _escaped(paragraph)
        for paragraph in text.split("\n\n")
    )


def _escaped(paragraph: str) -> str:
    parts = _CODE_SPAN.split(paragraph)
    parts[::4] = [re.sub(r"\*|(?<!\w)_", r"\\\g<0>", p).replace("<", "&lt;") for p in parts[::4]]
    return "".join(f"`{part}`" if k % 4 else part for k, part in enumerate(parts) if part)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def fenced(code: str, language: str) -> str:
    return f"```{language}\n{code}\n```"


def alternatives(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def number(value: float) -> str:
    """As short as it can be written without rounding."""
    if isinstance(value, int) and value in _POWERS_OF_TWO:
        return _POWERS_OF_TWO[value]
    short = re.sub(r"e\+?(-?)0*", r"e\1", f"{value:g}")
    return short if float(short) == value else str(value)


def interval(
    low: float | None, high: float | None, low_open: bool = False, high_open: bool = False
) -> str:
    if low is not None and high is not None and not (low_open or high_open):
        return f"{number(low)} to {number(high)}"
    ends = (("above" if low_open else "at least", low), ("below" if high_open else "up to", high))
    return " and ".join(f"{words} {number(end)}" for words, end in ends if end is not None)
