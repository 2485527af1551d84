"""Multi-spatial CLIP features (Eq. 14-16): what CLIP sees of each region, through windows of several sizes."""

from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from ...encoders import Clip

WINDOWS = ((1.0, 320), (0.5, 224))  # a window's side as a share of the picture's, and the pixels that CLIP sees of it
PATCH = 16
LEAST_SHARE = 0.3  # of a region, for a window to tell of the whole


@torch.no_grad()
def look(clip: Clip, picture: np.ndarray, labels: np.ndarray, members: np.ndarray, outlined: np.ndarray) -> Tensor:
    """[2, R, 512]: one view's sums for the regions `members` [R, P], whose pieces are `labels` [H, W].

    The first tells what a region is made of: its patch tokens, in the smallest windows. The second tells what it is
    as a whole, in the views where it is `outlined` [R]: a class token that may attend only to the region.
    """
    sums, areas = torch.zeros(2, len(members), 512), members @ np.bincount(labels.ravel(), minlength=members.shape[1])
    for share, seen in WINDOWS:
        height, width = (round(side * share) for side in labels.shape)
        grid = [max(round(side * seen / (height * width) ** 0.5 / PATCH), 1) for side in (height, width)]
        for window in _windows(labels.shape, height, width):
            cover = _cover(members, labels[window], grid)
            shares = cover.sum(1).numpy() / np.maximum(areas, 1)
            whole = np.flatnonzero(outlined & (shares > LEAST_SHARE))
            crop = _resized(picture[window], [PATCH * side for side in grid]).to(clip.device)
            patches, wholes = clip.embed_parts(crop, cover[whole].to(clip.device))
            sums[0] += cover @ patches.cpu() * (share == WINDOWS[-1][0])
            sums[1, whole] += wholes.cpu() * torch.tensor(shares**4 * areas**0.5, dtype=torch.float32)[whole, None]
    return sums


@torch.no_grad()
def look_as_in_paper(clip: Clip, picture: np.ndarray, labels: np.ndarray, members: np.ndarray, side: int) -> Tensor:
    """As `look`, but both sums are of one embedding for each window of `side` pixels."""
    sums, side = torch.zeros(len(members), 512), min(side, *labels.shape)
    for window in _windows(labels.shape, side, side):
        embedding = clip.embed_images(_resized(picture[window], [224, 224]).to(clip.device))
        sums += _cover(members, labels[window], [1, 1]) @ embedding.cpu()
    return sums.expand(2, -1, -1)


def _windows(shape: tuple[int, ...], height: int, width: int) -> list[tuple[slice, slice]]:
    """They cover the picture, and overlap by about half."""
    tops, lefts = (
        np.linspace(0, whole - side, round(2 * whole / side) - 1).astype(int)
        for whole, side in zip(shape, (height, width), strict=True)
    )
    return [(slice(top, top + height), slice(left, left + width)) for top, left in product(tops, lefts)]


def _cover(members: np.ndarray, labels: np.ndarray, grid: list[int]) -> Tensor:
    """[R, cells]: the pixels that each region has in each cell of a `grid` over `labels`."""
    rows, columns = (np.arange(side) * cells // side for side, cells in zip(labels.shape, grid, strict=True))
    places = (rows[:, None] * grid[1] + columns).ravel(), labels.ravel()
    counts = sparse.csr_array((np.ones(labels.size, np.float32), places), (grid[0] * grid[1], members.shape[1]))
    return torch.from_numpy(counts @ members.T.astype(np.float32)).T


def _resized(picture: np.ndarray, size: list[int]) -> Tensor:
    return F.interpolate(torch.from_numpy(picture).permute(2, 0, 1)[None], size, mode="bicubic", antialias=True)
