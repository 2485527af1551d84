"""Everything that training produces, and its two files: config.json and style.safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..errors import InputError
from ..io.files import PathLike, replacing
from ..io.tensors import read_tensors, write_tensors
from .basis import Basis
from .decoder import Decoder
from .mapper import Bank, Mapper

KIND, VERSION = "style weights", 1


class Weights(nn.Module):
    def __init__(self, basis: Basis, bank: Bank) -> None:
        super().__init__()
        self.basis, self.bank, self.mapper, self.decoder = basis, bank, Mapper(len(bank)), Decoder()

    def save(self, folder: Path, config: Mapping[str, Any]) -> None:
        """Trained parameters are stored at half precision. The basis is stored exactly, so that it keeps its id."""
        tensors = self.state_dict() | {name: parameter.detach().half() for name, parameter in self.named_parameters()}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        write_tensors(folder / "style.safetensors", KIND, VERSION, arrays, {})
        with replacing(folder / "config.json") as scratch:
            scratch.write_text(json.dumps(config, indent=2) + "\n")

    @classmethod
    def load(cls, folder: PathLike) -> "Weights":
        with read_tensors(Path(folder) / "style.safetensors", KIND, VERSION) as (arrays, _):
            tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
            weights = cls(Basis(), Bank(len(tensors["bank.ends"]), len(tensors["bank.stream"])))
            weights.load_state_dict(tensors, strict=True)
            return weights.eval().requires_grad_(False)


def read_encoders(folder: PathLike) -> tuple[str, str]:
    """The Hub repos of the VGG and the CLIP that the weights in `folder` were trained with."""
    path = Path(folder) / "config.json"
    try:
        config = json.loads(path.read_bytes())
        return str(config["vgg"]), str(config["clip"])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f'{path} is damaged: it must be JSON that names a "vgg" and a "clip".') from error
