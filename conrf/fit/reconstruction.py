"""From photos to a radiance field, resumably."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..field.grid import Grid
from ..field.radiance import Field
from ..io.tensors import read_tensors, write_tensors
from ..options import STANDARD_SIDE, Effort
from ..scene.file import Viewpoint
from ..scene.orbit import Orbit
from .dataset import Dataset
from .layout import Layout, lay_out
from .rays import Pixels
from .rounds import Round, first_grid, plan, run_round, sensitivity

RAYS = {"forward": 1.0, "object": 2.5, "unbounded": 0.9}  # against a forward-facing scene
DETAIL = {"forward": (1, 1, 0.4), "object": (1, 1, 1), "unbounded": (0.65, 0.65, 0.65)}  # along x, y and z
MAX_DETAIL = 1.35  # texels for each pixel of the photos
MAX_TEXELS = 900_000  # in the three planes together, at a detail of 1
MAX_RAYS_PER_PIXEL = 25  # more gain nothing on a small capture
ENOUGH_PHOTOS = 26  # for an unbounded scene; with fewer, a longer and finer fit only learns each photo by heart
STATE_KIND, STATE_VERSION = "unfinished fit", 1


@dataclass(frozen=True, eq=False)
class Reconstruction:
    field: Field
    orbit: Orbit
    viewpoints: dict[str, Viewpoint]
    sensitivity: np.ndarray  # see `training.sensitivity`


def reconstruct(data: Dataset, effort: Effort, state: Path) -> Reconstruction:
    """Each round is saved in the file `state`, and a later call with the same photos and effort goes on from there."""
    cameras = [data.cameras[name] for name in data.training]
    points = [data.photos[name].points for name in data.training]
    depths = np.array([span for name in data.training if (span := data.photos[name].depth_range)])
    layout = lay_out(cameras, depths, points, data.silhouettes())
    scale = STANDARD_SIDE / max(layout.orbit.lens.width, layout.orbit.lens.height)
    pixels, rounds = Pixels(layout, cameras, data.rgba, points), _rounds(layout, effort, scale, data)

    settings = repr((rounds, layout.space.to_unit.round(6).tolist(), data.training)).encode()
    stamp = hashlib.sha256(settings + data.rgba[::97].tobytes()).hexdigest()
    grid, exposures, done = first_grid(layout.space, rounds[0].shape), np.ones((len(cameras), 3), np.float32), 0
    if state.exists():
        with read_tensors(state, STATE_KIND, STATE_VERSION) as (arrays, details):
            if details["stamp"] == stamp:
                done, exposures = details["done"], arrays["exposures"].copy()
                grid = Grid.empty(rounds[done - 1].shape, arrays["occupied"], details["step"])
                grid.table[:] = arrays["table"]
    state.parent.mkdir(exist_ok=True)
    for this in rounds[done:]:
        grid = run_round(grid, exposures, pixels, this)
        arrays = {"table": grid.table, "occupied": grid.occupied, "exposures": exposures}
        write_tensors(
            state, STATE_KIND, STATE_VERSION, arrays, {"stamp": stamp, "done": this.number, "step": grid.step}
        )

    field = Field(layout.space, grid, (layout.pixels * scale / 2).astype(np.float32))
    return Reconstruction(field, layout.orbit, _viewpoints(data, exposures), sensitivity(grid, exposures, pixels))


def _rounds(layout: Layout, effort: Effort, scale: float, data: Dataset) -> list[Round]:
    kind = layout.space.kind
    support = min(len(data.training) / ENOUGH_PHOTOS, 1) if layout.space.contracted else 1
    effort = replace(effort, rays=effort.rays * support**2, detail=effort.detail * support**0.4)
    x, y, z = texels = np.maximum(layout.pixels * DETAIL[kind] * min(effort.detail * scale, MAX_DETAIL), 16)
    texels = np.maximum(texels * min(1, effort.detail * (MAX_TEXELS / (x * y + x * z + y * z)) ** 0.5), 16)
    return plan(texels, min(effort.rays * RAYS[kind], MAX_RAYS_PER_PIXEL * len(data.rgba)))


def _viewpoints(data: Dataset, exposures: np.ndarray) -> dict[str, Viewpoint]:
    """A photo that was not trained on takes the exposure of the training photos nearest to it."""
    positions, viewpoints = np.stack([data.cameras[name].position for name in data.training]), {}
    for name, camera in data.cameras.items():
        distances = np.linalg.norm(positions - camera.position, axis=1)
        nearness = (distances / (distances.max() + 1e-30) + 1e-6) ** -4
        exposure = tuple((nearness @ exposures / nearness.sum()).tolist())
        viewpoints[name] = Viewpoint(camera, exposure, data.photos[name].held_out)
    return viewpoints
