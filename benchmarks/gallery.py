"""Draws the README's pictures and the scenes' thumbnails with the shipped weights."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from conrf import ConRF
from conrf.io.hub import shipped
from conrf.video import write_frames

WIDTH, HEIGHT = 336, 252


def labelled(frame: np.ndarray, label: str) -> np.ndarray:
    picture = Image.fromarray(frame)
    font = ImageFont.load_default(14)
    ImageDraw.Draw(picture).text((6, HEIGHT - 22), label, font=font, stroke_width=2, stroke_fill="black")
    return np.asarray(picture)


def main() -> None:
    model, images = ConRF.from_pretrained(), shipped("docs/images")

    def shot(scene: str, text: str | None, frames: int = 1, label: str = "", **options: object) -> list[np.ndarray]:
        style = model.style(text=text) if text else options.pop("style", None)
        shape = (HEIGHT, HEIGHT) if scene == "chair" else (WIDTH, HEIGHT)
        rendered = model.render(scene, style, frames=frames, size=shape, **options)
        margin = [(0, 0), ((WIDTH - shape[0]) // 2,) * 2, (0, 0)]
        return [labelled(np.pad(frame, margin, constant_values=255), label or f'"{text}"') for frame in rendered]

    orbits = [
        shot("flower", None, 40, "the captured scene"),
        shot("flower", "thick oil paint", 40),
        shot("flower", "blue ice", 40, '"blue ice" on "the flower"', select="the flower"),
    ]
    write_frames(images / "orbit.webp", map(np.hstack, zip(*orbits, strict=True)), fps=20)
    glass = model.style(image=shipped("examples/styles/glass.jpg"))
    tiles = [
        shot("horns", "a pencil sketch"),
        shot("fern", "a watercolor painting"),
        shot("flower", "a pointillist painting"),
        shot("horns", "gold", label='"gold" on "the skull"', select="the skull"),
        shot("chair", "a Van Gogh painting"),
        shot("fern", None, label="from a picture, refined", style=glass, refine=True),
    ]
    write_frames(
        images / "gallery.jpg", [np.vstack([np.hstack([tile for (tile,) in tiles[i : i + 3]]) for i in (0, 3)])]
    )
    for scene in model.scenes:
        write_frames(model.repository.weights / f"scenes/{scene}.jpg", model.render(scene, frames=1, size=384))


if __name__ == "__main__":
    main()
