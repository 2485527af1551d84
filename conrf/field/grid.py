"""The field's numbers: a vector-matrix (TensoRF) grid and its shader, as rows of one table."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from torch.nn.functional import interpolate

from .simd import aligned_zeros

CHANNELS = 32  # of every plane and line
DENSITY_CHANNELS = 8  # the first channels' products sum to log density; all of them feed the shader
FEATURES = 3 * CHANNELS
VIEW_TERMS = 10  # monomials of the viewing direction, up to degree two
SHADER_INPUTS = FEATURES + VIEW_TERMS
SHADER_ROWS = SHADER_INPUTS + 3  # a hidden layer of CHANNELS units, then red, green and blue
LINEAR_UNITS = 4  # hidden units with no ReLU
AXES = ((1, 0, 2), (0, 2, 1), (1, 2, 0))  # of each factor: its plane's rows and columns, and its line

MAX_LOG_THICKNESS = 2.5
MIN_WEIGHT = 5e-4  # lighter samples are skipped
MIN_TRANSMITTANCE = 0.002  # where a ray stops
MAX_SKIP = 12  # cells

Shape = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Grid:
    """Texels lie on a lattice whose corners are those of the cube [-1, 1]^3."""

    shape: Shape  # texels along x, y and z
    table: np.ndarray  # [rows, CHANNELS]: the shader, three lines, three planes
    occupied: np.ndarray  # bool [X, Y, Z]: the cells, coarser than the texels, in which rays are sampled
    step: float  # between samples

    @classmethod
    def empty(cls, shape: Shape, occupied: np.ndarray, step: float) -> "Grid":
        return cls(shape, aligned_zeros(row_starts(shape)[-1], CHANNELS), occupied, step)

    @classmethod
    def random(cls, shape: Shape, step: float, rng: np.random.Generator) -> "Grid":
        """A thin grey fog."""
        grid = cls.empty(shape, np.ones(shape, bool), step)
        for line in grid.lines:
            line[:] = rng.normal(0, 0.2, CHANNELS) + rng.normal(0, 0.1, line.shape)
        for plane in grid.planes:
            plane[:] = rng.normal(0, 0.03, plane.shape)
        grid.table[:SHADER_ROWS] = rng.normal(0, 0.15, (SHADER_ROWS, CHANNELS))
        grid.table[SHADER_INPUTS:SHADER_ROWS, :3] = np.eye(3)
        grid.table[FEATURES, :3] = 0.5
        return grid

    @property
    def lines(self) -> list[np.ndarray]:
        starts = row_starts(self.shape)
        return [self.table[starts[i] : starts[i + 1]] for i in range(3)]

    @property
    def planes(self) -> list[np.ndarray]:
        """Views [rows, columns, CHANNELS] into the table."""
        starts = row_starts(self.shape)[3:]
        return [self.table[starts[i] : starts[i + 1]].reshape(self.shape[AXES[i][0]], -1, CHANNELS) for i in range(3)]

    @cached_property
    def clearance(self) -> np.ndarray:
        """Each cell's Chebyshev distance to an occupied one, up to MAX_SKIP: how far a ray may jump."""
        near, clearance = self.occupied, np.zeros(self.occupied.shape, np.uint8)
        for _ in range(MAX_SKIP):
            clearance += ~near
            near = dilate(near)
        return clearance

    def resampled(self, shape: Shape, step: float) -> "Grid":
        """The same field on another lattice."""
        if shape == self.shape:
            return replace(self, step=step)
        grid = Grid.empty(shape, self.occupied, step)
        grid.table[:SHADER_ROWS] = self.table[:SHADER_ROWS]
        olds, news = (g.planes + [line[None] for line in g.lines] for g in (self, grid))
        for old, new in zip(olds, news, strict=True):
            image = torch.from_numpy(old).permute(2, 0, 1)[None]
            new[:] = interpolate(image, new.shape[:2], mode="bilinear", align_corners=True)[0].permute(1, 2, 0).numpy()
        return grid


def row_starts(shape: Shape) -> list[int]:
    """The first row of each line and of each plane, then the table's length."""
    sizes = [shape[line] for _, _, line in AXES] + [shape[a] * shape[b] for a, b, _ in AXES]
    return list(accumulate(sizes, initial=SHADER_ROWS))


def dilate(cells: np.ndarray) -> np.ndarray:
    """Grow a boolean volume by one cell, diagonals included."""
    for axis in range(cells.ndim):
        before, cells = np.moveaxis(cells, axis, 0), cells.copy()
        after = np.moveaxis(cells, axis, 0)
        after[1:] |= before[:-1]
        after[:-1] |= before[1:]
    return cells


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """The settings of one optimizer step (RMSprop, on the rows that its rays touched)."""

    density_rate: float = 0.18  # of the planes' density channels
    colour_rate: float = 0.06  # of their other channels
    line_rate: float = 0.018
    shader_rate: float = 0.002
    decay: float  # the share of itself that a plane's texel loses
    distortion: float  # weight of the spread of a ray's samples (Mip-NeRF 360)
    expectation: float = 0  # weight of how far samples lie outside the ray's expected span
    density_smoothing: float  # weights of total variation on the planes
    colour_smoothing: float
    view_decay: float = 0  # the share that the shader's view-dependent weights lose
    opacity: float = 0.5  # weight of the squared error in opacity
    sure_weight: float = 0.08  # the CPU kernel takes the gradient of lighter samples at random
    memory: float = 0.95  # of the squared gradients
    epsilon: float = 1e-5
