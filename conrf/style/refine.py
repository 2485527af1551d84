"""Refinement: optimize the key pictures themselves against VGG, for strokes that follow the scene."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..encoders import Vgg
from ..progress import track
from .content import Content
from .finish import finish
from .gaussian import Gaussian, matrix_power
from .losses import content_loss, grams, picture_loss, shape_loss, style_grams, style_loss
from .pixels import enlarge, shrink
from .value import Style

if TYPE_CHECKING:
    from .painter import Painter

VISITS = {"single": 40, "nearby": 11, "wide": 18}
Compose = Callable[[Tensor, int], Tensor]  # key view k [1, 3, H, W], rendered from all the key pictures
FIRST_RATE, LAST_RATE, BETAS = 0.016, 0.003, (0.8, 0.95)
PYRAMID = (0.7, 1.0, 1.0, 1.0)  # the relative size of the steps at full, half, ... resolution
CONTENT_WEIGHT, SHAPE_WEIGHT = 0.2, 10.0
LEAST_LIKENESS = 0.82
CELL = 8  # pixels a side of a relu4_1 feature


def refine_keys(
    painter: "Painter", start: Tensor, content: Content, style: Style, compose: Compose, owned: Tensor, seed: int
) -> Tensor:
    """The key pictures `start` [K, 3, H, W], refined. `owned` [K, 1, H, W] marks the pixels that frames show."""
    count = len(start)
    if count == 1:
        schedule = [0] * VISITS["single"]
    elif owned[0].mean() > 0.8:  # the first key owns most of every view
        schedule = [k for other in range(1, count) for k in (other, 0)] * VISITS["nearby"]
    else:
        schedule = list(reversed(range(count))) * VISITS["wide"]
    return painter.refine(start, content, style, compose, schedule)


def refine(
    start: Tensor, content: Content, style: Style, compose: Compose, schedule: Sequence[int], vgg: Vgg
) -> Tensor:
    """The key pictures `start` [K, 3, H, W] after one step on each key view that `schedule` names."""
    colours, wanted = style.colours().to(start.device), style_grams(style, vgg)
    guide, allowed = content.recoloured(colours), gamut(colours)
    keys, optimizers = start.detach().clone(), [_PyramidAdam(key[None]) for key in start]
    scene_features: dict[int, Tensor] = {}
    for step, k in enumerate(track(schedule, "Refining")):
        if not content.weight[k].any():
            continue
        box = _box(content.weight[k, 0])
        weight, tones = content.weight[k : k + 1][box], content.tones[k : k + 1][box]
        if k not in scene_features:
            scene_features[k] = vgg(guide[k : k + 1][box])[-1]
        with torch.enable_grad():
            view = compose(keys.requires_grad_(), k)[box]
            view = guide[k : k + 1][box].lerp(view, (weight > 0).float())
            maps = vgg(view)
            loss = (
                style_loss(grams(maps, weight), wanted)
                + CONTENT_WEIGHT * content_loss(maps[-1], scene_features[k], shrink(weight, CELL))
                + SHAPE_WEIGHT * shape_loss(view, tones, weight, LEAST_LIKENESS + 0.05)
                + picture_loss(view)
            )
            (gradients,) = torch.autograd.grad(loss, keys)
        keys, rate = keys.detach(), FIRST_RATE * (LAST_RATE / FIRST_RATE) ** (step / len(schedule))
        for key, gradient, optimizer in zip(keys, gradients, optimizers, strict=True):
            if gradient.any():
                key -= rate * _mix(allowed, optimizer.direction(_mix(allowed, gradient)[None])[0])
    return finish(keys, content, colours, LEAST_LIKENESS)


def gamut(colours: Gaussian) -> Tensor:
    """A matrix [3, 3] that confines steps to the colours that the style has, so that grey styles stay grey."""
    axes = matrix_power(colours.root + 0.02, 0.5)
    return axes / torch.linalg.matrix_norm(axes, 2)


def _mix(matrix: Tensor, image: Tensor) -> Tensor:
    return (matrix @ image.flatten(1)).view(image.shape)


def _box(weight: Tensor) -> tuple[slice, ...]:
    """An index that crops pictures to where `weight` [H, W] is not 0, with a margin, in whole cells."""
    spans = [(weight.amax(dim=dim) > 0).nonzero() // CELL for dim in (1, 0)]
    return slice(None), slice(None), *(slice(max(int(s[0]) - 2, 0) * CELL, (int(s[-1]) + 3) * CELL) for s in spans)


class _PyramidAdam:
    """Adam on a picture that is a sum of resolutions. Pixels that get no gradient keep their state and stay put."""

    def __init__(self, picture: Tensor) -> None:
        levels = [shrink(picture, 2**level) for level in range(len(PYRAMID))]
        self.states = [(x.new_zeros(x.shape), x.new_zeros(x.shape), x.new_zeros(x[:, :1].shape)) for x in levels]

    def direction(self, gradient: Tensor) -> Tensor:
        steps: list[Tensor] = []
        for size, (mean, power, count) in zip(PYRAMID, self.states, strict=True):
            gradient = shrink(gradient, 2) if steps else gradient
            seen = (gradient.abs().sum(dim=1, keepdim=True) > 0).float()
            count += seen
            mean.lerp_(gradient, seen * (1 - BETAS[0]))
            power.lerp_(gradient.square(), seen * (1 - BETAS[1]))
            visits = count.clamp(min=1)
            correction = (1 - BETAS[1] ** visits).sqrt() / (1 - BETAS[0] ** visits)
            steps.append(mean / (power.sqrt() + 1e-12) * (size * seen * correction))
        total = steps.pop()
        while steps:
            total = enlarge(total, steps[-1]) + steps.pop()
        return total
