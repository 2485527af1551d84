"""The paper's ablations of global stylization (its Fig. 8): no mapper, no style-feature loss, no consistency loss.

    python benchmarks/ablations.py IMAGES PICTURE WORK --out docs/images/ablations.jpg

Each variant starts from the shipped decoder and a new mapper, and trains briefly with both branches on every step.
PICTURE is then painted through the CLIP branch, in the styles of images that training did not see.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageOps

from conrf.io.pictures import load_picture
from conrf.style import Painter
from conrf.style.losses import grams, style_grams, style_loss
from conrf.style.pixels import to_picture, to_tensor
from conrf.train.library import find_images
from conrf.train.material import Material
from conrf.train.networks import TrainConfig, fit_branches, fit_mapper
from conrf.train.swatches import paint_picture

ROOT = Path(__file__).parents[1]
HELD_OUT, TILE = 24, (240, 180)
SHORT = TrainConfig(decoder_steps=192, clip_branch_every=1)
VARIANTS = {
    "no mapper": replace(SHORT, style_feature_weight=0, decoder_steps=0),
    "no style-feature loss": replace(SHORT, style_feature_weight=0, joint_mapper_rate=3e-4),
    "no consistency loss": replace(SHORT, consistency_weight=0),
    "all losses": SHORT,
}


def train_variant(material: Material, shipped: Painter, name: str) -> Painter:
    weights = fit_mapper(material, VARIANTS[name])
    weights.decoder.load_state_dict(shipped.weights.decoder.state_dict())
    if name == "no mapper":  # CLIP's own numbers are read as the style's statistics
        weights.mapper.head.weight.data = 4 * torch.eye(*weights.mapper.head.weight.shape)
    return Painter(fit_branches(material, weights, VARIANTS[name], name), shipped.vgg, shipped.clip)


def score(painter: Painter, picture: torch.Tensor, image: Path) -> tuple[float, float]:
    """The CLIP branch's style loss, as a share of the plain picture's, and its L1 distance from the VGG branch."""
    measured, mapped = (painter.style_from_image(image, via) for via in ("vgg", "clip"))
    by_vgg, by_clip = (paint_picture(painter, picture, style) for style in (measured, mapped))
    wanted = style_grams(measured, painter.vgg)
    left, whole = (style_loss(grams(painter.vgg(x)), wanted) for x in (by_clip, picture))
    return float(left / whole), float((by_vgg - by_clip).abs().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path, help="the folder of training images")
    parser.add_argument("picture", type=Path, help="a view of a scene")
    parser.add_argument("work", type=Path, help="a folder for the stages of training")
    parser.add_argument("--out", type=Path, default=Path("ablations.jpg"))
    args = parser.parse_args()

    config, shipped = TrainConfig(), Painter.load(ROOT / "checkpoints")
    held_out = find_images(args.images, config.pictures + HELD_OUT, config.seed)[config.pictures :]
    if not held_out:
        parser.error(f"{args.images} needs more than {config.pictures} images, so that some are held out")
    picture = to_tensor(ImageOps.fit(load_picture(args.picture), (384, 288), Image.Resampling.LANCZOS))
    material = Material(args.images, args.work, config, ROOT / "checkpoints", "cpu")
    examples = [ROOT / f"examples/styles/{name}.jpg" for name in ("swirls", "oil", "pencil")]
    columns = {"reference": [ImageOps.fit(load_picture(path), TILE) for path in examples]}
    print("| Variant | Style loss left | L1 between the branches |\n|---|---|---|")
    for name in VARIANTS:
        painter = train_variant(material, shipped, name)
        left, apart = torch.tensor([score(painter, picture, image) for image in held_out]).mean(dim=0)
        print(f"| {name} | {left:.2f} | {apart:.3f} |")
        styles = [painter.style_from_image(path, "clip") for path in examples]
        columns[name] = [to_picture(paint_picture(painter, picture, style)).resize(TILE) for style in styles]

    sheet = Image.new("RGB", (len(columns) * TILE[0], len(examples) * TILE[1] + 24), "white")
    for column, (name, tiles) in enumerate(columns.items()):
        ImageDraw.Draw(sheet).text(((column + 0.5) * TILE[0], 12), name, "black", anchor="mm", font_size=15)
        for row, tile in enumerate(tiles):
            sheet.paste(tile, (column * TILE[0], 24 + row * TILE[1]))
    sheet.save(args.out, quality=80)


if __name__ == "__main__":
    main()
