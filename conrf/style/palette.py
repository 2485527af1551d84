"""Palettes: the colours of a picture, tone by tone. Unlike one Gaussian, they hold ramps such as black-red-yellow."""

import torch
from torch import Tensor

from .pixels import LUMA, rows

TONES = 8
PALETTE_SHAPE = (TONES, 7)  # for each eighth of the pixels, darkest first: mean Y, Cb, Cr and the chroma's 2x2 root
TO_YCC = torch.tensor([LUMA, (-0.1687, -0.3313, 0.5), (0.5, -0.4187, -0.0813)])
CHROMA_FLOOR = 0.01


def palette_of(image: Tensor) -> Tensor:
    """The palette [8, 7] of a picture [1, 3, H, W]; or [N, 8, 7], of several."""
    colours = image[..., ::2, ::2].flatten(2).mT @ TO_YCC.to(image.device, non_blocking=True).T
    order = colours[..., :1].argsort(dim=1, stable=True)[:, : colours.shape[1] // TONES * TONES]
    tones = colours.take_along_dim(order, dim=1).unflatten(1, (TONES, -1))
    means = tones.mean(dim=2, keepdim=True)
    chroma = (tones - means)[..., 1:]
    return torch.cat([means[:, :, 0], _root(chroma.mT @ chroma / chroma.shape[2])], dim=2).squeeze(0)


def _root(matrices: Tensor) -> Tensor:
    """The square roots [..., 4] of symmetric `matrices` [..., 2, 2], in closed form."""
    a, b, c, d = matrices.flatten(-2).unbind(-1)
    area = (a * d - b * c).clamp(min=0).sqrt()
    return torch.stack([a + area, b, c, d + area], dim=-1) / (a + d + 2 * area + 1e-12).sqrt()[..., None]


def tidy(palette: Tensor) -> Tensor:
    """A predicted palette made valid: its tones in order, and its roots symmetric. Nearly grey becomes grey."""
    roots = palette[:, 3:].view(-1, 2, 2)
    chroma = torch.cat([palette[:, 1:3], _root(roots @ roots.mT)], dim=1)
    colourful = (chroma.norm(dim=1).mean() / CHROMA_FLOOR - 1).clamp(0, 1)
    return torch.cat([palette[:, :1].sort(dim=0).values.clamp(0, 1), chroma * colourful], dim=1)


def recolour(image: Tensor, palette: Tensor, own: Tensor | None = None) -> Tensor:
    """A picture [1, 3, H, W] moved from its `own` palette, measured if not given, to `palette`."""
    own, to_ycc = palette_of(image) if own is None else own, TO_YCC.to(image.device)
    colours, floor = rows(image) @ to_ycc.T, CHROMA_FLOOR * torch.eye(2, device=image.device)
    gains = (palette[:, 3:].view(-1, 2, 2) + floor) @ (own[:, 3:].view(-1, 2, 2) + floor).inverse()
    offsets = palette[:, 1:3] - (gains @ own[:, 1:3, None])[..., 0]
    table = torch.cat([palette[:, :1] - own[:, :1], offsets, gains.flatten(1)], dim=1)

    # Tones that are nearly alike, as in blank paper, are read as one, or their grain would be blown up.
    nearness = -(
        ((torch.linspace(0, 1, 256, device=image.device)[:, None] - own[:, 0]) / (0.03 + own[:, 0].std() / 3)) ** 2
    )
    change = (nearness.softmax(dim=1) @ table)[(colours[:, 0] * 255).round().long().clamp(0, 255)]
    chroma = change[:, 1:3] + change[:, 3::2] * colours[:, 1:2] + change[:, 4::2] * colours[:, 2:]
    result = torch.cat([colours[:, :1] + change[:, :1], chroma], dim=1) @ to_ycc.inverse().T
    return result.T.reshape(image.shape).clamp(0, 1)
