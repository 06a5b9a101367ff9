"""The pages of ``docs/reference``, and what writes each."""

from pathlib import Path

from docs.generate import api, commands, settings

FOLDER = Path(__file__).parents[1] / "reference"
PAGES = {"api.md": api.page, "commands.md": commands.page, "settings.md": settings.page}
