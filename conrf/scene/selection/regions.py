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

REAL, THING = 0.25, 0.7  # the support of a region that may be real, and of one that surely is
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

    def pieces_of(self, which: list[int] | np.ndarray) -> np.ndarray:
        """bool [P]: those in any of these regions."""
        return self.members[which].sum(0) > 0

    def share_in(self, pieces: np.ndarray) -> np.ndarray:
        """[R]: how much of each region lies in `pieces` [P] or, if those are numbers, their mean over it."""
        return self.matrix @ (pieces * self.piece_areas) / self.areas

    def on_pieces(self, scores: np.ndarray) -> np.ndarray:
        """[P] from [R]: a piece scores as the smallest real regions that hold it do."""
        says = self.support / self.areas
        return (scores * says) @ self.matrix / (says @ self.matrix + 1e-12)

    def gather(self, chosen: list[int], others: np.ndarray, gains: Any = 1, *, touching: bool) -> list[int]:
        """`chosen`, and each of the `others` whose new pieces bring `gains` [P] and, if asked, touch the rest."""
        pieces = self.pieces_of(chosen)
        for other in (*others, *others):  # one may come to touch the rest only through a later one
            new = self.members[other] & ~pieces
            areas = self.piece_areas * new
            is_wanted = areas.sum() > 0.1 * self.areas[other] and (areas * gains).sum() > 0
            if is_wanted and (not touching or new @ (self.borders @ pieces) > areas.sum() ** 0.5 / 2):
                chosen, pieces = [*chosen, other], pieces | new
        return chosen

    def union(self, chosen: list[int]) -> np.ndarray:
        """bool [P]: the pieces of the `chosen` regions, and the whole of each small thing that they mostly cover."""
        pieces = self.pieces_of(chosen)
        small = (self.support > THING) & (self.areas < self.piece_areas @ pieces / 5)
        return pieces | self.pieces_of(small & (self.share_in(pieces) > 0.5))

    def weights(self, chosen: list[int]) -> np.ndarray:
        """[2, V]: what a view's vote counts against the `chosen` regions, and for them.

        A view in which SAM missed some of them has little say against, or a table would lose its legs.
        """
        found = self.outlined[chosen] if chosen else np.ones((1, len(self.sights)))
        return DOUBT + np.stack([found.mean(0) ** 3, found.max(0)])

    def ballots(self, pieces: np.ndarray, weights: np.ndarray) -> list[Ballot]:
        """The views' votes for `pieces`, bool [P], and against all others."""
        votes = (np.where(pieces, favour, -against).astype(np.float32) for against, favour in weights.T)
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
