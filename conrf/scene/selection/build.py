"""Making a scene's regions from its own renders, and keeping them in the user's cache folder."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from ...camera import Camera
from ...encoders import Clip
from ...errors import InputError
from ...io.files import PathLike
from ...io.tensors import read_tensors, write_tensors
from ...options import STANDARD_SIDE
from ...progress import track
from ..file import Scene, add_regions
from ..orbit import spread_out
from . import naming, windows
from .join import join
from .proposals import propose
from .regions import Regions
from .sight import Sight

VIEWS = {"forward": 5, "object": 10, "unbounded": 10}
CACHE_VERSION = 1  # raise it when regions come to be made differently


def regions_of(scene: Scene, clip: Clip) -> Regions:
    """From the scene's file, or else the cache, or else new. A damaged or read-only cache only costs time."""
    if scene.regions is not None:
        return scene.regions
    name = hashlib.sha256(repr((CACHE_VERSION, scene.id, scene.window, clip.repo)).encode()).hexdigest()[:16]
    path = cache_folder() / f"{name}.safetensors"
    with suppress(InputError), read_tensors(path, "regions", CACHE_VERSION) as stored:
        return Regions.decode(*stored)
    stored = build_regions(scene, clip).encode()
    if scene.id:
        with suppress(InputError, OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            write_tensors(path, "regions", CACHE_VERSION, *stored)
    return Regions.decode(*stored)  # rounded as they will be next time


def store_regions(source: PathLike, output: PathLike, clip: Clip) -> None:
    """Copy a scene file with its regions inside, so that whoever gets it can select by a phrase at once."""
    add_regions(source, output, regions_of(replace(Scene.load(source), regions=None), clip))


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "conrf", "regions")


def build_regions(scene: Scene, clip: Clip) -> Regions:
    views, sights, proposals = [], [], []
    for camera in track(_cameras(scene), "Outlining things, once for this scene"):
        views.append(scene.field.view(camera))
        sights.append(Sight.of(scene.field, camera, views[-1]))
        proposals.append(propose(views[-1], clip.device))
    labels, members, outlined, support = join(views, sights, proposals)
    sums = torch.zeros(2, len(members), 512)
    for number in track(range(len(views)), "Learning what things are"):
        seen = clip, views[number].picture, labels[number], members
        sums += (
            windows.look_as_in_paper(*seen, scene.window) if scene.window else windows.look(*seen, outlined[:, number])
        )
    features = F.normalize(sums, dim=2).numpy()
    return Regions(
        sights, labels.astype(np.uint16), members, outlined, support, features, naming.rivals(clip, features)
    )


def _cameras(scene: Scene) -> Sequence[Camera]:
    """Where photos were taken, since renders are best there: the middle one, and others well spread."""
    cameras = [viewpoint.camera for viewpoint in scene.viewpoints.values()]
    middle = np.mean([camera.position for camera in cameras], 0)
    cameras.sort(key=lambda camera: float(np.linalg.norm(camera.position - middle)))
    chosen, size = spread_out(cameras, VIEWS[scene.field.space.kind]), scene.orbit.lens.shape_at(STANDARD_SIDE)
    return [replace(cameras[index], distortion=(0.0,) * 5).covering(*size) for index in chosen]
