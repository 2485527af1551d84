"""Coarse looks at a scene, which decide where its key views go."""

from dataclasses import replace

import numpy as np

from ..camera import Camera
from ..options import STANDARD_SIDE
from ..scene.file import Scene
from ..scene.orbit import spread_out, unit

CELL = 16  # pixels between the rays of a look
ORBIT_STOPS, PHOTOS = 16, 32  # the cameras that may become keys, and that the keys must serve
ORBIT_FAVOUR = 4.0  # how much more a camera of the orbit counts than a photo
MARGIN = {"object": 0, "forward": 48, "unbounded": 40}  # pixels by which keys are wider than frames
# Pixels in all the keys at the frames' own scale, and in the overviews: wide-angle keys for what those leave out.
BUDGETS = {"object": (2.7e6, 0), "forward": (1.3e6, 0), "unbounded": (2.4e6, 0.6e6)}
MOST_KEYS = 16
OVERVIEW = 2.0  # times as wide as the other keys
LEAST_GAIN = 0.004  # of the whole view, for another key to be worth painting
HIDDEN = 0.1  # how much nearer, in disparity against the orbit's target, a surface must be to hide a point
COVERED = 0.4  # the worth of any paint on a point, against paint from the very camera that looks at it


def key_cameras(scene: Scene) -> list[Camera]:
    """The orbit's first camera, then each time the one that best adds to what the others show of the scene."""
    lens, kind = scene.orbit.lens.covering(*scene.orbit.lens.shape_at(STANDARD_SIDE)), scene.field.space.kind
    poses = [camera.pose for camera in (*scene.orbit.cameras(ORBIT_STOPS), *_photos(scene, PHOTOS))]
    width, height = (-(-(side + MARGIN[kind]) // 16) * 16 for side in lens.size)
    # The quarter pixel makes the first frame no sharper than the others.
    usual = lens.cropped((lens.width - width) / 2 + 0.25, (lens.height - height) / 2 + 0.25, width, height)
    wide = replace(usual, fx=usual.fx / OVERVIEW, fy=usual.fy / OVERVIEW)
    groups = [[replace(usual, pose=pose) for pose in poses], [replace(wide, pose=pose) for pose in poses[1::3]]]
    cameras = groups[0] + groups[1] * bool(BUDGETS[kind][1])
    looks = [look(scene, camera) for camera in cameras]

    found = [points[1:-1:2, 1:-1:2][solid[1:-1:2, 1:-1:2]] for points, solid in looks]
    points, eyes = np.concatenate(found), np.repeat(np.arange(len(found)), [len(own) for own in found])
    sights = points - np.array([camera.position for camera in cameras])[eyes]
    quality = np.stack([_quality(scene, *view, points, sights) for view in zip(cameras, looks, strict=True)])
    known, on_orbit = seen(scene, points), eyes < ORBIT_STOPS
    worths = known * np.where(on_orbit, ORBIT_FAVOUR, eyes < len(poses)), known * np.where(on_orbit, ORBIT_FAVOUR, 1)

    counts = np.minimum(np.cumsum(BUDGETS[kind]) // (width * height), MOST_KEYS)
    chosen, reached, first = [0], quality[0], 0
    for group, most, worth in zip(groups, counts, worths, strict=True):
        while len(chosen) < most and first < len(cameras):
            gains = np.maximum(quality[first : first + len(group)] - reached, 0) @ worth.astype(np.float32)
            if gains.max() <= LEAST_GAIN * reached @ worth:
                break
            chosen.append(first + int(gains.argmax()))
            reached = np.maximum(reached, quality[chosen[-1]])
        first, quality = first + len(group), np.minimum(quality, COVERED)
    return [cameras[index] for index in chosen]


def seen(scene: Scene, points: np.ndarray) -> np.ndarray:
    """bool [N]: whether world `points` [N, 3] lie in at least two of the photos, as they must to have been fitted."""
    counts = np.zeros(len(points), int)
    for camera in _photos(scene, 3 * PHOTOS):
        if (left := np.flatnonzero(counts < 2)).size:
            counts[left] += _inside(camera, *camera.project(points[left]))
    return counts >= 2


def _photos(scene: Scene, most: int) -> list[Camera]:
    cameras = [viewpoint.camera for viewpoint in scene.viewpoints.values()]
    return [cameras[index] for index in spread_out(cameras, most)]


def _inside(camera: Camera, pixels: np.ndarray, depths: np.ndarray) -> np.ndarray:
    x, y = pixels.T
    return (depths > 0) & (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)


def look(scene: Scene, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """World points [h, w, 3], one for each cell of the picture, and whether each is on a surface."""
    columns, rows = (-(-side // CELL) for side in camera.size)
    small = camera.cropped(0, 0, columns * CELL, rows * CELL).resized(columns, rows)
    points, opacity = scene.field.surface(small)
    return points, opacity > 0.5


def _quality(
    scene: Scene, key: Camera, view: tuple[np.ndarray, ...], points: np.ndarray, sights: np.ndarray
) -> np.ndarray:
    """[N] in 0..1: how well paint on `key`, with its coarse `view`, would serve `points` when seen along `sights`."""
    pixels, depths = key.project(points)
    inside = _inside(key, pixels, depths)
    column, row = (pixels[inside] // CELL).astype(int).T
    clear = 1 / key.project(view[0][row, column])[1] - 1 / depths[inside] < HIDDEN / scene.orbit.distance
    own, sights = points[inside] - key.position, sights[inside]
    turn = 1 - (unit(own) * unit(sights)).sum(1)
    zoom = np.log(np.linalg.norm(own, axis=1) / np.linalg.norm(sights, axis=1))
    quality = np.zeros(len(points), np.float32)
    quality[inside] = clear * (COVERED + (1 - COVERED) * np.exp(-3 * turn - 4 * zoom**2))
    return quality
