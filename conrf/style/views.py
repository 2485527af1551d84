"""Key views as frames see them: each is put together from all the keys, and what is painted on it goes back to them."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .pixels import enlarge, shrink

Compose = Callable[[Tensor, int], Tensor]  # key view k [1, C, H, W] from maps [K, C, H, W] of all keys, differentiably
DENSITIES = (0.35, 0.65)  # a view's pixels for each of a key's, from too few to refine it to enough
BORDER = 6  # pixels at a view's edge, refined with nothing beside them, which a later view may do again
ROUNDS = 3  # of handing back; each restores some of the sharpness that resampling took
GAP = 0.05  # a key's pixel with less of a view's than this was not seen
NEIGHBOURS = 0.3  # their say in a key's pixel, in pixels of the view; they fill gaps and damp specks


def bare_parts(compose: Compose, weight: Tensor, order: Sequence[int]) -> Tensor:
    """[K, 1, H, W]: what each view is the first to see well, when they take their turns in `order`."""
    bare, covered = torch.zeros_like(weight), torch.zeros_like(weight)
    inner = F.pad(torch.ones_like(weight[:1, :, BORDER:-BORDER, BORDER:-BORDER]), [BORDER] * 4)
    for k in order:
        bare[k] = (1 - compose(covered, k)[0] - GAP).clamp(min=0) / (1 - GAP)
        spread = _handed_back(compose, k, weight, (weight[k] > 0) * inner)
        density = _softened(spread * (spread > GAP)) / _softened((spread > GAP).float()).clamp(min=0.5)
        covered = covered.maximum(((density - DENSITIES[0]) / (DENSITIES[1] - DENSITIES[0])).clamp(0, 1))
        covered[k] = covered[k].maximum(inner[0])
    return bare


def view_of(compose: Compose, keys: Tensor, k: int) -> Tensor:
    """Key view k. Where it shows no surface, the key's own picture."""
    seen = compose(torch.cat([keys, torch.ones_like(keys[:, :1])], dim=1), k)
    return seen[:, :3] + keys[k] * (1 - seen[:, 3:])


def write_view(compose: Compose, keys: Tensor, k: int, view: Tensor, changed: Tensor, rounds: int = ROUNDS) -> Tensor:
    """`keys`, with the parts that key view k shows under `changed` [1, 1, H, W] made to look like `view`."""
    keys = keys.clone()
    keys[k] = keys[k].lerp(view[0], (changed[0] > 0).float())
    counts = _handed_back(compose, k, keys[:, :1], (changed > 0).float())
    around = _softened(counts) + NEIGHBOURS / 2
    for _ in range(rounds):
        sums = _handed_back(compose, k, keys, (view - view_of(compose, keys, k)) * (changed > 0))
        keys += (sums + NEIGHBOURS * _softened(sums) / around) / (counts + NEIGHBOURS)
    return keys


def _handed_back(compose: Compose, k: int, like: Tensor, maps: Tensor) -> Tensor:
    """`maps` [1, C, H, W] of view k, summed where its pixels come from: the transpose of `compose`."""
    with torch.enable_grad():
        source = torch.zeros_like(like, requires_grad=True)
        return torch.autograd.grad(compose(source, k), source, maps)[0]


def _softened(maps: Tensor) -> Tensor:
    return enlarge(shrink(maps, 2), maps)
