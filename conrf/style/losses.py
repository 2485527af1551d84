"""What refinement minimizes for a picture's style: Eq. 11, with Gram matrices, and the scene's shapes as content."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..encoders import Vgg
from .finish import likeness, moments, shapes
from .pixels import luminance, resize, rows, shrink
from .value import Style


class _Gram(torch.autograd.Function):
    """x.T @ x, whose gradient takes one product where autograd's takes two."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return (x.T @ x).float()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (x,) = context.saved_tensors
        return x @ (gradient + gradient.T).to(x.dtype)


def grams(maps: Sequence[Tensor], weight: Tensor | None = None) -> list[Tensor]:
    """The second moments [C, C] of each of VGG's levels, under `weight` [N, 1, H, W]."""
    result = []
    for level, features in enumerate(maps):
        x, total = rows(features), float(features[:, 0].numel())
        if weight is not None and weight.min() < 1:
            shares = rows(shrink(weight, 2**level))
            x, total = x * shares.sqrt().to(x.dtype), float(shares.sum()) + 1e-6
        result.append(_Gram.apply(x) / total)
    return result


@torch.no_grad()
def style_grams(style: Style, vgg: Vgg) -> list[Tensor]:
    levels = zip(*(grams(vgg(swatch.to(vgg.device))) for swatch in style.swatches), strict=True)
    return [
        torch.stack([share * gram for share, gram in zip(style.shares, level, strict=True)]).sum(0) for level in levels
    ]


def style_loss(found: Sequence[Tensor], wanted: Sequence[Tensor]) -> Tensor:
    """The relative distance between Gram matrices [..., C, C], with loud channels turned down."""
    distances = []
    for gram, target in zip(found, wanted, strict=True):
        energy = (target + gram.detach()).diagonal(dim1=-2, dim2=-1)
        scale = (energy + 0.05 * energy.mean(dim=-1, keepdim=True) + 1e-6) ** -0.35
        scale = scale[..., None, :] * scale[..., None]
        apart, size = ((x * scale).norm(dim=(-2, -1)) for x in (gram - target, gram.detach() + target))
        distances.append(apart / size.clamp(min=1e-6))
    return torch.stack(distances).sum(dim=0) / 2


def shape_loss(painted: Tensor, tones: Tensor, weight: Tensor, least: float) -> Tensor:
    """Grows as the likeness between the shapes in `painted` and in the scene's `tones` falls below `least`."""
    kept = likeness(*moments(shapes(luminance(painted)), shapes(tones), resize(weight, 1 / 3)))
    return (least - kept).relu().square()


def picture_loss(painted: Tensor) -> Tensor:
    """Penalties on colours outside 0..1, and on the pixel noise that VGG's gradients invite."""
    variation = painted.diff(dim=2).abs().mean() + painted.diff(dim=3).abs().mean()
    return 10 * (painted - painted.detach().clamp(0, 1)).square().mean() + 0.5 * variation
