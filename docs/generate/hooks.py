"""MkDocs hooks that make pages of the repository's other files.

The manual links to them by their real paths, so that it also reads well as plain files.
"""

import os
import re
from functools import cache
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

_ROOT = Path(__file__).resolve().parents[2]
_DOCS = _ROOT / "docs"
_LANGUAGES = {".py": "python", ".toml": "toml", ".sh": "sh", ".yaml": "yaml", ".grc": "yaml"}
_LINK_TARGET = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")


@cache
def _sources() -> dict[str, Path]:
    """By the page that shows each."""
    listings = {
        f"{path.relative_to(folder.parent)}.md": path
        for folder in (_DOCS / "examples", _ROOT / "firmware_configs")
        for path in sorted(folder.rglob("*"))
        if path.is_file() and (path.suffix in (*_LANGUAGES, ".conf", ".rules", ".service", ".txt"))
    }
    return {"overview.md": _ROOT / "README.md", "changes.md": _ROOT / "CHANGELOG.md"} | listings


def on_files(files: Files, config: MkDocsConfig) -> None:
    for page, path in _sources().items():
        text = path.read_text(encoding="utf-8")
        if path.suffix != ".md":
            language = _LANGUAGES.get(path.suffix, "text")
            text = f"# `{path.relative_to(_ROOT)}`\n\n````{language}\n{text}````\n"
        files.append(
            File.generated(config, page, content=text, inclusion=InclusionLevel.NOT_IN_NAV)
        )


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    here = _DOCS / page.file.src_uri
    origin = _sources().get(page.file.src_uri, here)
    pages = {path: _DOCS / name for name, path in _sources().items()}

    def moved(link: re.Match[str]) -> str:
        target = (origin.parent / link[0]).resolve()
        shown = os.path.relpath(pages.get(target, target), here.parent)
        return shown if target.is_file() else link[0]

    return _LINK_TARGET.sub(moved, markdown) if origin.suffix == ".md" else markdown
