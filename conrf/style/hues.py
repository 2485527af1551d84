"""Keeping the scene's own colours under a style."""

import torch
from torch import Tensor

from .content import Content
from .pixels import LUMA, luminance, pick
from .value import Style


def in_own_colours(painted: Tensor, content: Content, style: Style) -> Tensor:
    """`painted` with the scene's hues, as far as `style` keeps them.

    Strokes that keep them wholly also keep its brightness and contrast, or a pale medium would turn red to pink.
    """
    if not style.own_colours:
        return painted
    if wholly := style.own_colours**4 * (1 - style.smooth):
        luma = painted.new_tensor(LUMA)
        (spread, level), (own_spread, own_level) = (
            torch.std_mean(pick(images, content.sample) @ luma) for images in (painted, content.plain)
        )
        tones = (luminance(painted) - level) * (own_spread / spread.clamp(min=0.02)) + own_level
        painted = painted.lerp(content.plain + tones - content.tones, wholly)
    missing = content.plain - painted
    return painted.add(missing - luminance(missing), alpha=style.own_colours).clamp(0, 1)
