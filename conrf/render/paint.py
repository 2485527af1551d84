"""Painting a scene: each region's style on the key views, joined at their seams and, on request, refined."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor

from ..errors import Notice
from ..options import PaintOptions
from ..style import Style
from ..style.detail import grains_of
from ..style.finish import keep_visible
from ..style.pixels import enlarge, resize, shrink, to_bytes
from ..style.refine import refine_keys
from .carry import carry_smoothly
from .look import Look
from .painting import Coat, Painting
from .stage import Stage

SEAM_SCALE, SEAM_ROUNDS = 8, 3  # broad colours are compared at an eighth of the size
Watch = Callable[[Painting], object]


@dataclass(frozen=True, eq=False)
class Region:
    name: Hashable  # in the cache
    mask: Tensor | None  # [K, 1, H, W], unless it is the whole scene
    style: Style


@torch.no_grad()
def paint(stage: Stage, look: Look, watch: Watch | None = None) -> Painting:
    """`watch` gets the unfinished painting now and then, while it is being refined."""
    (regions, subject), options = _regions(stage, look), look.options
    cameras = stage.cameras if regions or look.regions else ()

    @cache
    def instant(region: Region) -> Tensor:
        content = stage.content(region.name, region.mask, options.stroke_size)
        return keep_visible(_joined(stage, stage.painter.paint(content, region.style), content.weight), content)

    def painting(pictures: list[Tensor]) -> Painting:
        """With `pictures` for the first regions, and the instant look for the others (Eq. 21)."""
        pictures = pictures + [to_bytes(instant(region)) for region in regions[len(pictures) :]]
        masks = (None if region.mask is None else to_bytes(region.mask) for region in regions)
        coats = tuple(map(Coat, pictures, masks, (grains_of(region.style) for region in regions)))
        return Painting(stage.scene_id, cameras, coats, subject, options.strength)

    def refined(region: Region) -> Tensor:
        show = None if watch is None else lambda keys: watch(painting([*done, keys]))
        return _refined(stage, instant(region), region, options, show)

    done: list[Tensor] = []
    for region in regions if options.refine and options.strength else ():
        name = region.name, region.style.fingerprint, options.stroke_size, options.seed
        done.append(stage.cache.paintings.get(stage.key(name), partial(refined, region)))
    if not options.refine and any(region.style.needs_refining for region in regions):
        warnings.warn("The instant look may be a poor match for this text. Refining will draw it.", Notice, 4)
    return painting(done)


def _regions(stage: Stage, look: Look) -> tuple[list[Region], Tensor | None]:
    """What there is to paint; and all that is selected, as uint8, if the rest is left as photographed."""
    selections = tuple(selection for selection, _ in look.regions)
    if not selections:
        return [Region((), None, look.rest)] if look.rest else [], None
    free, regions = torch.ones_like(stage.keys.weight), []
    for number, style in enumerate([*(style for _, style in look.regions), look.rest]):
        mask = free * stage.mask(selections[number]) if number < len(selections) else free
        free = free - mask if number < len(selections) else free
        if style is not None and (mask * stage.keys.weight).max() > 0.5:
            regions.append(Region((selections, number), mask, style))
    return regions, None if look.rest else to_bytes(1 - free)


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


def _refined(
    stage: Stage, start: Tensor, region: Region, options: PaintOptions, show: Callable[[Tensor], object] | None
) -> Tensor:
    """uint8 [K, 3, h, w]."""
    content = stage.content(region.name, region.mask, options.stroke_size)
    taps = stage.key_taps(start.shape[3], start.shape[2])
    owned = torch.stack([((own[..., 2] == k) * own[..., 3]).sum(-1) > 0.25 for k, own in enumerate(taps)])[:, None]

    def compose(keys: Tensor, k: int) -> Tensor:
        return carry_smoothly(keys, taps[k])

    def finished(keys: Tensor) -> Tensor:
        return to_bytes(keep_visible(keys, content))

    watch = None if show is None else lambda keys: show(finished(keys))
    style, seed = region.style, options.seed
    return finished(refine_keys(stage.painter, start, content, style, compose, owned.float(), seed, watch))
