"""`conrf export`: a painting as splats, either new ones or the user's own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..camera import Camera
from ..errors import InputError
from ..io.files import replacing
from ..options import STANDARD_SIDE, TRANSPARENT, CameraOptions, ExportOptions, FrameOptions
from ..render.frames import frames, masks
from ..render.painting import Painting
from ..render.shot import Shot
from ..render.stage import Stage
from ..scene.file import Scene
from ..scene.orbit import looking, spread_out
from .colours import Views, averages, matched
from .files import read_splats, write_ply, write_spz
from .page import write_page
from .surface import Surface, backdrop
from .value import Splats, base_of

PHOTOS, ORBIT_STOPS, ROUNDS = 24, 8, 2  # the cameras to which an export is matched, and how often
DISTANCE = 5.0  # from the orbit's first camera to its target, in an upright export: where viewers tend to start
FAINTEST = -4.0  # the logit below which a new splat is left out
LEAST_LIKENESS = 0.7  # the correlation of the scene's pictures with those of the splats that it was fitted from


def own_splats(stage: Stage, path: Path) -> Splats:
    """The splats in a file, which must show this scene in its capture's coordinates."""
    splats = read_splats(path)
    sound, cameras = splats.drawable(), [camera.resized(*camera.shape_at(160)) for camera in _views(stage).cameras[:4]]
    rasters = Views(cameras, stage.scene.orbit.distance).rasters(sound)
    drawn = np.concatenate([raster.draw(sound.colours()).reshape(-1, 4) for raster in rasters])
    theirs = drawn[:, :3] + stage.isolated * (1 - drawn[:, 3:])
    ours = np.concatenate([stage.scene.field.picture(camera).reshape(-1, 3) for camera in cameras])
    if not theirs.std() or np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] < LEAST_LIKENESS:
        raise InputError(f"The splats in {path.name} do not line up with this scene. Fit the scene from that file.")
    return splats


def export(stage: Stage, painting: Painting, onto: Splats | None, output: Path, options: ExportOptions) -> None:
    views, whole = _views(stage), replace(painting, subject=None)
    splats = _new(stage, whole, views) if onto is None else _restyled(stage, whole, views, onto)
    if options.alone and painting.subject is not None:
        splats = splats[_shares(stage, splats, views, painting.subject) > 0.5]
        if not len(splats):
            raise InputError("Nothing is selected, so there is nothing to export alone.")
    elif onto is None and not stage.isolated:
        splats = Splats.joined([splats, backdrop(splats, stage.scene.orbit.stands.mean(0))])
    (centre, scale, axes), suffix = _upright(stage.scene), output.suffix.lower()
    axes = axes if suffix == ".ply" else axes * [[1], [-1], [-1]]  # the others have y up
    with replacing(output) as scratch:
        if suffix == ".html":
            write_page(
                scratch, output.stem, splats, stage.scene.orbit, stage.isolated or options.alone, (centre, scale, axes)
            )
            return
        if onto is None and options.coordinates == "upright":
            splats = splats.moved(centre, scale, axes)
        (write_spz if suffix == ".spz" else write_ply)(scratch, splats)


def _upright(scene: Scene) -> tuple[np.ndarray, float, np.ndarray]:
    """The origin, scale and axes of an upright PLY: x to the first frame's right, y down, and z away from it."""
    orbit = scene.orbit
    sight = orbit.target - orbit.cameras(1)[0].position
    axes = looking(orbit.target, sight - (sight @ orbit.up) * orbit.up, orbit.up)[:, :3].T
    return orbit.target, DISTANCE / float(np.linalg.norm(sight)), axes


def _views(stage: Stage) -> Views:
    """The photos' that lie farthest apart, without their distortion, and last the orbit's."""
    photos = [viewpoint.camera for viewpoint in stage.scene.viewpoints.values()]
    photos = [replace(photos[index], distortion=Camera.distortion) for index in spread_out(photos, PHOTOS)]
    orbit = stage.shot(CameraOptions(frames=ORBIT_STOPS)).cameras
    photos = [camera.resized(*camera.shape_at(STANDARD_SIDE)) for camera in photos]
    return Views(photos + orbit[::-1], stage.scene.orbit.distance)


def _new(stage: Stage, painting: Painting, views: Views) -> Splats:
    surface = stage.kept("splats", lambda: Surface.of(stage, views.cameras))
    pictures = list(_frames(stage, painting, [*stage.cameras, *views.cameras]))
    colours = np.concatenate([picture[own, :3] for picture, own in zip(pictures, surface.origins, strict=True)])
    splats = replace(surface.splats, base=base_of(colours / np.float32(255)))
    views, pictures = Views(views.cameras * ROUNDS, views.distance), pictures[len(stage.cameras) :] * ROUNDS
    splats = matched(splats, views, map(_premultiplied, pictures), fixed=False)
    return splats[splats.logits > FAINTEST]


def _restyled(stage: Stage, painting: Painting, views: Views, splats: Splats) -> Splats:
    """Only colours change, and only where there is paint. Paint has no shine."""
    if not painting.coats:
        return splats
    sound, pictures = splats.drawable(), list(_frames(stage, replace(painting, strength=1), views.cameras))
    rough = replace(sound, base=base_of(averages(sound, views, map(_premultiplied, pictures))))
    painted, shares = matched(rough, views, map(_premultiplied, pictures), fixed=True), np.ones(len(splats), "f")
    if covers := [coat.mask.short() for coat in painting.coats if coat.mask is not None]:
        shares = (2 * _shares(stage, sound, views, torch.stack(covers).sum(0)) - 0.5).clip(0, 1)
    shares = painting.strength * shares[:, None]
    base = splats.base + shares * (painted.base - splats.base)
    return replace(splats, base=base, shine=splats.shine * (1 - shares[..., None]))


def _shares(stage: Stage, splats: Splats, views: Views, mask: torch.Tensor) -> np.ndarray:
    """[N] in 0..1: how much of each splat lies under the keys' `mask` [K, 1, H, W], which is in 0..255."""
    parts, wholes = (masks(stage, Shot(views.cameras), own / 255) for own in (mask, torch.full_like(mask, 255)))
    pictures = (np.dstack([part, part, part, whole]) for part, whole in zip(parts, wholes, strict=True))
    return averages(splats.drawable(), views, pictures)[:, 0]


def _frames(stage: Stage, painting: Painting, cameras: Sequence[Camera]) -> Iterator[np.ndarray]:
    """RGBA for an object, and RGB for a scene that fills its frames."""
    return frames(stage, [painting], Shot([*cameras]), FrameOptions(TRANSPARENT if stage.isolated else None))


def _premultiplied(frame: np.ndarray) -> np.ndarray:
    picture = np.ones((*frame.shape[:2], 4), np.float32)
    picture[..., : frame.shape[2]] = frame / np.float32(255)
    picture[..., :3] *= picture[..., 3:]
    return picture
