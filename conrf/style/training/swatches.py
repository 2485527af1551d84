"""Swatches for the bank in styles that the training images have and the procedural media lack."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..painter import Painter
from ..value import Style
from .library import draw_swatch
from .media import smooth


def choose_sources(scores: Tensor, count: int) -> Tensor:
    """Greedily, the `count` images that between them best cover the prompts, given their `scores` [prompts, images]."""
    chosen, covered = [], torch.full_like(scores[:, :1], 1.5)
    for _ in range(min(count, scores.shape[1])):
        gains = (scores - covered).relu().sum(dim=0)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = covered.maximum(scores[:, chosen[-1:]])
    return torch.tensor(chosen, dtype=torch.long)


def paint_picture(painter: Painter, picture: Tensor, style: Style, steps: int = 0) -> Tensor:
    """One `picture` [1, 3, H, W] in `style`, refined for `steps`, on the CPU."""
    picture = picture.to(painter.device)
    content = painter.prepare(painter.encode(picture), picture, torch.ones_like(picture[:, :1]))
    painted = painter.paint(content, style)
    return (painter.refine(painted, content, style, lambda keys, _: keys, [0] * steps) if steps else painted).cpu()


def learn_swatch(painter: Painter, source: Tensor, seed: int, steps: int) -> Tensor:
    """Random pebbles painted in the style of `source`: its strokes and colours, but none of its subject."""
    return paint_picture(painter, draw_swatch(smooth, seed), painter.style_from_swatch(source), steps)


def embed_painted(painter: Painter, swatch: Tensor, photos: Tensor) -> Tensor:
    """The mean CLIP embedding [512] of uint8 `photos` painted with `swatch`, at about the scale of a frame."""
    style, views = painter.style_from_swatch(swatch), F.interpolate(photos / 255, size=352, mode="bicubic").clamp(0, 1)
    painted = torch.cat([paint_picture(painter, view[None], style) for view in views])
    return painter.clip.embed_images(painted.to(painter.device)).mean(dim=0).cpu()
