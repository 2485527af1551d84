"""Painting a scene: each region's style on the key views, joined at their seams and, on request, refined."""

import warnings
from collections.abc import Hashable

import torch
from torch import Tensor

from ..errors import Notice
from ..options import PaintOptions
from ..style import Content, Style
from ..style.detail import grains_of
from ..style.finish import keep_visible
from ..style.hues import in_own_colours
from ..style.pixels import enlarge, resize, shrink, to_bytes
from ..style.refine import refine_keys
from .carry import carry_smoothly
from .look import Look
from .painting import Coat, Painting
from .stage import Stage

SEAM_SCALE, SEAM_ROUNDS = 8, 3  # broad colours are compared at an eighth of the size


@torch.no_grad()
def paint(stage: Stage, look: Look) -> Painting:
    selections = tuple(selection for selection, _ in look.regions)
    masks: list[Tensor | None] = []
    free = None  # what no selection has taken, once there is one
    for selection in selections:
        mask = stage.mask(selection) if free is None else stage.mask(selection) * free
        free = 1 - mask if free is None else free - mask
        masks.append(mask)
    coats = []
    for number, (style, own) in enumerate(zip([*(s for _, s in look.regions), look.rest], [*masks, free], strict=True)):
        if style is not None and (own is None or (own * stage.keys.weight).max() > 0.5):
            pictures = _pictures(stage, style, look.options, (selections, number), own)
            coats.append(Coat(pictures, None if own is None else to_bytes(own), grains_of(style)))  # Eq. 21
    subject = to_bytes(1 - free) if free is not None and look.rest is None else None
    cameras = stage.cameras if coats or selections else ()
    return Painting(stage.scene_id, cameras, tuple(coats), subject, look.options.strength)


def _pictures(stage: Stage, style: Style, options: PaintOptions, region: Hashable, mask: Tensor | None) -> Tensor:
    """uint8 [K, 3, h, w]: the whole keys in one style, by the statistics of the region under `mask`."""
    if style.needs_refining and not options.refine:
        warnings.warn("The instant look may be a poor match for this text. Refining will draw it.", Notice, 2)

    def make() -> Tensor:
        content = stage.content(region, mask, options.stroke_size)
        painted = _joined(stage, stage.painter.paint(content, style), content.weight)
        if options.refine:
            painted = _refined(stage, keep_visible(painted, content), content, style, options.seed)
        return to_bytes(keep_visible(painted, content))

    if not options.refine:
        return make()
    return stage.cache.paintings.get(stage.key((region, style.fingerprint, options.stroke_size, options.seed)), make)


def _joined(stage: Stage, painted: Tensor, weight: Tensor) -> Tensor:
    """Keys differ in their broad colours. Each is drawn to those of the owners, which hides the seams."""
    small, weight = shrink(painted, SEAM_SCALE), shrink(weight, SEAM_SCALE)
    taps, shift = torch.cat(stage.key_taps(small.shape[3], small.shape[2])), torch.zeros_like(small)
    weight = weight**2 * taps[..., 3].sum(-1).view_as(weight)  # so small a view misses thin things
    for _ in range(SEAM_ROUNDS):
        agreed = carry_smoothly(small + shift, taps)[0].unflatten(1, (len(small), -1)).transpose(0, 1)
        spread = resize(torch.cat([(agreed - small - shift) * weight, weight], 1), 1 / 5)
        shift += enlarge(spread[:, :3] / (spread[:, 3:] + 0.05), small)
    return painted + enlarge(shift, painted)


def _refined(stage: Stage, painted: Tensor, content: Content, style: Style, seed: int) -> Tensor:
    taps = stage.key_taps(painted.shape[3], painted.shape[2])
    owned = torch.stack([((own[..., 2] == k) * own[..., 3]).sum(-1) > 0.25 for k, own in enumerate(taps)])

    def compose(keys: Tensor, k: int) -> Tensor:
        return carry_smoothly(keys, taps[k])

    refined = refine_keys(stage.painter, painted, content, style, compose, owned[:, None].float(), seed)
    return in_own_colours(refined, content, style)
