"""A style as an immutable value, whether it came from a text, an image or a mix."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import InputError
from ..io.files import PathLike, read_tensors, write_tensors
from .basis import FEATURES
from .gaussian import Gaussian
from .palette import palette_of, recolour
from .pixels import draw, pick

VERSION = 1
SMALLEST_SWATCH, LARGEST_SWATCH = 64, 1024  # pixels a side
MOST_SWATCHES = 16  # a mix of more styles keeps the strokes of those with the largest shares


@dataclass(frozen=True, eq=False, repr=False)
class Style:
    """Feature statistics, as in the paper, and swatches: small pictures that supply the colours and the strokes."""

    basis_id: str
    features: Gaussian
    swatches: tuple[Tensor, ...]  # each [1, 3, h, w] in 0..1, on the CPU
    shares: tuple[float, ...] = (1.0,)  # how much of a painting each swatch covers
    originals: tuple[
        Tensor | None, ...
    ] = ()  # of the swatches that have one: uint8 [1, 3, h, w], up to 4 times as large
    prompts: tuple[tuple[str, float], ...] = ()  # the texts that it came from, each with its share of the style
    strokes: float = 1.0  # how much of the swatches' strokes is laid over the decoded picture
    own_colours: float = 0.0  # how far the scene keeps its hues

    def mix(self, other: "Style", amount: float) -> "Style":
        """This style at 0, `other` at 1. In between, the strokes of both appear in one blended palette."""
        if not 0 <= amount <= 1:
            raise InputError(f"The amount to mix must be from 0 to 1, not {amount}.")
        if self.basis_id != other.basis_id:
            raise InputError("These styles were made with different weights, so they cannot be mixed.")
        if amount in (0, 1):
            return other if amount else self
        shares = [share * (1 - amount) for share in self.shares] + [share * amount for share in other.shares]
        parts = list(zip(shares, self.swatches + other.swatches, strict=True))
        palette = torch.stack([share * palette_of(swatch) for share, swatch in parts]).sum(dim=0)
        parts = sorted(parts, key=lambda part: -part[0])[:MOST_SWATCHES]
        total = sum(share for share, _ in parts)
        return Style(
            self.basis_id,
            self.features.mix(other.features, amount),
            tuple(recolour(swatch, palette) for _, swatch in parts),
            tuple(float(share / total) for share, _ in parts),
        )

    def portions(self, count: int) -> list[tuple[Tensor, int]]:
        """Each swatch with its part of about `count` samples."""
        return [
            (swatch, max(1, round(share * count))) for swatch, share in zip(self.swatches, self.shares, strict=True)
        ]

    def colours(self) -> Gaussian:
        """The statistics of the swatches' RGB."""
        samples = [pick(swatch, draw(torch.ones(swatch.shape[-2:]), count)) for swatch, count in self.portions(8192)]
        return Gaussian.of(torch.cat(samples))

    def save(self, path: PathLike) -> None:
        tensors = self.features._asdict() | {f"swatch.{i}": swatch for i, swatch in enumerate(self.swatches)}
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        write_tensors(path, "style", VERSION, arrays, {"basis_id": self.basis_id, "shares": self.shares})

    @classmethod
    def load(cls, path: PathLike) -> "Style":
        with read_tensors(path, "style", VERSION) as (arrays, details):
            tensors = {name: torch.from_numpy(array).float() for name, array in arrays.items()}
            shares = tuple(map(float, details["shares"]))
            features = Gaussian(tensors["mean"].view(FEATURES), tensors["root"].view(FEATURES, FEATURES))
            swatches = tuple(tensors[f"swatch.{i}"] for i in range(len(shares)))
            if not (0 < len(shares) <= MOST_SWATCHES and min(shares) >= 0 and abs(sum(shares) - 1) < 1e-3):
                raise ValueError("its shares do not add up to 1")
            if not all(map(_is_swatch, swatches)) or not all(tensor.isfinite().all() for tensor in tensors.values()):
                raise ValueError("a tensor has the wrong shape or is not finite")
            return cls(str(details["basis_id"]), features, swatches, shares)


def _is_swatch(tensor: Tensor) -> bool:
    return tensor.shape[:-2] == (1, 3) and all(SMALLEST_SWATCH <= side <= LARGEST_SWATCH for side in tensor.shape[-2:])
