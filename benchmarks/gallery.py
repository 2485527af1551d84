"""Draws the README's pictures and the scenes' thumbnails with the shipped weights."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from conrf import ConRF
from conrf.io.hub import shipped
from conrf.video import write_frames

SIDE = 300
TEXTS = (("horns", "brass clockwork"), ("flower", "crochet"), ("chair", "carved jade"))


def labelled(frame: np.ndarray, label: str) -> np.ndarray:
    picture, font = Image.fromarray(frame), ImageFont.load_default(14)
    ImageDraw.Draw(picture).text((6, picture.height - 22), label, font=font, stroke_width=2, stroke_fill="black")
    return np.asarray(picture)


def main() -> None:
    model, images = ConRF.from_pretrained(), shipped("docs/images")

    def shot(label: str, scene: str, text: str | None, **options: object) -> list[np.ndarray]:
        style = model.style(text=text) if text else None
        return [labelled(frame, label) for frame in model.stream(scene, style, **options)]

    rows = [
        [shot(f'"{text}", {how}', scene, text, frames=1, size=(504, 378), refine=refine)[0] for scene, text in TEXTS]
        for how, refine in (("instant", False), ("refined", True))
    ]
    write_frames(images / "gallery.jpg", [np.vstack([np.hstack(row) for row in rows])])
    turn = {"frames": 48, "size": SIDE, "move": "swing"}
    orbits = [
        shot("the captured scene", "garden", None, **turn),
        shot(
            '"swirling oil paint by Van Gogh", refined', "garden", "swirling oil paint by Van Gogh", refine=True, **turn
        ),
        shot('"a blue mosaic" on "the table"', "garden", "a blue mosaic", select="the table", **turn),
    ]
    write_frames(images / "orbit.webp", map(np.hstack, zip(*orbits, strict=True)), fps=16)
    for scene in model.scenes:
        write_frames(model.repository.weights / f"scenes/{scene}.jpg", model.render(scene, frames=1, size=384))


if __name__ == "__main__":
    main()
