"""Where to photograph splats from: around an object, around the subject of a scene, or where their trainer did."""

import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

from ..camera import Camera
from ..encoders import Clip
from ..errors import InputError, Notice
from ..options import AXES
from ..scene.orbit import level_axes, looking, spread_out, unit
from .raster import Raster
from .value import Splats, spiral

VIEWS, SAMPLE = 112, 50_000
OBJECT_HEIGHTS, SCENE_HEIGHTS = (-0.8, 0.32, 0.98), (0.2, 0.42, 0.72)  # sines of the lowest, middle and highest views
OBJECT_DISTANCE, MARGIN = 3.0, 1.08  # times an object's radius, and times its outline
STRAYS = 0.002  # the share of an object's splats that may lie outside the picture
SCENE_LENS = Camera(np.eye(3, 4), 400, 300, 330, 330, 200, 150)
SURROUNDED = 0.12  # the share of all directions that far splats fill, in a scene
SURE = 0.015  # by how much CLIP must prefer another way up to the format's own
MAX_CAMERAS_BYTES = 50 * 10**6


def is_scene(splats: Splats) -> bool:
    """Whether there are surroundings, rather than an object alone."""
    offsets = splats.means - (centre := np.median(splats.means, 0))
    far = splats[(radii := np.linalg.norm(offsets, axis=1)) > 1.5 * np.median(radii)]
    faces = (Camera(looking(centre, way, np.roll(way, 1)), 128, 128, 64, 64, 64, 64) for way in map(axis, AXES))
    return bool(np.mean([Raster(far, camera, blur=0.01).draw(far.base)[..., 3] for camera in faces]) > SURROUNDED)


def axis(name: str) -> np.ndarray:
    return np.eye(3)["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)


def upright_axis(splats: Splats, usual: str, clip: Clip) -> str:
    """Files do not say which way is up, and generated objects often break their format's custom. CLIP can tell."""
    pictures = []
    for camera in (camera for name in AXES for camera in around_object(splats, axis(name), 4, [OBJECT_HEIGHTS[1]] * 3)):
        side = max(camera.size)
        square = camera.cropped((camera.width - side) / 2, (camera.height - side) / 2, side, side).resized(224, 224)
        drawn = Raster(splats, square).draw(splats.colours())
        pictures.append(torch.from_numpy(drawn[..., :3] + 1 - drawn[..., 3:]).permute(2, 0, 1).clamp(0, 1))
    with torch.no_grad():
        upright, upside_down = clip.embed_texts(["upright", "upside down"])
        likeness = clip.embed_images(torch.stack(pictures).to(clip.device)) @ (upright - upside_down)
    scores = dict(zip(AXES, likeness.view(len(AXES), -1).mean(1).tolist(), strict=True))
    best = max(AXES, key=lambda name: scores[name] + SURE * (name == usual))
    if best != usual:
        warnings.warn(f"These splats look upright with {best} up. If they are not, say which way is up.", Notice, 2)
    return best


def around_object(
    splats: Splats, up: np.ndarray, count: int = VIEWS, heights: Sequence[float] = OBJECT_HEIGHTS
) -> list[Camera]:
    """Their picture is square, wide or tall, and just holds the object when seen from the middle height."""
    sample = _sample(splats)
    points, fringe = sample.means, 2 * np.exp(np.median(sample.log_scales.max(1)))
    centre = np.quantile(points, [STRAYS, 1 - STRAYS], axis=0).mean(0)
    distance = OBJECT_DISTANCE * np.quantile(np.linalg.norm(points - centre, axis=1), 1 - STRAYS)
    if not distance > 0:
        raise InputError("These splats all lie in one place, so there is nothing to photograph.")
    ring = (Camera(pose, 1, 1, 1, 1, 0, 0) for pose in _poses(centre, distance, up, 16, [heights[1]] * 3))
    slopes = [np.quantile(abs(camera.project(points)[0]), 1 - STRAYS, axis=0) for camera in ring]
    wide, high = np.max(slopes, 0) + fringe / distance
    width, height = (400, 300) if wide > 1.15 * high else (300, 400) if high > 1.15 * wide else (400, 400)
    focal = 1 / max(2 * wide / width, 2 * high / height) / MARGIN
    poses = _poses(centre, distance, up, count, heights)
    return [Camera(pose, width, height, focal, focal, width / 2, height / 2) for pose in poses]


def around_subject(splats: Splats, up: np.ndarray) -> list[Camera]:
    """The subject is where splats are densest. The cameras stand where there is most room, as a person would have."""
    points = core = _sample(splats).means
    for _ in range(2):
        radii = np.linalg.norm(core - np.median(core, 0), axis=1)
        core = core[radii <= np.median(radii)]
    centre = np.median(core, 0)
    centre += up * np.quantile((core - centre) @ up, [0.02, 0.98]).mean()  # since most of the core is ground
    tree, radii = KDTree(points), np.linalg.norm(points - centre, axis=1)

    def room(distance: float) -> np.ndarray:
        eyes = np.array(_poses(centre, distance, up, VIEWS, SCENE_HEIGHTS))[:, :, 3]
        return tree.query(eyes, [min(20, len(points))])[0][:, 0] / distance

    distances = np.geomspace(np.quantile(radii, 0.3), np.quantile(radii, 0.85), 24)
    freedom = np.array([np.quantile(room(distance), 0.25) for distance in distances])
    distance = np.median(distances[freedom >= 0.75 * freedom.max()])
    poses, rooms = _poses(centre, distance, up, VIEWS, SCENE_HEIGHTS), room(distance)
    return [
        replace(SCENE_LENS, pose=pose) for pose, own in zip(poses, rooms, strict=True) if own > np.median(rooms) / 3
    ]


def levelled(splats: Splats, up: np.ndarray) -> np.ndarray:
    """The normal of the ground, which is what most flat splats that lie roughly square to `up` agree on."""
    sample = _sample(splats)
    normals = unit(np.take_along_axis(sample.axes, sample.log_scales.argmin(1)[:, None, None], 2)[..., 0])
    for cone in np.cos(np.radians([50, 40, 30, 30, 20, 20, 15, 15])):
        up = unit(up + np.where(abs(cosines := normals @ up) > cone, np.sign(cosines), 0) @ normals)
    return up


def trainer_cameras(path: Path) -> dict[str, Camera]:
    """An even spread of those in the cameras.json of the original trainer, by their photos' names."""
    cameras: dict[str, Camera] = {}
    try:
        if path.stat().st_size > MAX_CAMERAS_BYTES:
            raise ValueError("it is too large")
        for entry in json.loads(path.read_bytes()):
            pose = np.column_stack([np.reshape(entry["rotation"], (3, 3)), entry["position"]]).astype(float)
            width, height, fx, fy = (float(entry[key]) for key in ("width", "height", "fx", "fy"))
            camera = Camera(pose, round(width), round(height), fx, fy, width / 2, height / 2)
            if not camera.is_sound or not np.allclose(pose[:, :3] @ pose[:, :3].T, np.eye(3), atol=0.01):
                raise ValueError("a camera is impossible")
            name = re.sub(r"\W", "_", Path(str(entry.get("img_name", ""))).stem)[:100]
            cameras[name if name and name not in cameras else f"{name}{len(cameras)}"] = camera
        names = list(cameras)
        return {names[index]: cameras[names[index]] for index in sorted(spread_out([*cameras.values()], VIEWS))}
    except (ArithmeticError, AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a splat trainer's list of cameras: {cause}. Mend it, or move it.") from error


def _sample(splats: Splats) -> Splats:
    """Some of the more opaque ones."""
    solid = np.flatnonzero(splats.logits >= np.quantile(splats.logits, 0.3))
    return splats[np.random.default_rng(0).permutation(solid)[:SAMPLE]]


def _poses(
    centre: np.ndarray, distance: float, up: np.ndarray, count: int, heights: Sequence[float]
) -> list[np.ndarray]:
    ways = spiral(np.interp(np.linspace(0, 1, count), [0, 0.5, 1], heights)) @ level_axes(up)
    return [looking(centre + distance * way, -way, up) for way in ways]
