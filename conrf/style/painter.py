"""From key views and a style to painted key views."""

import json
from pathlib import Path

import torch
from torch import Tensor

from ..clip import Clip
from ..files import PathLike, read_tensors
from .basis import Basis
from .vgg import Vgg


class Painter:
    def __init__(self, basis: Basis, vgg: Vgg, clip: Clip) -> None:
        self.basis, self.vgg, self.clip, self.basis_id = basis, vgg, clip, basis.id

    @classmethod
    def load(cls, folder: PathLike, device: torch.device | str = "cpu") -> "Painter":
        config, basis = json.loads((Path(folder) / "config.json").read_text()), Basis()
        with read_tensors(Path(folder) / "style.safetensors", "style weights", 1) as (arrays, _):
            basis.load_state_dict({name: torch.from_numpy(arrays[f"basis.{name}"]) for name in basis.state_dict()})
        return cls(basis.to(device), Vgg(config["vgg"], torch.device(device)), Clip(config["clip"], device))

    def encode(self, images: Tensor) -> Tensor:
        """Projected relu3_1 features [N, 64, H/4, W/4] of pictures [N, 3, H, W]."""
        return self.basis(self.vgg(images, levels=3)[-1])
