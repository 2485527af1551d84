"""`conrf fit`: from a capture to a scene file."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from .camera import STANDARD_SIDE
from .capture import open_capture, triangulate
from .dataset import Dataset
from .errors import InputError, check_range
from .features import FeatureVolume
from .field import codec
from .field.grid import Grid
from .field.pixels import Pixels
from .field.radiance import Field, View
from .field.training import first_grid, plan, run_round, sensitivity
from .files import check_writable, read_tensors, replacing, write_tensors
from .layout import Layout, lay_out
from .orbit import spread_out
from .quality import EFFORTS, Effort, Quality
from .report import Report, held_out_scores
from .scene import Scene, Viewpoint
from .selection.build import build_selection
from .selection.dino import Dino
from .selection.volume import SelectionVolume
from .style import Painter
from .style.pixels import to_tensor

RAYS = {"forward": 1.0, "object": 2.5, "unbounded": 1.0}  # against a forward-facing scene, which costs most a ray
DETAIL = {"forward": (1, 1, 0.5), "object": (1.05,) * 3, "unbounded": (0.7,) * 3}
MAX_TEXELS = 900_000  # of all three planes, for each unit of the effort's detail squared
MAX_RAYS_PER_PIXEL = 45  # more gains nothing on a small capture
VOLUME_VIEWS = 8


def fit(painter: Painter, source: Path, output: Path, quality: Quality, megabytes: float | None) -> Report:
    """Work in progress lives in a folder beside `output`, which is removed once the scene is written."""
    if quality not in EFFORTS:
        raise InputError(f"The quality must be one of {', '.join(EFFORTS)}, not {quality!r}.")
    effort = EFFORTS[quality] if megabytes is None else replace(EFFORTS[quality], megabytes=megabytes)
    check_range("megabytes", effort.megabytes, 4, 1000)
    check_writable(output)
    if output.exists() and output.samefile(source if source.exists() else output.parent):
        raise InputError(f"The scene would overwrite the capture {source}. Choose another output.")
    work = output.with_name(f".{output.name}.resume")
    try:
        with open_capture(source, work) as capture:
            data = Dataset.read(capture, effort.side)
            if not data.isolated:
                data = data.posed_as(triangulate(capture, work))
            _warm_up(painter)
            scene = _fit(painter, data, effort, work, output)
            scores = held_out_scores(scene, data)
    except InputError:
        if not (work / "field.safetensors").exists():
            shutil.rmtree(work, ignore_errors=True)
        raise
    preview = output.with_name(f"{output.stem}.held-out.jpg")
    name = sorted(scores, key=scores.__getitem__)[len(scores) // 2]
    with replacing(preview) as scratch:
        Image.fromarray(np.hstack([data.photo(name), scene.photograph(name)])).save(scratch, quality=92)
    shutil.rmtree(work, ignore_errors=True)
    size = scene.orbit.lens.width, scene.orbit.lens.height
    return Report(
        output, preview, capture.format, scene.field.space.kind, size, len(data.training), scores, capture.left_out
    )


def _warm_up(painter: Painter) -> None:
    """Fetch the models that the volumes need, so that a missing one stops the fit before it starts."""
    blank = torch.ones(1, 3, 112, 112, device=painter.device)
    painter.encode(blank)
    painter.clip.embed_texts(["a"])
    Dino(painter.device)


def _fit(painter: Painter, data: Dataset, effort: Effort, work: Path, output: Path) -> Scene:
    cameras, device = [data.cameras[name] for name in data.training], painter.device
    points = [data.photos[name].points for name in data.training]
    depths = np.array([span for name in data.training if (span := data.photos[name].depth_range)])
    layout = lay_out(cameras, depths, points, data.silhouettes())
    pixels = Pixels(layout, cameras, data.rgba, points)
    grid, exposures = _train(layout, pixels, data, effort, work / "field.safetensors", device)
    scale = STANDARD_SIDE / max(layout.orbit.lens.width, layout.orbit.lens.height)
    field = Field(layout.space, grid, np.float32(layout.pixels * scale / 2), device)
    features, selection = _volumes(painter, field, data)
    viewpoints = _viewpoints(data, exposures)
    scene = Scene(field, layout.orbit, viewpoints, features, selection, painter.basis_id)
    others = sum(array.nbytes for part in (features, selection) for array in part.encode()[0].values())
    budget = int(effort.megabytes * 1e6) - others - 600 * len(viewpoints) - 40_000
    scene.save(output, codec.encode(grid, sensitivity(grid, exposures, pixels, device), budget))
    return Scene.load(output, device)


def _train(
    layout: Layout, pixels: Pixels, data: Dataset, effort: Effort, state: Path, device: torch.device
) -> tuple[Grid, np.ndarray]:
    """The grid, and each training photo's exposure. Each round is saved in `state`, and resumed from there."""
    space, longer = layout.space, max(layout.orbit.lens.width, layout.orbit.lens.height)
    x, y, z = texels = np.maximum(
        layout.pixels * DETAIL[space.kind] * min(effort.detail * STANDARD_SIDE / longer, 1.35), 16
    )
    texels = np.maximum(texels * min(1, effort.detail * (MAX_TEXELS / (x * y + x * z + y * z)) ** 0.5), 16)
    rounds = plan(texels, min(effort.rays * RAYS[space.kind], MAX_RAYS_PER_PIXEL * len(data.rgba)))
    settings = repr((rounds, space.to_unit.round(6).tolist(), data.training)).encode()
    stamp = hashlib.sha256(settings + data.rgba[::97].tobytes()).hexdigest()
    grid, exposures, done = first_grid(space, rounds[0].shape), np.ones((len(data.training), 3), np.float32), 0
    if state.exists():
        with read_tensors(state, "unfinished fit", 1) as (arrays, details):
            if details["stamp"] == stamp:
                done, exposures = details["done"], arrays["exposures"].copy()
                grid = Grid.empty(rounds[done - 1].shape, arrays["occupied"], details["step"])
                grid.table[:] = arrays["table"]
    state.parent.mkdir(exist_ok=True)
    for this in rounds[done:]:
        grid = run_round(grid, exposures, pixels, this, device)
        arrays = {"table": grid.table, "occupied": grid.occupied, "exposures": exposures}
        write_tensors(state, "unfinished fit", 1, arrays, {"stamp": stamp, "done": this.number, "step": grid.step})
    return grid, exposures


def _volumes(painter: Painter, field: Field, data: Dataset) -> tuple[FeatureVolume, SelectionVolume]:
    photos, views = sample_views(field, data)
    features, places = [], []
    for photo, view in zip(photos, views, strict=True):
        solid = torch.from_numpy(view.opacity[2::4, 2::4] >= min(0.2, view.opacity[2::4, 2::4].max()))
        features.append(painter.encode(photo[None])[0].permute(1, 2, 0).cpu()[solid])
        places.append(torch.from_numpy(view.places[2::4, 2::4])[solid])
    return FeatureVolume.average(torch.cat(places), torch.cat(features)), build_selection(painter.clip, photos, views)


def sample_views(field: Field, data: Dataset) -> tuple[list[torch.Tensor], list[View]]:
    """A few well-spread training photos [3, H, W] at the standard size, and what the field shows there."""
    photos, views = [], []
    for index in spread_out([data.cameras[name] for name in data.training], VOLUME_VIEWS):
        camera = data.cameras[data.training[index]]
        size = [max(round(side / 8), 2) * 8 for side in camera.shape_at(STANDARD_SIDE)]
        photo = Image.fromarray(data.photo(data.training[index])).resize((size[0], size[1]), Image.Resampling.LANCZOS)
        photos.append(to_tensor(photo)[0].to(field.device))
        views.append(field.view(camera.resized(*size)))
    return photos, views


def _viewpoints(data: Dataset, exposures: np.ndarray) -> dict[str, Viewpoint]:
    """A photo that was not trained on takes the exposure of the training photos nearest to it."""
    positions, viewpoints = np.stack([data.cameras[name].position for name in data.training]), {}
    for name, camera in data.cameras.items():
        distances = np.linalg.norm(positions - camera.position, axis=1)
        nearness = (distances / distances.max() + 1e-6) ** -4
        exposure = tuple((nearness @ exposures / nearness.sum()).tolist())
        viewpoints[name] = Viewpoint(camera, exposure, data.photos[name].held_out)
    return viewpoints
