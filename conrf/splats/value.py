"""Gaussian splats as a value."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ..errors import InputError

SH_ZERO = 0.28209479177387814  # the constant spherical harmonic


@dataclass(frozen=True, eq=False)
class Splats:
    """The numbers that a PLY stores, so that reading and writing one changes none of them."""

    means: np.ndarray  # float64 [N, 3]; the others are float32
    log_scales: np.ndarray  # [N, 3]
    quaternions: np.ndarray  # [N, 4], w first
    logits: np.ndarray  # [N], of the opacity
    base: np.ndarray  # [N, 3]: the constant harmonic's share of the colour
    shine: np.ndarray  # [N, K, 3]: the view-dependent harmonics'. K is 0, 3, 8 or 15.

    @classmethod
    def joined(cls, parts: list["Splats"]) -> "Splats":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, which: np.ndarray | slice) -> "Splats":
        return Splats(*(getattr(self, each.name)[which] for each in fields(self)))

    @property
    def nbytes(self) -> int:
        return sum(getattr(self, each.name).nbytes for each in fields(self))

    @cached_property
    def axes(self) -> np.ndarray:
        """[N, 3, 3]: the columns are each splat's axes, a deviation long."""
        turns = Rotation.from_quat(self.quaternions, scalar_first=True).as_matrix()
        return np.multiply(turns, np.exp(self.log_scales)[:, None], dtype=np.float32, order="C")

    def drawable(self) -> "Splats":
        """Trainers leave a few splats with NaNs or of no finite size. Here those are invisible, but keep their rows."""
        sums = self.means.sum(1) + self.base.sum(1) + self.shine.sum((1, 2)) + self.quaternions.sum(1)
        sound = np.isfinite(sums) & (self.log_scales < 30).all(1) & self.quaternions.any(1) & ~np.isnan(self.logits)
        if not sound.any():
            raise InputError("None of these splats can be drawn: each holds a NaN, or has no rotation.")
        mended = self if sound.all() else self[np.where(sound, np.arange(len(self)), sound.argmax())]
        return replace(mended, logits=np.where(sound, self.logits, -30).clip(-30, 30))

    def moved(self, centre: np.ndarray, scale: float, axes: np.ndarray | None = None) -> "Splats":
        """With `centre` as the origin, and the rows of `axes` as x, y and z. Shine is not turned with them."""
        means, quaternions = (self.means - centre) * scale, self.quaternions
        if axes is not None:
            products = Rotation.from_matrix(axes) * Rotation.from_quat(np.eye(4), scalar_first=True)
            means, quaternions = means @ axes.T, quaternions @ products.as_quat(scalar_first=True).astype(np.float32)
        return replace(self, means=means, quaternions=quaternions, log_scales=self.log_scales + float(np.log(scale)))

    def colours(self, eye: np.ndarray | None = None) -> np.ndarray:
        """[N, 3], as seen from `eye` or else on average."""
        colours = 0.5 + SH_ZERO * self.base
        if eye is not None and self.shine.size:
            sights = np.float32(self.means - eye).T
            basis = _harmonics(*sights / (np.linalg.norm(sights, axis=0) + 1e-30))[: self.shine.shape[1]]
            colours += (np.stack(basis, 1)[:, None] @ self.shine)[:, 0]
        return colours.clip(min=0)


def base_of(colours: np.ndarray) -> np.ndarray:
    return (colours - 0.5) / SH_ZERO


def spiral(heights: np.ndarray) -> np.ndarray:
    """Unit vectors [N, 3] with these z, each turned from the last by the golden angle, so that they spread evenly."""
    angles, radii = np.arange(len(heights)) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - heights**2)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], 1)


def _harmonics(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> list[np.ndarray]:
    """Of degrees 1 to 3, in the order and with the signs of the original trainer."""
    xx, yy, zz = x * x, y * y, z * z
    return [
        *(-0.488603 * y, 0.488603 * z, -0.488603 * x),
        *(1.092548 * x * y, -1.092548 * y * z, 0.315392 * (3 * zz - 1), -1.092548 * x * z, 0.546274 * (xx - yy)),
        *(-0.590044 * y * (3 * xx - yy), 2.890611 * x * y * z, -0.457046 * y * (5 * zz - 1)),
        *(0.373176 * z * (5 * zz - 3), -0.457046 * x * (5 * zz - 1), 1.445306 * z * (xx - yy)),
        -0.590044 * x * (xx - 3 * yy),
    ]
