"""`conrf fit`: from a capture to a scene file."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ..errors import InputError
from ..field import codec
from ..field.radiance import Field, View
from ..io.files import check_output, replacing
from ..options import EFFORTS, STANDARD_SIDE, Effort, FitOptions
from ..scene.features import FeatureVolume
from ..scene.file import Scene
from ..scene.orbit import spread_out
from ..style import Painter
from ..style.pixels import to_tensor
from .capture import open_capture, triangulate
from .dataset import Dataset
from .reconstruction import reconstruct
from .report import Report, held_out_scores

STATE = "field.safetensors"
VOLUME_VIEWS = 8


def fit(painter: Painter, source: Path, output: Path, options: FitOptions) -> Report:
    """Work in progress lives in a folder beside `output`, which is removed once the scene is written."""
    effort = EFFORTS[options.quality]
    effort = replace(effort, megabytes=options.megabytes or effort.megabytes)
    check_output(output, kind="scene")
    if output.exists() and output.samefile(source if source.exists() else output.parent):
        raise InputError(f"The scene would overwrite the capture {source}. Choose another output.")
    work = output.with_name(f".{output.name}.resume")
    try:
        with open_capture(source, work) as capture:
            data = Dataset.read(capture, effort.side)
            if not data.isolated:
                data = data.posed_as(triangulate(capture, work))
            _warm_up(painter)
            scene = _fit(painter, data, effort, options.window, work, output)
            scores = held_out_scores(scene, data)
    except InputError:
        if not (work / STATE).exists():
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
    """Fetch the model that the features need, so that its absence stops the fit before it starts."""
    painter.encode(torch.ones(1, 3, 32, 32, device=painter.device))


def _fit(painter: Painter, data: Dataset, effort: Effort, window: int | None, work: Path, output: Path) -> Scene:
    fitted = reconstruct(data, effort, work / STATE)
    features = _features(painter, fitted.field, data)
    scene = Scene(fitted.field, fitted.orbit, fitted.viewpoints, features, painter.basis_id, window)
    others = sum(array.nbytes for array in features.encode()[0].values())
    header = 40_000 + 700 * len(fitted.viewpoints)
    scene.save(
        output, codec.encode(fitted.field.grid, fitted.sensitivity, int(effort.megabytes * 1e6) - others - header)
    )
    return Scene.load(output)


def _features(painter: Painter, field: Field, data: Dataset) -> FeatureVolume:
    photos, views = sample_views(field, data)
    photos = [photo.to(painter.device) for photo in photos]
    features, places = [], []
    for photo, view in zip(photos, views, strict=True):
        solid = torch.from_numpy(view.opacity[2::4, 2::4] >= min(0.2, view.opacity[2::4, 2::4].max()))
        features.append(painter.encode(photo[None])[0].permute(1, 2, 0).cpu()[solid])
        places.append(torch.from_numpy(view.places[2::4, 2::4])[solid])
    return FeatureVolume.average(torch.cat(places), torch.cat(features))


def sample_views(field: Field, data: Dataset) -> tuple[list[torch.Tensor], list[View]]:
    """A few well-spread training photos [3, H, W] at the standard size, and what the field shows there."""
    photos, views = [], []
    for index in spread_out([data.cameras[name] for name in data.training], VOLUME_VIEWS):
        camera = data.cameras[data.training[index]]
        size = [max(round(side / 8), 2) * 8 for side in camera.shape_at(STANDARD_SIDE)]
        photo = Image.fromarray(data.photo(data.training[index])).resize((size[0], size[1]), Image.Resampling.LANCZOS)
        photos.append(to_tensor(photo)[0])
        views.append(field.view(camera.resized(*size)))
    return photos, views
