"""A style as an immutable value, whether it came from a text, an image or a mix."""

import hashlib
import io
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import InputError
from ..io.files import PathLike
from ..io.tensors import read_tensors, write_tensors
from .basis import FEATURES
from .gaussian import Gaussian
from .palette import palette_of, recolour
from .pixels import draw, pick

VERSION = 2
SMALLEST_SWATCH, LARGEST_SWATCH = 64, 1024  # pixels a side
MOST_SWATCHES = 16  # a mix of more styles keeps the strokes of those with the largest shares
AMOUNTS = ("strokes", "own_colours", "smooth", "match")  # the fields that run from 0 to 1
POOR_MATCH = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Style:
    """Feature statistics, as in the paper, and swatches: small pictures that supply colours and strokes."""

    basis_id: str
    features: Gaussian
    swatches: tuple[Tensor, ...]  # each [1, 3, h, w] in 0..1, on the CPU
    shares: tuple[float, ...] = (1.0,)  # how much of a painting each swatch covers
    originals: tuple[Tensor | None, ...] = ()  # for each swatch: uint8 [1, 3, h, w], up to 4 times as large, or None
    prompts: tuple[tuple[str, float], ...] = ()  # the texts that it came from, each with its share of the style
    strokes: float = 1.0  # how much of the swatches' strokes is laid over the decoded picture
    own_colours: float = 0.0  # how far the scene keeps its hues
    smooth: float = 0.0  # how far it is a matter of light and colour alone, with nothing to draw
    match: float = 1.0  # how likely the instant picture is to show what the texts name

    def __post_init__(self) -> None:
        object.__setattr__(self, "originals", self.originals or (None,) * len(self.swatches))

    @property
    def text_share(self) -> float:
        return min(sum(share for _, share in self.prompts), 1)

    @property
    def needs_refining(self) -> bool:
        """Whether its text names something that only `refine=True` will draw."""
        return bool(self.prompts) and self.match < POOR_MATCH

    @cached_property
    def fingerprint(self) -> str:
        """The same for styles that paint the same, in any process, and after saving and loading."""
        digest = hashlib.sha256(repr(self._details()).encode())
        for array in self._arrays().values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def check_basis(self, basis_id: str) -> None:
        if self.basis_id != basis_id:
            raise InputError(
                f"This style was made with other weights (feature basis {self.basis_id}, not {basis_id}). "
                "Make it again from its text or image."
            )

    def mix(self, other: "Style", amount: float) -> "Style":
        """This style at 0, `other` at 1. In between, the strokes of both appear in one blended palette."""
        if not 0 <= amount <= 1:
            raise InputError(f"The amount to mix must be from 0 to 1, not {amount}.")
        other.check_basis(self.basis_id)
        if amount in (0, 1):
            return other if amount else self
        parts = ((self, 1 - amount), (other, amount))
        swatches, originals = self.swatches + other.swatches, self.originals + other.originals
        shares = [share * part for style, part in parts for share in style.shares]
        palette = torch.stack([share * palette_of(s) for share, s in zip(shares, swatches, strict=True)]).sum(dim=0)
        kept = sorted(np.argsort(shares, kind="stable")[-MOST_SWATCHES:])
        prompts: dict[str, float] = defaultdict(float)
        for style, part in parts:
            for text, share in style.prompts:
                prompts[text] += float(share * part)
        return Style(
            self.basis_id,
            self.features.mix(other.features, amount),
            tuple(recolour(swatches[i], palette) for i in kept),
            tuple(float(shares[i] / sum(shares[j] for j in kept)) for i in kept),
            tuple(originals[i] for i in kept),
            tuple(prompts.items()),
            **{name: float(np.interp(amount, (0, 1), (getattr(self, name), getattr(other, name)))) for name in AMOUNTS},
        )

    def portions(self, count: int) -> list[tuple[Tensor, int]]:
        """Each swatch with its part of about `count` samples."""
        return [
            (swatch, max(1, round(share * count))) for swatch, share in zip(self.swatches, self.shares, strict=True)
        ]

    def colours(self) -> Gaussian:
        """The statistics of the swatches' RGB."""
        each = [Gaussian.of(pick(swatch, draw(torch.ones(swatch.shape[-2:]), 8192))) for swatch in self.swatches]
        return Gaussian(*(torch.stack(parts, dim=-1) @ torch.tensor(self.shares) for parts in zip(*each, strict=True)))

    def save(self, path: PathLike) -> None:
        originals = {f"original.{i}": to_webp(image) for i, image in enumerate(self.originals) if image is not None}
        write_tensors(path, "style", VERSION, self._arrays() | originals, self._details())

    @classmethod
    def load(cls, path: PathLike) -> "Style":
        """Format 1 has only the statistics, the swatches and their shares. The other fields keep their defaults."""
        with read_tensors(path, "style", VERSION) as (arrays, details):
            shares = tuple(map(float, details["shares"]))
            originals = [arrays.pop(f"original.{i}", None) for i in range(len(shares))]
            tensors = {name: torch.from_numpy(array).float() for name, array in arrays.items()}
            swatches = tuple(tensors[f"swatch.{i}"] for i in range(len(shares)))
            prompts = tuple((str(text), float(share)) for text, share in details.get("prompts", ()))
            amounts = {name: float(details[name]) for name in AMOUNTS if name in details}
            if not (0 < len(shares) <= MOST_SWATCHES and abs(sum(shares) - 1) < 1e-3):
                raise ValueError("its shares do not add up to 1")
            if not all(0 <= amount <= 1.001 for amount in (*shares, *dict(prompts).values(), *amounts.values())):
                raise ValueError("an amount is not from 0 to 1")
            mean, root = tensors["mean"], tensors["root"]
            shaped = (mean.shape, root.shape) == ((FEATURES,), (FEATURES, FEATURES))
            if not (shaped and all(map(_is_swatch, swatches)) and all(x.isfinite().all() for x in tensors.values())):
                raise ValueError("a tensor has the wrong shape or is not finite")
            return cls(
                str(details["basis_id"]),
                Gaussian(mean, root),
                swatches,
                shares,
                tuple(None if data is None else from_webp(data) for data in originals),
                prompts,
                **amounts,
            )

    def _arrays(self) -> dict[str, np.ndarray]:
        swatches = {f"swatch.{i}": swatch for i, swatch in enumerate(self.swatches)}
        return {name: x.numpy() for name, x in (self.features._asdict() | swatches).items()}

    def _details(self) -> dict[str, object]:
        amounts = {name: float(getattr(self, name)) for name in AMOUNTS}
        return {"basis_id": self.basis_id, "shares": self.shares, "prompts": self.prompts, **amounts}


def to_webp(image: Tensor) -> np.ndarray:
    """The bytes of a WebP file of `image`, uint8 [1, 3, h, w]."""
    stream = io.BytesIO()
    Image.fromarray(image[0].permute(1, 2, 0).numpy()).save(stream, "WEBP", quality=92)
    return np.frombuffer(stream.getvalue(), np.uint8)


def from_webp(data: np.ndarray) -> Tensor:
    picture = Image.open(io.BytesIO(data.tobytes()), formats=["WEBP"])
    if max(picture.size) > 4 * LARGEST_SWATCH:
        raise ValueError("a picture in it is too large")
    return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1)[None]


def _is_swatch(tensor: Tensor) -> bool:
    return tensor.shape[:-2] == (1, 3) and all(SMALLEST_SWATCH <= side <= LARGEST_SWATCH for side in tensor.shape[-2:])
