"""Settings' values as legends show them and as users type them: without their whole paths."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from testbed.core.config.references import checked


def short_names(texts: Iterable[str]) -> dict[str, str]:
    """``/home/a/mine.py:Mine`` becomes ``Mine``, or as much more as tells it from the others."""
    forms = {text: _forms(text) for text in texts}
    uses = Counter(form for own in forms.values() for form in own)
    return {
        text: next((form for form in own if uses[form] == 1), text) for text, own in forms.items()
    }


def in_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.8g}" if isinstance(value, float) else str(value)


def means(typed: Any, value: Any) -> bool:
    """Whether a value as parsed from the command line stands for one that is recorded."""
    if isinstance(typed, list | dict):
        return bool(value in (typed, json.dumps(typed, default=str)))
    return typed == value or in_text(typed).casefold() in map(str.casefold, _forms(in_text(value)))


def _forms(text: str) -> list[str]:
    """From the shortest to the whole."""
    if text.startswith(("[", "{")) or "://" in text:
        return [text]
    try:
        own_name = [checked(text).rpartition(":")[2]]
    except ValueError:
        own_name = []
    parts = PurePath(text).parts
    endings = [str(PurePath(*parts[-count:])) for count in range(1, len(parts))]
    return [*own_name, *endings, text]
