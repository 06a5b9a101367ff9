"""Names for legends. A user's code and files are recorded with their whole paths."""

from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath

from testbed.core.config.references import checked


def short_names(texts: Iterable[str]) -> dict[str, str]:
    """``/home/a/mine.py:Mine`` becomes ``Mine``, or as much more as tells it from the others."""
    forms = {text: _forms(text) for text in texts}
    uses = Counter(form for own in forms.values() for form in own)
    return {
        text: next((form for form in own if uses[form] == 1), text) for text, own in forms.items()
    }


def goes_by(text: str, name: str) -> bool:
    """Whether a user who types this name may mean that text."""
    return name.casefold() in map(str.casefold, _forms(text))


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
