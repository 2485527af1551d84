"""Keeping the scene's own colours under a style."""

import torch
from torch import Tensor

from .content import Content
from .pixels import LUMA, enlarge, luminance, pick, shrink
from .value import Style


def with_hues(painted: Tensor, plain: Tensor, amount: Tensor | float) -> Tensor:
    """`painted` [N, 3, H, W] with `amount` of the hues of `plain`. It keeps its tones, and its finest colour."""
    missing = shrink(plain, 4) - shrink(painted, 4)
    return painted + enlarge((missing - luminance(missing)) * amount, painted)


def in_own_colours(painted: Tensor, content: Content, style: Style) -> Tensor:
    """As far as `style` keeps the scene's colours. An image then also keeps the scene's brightness and contrast."""
    if not style.own_colours:
        return painted
    from_images = style.own_colours * (1 - sum(share for _, share in style.prompts))
    if from_images > 1e-6:
        luma = painted.new_tensor(LUMA)
        (spread, level), (own_spread, own_level) = (
            torch.std_mean(pick(images, content.sample) @ luma) for images in (painted, content.plain)
        )
        tones = (luminance(painted) - level) * (own_spread / spread.clamp(min=0.02)) + own_level
        painted = painted.lerp(content.plain + tones - content.tones, from_images)
    return with_hues(painted, content.plain, style.own_colours).clamp(0, 1)
