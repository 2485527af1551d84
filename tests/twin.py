"""`conrf/field/kernel.py` in plain torch: the reference for its values and gradients."""

import numpy as np
import torch
from torch import Tensor

from conrf.field.grid import (
    AXES,
    CHANNELS,
    DENSITY_CHANNELS,
    FEATURES,
    LINEAR_UNITS,
    MAX_LOG_THICKNESS,
    MIN_WEIGHT,
    SHADER_INPUTS,
    SHADER_ROWS,
    Grid,
    Lesson,
    row_starts,
)
from conrf.field.space import DIRECTION, END, FAR, ORIGIN, START, VIEW

CHUNK = 16384  # rays traced together


def ray_weights(thickness: Tensor) -> Tensor:
    """How much each of S samples contributes to each of R rays (Eq. 2). Both are [R, S]."""
    return torch.exp(thickness - thickness.cumsum(1)) * -torch.expm1(-thickness)


class Tracer:
    def __init__(self, grid: Grid, core: float) -> None:
        self.grid, self.core = grid, float(core)
        self._table, self._occupied = torch.tensor(grid.table), torch.tensor(grid.occupied)
        self._starts = row_starts(grid.shape)

    @torch.no_grad()
    def trace(self, rays: np.ndarray, shade: bool = True, haste: float = 1) -> np.ndarray:
        traced = []
        for part in torch.from_numpy(rays).split(CHUNK):
            colour, s, weights, _ = self._render(part, torch.full_like(part[:, 0], 0.5), self.grid.step * haste)
            opacity, moment = weights.sum(1), (weights * s).sum(1)
            mean = torch.where(opacity > 0, moment / opacity, part[:, END])
            front = weights * (s < mean[:, None])
            mass, front_moment = front.sum(1), (front * s).sum(1)
            split = torch.stack([front_moment / mass, (moment - front_moment) / (opacity - mass), mass / opacity], 1)
            whole = torch.stack([mean, mean, torch.ones_like(mean)], 1)
            layers = torch.where(((mass > 0.01 * opacity) & (mass < 0.99 * opacity))[:, None], split, whole)
            traced.append(torch.cat([colour * shade, opacity[:, None], layers], 1))
        return torch.cat(traced).numpy()

    def start_learning(self) -> None:
        self.gradient, self._squares = torch.zeros_like(self._table), torch.zeros_like(self._table)
        self._peaks = torch.zeros(self._occupied.numel())

    @torch.enable_grad()
    def backpropagate(self, rays: np.ndarray, jitter: np.ndarray, targets: np.ndarray, lesson: Lesson) -> np.ndarray:
        self._table.requires_grad_()
        colour, s, weights, cells = self._render(torch.from_numpy(rays), torch.from_numpy(jitter), self.grid.step)
        wanted, opacity = torch.from_numpy(targets), weights.sum(1)
        colour = colour + 1 - opacity[:, None]
        spread = (weights * (s * weights.cumsum(1) - (weights * s).cumsum(1))).sum()
        squares = (colour - wanted[:, :3]).square().sum() + lesson.opacity * (opacity - wanted[:, 3]).square().sum()
        surprise = (weights * torch.maximum(wanted[:, 4:5] - s, s - wanted[:, 5:]).relu()).sum()
        loss = squares / 2 + lesson.distortion * spread + lesson.expectation * surprise
        self.gradient += torch.autograd.grad(loss, self._table)[0]
        self._table.requires_grad_(False)
        self._peaks.scatter_reduce_(0, cells[weights > 0], weights.detach()[weights > 0], "amax")
        return colour.detach().numpy()

    def descend(self, lesson: Lesson) -> None:
        table, slope, touched = self._table, self.gradient, self.gradient.any(1, keepdim=True)
        first_plane = self._starts[3]
        touched[:first_plane] = True
        rates = torch.full_like(table, lesson.line_rate)
        rates[:SHADER_ROWS], rates[first_plane:] = lesson.shader_rate, lesson.colour_rate
        rates[first_plane:, :DENSITY_CHANNELS] = lesson.density_rate
        smoothing = torch.full_like(table[0], lesson.colour_smoothing)
        smoothing[:DENSITY_CHANNELS] = lesson.density_smoothing
        for k, (_, column, _) in enumerate(AXES):
            width = self.grid.shape[column]
            first, last = self._starts[3 + k] + width, self._starts[4 + k] - width
            around = sum(table[first + shift : last + shift] for shift in (-width, -1, 1, width))
            slope[first:last] += (4 * table[first:last] - around) * smoothing
        square = slope.square() + 1e-20
        square = torch.where(self._squares > 0, square.lerp(self._squares, lesson.memory), square)
        change = slope * rates / (square.sqrt() + lesson.epsilon)
        change[first_plane:] += lesson.decay * table[first_plane:]
        change[FEATURES + 1 : SHADER_INPUTS] += lesson.view_decay * table[FEATURES + 1 : SHADER_INPUTS]
        table -= change * touched
        self._squares = torch.where(touched, square, self._squares)
        slope.zero_()

    def result(self) -> tuple[Grid, np.ndarray]:
        grid = Grid.empty(self.grid.shape, self.grid.occupied, self.grid.step)
        grid.table[:] = self._table.numpy()
        return grid, self._peaks.view_as(self._occupied).numpy()

    def _render(self, rays: Tensor, jitter: Tensor, step: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Premultiplied colours [R, 3], and the s, weight and cell [R, S] of every sample."""
        s = (torch.arange(-int(1.8 / step), int(1.8 / step)) + jitter[:, None]) * step
        points = self._cube_points(rays, s)
        sides = points.new_tensor(self._occupied.shape)
        x, y, z = ((points + 1) * (sides / 2)).clamp(min=0).minimum(sides - 1).long().unbind(-1)
        cells = (x * self._occupied.shape[1] + y) * self._occupied.shape[2] + z
        live = (s >= rays[:, START, None]) & (s <= rays[:, END, None]) & self._occupied.flatten()[cells]
        with torch.no_grad():  # a first pass finds the few samples that matter
            thickness = torch.zeros_like(s).masked_scatter(live, self._thickness(points[live], step))
            live = ray_weights(thickness) > MIN_WEIGHT
        weights = ray_weights(thickness.masked_scatter(live, self._thickness(points[live], step))) * live
        features = self._features(points[live], CHANNELS).flatten(1) * weights[live][:, None]
        summed = rays.new_zeros(len(rays), FEATURES).index_add(0, live.nonzero()[:, 0], features)  # Eq. 1
        x, y, z = rays[:, VIEW : VIEW + 3].T
        terms = torch.stack([torch.ones_like(x), x, y, z, x * y, x * z, y * z, x * x, y * y, z * z], 1)
        hidden = torch.cat([summed, terms * weights.sum(1, keepdim=True)], 1) @ self._table[:SHADER_INPUTS]
        hidden = torch.cat([hidden[:, :LINEAR_UNITS], hidden[:, LINEAR_UNITS:].relu()], 1)
        return hidden @ self._table[SHADER_INPUTS:SHADER_ROWS].T, s, weights, cells

    def _cube_points(self, rays: Tensor, s: Tensor) -> Tensor:
        if self.core:
            beyond = (s.abs() - self.core).clamp(0, FAR - self.core)
            s = s + s.sign() * (beyond / (1 - beyond / (1 - self.core)) - beyond)
        points = rays[:, None, ORIGIN : ORIGIN + 3] + s[..., None] * rays[:, None, DIRECTION : DIRECTION + 3]
        if not self.core:
            return points
        beyond = (points.abs().amax(-1, keepdim=True) - self.core).clamp(min=0)
        return points * (self.core + beyond / (1 + beyond / (1 - self.core))) / (self.core + beyond)

    def _thickness(self, points: Tensor, step: float) -> Tensor:
        """Density times the step. The cap passes gradients, so that a solid sample can still thin out."""
        log = self._features(points, DENSITY_CHANNELS).sum((1, 2)) + np.log(step)
        return (log - (log.detach() - MAX_LOG_THICKNESS).relu()).exp()

    def _features(self, points: Tensor, channels: int) -> Tensor:
        """The products [N, 3, channels] of each plane and its line at `points` [N, 3]."""
        table, last = self._table[:, :channels], points.new_tensor(self.grid.shape) - 1
        position = ((points + 1) * (last / 2)).clamp(min=0).minimum(last - 1e-3)
        texel, fraction = position.long().T, position.frac().T[..., None]

        def along(rows: Tensor, axis: int) -> Tensor:
            return table[rows].lerp(table[rows + 1], fraction[axis])

        products = []
        for k, (row, column, line) in enumerate(AXES):
            at = self._starts[3 + k] + texel[row] * self.grid.shape[column] + texel[column]
            plane = along(at, column).lerp(along(at + self.grid.shape[column], column), fraction[row])
            products.append(plane * along(self._starts[k] + texel[line], line))
        return torch.stack(products, 1)
