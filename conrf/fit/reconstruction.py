"""From photos to a radiance field, resumably."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ..field.grid import Grid
from ..field.radiance import Field
from ..io.resume import Work
from ..options import STANDARD_SIDE, Effort
from ..scene.file import Viewpoint
from ..scene.orbit import Orbit
from .dataset import Dataset
from .layout import Layout, lay_out
from .rays import Pixels
from .rounds import LESSONS, Round, first_grid, joining, plan, run_round, sensitivity

RAYS = {"forward": 1.0, "object": 2.5, "unbounded": 0.9}  # against a forward-facing scene
DETAIL = {"forward": (1, 1, 0.4), "object": (1, 1, 1), "unbounded": (1.1, 1.1, 1.1)}  # along x, y and z
MAX_DETAIL = 1.35  # texels for each pixel of the photos
MAX_TEXELS = {"forward": 9e5, "object": 9e5, "unbounded": 19e5}  # in the three planes together, at a detail of 1
MAX_RAYS_PER_PIXEL = 25  # more gain nothing on a small capture
ENOUGH_PHOTOS = 100  # for an unbounded scene; with fewer, a longer and finer fit only learns each photo by heart
FEW_PHOTOS = 40  # with fewer there, each shows so much of its own that joining means fitting anew


@dataclass(frozen=True, eq=False)
class Reconstruction:
    field: Field
    orbit: Orbit
    viewpoints: dict[str, Viewpoint]
    sensitivity: np.ndarray  # see `rounds.sensitivity`


def reconstruct(data: Dataset, effort: Effort, work: Work, join: bool = False) -> Reconstruction:
    """The field of the training photos. With `join`, the held-out photos then join that fit.

    Each round is saved in `work`, and a later call with the same photos, poses and effort goes on from there.
    """
    photos, cameras = [data.photos[name] for name in data.training], [data.cameras[name] for name in data.training]
    depths = np.array([photo.depth_range for photo in photos if photo.depth_range])
    layout = lay_out(cameras, depths, [photo.points for photo in photos], data.silhouettes())
    if join and layout.space.contracted and len(photos) < FEW_PHOTOS:
        return reconstruct(data.joined(), effort, work)
    scale = STANDARD_SIDE / max(layout.orbit.lens.width, layout.orbit.lens.height)
    rounds = _rounds(layout, effort, scale, data)
    work = work.given(rounds, layout.space.to_unit, [camera.key for camera in data.cameras.values()], data.rgba[::97])

    pixels = Pixels(layout, data)
    grid, exposures = _run(first_grid(layout.space, rounds[0].shape), np.ones((len(photos), 3)), pixels, rounds, work)
    viewpoints = _viewpoints(data, exposures)
    if join:
        data = data.joined()
        pixels, exposures = Pixels(layout, data), np.array([viewpoints[name].exposure for name in data.training])
        grid, exposures = _run(grid, exposures, pixels, joining(rounds), work.given("joined"))
        viewpoints = _viewpoints(data, exposures)
    field = Field(layout.space, grid, (layout.pixels * scale / 2).astype(np.float32))
    return Reconstruction(field, layout.orbit, viewpoints, sensitivity(grid, exposures, pixels))


def _run(grid: Grid, exposures: np.ndarray, pixels: Pixels, rounds: list[Round], work: Work) -> tuple[Grid, np.ndarray]:
    """The grid and the exposures after these rounds."""
    done = 0
    if saved := work.read("field"):
        done, step, table, occupied, exposures = saved
        grid, exposures = Grid.empty(rounds[done - 1].shape, occupied.numpy(), step), np.array(exposures.tolist())
        grid.table[:] = table.numpy()
    for number, this in enumerate(rounds[done:], done + 1):
        grid = run_round(grid, exposures, pixels, this)
        work.write("field", (number, grid.step, *map(torch.from_numpy, (grid.table, grid.occupied, exposures))))
    return grid, exposures


def _rounds(layout: Layout, effort: Effort, scale: float, data: Dataset) -> list[Round]:
    kind = layout.space.kind
    support = min(max(len(data.training) / ENOUGH_PHOTOS, 0.15), 1) if layout.space.contracted else 1
    lesson = replace(LESSONS[kind], expectation=LESSONS[kind].expectation / support)
    x, y, z = texels = np.maximum(layout.pixels * DETAIL[kind] * min(effort.detail * scale, MAX_DETAIL), 16)
    most = MAX_TEXELS[kind] * effort.detail**2 * support**0.5
    texels = np.maximum(texels * min(1, (most / (x * y + x * z + y * z)) ** 0.5), 16)
    return plan(texels, min(effort.rays * RAYS[kind] * support, MAX_RAYS_PER_PIXEL * len(data.rgba)), lesson)


def _viewpoints(data: Dataset, exposures: np.ndarray) -> dict[str, Viewpoint]:
    """A photo that was not trained on takes the exposure of the training photos nearest to it."""
    positions, viewpoints = np.stack([data.cameras[name].position for name in data.training]), {}
    for name, camera in data.cameras.items():
        distances = np.linalg.norm(positions - camera.position, axis=1)
        nearness = (distances / (distances.max() + 1e-30) + 1e-6) ** -4
        exposure = tuple((nearness @ exposures / nearness.sum()).tolist())
        viewpoints[name] = Viewpoint(camera, exposure, data.photos[name].held_out)
    return viewpoints
