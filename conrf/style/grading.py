"""The colours of a drawn text: the ground that it starts on, and changes that are one function of colour everywhere."""

import torch
from torch import Tensor

from .content import Content
from .pixels import luminance, pick
from .sheet import Sheet, mixed

GREY = 0.02  # a start with less chroma than this gets less colour, and a grey one none
SCENE_TONES, SCENE_HUES = 0.8, 0.3  # the scene's part in the ground's tones, and how much of its hues is laid in
LEVELS = (0.15, 0.75)  # the mean tones between which the scene is made lighter or darker
RATE, MOMENTUM = 0.012, 0.8
SCALES = (0.7, 1.5, 1.5, 0.15)  # how strongly tone, the axes of chroma and a constant enter a grade
RIDGE = 1e-3  # keeps a carried grade tame on colours that the first view did not have


def colourfulness(pictures: Tensor, weight: Tensor) -> float:
    """0 for grey `pictures` [N, 3, H, W], and 1 for those with clear colour, under `weight` [N, 1, H, W]."""
    chroma = (((pictures - luminance(pictures)).square() * weight).mean() / weight.mean()).sqrt()
    return min(float(chroma) / GREY, 1)


def underpainting(start: Tensor, content: Content, amount: float) -> Tensor:
    """The instant keys with some of the scene given back, by `amount`, so that what is drawn on them follows it."""
    tones, hues = luminance(start), content.plain - content.colours.mean[:, None, None]
    level, own_level = (pick(x, content.sample).mean().clamp(*LEVELS) for x in (tones, content.tones))
    scene = content.tones.clamp(min=0) ** (level.log() / own_level.log())  # as light as the style, but shadows stay
    hues = (hues - luminance(hues)) * colourfulness(start, content.weight)
    return (start + amount * (SCENE_TONES * (scene - tones) + SCENE_HUES * hues)).clamp(0, 1)


class Grade:
    """Descent on an affine map of tone and chroma, which moves a palette much faster than single pixels do."""

    def __init__(self, sheet: Sheet, gains: Tensor) -> None:
        """`gains` [3] say how freely each channel may change."""
        self.sheet, self.rates, self.velocity = sheet, RATE * gains[:, None], gains.new_zeros(3, len(SCALES))
        self.scales = gains.new_tensor(SCALES)[:, None, None]

    def step(self, x: Tensor, gradient: Tensor) -> Tensor:
        terms = torch.cat([x - self.sheet.mean(x), torch.ones_like(x[:, :1])], dim=1) * self.scales
        slope = (gradient * self.sheet.free)[0].flatten(1) @ terms[0].flatten(1).T
        return mixed(self.rates * self.velocity.lerp_(slope.sign(), 1 - MOMENTUM), terms)


def carried_grade(sheet: Sheet, drawn: Tensor, keys: Tensor, plain: Tensor, tone: float) -> Tensor:
    """`keys` under the map that best predicts how `sheet` changed when `drawn`: its chroma, and `tone` of its tone."""

    def terms(start: Tensor, plain: Tensor) -> Tensor:
        return torch.cat([start - 0.5, plain - 0.5, torch.ones_like(start[:, :1])], dim=1)

    known, change = terms(sheet.start, sheet.plain)[0].flatten(1), drawn - sheet.start
    weighted = known * (sheet.need / sheet.need.sum()).flatten()
    moments = weighted @ known.T + RIDGE * torch.eye(len(known), device=known.device)
    matrix = moments.inverse() @ weighted @ (change - (1 - tone) * luminance(change))[0].flatten(1).T
    return keys + mixed(matrix.T, terms(keys, plain))
