"""Sparse points, and the lens distortion, for captures that come with poses only."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from .photo import Capture, Photo
from .pictures import fitted
from .work import kept
from .worker import run_worker, save_grey

GROUPS, GROUP_SIZE = 5, 3  # neighbouring photos are matched in small groups, spread over the capture
SIDE = 640
MIN_POINTS = 50


def triangulate(capture: Capture, work: Path) -> Capture:
    """The capture with `points` and `depth_range` on its photos, and any radial distortion that it failed to state.

    It is unchanged if it has points already, or if too few are found.
    """
    if any(photo.points is not None for photo in capture.photos):
        return capture
    groups = _groups([photo for photo in capture.photos if not photo.held_out])
    paths = [photo.path for group in groups for photo in group]
    with np.load(kept(work, "points", paths, partial(_match, groups)) / "points.npz") as found:
        seen = [found[f"arr_{index}"] for index in range(len(paths))]
        k1 = float(found["k1"])
    points = np.unique(np.concatenate(seen), axis=0)
    if len(points) < MIN_POINTS:
        return capture
    own = {path: its for path, its in zip(paths, seen, strict=True) if len(its) >= MIN_POINTS}
    photos = [
        photo.seeing(own[photo.path] if photo.path in own else _in_view(photo, points)) for photo in capture.photos
    ]
    photos = [
        replace(new, depth_range=old.depth_range or new.depth_range)
        for old, new in zip(capture.photos, photos, strict=True)
    ]
    if k1:
        photos = [replace(photo, camera=replace(photo.camera, distortion=(k1, 0, 0, 0, 0))) for photo in photos]
    return replace(capture, photos=photos)


def _groups(photos: list[Photo]) -> list[list[Photo]]:
    """Groups far from each other, each of photos that look the same way from a little apart."""
    positions = np.array([photo.camera.position for photo in photos])
    spread = np.linalg.norm(positions - positions.mean(0), axis=1).mean() or 1
    places = np.hstack([positions / spread, [2 * photo.camera.forward for photo in photos]])
    distances = np.linalg.norm(places[:, None] - places, axis=-1)
    free, seed, seeds = np.ones(len(photos), bool), int(distances.sum(1).argmin()), []
    groups: list[list[Photo]] = []
    while len(groups) < GROUPS and free.sum() >= 2:
        group = [seed]
        for other in np.argsort(np.abs(distances[seed] - 0.3)):  # nearer ones give too little parallax
            if free[other] and other != seed and len(group) < GROUP_SIZE:
                group.append(int(other))
        free[group] = False
        seeds.append(seed)
        groups.append([photos[index] for index in group])
        seed = int(np.where(free, distances[seeds].min(0), -1).argmax())
    return groups


def _match(groups: list[list[Photo]], target: Path) -> None:
    job: list[dict] = []
    for number, group in enumerate(groups):
        for photo in group:
            camera = photo.camera.resized(*fitted(photo.camera.width, photo.camera.height, SIDE))
            save_grey(photo.pixels(camera.width, camera.height), target / f"{len(job)}.npy")
            parameters = [camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion, 0, 0, 0]
            job.append({"index": len(job), "group": number, "pose": camera.pose.tolist(), "parameters": parameters})
    run_worker("triangulate", target, job)


def _in_view(photo: Photo, points: np.ndarray) -> np.ndarray:
    camera = photo.camera
    x, y, z = ((points - camera.position) @ camera.pose[:, :3]).T
    u, v = camera.fx * x + camera.cx * z, camera.fy * y + camera.cy * z  # pixel coordinates, times z
    return points[(u > 0) & (u < camera.width * z) & (v > 0) & (v < camera.height * z)]
