"""Coarse looks at a scene, to decide where its key views go and how other picture shapes are framed."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..camera import Camera
from ..options import STANDARD_SIDE
from ..scene.file import Scene
from ..scene.orbit import spread_out, unit

CELL = 14  # pixels between the rays of a look
ORBIT_STOPS, PHOTOS = 16, 32  # the cameras that may become keys, and that the keys must serve
ORBIT_FAVOUR = 2.0  # how much more a camera of the orbit counts than a photo
MARGIN = {"object": 0, "forward": 48, "unbounded": 40}  # pixels by which keys are wider than frames
MOST_KEYS = {"object": 10, "forward": 5, "unbounded": 10}
LEAST_GAIN = 0.004  # of the whole view, for another key to be worth painting
HIDDEN = 0.1  # how much nearer, in disparity against the orbit's target, a surface must be to hide a point
WIDEST = 1.4  # times the photos' field of view, for another picture shape
UNSEEN_COST = 0.6  # of showing what no photo saw, against cutting off as much of the subject


def key_cameras(scene: Scene) -> list[Camera]:
    """The orbit's first camera, then each time the one that best adds to what the others show of the scene."""
    lens, kind = scene.orbit.lens.covering(*scene.orbit.lens.shape_at(STANDARD_SIDE)), scene.field.space.kind
    poses = [camera.pose for camera in (*scene.orbit.cameras(ORBIT_STOPS), *_photos(scene, PHOTOS))]
    width, height = (-(-(side + MARGIN[kind]) // 16) * 16 for side in (lens.width, lens.height))
    # The quarter pixel makes the first frame no sharper than the others.
    wider = lens.cropped((lens.width - width) / 2 + 0.25, (lens.height - height) / 2 + 0.25, width, height)
    cameras = [replace(wider, pose=pose) for pose in poses]
    looks = [_look(scene, camera) for camera in cameras]

    sample = np.s_[1:-1:2, 1:-1:2]
    found = [points[sample][solid[sample]] for points, solid in looks]
    points, eyes = np.concatenate(found), np.repeat(np.arange(len(found)), [len(own) for own in found])
    sights = points - np.array(poses)[eyes, :, 3]
    views = zip(cameras, looks, strict=True)
    quality = np.stack([_quality(scene, camera, look[0], points, sights) for camera, look in views])
    quality *= np.where(eyes < ORBIT_STOPS, ORBIT_FAVOUR, 1).astype(np.float32) * seen(scene, points)

    chosen, reached = [0], quality[0]
    while len(chosen) < MOST_KEYS[kind]:
        gains = np.maximum(quality - reached, 0).sum(1)
        if gains.max() <= LEAST_GAIN * reached.sum():
            break
        chosen.append(int(gains.argmax()))
        reached = np.maximum(reached, quality[chosen[-1]])
    return [cameras[index] for index in chosen]


def framed_lens(scene: Scene, width: int, height: int) -> Camera:
    """The orbit's lens for another picture shape: as wide as the photos allow, and aimed at the subject."""
    lens = scene.orbit.lens.covering(*scene.orbit.lens.shape_at(STANDARD_SIDE))
    inner, outer = sorted((lens.width / width, lens.height / height))
    if outer < 1.02 * inner:
        return lens.covering(width, height)
    windows = [(outer, 0.0, 0.0)]  # pixels of `lens` for each of the picture's, and the centre's shift
    if not scene.field.isolated:
        scales, shifts = np.linspace(inner, min(outer, WIDEST * inner), 9), CELL * np.arange(-4, 5.0)
        windows = sorted(product(scales, shifts, shifts), key=lambda window: abs(window[1]) + abs(window[2]))
        wide = lens.cropped(-lens.width / 2, -lens.height / 2, 2 * lens.width, 2 * lens.height)
        worth = np.sum([_worth(scene, replace(wide, pose=c.pose)) for c in scene.orbit.cameras(8)], 0)
        x, y = (np.arange(n) * CELL + (CELL - side) / 2 for n, side in zip(worth.shape[::-1], wide.size, strict=True))

        def score(window: tuple[float, ...]) -> float:
            scale, right, down = window
            rows, columns = (scale * height / 2 - abs(y - down)) / CELL, (scale * width / 2 - abs(x - right)) / CELL
            return (rows + 0.5).clip(0, 1) @ worth @ (columns + 0.5).clip(0, 1)

        windows = [max(windows, key=score)]
    scale, right, down = windows[0]
    centre = {"cx": width / 2 - right / scale, "cy": height / 2 - down / scale}
    return replace(lens, width=width, height=height, fx=lens.fx / scale, fy=lens.fy / scale, **centre)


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


def _look(scene: Scene, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """World points [h, w, 3], one for each cell of the picture, and whether each is on a surface."""
    columns, rows = (-(-side // CELL) for side in camera.size)
    small = camera.cropped(0, 0, columns * CELL, rows * CELL).resized(columns, rows)
    view = scene.field.view(small)
    return scene.field.space.to_world(view.points, small), view.opacity > 0.5


def _quality(scene: Scene, key: Camera, surface: np.ndarray, points: np.ndarray, sights: np.ndarray) -> np.ndarray:
    """[N] in 0..1: how well paint on `key`, which sees `surface`, would serve `points` when seen along `sights`."""
    pixels, depths = key.project(points)
    inside = _inside(key, pixels, depths)
    column, row = (pixels[inside] // CELL).astype(int).T
    clear = 1 / key.project(surface[row, column])[1] - 1 / depths[inside] < HIDDEN / scene.orbit.distance
    own, sights = points[inside] - key.position, sights[inside]
    turn = 1 - (unit(own) * unit(sights)).sum(1)
    zoom = np.log(np.linalg.norm(own, axis=1) / np.linalg.norm(sights, axis=1))
    quality = np.zeros(len(points), np.float32)
    quality[inside] = clear * (0.4 + 0.6 * np.exp(-3 * turn - 4 * zoom**2))
    return quality


def _worth(scene: Scene, wide: Camera) -> np.ndarray:
    """For each cell of a view twice as wide as the usual one, what it is worth to keep it in the picture.

    The subject is what stands in front of the rest of its row, near the middle. Floors do not.
    """
    points = _look(scene, wide)[0]
    rows, columns, _ = points.shape
    nearness = (scene.orbit.distance / wide.project(points.reshape(-1, 3))[1]).reshape(rows, columns)
    across, down = np.linspace(-2, 2, columns), np.linspace(-2, 2, rows)[:, None]
    standing = nearness - np.quantile(nearness[:, abs(across) < 1], 0.3, axis=1, keepdims=True)
    subject = (standing / 0.3 - 0.5).clip(0, 1) * np.exp(-((across / 0.55) ** 4))
    usual = (abs(across) < 1) & (abs(down) < 1)
    return usual * (0.01 + subject) - UNSEEN_COST * ~seen(scene, points.reshape(-1, 3)).reshape(rows, columns)
