"""VGG16 up to relu4_1."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ..clip import read_weights
from ..precision import fast_dtype

CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17)  # their numbers in torchvision's layout
LEVELS = (0, 5, 10, 17)  # those that give relu1_1, relu2_1, relu3_1 and relu4_1
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Vgg:
    """A frozen VGG16, read when it is first used."""

    def __init__(self, repo: str, device: torch.device) -> None:
        self.repo, self.device = repo, device

    def __call__(self, images: Tensor, levels: int = 4) -> list[Tensor]:
        """The first `levels` of relu1_1 to relu4_1, in `fast_dtype`, for pictures [N, 3, H, W] in 0..1."""
        mean, deviation = images.new_tensor((MEAN, DEVIATION))[..., None, None]
        x = ((images - mean) / deviation).to(fast_dtype(self.device), memory_format=torch.channels_last)
        maps: list[Tensor] = []
        for number, (kernel, bias) in zip(CONVOLUTIONS, self._layers, strict=True):
            if number in LEVELS[1:]:
                x = F.max_pool2d(x, 2)
            x = F.conv2d(x, kernel, bias, padding=1).relu_()
            if number in LEVELS:
                maps.append(x)
            if len(maps) == levels:
                break
        return maps

    @cached_property
    def _layers(self) -> list[tuple[Tensor, Tensor]]:
        names, dtype = tuple(f"features.{number}." for number in CONVOLUTIONS), fast_dtype(self.device)
        weights = read_weights(self.repo, "model.safetensors", names, self.device)
        return [
            (weights[f"{name}weight"].to(dtype, memory_format=torch.channels_last), weights[f"{name}bias"].to(dtype))
            for name in names
        ]
