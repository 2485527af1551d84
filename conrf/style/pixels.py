"""Small operations on batches of pictures [N, C, H, W]."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

LUMA = (0.299, 0.587, 0.114)


def to_tensor(picture: Image.Image) -> Tensor:
    """An RGB picture as [1, 3, H, W] in 0..1."""
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None] / 255


def to_bytes(images: Tensor) -> Tensor:
    """From 0..1 to uint8, on the CPU."""
    return images.clamp(0, 1).mul_(255).add_(0.5).to(torch.uint8).cpu()


def to_picture(image: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(image[0]).permute(1, 2, 0).numpy())


def luminance(images: Tensor) -> Tensor:
    """[N, 3, H, W] -> [N, 1, H, W]."""
    return (images[:, :1] * LUMA[0]).add(images[:, 1:2], alpha=LUMA[1]).add(images[:, 2:], alpha=LUMA[2])


def shrink(images: Tensor, factor: int) -> Tensor:
    """Average over squares whose side, `factor`, is a power of two. Several times faster than `avg_pool2d`."""
    return shrink(F.interpolate(images, scale_factor=0.5, mode="bilinear"), factor // 2) if factor > 1 else images


def resize(images: Tensor, scale: float) -> Tensor:
    size = [max(1, round(side * scale)) for side in images.shape[-2:]]
    return F.interpolate(images, size=size, mode="bilinear", antialias=True)


def resized(images: Tensor, size: Sequence[int], mode: str = "bicubic") -> Tensor:
    if list(images.shape[-2:]) == list(size):
        return images
    return F.interpolate(images, list(size), mode=mode, antialias=size[1] < images.shape[-1])


def enlarge(images: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(images, size=like.shape[-2:], mode="bilinear")


def rows(maps: Tensor) -> Tensor:
    """[N, C, H, W] -> [N * H * W, C]."""
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


def seeded(seed: int = 0) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def draw(weight: Tensor, count: int) -> Tensor:
    """`count` indices into `weight` flattened, spread evenly in proportion to it, and the same on every call."""
    total = weight.flatten().cpu().double().cumsum(dim=0)
    steps = torch.arange(count) + torch.rand(count, generator=seeded(), dtype=torch.double)
    return torch.searchsorted(total, steps / count * total[-1]).clamp(max=len(total) - 1).to(weight.device)


def pick(maps: Tensor, indices: Tensor) -> Tensor:
    """`rows(maps)[indices]`, without copying the rest."""
    area = maps.shape[-2] * maps.shape[-1]
    return maps.flatten(2)[indices // area, :, indices % area]
