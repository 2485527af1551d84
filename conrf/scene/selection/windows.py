"""Multi-spatial CLIP features (Eq. 14-16): a picture's features, averaged over windows of several sizes."""

from collections.abc import Callable
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from ...encoders import Clip

CELL = 8  # pixels a side of the averaged map's cells
WINDOWS = ((1.0, 320), (0.62, 272))  # a window's side as a share of the picture's, and the pixels that CLIP sees of it

Extractor = Callable[[Clip, Tensor], Tensor]  # a picture [3, H, W] -> features [512, H / CELL, W / CELL]


def patch_features(clip: Clip, picture: Tensor) -> Tensor:
    """Every patch token of each window counts where it lies."""
    rows, columns = (side // CELL for side in picture.shape[1:])
    scales = []
    for share, seen in WINDOWS:
        height, width = round(rows * share), round(columns * share)
        size = [max(round(side * seen / (height * width) ** 0.5 / 16), 1) * 16 for side in (height, width)]
        corners = list(product({0, rows - height}, {0, columns - width}))
        crops = F.interpolate(_crops(picture, corners, height, width), size, mode="bicubic", antialias=True)
        maps = F.interpolate(clip.embed_patches(crops).permute(0, 3, 1, 2), (height, width), mode="bilinear")
        scales.append(_average(maps, corners, rows, columns))
    return torch.stack(scales).mean(0)


def window_features(side: int) -> Extractor:
    """The paper's extractor: one embedding for each window of `side` pixels, windows half overlapping above 32."""

    def extract(clip: Clip, picture: Tensor) -> Tensor:
        rows, columns = (length // CELL for length in picture.shape[1:])
        cells = max(min(side // CELL, rows, columns), 1)
        starts = [{*range(0, n - cells, max(cells // 2, min(cells, 4))), n - cells} for n in (rows, columns)]
        corners = list(product(*starts))
        embeddings = torch.cat([clip.embed_images(part) for part in _crops(picture, corners, cells, cells).split(16)])
        return _average(embeddings[..., None, None].expand(-1, -1, cells, cells), corners, rows, columns)

    return extract


def _crops(picture: Tensor, corners: list, height: int, width: int) -> Tensor:
    return torch.stack([picture[:, y * CELL : (y + height) * CELL, x * CELL : (x + width) * CELL] for y, x in corners])


def _average(maps: Tensor, corners: list, rows: int, columns: int) -> Tensor:
    """Eq. 14-16. The windows cover every cell, so no count is 0."""
    sums, counts = maps.new_zeros(maps.shape[1], rows, columns), maps.new_zeros(rows, columns)
    for features, (y, x) in zip(maps, corners, strict=True):
        sums[:, y : y + features.shape[1], x : x + features.shape[2]] += features
        counts[y : y + features.shape[1], x : x + features.shape[2]] += 1
    return sums / counts
