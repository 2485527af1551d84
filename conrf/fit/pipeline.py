"""`conrf fit`: from a capture to a scene file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ..field import codec
from ..field.radiance import Field
from ..io.files import check_output, replacing
from ..io.resume import resumable
from ..options import EFFORTS, STANDARD_SIDE, FitOptions
from ..scene.features import FeatureVolume
from ..scene.file import Scene
from ..scene.orbit import spread_out
from ..style import Painter
from ..style.pixels import to_tensor
from .capture.folder import PREVIEW
from .capture.photo import IGNORED, on_white
from .capture.poses import trusted
from .capture.source import readings, rendered_splats
from .dataset import Dataset
from .reconstruction import Reconstruction, reconstruct
from .report import Report, scores

VOLUME_VIEWS = 8  # photos that the feature volume is made of
HEADER_BYTES, VIEWPOINT_BYTES = 40_000, 700  # of a scene file, at most


def fit(painter: Painter, source: Path, output: Path, options: FitOptions) -> Report:
    """Work in progress lives in a folder beside `output`, which is removed once the scene is written."""
    effort = EFFORTS[options.quality]
    effort = replace(effort, megabytes=options.megabytes or effort.megabytes)
    preview = output.with_name(output.stem + PREVIEW)
    check_output(output, inputs=[source], kind="scene")
    check_output(preview, inputs=[source])
    painter.encode(torch.ones(1, 3, 32, 32, device=painter.device))  # a model that cannot be fetched stops us now

    with resumable(output.with_name(f".{output.name}.resume")) as work:
        with work.tentatively():
            splats = rendered_splats(source, work, options.up, effort.side, painter.clip)
            capture = splats or trusted(readings(source, work), work)
            data = Dataset.read(capture, effort.side)

        def write(fitted: Reconstruction, data: Dataset, path: Path) -> None:
            features = _features(painter, fitted.field, data)
            others = sum(array.nbytes for array in features.encode()[0].values())
            budget = int(effort.megabytes * 1e6) - others - HEADER_BYTES - VIEWPOINT_BYTES * len(fitted.viewpoints)
            scene = Scene(fitted.field, fitted.orbit, fitted.viewpoints, features, painter.basis_id, options.window)
            scene.save(path, codec.encode(fitted.field.grid, fitted.sensitivity, budget))

        trial = output if options.hold_out else work.folder / "trial.safetensors"
        write(reconstruct(data, effort, work), data, trial)
        scene = Scene.load(trial)
        found = scores(scene, [data.photos[name] for name in data.scored])
        typical = sorted(found, key=found.__getitem__)[len(found) // 2]
        comparison = Image.fromarray(np.hstack([on_white(data.pixels[typical]), scene.photograph(typical)]))
        kind, size = scene.field.space.kind, scene.orbit.lens.size
        del scene  # two fields need not share the memory
        if not options.hold_out:
            write(reconstruct(data, effort, work, join=True), data := data.joined(), output)
        with replacing(preview) as scratch:
            comparison.save(scratch, quality=92)
    return Report(
        output,
        preview,
        capture.format,
        kind,
        size,
        len(data.training),
        found,
        capture.left_out,
        capture.notes,
        options.hold_out,
    )


def _features(painter: Painter, field: Field, data: Dataset) -> FeatureVolume:
    """Of a few well-spread training photos at the standard size. The render stands in for what they ignore."""
    features, places = [], []
    for index in spread_out([data.cameras[name] for name in data.training], VOLUME_VIEWS):
        photo, camera = data.photos[data.training[index]], data.cameras[data.training[index]]
        camera = camera.resized(*(max(round(side / 8), 2) * 8 for side in camera.shape_at(STANDARD_SIDE)))
        view, rgba = field.view(camera), photo.pixels(camera, photo.turns)
        picture = np.where(rgba[..., 3:] == IGNORED, (255 * view.picture).astype(np.uint8), on_white(rgba))
        encoded = painter.encode(to_tensor(Image.fromarray(picture)).to(painter.device))
        solid = torch.from_numpy(view.opacity[2::4, 2::4] >= min(0.2, view.opacity[2::4, 2::4].max()))
        features.append(encoded[0].permute(1, 2, 0).cpu()[solid])
        places.append(torch.from_numpy(view.places[2::4, 2::4])[solid])
    return FeatureVolume.average(torch.cat(places), torch.cat(features))
