"""The decoder that all scenes and both branches share: from restyled features to a picture."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..device import fast_dtype
from .basis import FEATURES
from .content import GRAINS
from .gaussian import Gaussian

WIDTHS, BLOCKS = (32, 64, 96, 128), (1, 2, 1, 1)  # channels and residual blocks at 1/2, 1/4, 1/8 and 1/16 size
CODE = 192
LEADING = 16  # components whose correlations go into the code

Step = Callable[[Tensor], Tensor]


class Layer(nn.Module):
    """A convolution whose output channels each style scales and shifts."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1) -> None:
        super().__init__()
        self.shape, self.stride = (outputs, size, size, inputs), stride
        self.weight = nn.Parameter(torch.randn(outputs, size * size * inputs) * gain / (size * inputs**0.5))

    def forward(self, modulation: Tensor) -> Step:
        """The layer for N styles [N, 2 * outputs], one for each picture; or for one, which then costs nothing extra."""
        dtype, (gain, shift) = fast_dtype(modulation.device), modulation.chunk(2, dim=1)
        kernel = self.weight.view(self.shape).permute(0, 3, 1, 2)
        convolve = partial(F.conv2d, stride=self.stride, padding=(self.shape[1] - 1) // 2)
        if len(modulation) == 1:
            return partial(convolve, weight=(kernel * (1 + gain.T[..., None, None])).to(dtype), bias=shift[0].to(dtype))
        gain, shift = (part[..., None, None].to(dtype) for part in (1 + gain, shift))
        return lambda x: torch.addcmul(shift, convolve(x, kernel.to(dtype)), gain)


class Decoder(nn.Module):
    """A U-Net. The features give the picture its tones and colours, and the render's finest detail its edges."""

    def __init__(self) -> None:
        super().__init__()
        layers = {
            "down0": Layer(4, WIDTHS[0], 4, stride=2),
            "down1": Layer(WIDTHS[0], WIDTHS[1], 4, stride=2),
            "down2": Layer(WIDTHS[1], WIDTHS[2], 4, stride=2),
            "down3": Layer(WIDTHS[2], WIDTHS[3], 2, stride=2),
            "features": Layer(FEATURES, WIDTHS[1], 1),
            "grain": Layer(GRAINS, WIDTHS[1], 1, gain=0.3),
            "leave": Layer(WIDTHS[0], 16, gain=0.05),
        }
        for level, (width, blocks) in enumerate(zip(WIDTHS, BLOCKS, strict=True)):
            for block in range(blocks):
                layers |= {f"a{level}{block}": Layer(width, width), f"b{level}{block}": Layer(width, width, gain=0.3)}
            if level:
                layers[f"up{level}"] = Layer(width, WIDTHS[level - 1], 1, gain=0.5)
        self.layers, self.sizes = nn.ModuleDict(layers), [2 * layer.shape[0] for layer in layers.values()]
        described = 2 * FEATURES + LEADING**2 + 12
        self.describe = nn.Sequential(nn.Linear(described, 2 * CODE), nn.GELU(), nn.Linear(2 * CODE, CODE))
        self.smoothness = nn.Parameter(torch.randn(CODE) / 2)
        self.modulation = nn.Linear(CODE, sum(self.sizes))
        for parameter in self.modulation.parameters():
            parameter.data *= 0.2

    def code(self, features: Gaussian, colours: Gaussian, smooth: Tensor) -> Tensor:
        """What steers the layers [N, CODE], for N styles. A `smooth` one [N] is steered by its colours alone."""
        roots = features.root.diagonal(dim1=1, dim2=2) - 1, features.root[:, :LEADING, :LEADING].flatten(1)
        texture = torch.cat([features.mean, *roots], dim=1) * (1 - smooth[:, None])
        rgb = torch.cat([colours.mean - 0.5, colours.root.flatten(1)], dim=1) * 12
        return self.describe(torch.cat([texture, rgb], dim=1)) + smooth[:, None] * self.smoothness

    def forward(self, code: Tensor) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        """The function that draws in the styles `code`, from restyled features and a Content's detail and grain."""
        modulations = self.modulation(code).split(self.sizes, dim=1)
        return partial(
            _draw, {name: layer(m) for (name, layer), m in zip(self.layers.items(), modulations, strict=True)}
        )


def _draw(steps: dict[str, Step], features: Tensor, detail: Tensor, grain: Tensor) -> Tensor:
    """Pictures [N, 3, H, W], about in 0..1."""
    skips = [steps["down0"](detail)]
    skips.append(steps["down1"](skips[0].relu()) + steps["features"](features) + steps["grain"](grain))
    for level in (2, 3):
        skips.append(steps[f"down{level}"](skips[-1].relu()))
    x = skips.pop()
    for level in reversed(range(len(WIDTHS))):
        for block in range(BLOCKS[level]):
            x = x + steps[f"b{level}{block}"](steps[f"a{level}{block}"](x).relu_())
        if level:
            x = skips.pop() + F.interpolate(steps[f"up{level}"](x), scale_factor=2, mode="bilinear")

    # Each cell gives a colour, which is enlarged smoothly, and then corrects its own four pixels.
    cells = steps["leave"](x).float()
    return (
        0.5
        + F.interpolate(cells[:, 12:15] / 2, scale_factor=2, mode="bilinear")
        + F.pixel_shuffle(cells[:, :12], 2) / 8
    )
