"""The paper's ablations of global stylization (its Fig. 8): no mapper, no style-feature loss, no consistency loss.

    python benchmarks/ablations.py IMAGES --out ablations.jpg

Each variant starts from the shipped decoder and a new mapper, and trains briefly as the paper does, on images alone.
A scene is then decoded through the CLIP branch, with no strokes, in the styles of images that training never saw.
"""

import argparse
import copy
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

import torch
from PIL import Image, ImageDraw, ImageOps

from conrf import ConRF
from conrf.io.pictures import load_picture
from conrf.io.resume import Work
from conrf.style import Content, Painter
from conrf.style.losses import grams, style_grams, style_loss
from conrf.style.pixels import to_picture
from conrf.train.library import find_images
from conrf.train.material import Material
from conrf.train.networks import TrainConfig, fit_branches, new_weights

ROOT = Path(__file__).parents[1]
HELD_OUT, TILE = 24, (240, 180)
SHORT = TrainConfig(pictures=300, views=64, steps=150, batch=1, rate=1e-3)
VARIANTS = {
    "no mapper": replace(SHORT, steps=0),
    "no style-feature loss": replace(SHORT, style_feature_weight=0),
    "no consistency loss": replace(SHORT, consistency_weight=0),
    "all losses": SHORT,
}


def train_variant(material: Material, shipped: Painter, config: TrainConfig) -> Painter:
    weights = new_weights(material, config.seed)
    weights.decoder = copy.deepcopy(shipped.weights.decoder)
    if not config.steps:  # CLIP's own numbers are read as the style's statistics
        weights.mapper.head.weight.data = 4 * torch.eye(*weights.mapper.head.weight.shape, device=shipped.device)
    return Painter(fit_branches(weights.requires_grad_(), material, config), shipped.vgg, shipped.clip)


def decoded(painter: Painter, content: Content, image: Path, via: Literal["vgg", "clip"]) -> torch.Tensor:
    return painter.paint(content, replace(painter.style_from_image(image, via), strokes=0, own_colours=0, smooth=0))


def score(painter: Painter, content: Content, image: Path) -> tuple[float, float]:
    """The CLIP branch's style loss, as a share of the plain picture's, and its L1 distance from the VGG branch."""
    by_vgg, by_clip = decoded(painter, content, image, "vgg"), decoded(painter, content, image, "clip")
    wanted = style_grams(painter.style_from_image(image), painter.vgg)
    left, whole = (style_loss(grams(painter.vgg(x)), wanted) for x in (by_clip, content.plain))
    return float(left / whole), float((by_vgg - by_clip).abs().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path, help="the folder of training images")
    parser.add_argument("--scene", default="flower")
    parser.add_argument("--out", type=Path, default=Path("ablations.jpg"))
    args = parser.parse_args()

    seen = TrainConfig().pictures  # by the shipped decoder
    if not (held_out := find_images(args.images, seen + HELD_OUT, SHORT.seed)[seen:]):
        parser.error(f"{args.images} needs more than {seen} images, so that some are held out")
    model = ConRF.from_pretrained()
    stage = model.stage(args.scene)
    content = replace(stage, stored_keys=stage.cameras[:1]).content(None, None, 1)
    examples = [ROOT / f"examples/styles/{name}.jpg" for name in ("swirls", "oil", "pencil")]
    columns = {"reference": [ImageOps.fit(load_picture(path), TILE) for path in examples]}
    print("| Variant | Style loss left | L1 between the branches |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        material = Material(args.images, Work(Path(folder)), SHORT, ROOT / "checkpoints", model.device)
        for name, config in VARIANTS.items():
            painter = train_variant(material, model.painter, config)
            left, apart = torch.tensor([score(painter, content, image) for image in held_out]).mean(dim=0)
            print(f"| {name} | {left:.2f} | {apart:.3f} |")
            pictures = [decoded(painter, content, path, "clip") for path in examples]
            columns[name] = [ImageOps.fit(to_picture(picture), TILE) for picture in pictures]

    sheet = Image.new("RGB", (len(columns) * TILE[0], len(examples) * TILE[1] + 24), "white")
    for column, (name, tiles) in enumerate(columns.items()):
        ImageDraw.Draw(sheet).text(((column + 0.5) * TILE[0], 12), name, "black", anchor="mm", font_size=15)
        for row, tile in enumerate(tiles):
            sheet.paste(tile, (column * TILE[0], 24 + row * TILE[1]))
    sheet.save(args.out, quality=80)


if __name__ == "__main__":
    main()
