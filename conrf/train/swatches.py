"""The bank's swatches: drawn in the procedural media or learned from images, then tuned to their prompts by CLIP."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..style.content import Content
from ..style.gaussian import matrix_power
from ..style.painter import Painter
from ..style.palette import palette_of, recolour
from ..style.pixels import enlarge, luminance, resize, shrink
from ..style.refine import refine_keys
from ..style.strokes import LEVELS, lay_strokes
from ..style.value import Style
from .library import SIDE
from .marks import Array, Sheet, pebbles, ramp
from .media import MEDIA, Medium, smooth
from .prompts import THEMES

NAMES = [*MEDIA.values(), *(names.split(", ") for names in THEMES)]  # of the labelled swatches, first in the bank
DRAWN_SIDE = 320
QUICK_LEVELS = [level._replace(candidates=1024) for level in LEVELS[-2:]]
TUNING_RATES, COLOUR_RATE = (0.002, 0.008, 0.012, 0.01), 0.006  # at full, half, ... resolution; of a colour matrix


def as_image(picture: Array) -> Tensor:
    return torch.from_numpy(picture.clip(0, 1)).float().permute(2, 0, 1)[None]


def draw_swatch(medium: Medium, seed: int) -> Tensor:
    """Random pebbles [1, 3, 224, 224] in `medium`."""
    generator = np.random.default_rng(seed)
    return resize(as_image(medium(Sheet(pebbles(DRAWN_SIDE, generator), generator))), SIDE / DRAWN_SIDE)


def labelled_swatch(index: int, seed: int) -> Tensor:
    """The medium, or the theme, that `NAMES[index]` names."""
    if index < len(MEDIA):
        return draw_swatch(list(MEDIA)[index], seed)
    name, colours = list(THEMES.values())[index - len(MEDIA)].split(maxsplit=1)
    palette = palette_of(as_image(ramp(np.random.default_rng(seed).beta(1.5, 1.5, (64, 64)), colours)))
    return recolour(draw_swatch(next(medium for medium in MEDIA if medium.__name__ == name), seed), palette)


def choose_sources(scores: Tensor, count: int) -> Tensor:
    """Greedily, the `count` images that between them best cover the prompts, given their `scores` [prompts, images]."""
    chosen: list[int] = []
    covered = torch.full_like(scores[:, :1], 1.5)
    for _ in range(min(count, scores.shape[1])):
        gains = (scores - covered).relu().sum(dim=0)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = covered.maximum(scores[:, chosen[-1:]])
    return torch.tensor(chosen, dtype=torch.long)


def paint_picture(painter: Painter, picture: Tensor, style: Style, refined: bool = False) -> Tensor:
    """One `picture` [1, 3, H, W] in `style`, on the CPU."""
    picture = picture.to(painter.device)
    content = Content.of(painter.encode(picture), picture, torch.ones_like(picture[:, :1]))
    painted = painter.paint(content, style)
    if refined:
        painted = refine_keys(painter, painted, content, style, lambda keys, _: keys, content.weight, 0)
    return painted.cpu()


def learn_swatch(painter: Painter, source: Tensor, seed: int) -> Tensor:
    """Random pebbles painted in the style of `source`: its strokes and colours, but none of its subject."""
    return paint_picture(painter, draw_swatch(smooth, seed), painter.style_from_swatch(source), refined=True)


def tune_swatch(painter: Painter, swatch: Tensor, photos: Tensor, aim: Tensor, rivals: Tensor, steps: int) -> Tensor:
    """`swatch`, changed so that `photos` painted with it are nearer the text embedding `aim` [512] than its `rivals`.

    Its brightness and contrast are kept: left to CLIP, white paper turns grey.
    """
    style, tones = painter.style_from_swatch(swatch), luminance(swatch)
    axes = matrix_power(style.colours().root + 0.02, 0.5)  # steps keep to the swatch's colours, so grey stays grey
    allowed = (axes / torch.linalg.matrix_norm(axes, 2))[..., None, None]
    centred = 3 * (swatch - swatch.mean(dim=(2, 3), keepdim=True))
    layers = [torch.zeros_like(shrink(swatch, 2**level), requires_grad=True) for level in range(len(TUNING_RATES))]
    matrix = torch.zeros(3, 4, requires_grad=True)
    groups = [{"params": [p], "lr": lr} for p, lr in zip([*layers, matrix], [*TUNING_RATES, COLOUR_RATE], strict=True)]
    optimizer = torch.optim.Adam(groups, betas=(0.8, 0.95))

    def tuned() -> Tensor:
        change = sum((enlarge(x, swatch) for x in layers), F.conv2d(centred, matrix[:, :3, None, None], matrix[:, 3]))
        changed = swatch + F.conv2d(change, allowed)
        found = luminance(changed)
        return (changed - found + (found - found.mean()) * tones.std() / (found.std() + 1e-6) + tones.mean()).clamp(
            0, 1
        )

    for _ in range(steps):
        choice, size, top, left = (int(torch.randint(limit, ())) for limit in (len(photos), 3, 16, 16))
        plain = _view(photos[choice, None], 240 + 32 * size).to(painter.device)
        content = Content.of(shrink(plain, 4), plain, torch.ones_like(plain[:, :1]))  # strokes need no real features
        trial = Style(style.basis_id, style.features, (tuned(),))
        with torch.no_grad():
            guide = content.recoloured(trial.colours().to(painter.device))
        painted = lay_strokes(guide, content.weight, trial, QUICK_LEVELS)[..., top : top - 16, left : left - 16]
        embedding = painter.clip.embed_images(painted + 0.02 * torch.randn_like(painted), size=160)[0].cpu()
        optimizer.zero_grad()
        ((50 * rivals @ embedding).logsumexp(dim=0) / 100 - aim @ embedding).backward()
        optimizer.step()
    return tuned().detach()


def embed_painted(painter: Painter, swatch: Tensor, photos: Tensor) -> Tensor:
    """The mean CLIP embedding [512] of uint8 `photos` painted with `swatch`, at about the scale of a frame."""
    style = painter.style_from_swatch(swatch)
    painted = torch.cat([paint_picture(painter, view, style) for view in _view(photos, 272).split(1)])
    return painter.clip.embed_images(painted.to(painter.device), size=160).mean(dim=0).cpu()


def _view(photos: Tensor, side: int) -> Tensor:
    return F.interpolate(photos / 255, size=side, mode="bicubic").clamp(0, 1)
