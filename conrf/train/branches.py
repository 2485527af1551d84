"""The paper's training (3.2): a VGG branch and a CLIP branch on one shared decoder."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..style.content import Content
from ..style.gaussian import Gaussian
from ..style.losses import content_loss, grams, picture_loss, shape_loss, shimmer_loss, style_grams, style_loss
from ..style.mapper import Description
from ..style.painter import Painter
from ..style.palette import palette_of, recolour
from ..style.pixels import enlarge, resize
from .config import TrainConfig

SIDE, MARGIN = 176, 8  # of a training view, and what the losses leave out of it
LEAST_LIKENESS = 0.8


class Example(NamedTuple):
    """One view drafted in one style, and what the losses compare it with."""

    features: Tensor
    strokes: Tensor
    guide: Tensor
    tones: Tensor
    statistics: Gaussian
    palette: Tensor
    grams: list[Tensor] | None  # None where the style is the view itself, which the decoder must then give back


@torch.no_grad()
def make_example(painter: Painter, photo: Tensor, swatch: Tensor | None) -> Example:
    """A random view of `photo` [1, 3, h, w], its features degraded as a scene's volume degrades them."""
    zoom, blur, flip = torch.rand(3).tolist()
    plain = F.interpolate(photo, scale_factor=1 + zoom**2, mode="bicubic").clamp(0, 1)
    top, left = torch.randint(plain.shape[-1] - SIDE, (2,)).tolist()
    plain = plain[..., top : top + SIDE, left : left + SIDE].flip([-1] if flip > 0.5 else [])
    style = painter.style_from_swatch(plain if swatch is None else swatch)
    plain = plain.to(painter.device)
    features = painter.encode(plain)
    features = enlarge(resize(features + 0.1 * torch.randn_like(features), 1 - 0.5 * blur), features)
    content = Content.of(features, plain, torch.ones_like(plain[:, :1]))
    return Example(
        *painter.draft(content, style, style.colours().to(painter.device)),
        content.tones,
        style.features.to(painter.device),
        palette_of(style.swatches[0].to(painter.device)),
        None if swatch is None else style_grams(style, painter.vgg),
    )


def branch_loss(painter: Painter, example: Example, mapped: Description | None, config: TrainConfig) -> Tensor:
    """The VGG branch's loss and, given the mapper's description of the same style, the CLIP branch's too."""
    features, strokes, guide, tones, statistics, palette, wanted = example
    decoder = painter.weights.decoder
    pictures = [decoder(features, strokes, guide, tones)]
    if wanted is None:
        return config.reconstruction_weight * F.l1_loss(pictures[0], guide)
    loss = torch.zeros((), device=painter.device)
    if mapped is not None:  # the same draft, moved from the measured statistics to the predicted ones
        floor = 0.1 * torch.eye(len(statistics.mean), device=painter.device)
        matrix = (mapped.root[0] + floor) @ (statistics.root + floor).inverse()
        moved = F.conv2d(features - statistics.mean[:, None, None], matrix[..., None, None], mapped.mean[0])
        pictures.append(decoder(moved, *(recolour(x, mapped.palette[0], palette) for x in (strokes, guide)), tones))
        loss += config.consistency_weight * F.l1_loss(*pictures)

    # A random shift keeps the decoder from fitting a pattern to the lattice of VGG's pooling.
    top, left = torch.randint(MARGIN, (2,)).tolist()
    box = (..., slice(top, top + SIDE - MARGIN), slice(left, left + SIDE - MARGIN))
    scene, everywhere = painter.vgg(guide[box])[2:], torch.ones_like(tones[box])
    for picture in pictures:
        maps = painter.vgg(picture[box])
        content = sum(content_loss(a, b, torch.ones_like(a[:, :1])) for a, b in zip(maps[2:], scene, strict=True)) / 2
        stylized = config.content_weight * content + config.style_weight * style_loss(grams(maps), wanted)  # Eq. 11
        shape = config.shape_weight * shape_loss(picture[box], tones[box], everywhere, LEAST_LIKENESS)
        shimmer = config.shimmer_weight * shimmer_loss(picture[box])
        loss += (stylized + shape + shimmer + picture_loss(picture) + _lattice_loss(picture - strokes)) / len(pictures)
    return loss


def _lattice_loss(change: Tensor) -> Tensor:
    """A penalty on any pattern in `change` [1, 3, H, W] that repeats every four pixels."""
    return 5 * F.pixel_unshuffle(change, 4).mean(dim=(2, 3)).view(3, 16).std(dim=1).mean()
