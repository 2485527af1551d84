"""Strokes: rebuild pictures, coarse to fine, from overlapping patches of a style's swatches.

A patch of side P = n * S is held as [n, n, S, S, 3]: tiles of the size S at which patches are laid.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..device import fast_dtype
from .pixels import draw, enlarge, rows, seeded, shrink
from .value import Style


class Level(NamedTuple):
    scale: int  # the pictures are this many times smaller
    stride: int  # S, in pixels at that scale
    overlap: int  # n
    candidates: int  # patches taken from the swatches


LEVELS = (Level(2, 4, 3, 2048), Level(2, 4, 3, 4096), Level(1, 8, 2, 4096))
PLASTIC = (0.7548776662466927, 0.5698402909980532)  # the inverse of the plastic number, and its square
TONE_FILTERS, CHROMA_FILTERS = 22, 4
NOISE = 0.04  # of the candidates' deviation; it gives plain walls varied strokes
BALANCE = 0.85  # at 1 every patch is used equally, even edges where the scene has few
BALANCE_SAMPLES, BALANCE_ROUNDS, BALANCE_TEMPERATURE = 768, 6, 0.03


def lay_strokes(guide: Tensor, weight: Tensor, style: Style, levels: Sequence[Level] = LEVELS) -> Tensor:
    """`guide` [K, 3, H, W], already in the style's colours, made of the style's patches where `weight` is not 0."""
    canvas = coarser = shrink(guide, levels[0].scale)
    for level in levels:
        wanted = shrink(guide, level.scale)
        start = wanted + enlarge(canvas - coarser, wanted)
        canvas, coarser = _rebuild(start.detach(), weight, _candidates(style, level, guide.device), level), wanted
    return canvas


def _candidates(style: Style, level: Level, device: torch.device) -> Tensor:
    """Patches [M, n, n, S, S, 3] from all over the swatches."""
    patches, side = [], level.overlap * level.stride
    for swatch, count in style.portions(level.candidates):
        pixels = shrink(swatch.to(device), level.scale)
        height, width = pixels.shape[-2:]
        places = torch.arange(height * width).view(height, width)
        # A sequence that covers the swatch evenly at any length, so that a slightly other mix has the same patches.
        spots = torch.arange(count)[:, None] * torch.tensor(PLASTIC, dtype=torch.double) % 1
        corners = places[(spots * torch.tensor([height - side + 1, width - side + 1])).long().unbind(1)]
        offsets = _tiled(places[None, :side, :side], level)[..., 0, 0]  # where each row of each tile starts
        starts = (corners[:, None, None, None] + offsets).to(device)
        runs = rows(pixels).flatten().unfold(0, 3 * level.stride, 3).contiguous()
        patches.append(F.embedding(starts, runs).unflatten(-1, (-1, 3)))
    return torch.cat(patches) if len(patches) > 1 else patches[0]


def _tiled(patches: Tensor, level: Level) -> Tensor:
    """A view of [..., 3, P, P] as [..., n, n, S, S, 3]."""
    split = patches.unflatten(-1, (level.overlap, -1)).unflatten(-3, (level.overlap, -1))
    return split.transpose(-3, -2).movedim(-5, -1)


def _rebuild(images: Tensor, weight: Tensor, patches: Tensor, level: Level) -> Tensor:
    """Replace each patch of `images` with its match among `patches`, and blend the overlaps."""
    filters, margin = _filters(level.overlap * level.stride).to(images.device), level.overlap - 1
    keys = patches.detach().flatten(1) @ _tiled(filters, level).flatten(1).T
    queries = F.conv2d(F.pad(images, [margin * level.stride] * 4, mode="replicate"), filters, stride=level.stride)
    cells = F.pad(shrink(weight, level.scale * level.stride), [margin] * 4)
    importance = F.avg_pool2d(cells, level.overlap, stride=1).flatten()
    counted = importance.nonzero()[:, 0]
    matches = torch.zeros_like(importance, dtype=torch.long)
    matches[counted] = match(rows(queries)[counted], importance[counted], keys)
    return _blend(patches, matches.view(len(images), *queries.shape[-2:]), level)


def match(queries: Tensor, importance: Tensor, keys: Tensor) -> Tensor:
    """For each of `queries` [Q, D], a near one of `keys` [M, D], such that all keys are used about equally."""
    centre, deviations = keys.mean(dim=0), keys.std(dim=0)
    noise = torch.randn(queries.shape, generator=seeded()).to(queries.device) * (NOISE * deviations)
    keys, queries = ((vectors - centre) / (deviations.norm() + 1e-3) for vectors in (keys, queries + noise))

    # One product gives half the squared distances, plus each key's handicap, plus a little to keep them positive.
    lengths = [vectors.square().sum(dim=1, keepdim=True) / 2 for vectors in (queries, keys)]
    left = torch.cat([queries, lengths[0] + 0.01, torch.ones_like(lengths[0])], dim=1).to(fast_dtype(keys.device))
    right = torch.cat([-keys, torch.ones_like(lengths[1]), lengths[1]], dim=1)
    right[:, -1] += _handicaps(left[draw(importance, BALANCE_SAMPLES)] @ right.to(left.dtype).T)
    return cheapest(left, right.to(left.dtype).T)


def cheapest(left: Tensor, right: Tensor) -> Tensor:
    """For each row of `left` [Q, D], the column of `right` [D, M] with the least product. All products are positive."""
    if left.device.type != "cpu":
        return torch.cat([(part @ right).argmin(dim=1) for part in left.split(32768)])
    # Parts fit the cache. Positive floats sort as their bits do, and numpy's argmin, unlike torch's, is vectorized.
    bits = torch.int16 if left.itemsize == 2 else torch.int32
    return torch.cat([torch.from_numpy((part @ right).view(bits).numpy().argmin(axis=1)) for part in left.split(256)])


def _handicaps(costs: Tensor) -> Tensor:
    """What to add to each column of `costs` [N, M] to even out how often each is cheapest: Sinkhorn's iteration."""
    affinity = (costs.amin(dim=1, keepdim=True) - costs).float().div_(BALANCE_TEMPERATURE).clamp_(min=-30).exp_()
    boost = torch.ones_like(affinity[0])
    for _ in range(BALANCE_ROUNDS):
        use = boost * ((affinity @ boost).reciprocal() @ affinity) * len(boost) / len(affinity)
        boost /= use + 0.01
    return BALANCE * BALANCE_TEMPERATURE * (boost.max() / boost).log()


def _blend(patches: Tensor, matches: Tensor, level: Level) -> Tensor:
    """Add up `patches`, laid as `matches` [K, h, w] says, under windows that sum to 1. Overwrites `patches`."""
    n, stride = level.overlap, level.stride
    ramp = (torch.pi * (torch.arange(n * stride, device=patches.device) + 0.5) / (n * stride)).sin().square() * 2 / n
    tiles = patches.mul_(_tiled(torch.outer(ramp, ramp).repeat(3, 1, 1), level).contiguous()).view(-1, stride**2 * 3)
    covering = matches.unfold(1, n, 1).unfold(2, n, 1).flatten(3)  # the first reaches a cell with its last tile
    indices = covering * n**2 + torch.arange(n**2, device=patches.device).flip(0)
    cells = F.embedding_bag(indices.flatten(0, 2), tiles, mode="sum").view(*indices.shape[:3], stride, stride, 3)
    return cells.transpose(2, 3).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)


def cosine_patterns(side: int) -> Tensor:
    """[side * side, side, side]: a basis for patches, from the lowest frequency to the highest."""
    steps = torch.arange(side)
    waves = F.normalize((torch.pi * steps[:, None] * (steps + 0.5) / side).cos(), dim=1)
    order = (steps[:, None] ** 2 + steps**2).flatten().argsort(stable=True)
    return torch.einsum("uy,vx->uvyx", waves, waves).flatten(0, 1)[order]


@functools.cache
def _filters(side: int) -> Tensor:
    """The lowest cosine frequencies [D, 3, P, P] of a patch's tone and chroma, in which patches are compared."""
    patterns = cosine_patterns(side)
    axes = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)
    counts = (TONE_FILTERS, CHROMA_FILTERS, CHROMA_FILTERS)
    return torch.cat([patterns[:count, None] * axis[:, None, None] for axis, count in zip(axes, counts, strict=True)])
