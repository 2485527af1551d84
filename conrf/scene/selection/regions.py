"""The selection volume (Eq. 12): a scene's things, parts and surfaces in 3D, and what CLIP sees in each.

A few views are cut into pieces, and a region is a set of pieces from all of them. Regions nest and overlap.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...io.tensors import checked_count, pack, unpack
from .sight import COARSE, Ballot, Sight

DOUBT = 0.05  # the weight of a view in which SAM did not find a region, beside 1 more for those where it did
MOST_PIXELS, MOST_MEMBERS = 2**24, 2**26  # that a file may claim; real ones have a sixth and a twentieth of these


@dataclass(frozen=True, eq=False)
class Regions:
    sights: list[Sight]
    labels: np.ndarray  # uint16 [V, H, W]: each pixel's piece
    members: np.ndarray  # bool [R, P]: each region's pieces
    outlined: np.ndarray  # bool [R, V]: the views in which SAM found the region
    support: np.ndarray  # [R] in 0..1: how well the views agree on it
    features: np.ndarray  # [2, R, 512]: unit CLIP embeddings of what it is made of, and of it as a whole
    rivals: np.ndarray  # [3, R]: how everyday words score on it; see `naming.rivals`

    @cached_property
    def piece_areas(self) -> np.ndarray:
        return np.bincount(self.labels.ravel(), minlength=self.members.shape[1]).astype(np.float32)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """`members`, for products."""
        return sparse.csr_array(self.members, dtype=np.float32)

    @cached_property
    def areas(self) -> np.ndarray:
        return self.matrix @ self.piece_areas

    @cached_property
    def borders(self) -> sparse.csr_array:
        """[P, P]: the length of the border between two pieces."""
        pairs = (self.labels[:, 1:], self.labels[:, :-1]), (self.labels[..., 1:], self.labels[..., :-1])
        a, b = np.concatenate([(one[one != other], other[one != other]) for one, other in pairs], 1)
        lengths = sparse.csr_array((np.ones(len(a), np.float32), (a, b)), (len(self.piece_areas),) * 2)
        return lengths + lengths.T

    def weights(self, chosen: list[int]) -> np.ndarray:
        """[V]: how much each view's vote on the `chosen` regions counts."""
        return DOUBT + self.areas[chosen] @ self.outlined[chosen] / (self.areas[chosen].sum() + 1)

    def ballots(self, pieces: np.ndarray, weights: np.ndarray) -> list[Ballot]:
        """The views' votes for `pieces`, bool [P], and against all others."""
        votes = (np.where(pieces, weight, -weight).astype(np.float32) for weight in weights)
        return [(sight, own.take(labels)) for sight, labels, own in zip(self.sights, self.labels, votes, strict=True)]

    @property
    def nbytes(self) -> int:
        return 2 * (self.labels.nbytes + self.members.nbytes + self.features.nbytes)

    def encode(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        mean = self.features.sum(1, keepdims=True) / max(len(self.members), 1)
        steps = np.abs(self.features - mean).max(2, keepdims=True) / 127 + np.float32(1e-9)
        arrays = {
            "projections": np.stack([sight.projection for sight in self.sights]),
            "axes": np.stack([sight.axis for sight in self.sights]),
            "depths": pack(np.diff([sight.depths for sight in self.sights], prepend=np.int16(0))),
            "labels": pack(self.labels),
            "members": pack(self.members),
            "outlined": self.outlined,
            "support": self.support,
            "levels": ((self.features - mean) / steps).round().astype(np.int8),
            "steps": steps,
            "mean": mean,
            "rivals": self.rivals,
        }
        return arrays, {"labels": self.labels.shape, "members": self.members.shape}

    @classmethod
    def decode(cls, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> "Regions":
        """Raises ValueError unless the arrays fit together."""
        checked_count(details["labels"], MOST_PIXELS)
        checked_count(details["members"], MOST_MEMBERS)
        (views, height, width), (count, pieces) = details["labels"], details["members"]
        labels = unpack(arrays["labels"], np.uint16, details["labels"])
        if int(labels.max()) + 1 != pieces or height % COARSE or width % COARSE:
            raise ValueError("its regions do not fit their views")

        def floats(name: str, *shape: int) -> np.ndarray:
            return np.asarray_chkfinite(arrays[name], np.float32).reshape(shape)

        depths = unpack(arrays["depths"], np.int16, [views, height // COARSE, width // COARSE]).cumsum(2, np.int16)
        return cls(
            list(map(Sight, floats("projections", views, 3, 4), floats("axes", views, 3), depths)),
            labels,
            unpack(arrays["members"], np.uint8, details["members"]) > 0,
            floats("outlined", count, views) > 0,
            floats("support", count),
            floats("mean", 2, 1, 512) + floats("steps", 2, count, 1) * floats("levels", 2, count, 512),
            floats("rivals", 3, count),
        )
