"""Means and covariances, and the affine map that carries one to another."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


def matrix_power(matrix: Tensor, exponent: float) -> Tensor:
    """A power of symmetric positive semi-definite matrices [..., C, C]. Float64 stays on the CPU: MPS has none."""
    values, axes = torch.linalg.eigh(matrix.cpu().double())
    return ((axes * values.clamp(min=1e-14)[..., None, :] ** exponent) @ axes.mT).to(matrix.dtype).to(matrix.device)


class Gaussian(NamedTuple):
    mean: Tensor  # [C]
    root: Tensor  # [C, C], the covariance's symmetric square root; the paper's deviation is the diagonal case

    @classmethod
    def of(cls, samples: Tensor) -> "Gaussian":
        """The statistics of `samples` [N, C]."""
        root = matrix_power(torch.cov(samples.T.cpu().double(), correction=0), 0.5)
        return cls(samples.mean(dim=0), root.float().to(samples.device))

    def mix(self, other: "Gaussian", amount: float) -> "Gaussian":
        return Gaussian(self.mean.lerp(other.mean, amount), self.root.lerp(other.root, amount))

    def impose(self, standard: Tensor) -> Tensor:
        """Eq. 3 and 18, for N Gaussians and standardized maps [N, C, H, W]."""
        pixels = standard.movedim(1, -1)
        mean, root = self.mean[:, None].to(standard.dtype), self.root.to(standard.dtype)
        return torch.baddbmm(mean, pixels.flatten(1, 2), root).view(pixels.shape).movedim(-1, 1)

    def eased(self, amounts: Tensor) -> "Gaussian":
        """N Gaussians, each moved by its part of `amounts` [N] towards the standard one, which restyles nothing."""
        identity = torch.eye(self.mean.shape[1], device=self.mean.device)
        return Gaussian(self.mean * (1 - amounts[:, None]), self.root.lerp(identity, amounts[:, None, None]))

    def take(self, indices: Tensor | int) -> "Gaussian":
        return Gaussian(self.mean[indices], self.root[indices])

    def batch(self) -> "Gaussian":
        return Gaussian(self.mean[None], self.root[None])

    def to(self, device: torch.device | str) -> "Gaussian":
        return Gaussian(self.mean.to(device), self.root.to(device))


def transport(source: Gaussian, target: Gaussian, floor: float) -> tuple[Tensor, Tensor]:
    """The matrix [C, C] and offset [C] that give `source` the statistics of `target` with the least movement.

    `floor` is a deviation added to the source's, so that what barely varies is not blown up.
    """
    own, wanted = source.root.cpu().double(), target.root.cpu().double()
    covariance = own @ own + floor**2 * torch.eye(len(own), dtype=torch.double)
    root, inverse = matrix_power(covariance, 0.5), matrix_power(covariance, -0.5)
    product = root @ wanted
    matrix = (inverse @ matrix_power(product @ product.T, 0.5) @ inverse).float().to(source.mean.device)
    return matrix, target.mean - matrix @ source.mean


def restyle(maps: Tensor, source: Gaussian, target: Gaussian, floor: float) -> Tensor:
    """`transport` applied to every pixel of `maps` [N, C, H, W]."""
    matrix, offset = transport(source, target, floor)
    return F.conv2d(maps, matrix[..., None, None], offset)
