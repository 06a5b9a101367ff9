"""Rewrites the reference, and redraws the diagrams."""

from docs.generate import frame_picture, round_picture
from docs.generate.drawing import IMAGES, save
from docs.generate.reference import FOLDER, PAGES

for name, page in PAGES.items():
    (FOLDER / name).write_text(page(), encoding="utf-8")
save(frame_picture.draw(), IMAGES / "frame.png")
save(round_picture.draw(), IMAGES / "round.png")
