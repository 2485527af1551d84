"""Everything that training produces, and its two files: config.json and style.safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..io.files import PathLike, replacing
from ..io.tensors import read_tensors, write_tensors
from .basis import Basis
from .decoder import Decoder
from .mapper import Bank, Mapper
from .value import AMOUNTS

KIND, VERSION = "style weights", 2
LARGE = 50_000  # numbers in a matrix that is stored at 8 bits
FORMAT_1_AMOUNTS = {"strokes": 9.0, "own_colours": -9.0, "smooth": -9.0, "match": 9.0}  # as logits


class Weights(nn.Module):
    def __init__(self, basis: Basis, bank: Bank, decoder: Decoder | None) -> None:
        """Weights from format 1 have no `decoder`. They lay their strokes over the recoloured render."""
        super().__init__()
        self.basis, self.bank, self.mapper, self.decoder = basis, bank, Mapper(len(bank)), decoder

    def save(self, folder: Path, config: Mapping[str, Any]) -> None:
        """Trained parameters are stored at 8 or 16 bits. The basis is stored exactly, so that it keeps its id."""
        tensors = self.state_dict()
        for name, parameter in self.named_parameters():
            tensors[name] = parameter.detach().half()
            if parameter.numel() >= LARGE:
                step = tensors[f"{name}.step"] = parameter.detach().abs().amax(dim=1, keepdim=True) / 127 + 1e-12
                tensors[name] = (parameter.detach() / step).round().to(torch.int8)
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        write_tensors(folder / "style.safetensors", KIND, VERSION, arrays, {})
        with replacing(folder / "config.json") as scratch:
            scratch.write_text(json.dumps(config, indent=2) + "\n")

    @classmethod
    def load(cls, folder: PathLike) -> "Weights":
        with read_tensors(Path(folder) / "style.safetensors", KIND, VERSION) as (arrays, details):
            tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
            if details["version"] == 1:
                tensors = _from_format_1(tensors)
            with torch.device("meta"):
                bank = Bank(len(tensors["bank.ends"]), len(tensors["bank.stream"]))
                weights = cls(Basis(), bank, Decoder() if "decoder.modulation.bias" in tensors else None)
            state = {}
            for name, wanted in weights.state_dict().items():
                state[name] = tensors[name].to(wanted.dtype) * tensors.get(f"{name}.step", 1)
                if state[name].shape != wanted.shape:
                    raise ValueError(f"{name} has the wrong shape")
            weights.load_state_dict(state, assign=True)
            return weights.eval().requires_grad_(False)


def _from_format_1(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Its basis, bank and mapper are kept. Every text lays strokes, as it did."""
    amounts = torch.tensor([FORMAT_1_AMOUNTS[name] for name in AMOUNTS])
    blank = torch.zeros(len(amounts), tensors["mapper.head.weight"].shape[1])
    return tensors | {"mapper.amounts.weight": blank, "mapper.amounts.bias": amounts}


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
