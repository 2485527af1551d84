"""Draw the style images in this folder: one imagined coast, in six of the procedural media."""

from pathlib import Path

import numpy as np
from PIL import Image

from conrf.train import media
from conrf.train.marks import Array, Sheet, over, ramp

HEIGHT, WIDTH = 512, 672
DAY = ("#2c62b8 #7cb4e0 #fbe6b8", "#fff2a0", "#8c9cd0 #58a078 #c8b038 #2c6c3c", "#58b8c8 #10407c")
DUSK = ("#1c1850 #a03468 #f87828 #ffd050", "#fff8d0", "#b04860 #68306c #342458 #14142c", "#f8a040 #186078 #0c1c48")
NIGHT = ("#101830 #506080 #9098a8", "#ffffff", "#606070 #404050 #282830 #080810", "#808898 #101820")
PICTURES = {
    "swirls": (media.swirls, NIGHT),
    "oil": (media.impasto, DUSK),
    "watercolor": (media.watercolor, DAY),
    "dots": (media.dots, DAY),
    "glass": (media.glass, DUSK),
    "pencil": (media.pencil, DAY),
}


def coast(sheet: Sheet, sky: str, sun: str, hills: str, sea: str) -> Array:
    """Sky, sun, headlands, sea and sailing boats, in the given colours."""
    x, y = sheet.x / HEIGHT, sheet.y / HEIGHT
    picture = over(ramp(y / 0.6 + 0.06 * sheet.noise((12, 60)), sky), sun, (sheet.noise((13, 55)) - 1) * 1.2)
    distance = np.hypot(x - 0.93, y - 0.27)
    picture = over(picture, sun, (distance < 0.1) + 0.7 * np.exp(-((distance / 0.2) ** 2)))
    *far, near = hills.split()
    for i, colour in enumerate(far):
        picture = over(picture, colour, 1.0 * (y > 0.3 + 0.09 * i + 0.22 * x + 0.035 * sheet.noise(34)[0]))
    ripples = sheet.noise((3, 22))
    water = over(ramp((y - 0.64) / 0.4 + 0.12 * ripples, sea), sun, 1.6 * ripples * np.exp(-(((x - 0.93) / 0.13) ** 2)))
    picture = np.where((y > 0.64)[..., None], water, picture)
    for left, base, size in ((0.56, 0.8, 0.24), (1.12, 0.72, 0.13)):
        u, v = (x - left) / size, (base - y) / size
        picture = over(picture, "#fffaf0", 1.0 * ((v > 0.05) & (u < 0.3 * (1 - v)) & (u > -0.45 * (1 - v))))
        picture = over(picture, "#8c2418", 1.0 * ((v < 0) & (v > -0.16) & (abs(u + 0.05) < 0.5 + v)))
    return over(picture, near, 1.0 * (y > 0.7 + 0.65 * x + 0.025 * sheet.noise(14)))


def main() -> None:
    for name, (medium, colours) in PICTURES.items():
        random = np.random.default_rng(3)
        subject = coast(Sheet(np.zeros((HEIGHT, WIDTH, 3)), random), *colours)
        drawing = medium(Sheet(subject, random)).clip(0, 1)
        Image.fromarray((drawing * 255).astype(np.uint8)).save(Path(__file__).with_name(f"{name}.jpg"), quality=80)


if __name__ == "__main__":
    main()
