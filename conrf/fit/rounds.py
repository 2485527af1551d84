"""Fitting a grid to photos, coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..field.grid import Grid, Lesson, Shape, dilate
from ..field.kernel import Tracer
from ..field.space import Space
from ..progress import track
from .rays import Pixels

LESSONS = {  # at the start of a fit
    "forward": Lesson(decay=0.003, distortion=0.007, density_smoothing=2e-4, colour_smoothing=5e-6),
    "object": Lesson(decay=0.001, distortion=0.003, density_smoothing=2e-6, colour_smoothing=2e-7),
    "unbounded": Lesson(
        density_rate=0.22,
        colour_rate=0.08,
        decay=0.003,
        distortion=0.015,
        expectation=0.05,
        density_smoothing=2e-4,
        colour_smoothing=1e-5,
        view_decay=0.002,
        sure_weight=0.12,
    ),
}
SLOWED = ("density_rate", "colour_rate", "line_rate", "shader_rate", "decay", "view_decay", "expectation")
STEPS = {"forward": 1.0, "object": 0.8, "unbounded": 1.4}  # texels between samples
MAX_CELLS = 5_000_000
MIN_PEAK = 0.02  # a cell in which no sample weighed this much is dropped
METERING = (
    0.3  # rounds that start before this learn exposures, with no view dependence, which would trade off against them
)
HARDENING = 3  # the distortion loss grows by this many times itself: thin surfaces hold strokes still
GOLDEN = 0.6180339887  # steps of this size visit pixels far more evenly than chance does
LEAST_STEPS = 180  # of a round: batches shrink to allow these
FINAL_RATE = 0.06  # as a share of the first


@dataclass(frozen=True)
class Round:
    """A run of steps at one resolution. Between rounds, empty cells are dropped and the fit can be saved."""

    label: str
    start: float  # how far the rates have fallen at its start, from 0 to 1,
    end: float  # and at its end
    shape: Shape
    steps: int
    batch: int  # rays a step
    lesson: Lesson  # before its rates fall


SCHEDULE = [  # for each round: its share of the final resolution, its share of the rays, and its largest batch
    (0.08, 0.02, 2048),
    (0.14, 0.03, 4096),
    (0.25, 0.06, 8192),
    (0.42, 0.11, 16384),
    (0.65, 0.18, 32768),
    *[(1, 0.2, 65536)] * 3,
]


def plan(texels: np.ndarray, rays: float, lesson: Lesson) -> list[Round]:
    """The rounds that reach `texels` [3] along the axes with this many rays."""
    rounds, count = [], len(SCHEDULE)
    for index, (scale, share, batch) in enumerate(SCHEDULE):
        x, y, z = np.maximum(texels * scale, np.minimum(texels, 32)).astype(int).tolist()
        batch, label = int(np.clip(rays * share / LEAST_STEPS, 256, batch)), f"Fitting, round {index + 1} of {count}"
        steps = int(rays * share / batch)
        rounds.append(Round(label, index / count, (index + 1) / count, (x, y, z), steps, batch, lesson))
    return rounds


def joining(rounds: list[Round]) -> list[Round]:
    """What follows `rounds` when more photos have come: the last two again, in half the steps of one."""
    last = rounds[-1]
    return [replace(last, label="Adding the held-out photos", start=rounds[-2].start, steps=last.steps // 2)]


def first_grid(space: Space, shape: Shape) -> Grid:
    return Grid.random(shape, _step(space, shape), np.random.default_rng(0))


def run_round(grid: Grid, exposures: np.ndarray, pixels: Pixels, this: Round) -> Grid:
    """The grid after one round. `exposures` [photos, 3], each photo's gain on the field's colours, change in place."""
    space, rng = pixels.space, np.random.default_rng(round(100 * this.start) + this.steps)
    grid = grid.resampled(this.shape, _step(space, this.shape))
    grid = replace(grid, occupied=_regrid(grid.occupied, _cells(this.shape)))
    tracer = Tracer(grid, space.folding)
    tracer.start_learning()
    phases = rng.random(this.batch)
    first, metering = this.lesson, this.start < METERING and space.kind != "object"
    for step in track(range(this.steps), this.label):
        done = this.start + (this.end - this.start) * step / this.steps
        slowing = FINAL_RATE ** (done**2) * min(1, (step + 1) / 10)
        rates = {name: getattr(first, name) * slowing for name in SLOWED}
        lesson = replace(
            first,
            **rates,
            distortion=first.distortion * min(4 * done, 1 + HARDENING * done**3),
        )
        if metering:
            lesson = replace(lesson, view_decay=1)
        rays, targets, which = pixels.draw((phases + step * GOLDEN) % 1, exposures)
        colours = tracer.backpropagate(rays, rng.random(len(rays), np.float32), targets, lesson)
        tracer.descend(lesson)
        if metering:
            _adjust_exposures(exposures, which, colours, targets, 0.2 * slowing * (1 - step / this.steps))
    grid, peaks = tracer.result()
    return replace(grid, occupied=dilate(peaks > MIN_PEAK))


def sensitivity(grid: Grid, exposures: np.ndarray, pixels: Pixels) -> np.ndarray:
    """[3, CHANNELS]: how much an error in each channel of each plane harms the pictures (its Fisher information)."""
    tracer, rng = Tracer(grid, pixels.space.folding), np.random.default_rng(0)
    tracer.start_learning()
    for _ in range(8):
        rays, targets, _ = pixels.draw(rng.random(8192), exposures)
        tracer.backpropagate(rays, rng.random(len(rays), np.float32), targets, LESSONS[pixels.space.kind])
    gradient = replace(grid, table=tracer.gradient)
    return np.stack([np.square(plane).mean((0, 1)) for plane in gradient.planes])


def _adjust_exposures(
    gains: np.ndarray, which: np.ndarray, colours: np.ndarray, targets: np.ndarray, rate: float
) -> None:
    for channel in range(3):
        wanted, got = (np.bincount(which, c[:, channel], len(gains)) + 1 for c in (targets, colours.clip(0, None)))
        gains[:, channel] *= (wanted / got) ** rate
    gains /= np.exp(np.log(gains).mean(0))


def _step(space: Space, shape: Shape) -> float:
    return 2 * STEPS[space.kind] / (shape[2] if space.kind == "forward" else float(np.mean(shape)))


def _cells(shape: Shape) -> list[int]:
    coarsening = max(1.0, (np.prod(shape) / MAX_CELLS) ** (1 / 3))
    return [int(side / coarsening) for side in shape]


def _regrid(cells: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    for axis, side in enumerate(shape):
        cells = cells.take(((np.arange(side) + 0.5) * cells.shape[axis] / side).astype(int), axis)
    return cells
