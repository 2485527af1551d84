"""What kind of capture this is, where its scene lies, which way is up, and how to fly around it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..camera import Camera
from ..field.space import Space
from ..scene.orbit import Orbit, level_axes, looking, unit

MAX_FORWARD_TURN = np.radians(30)  # of any camera from the mean direction
CORE = 0.25  # of an unbounded scene. A small one leaves room for a far background
UNIT = 0.87  # the length of unit space's unit there, against the distance from the cameras to their target
MAX_SLOPE = np.radians(12)  # of the ground against the cameras' up


@dataclass(frozen=True, eq=False)
class Layout:
    space: Space
    orbit: Orbit
    pixels: np.ndarray  # [3]: how many pixels of the photos each side of the field's cube spans
    ground: np.ndarray | None = None  # [4]: a plane on which the scene stands; points above it give a positive value


def lay_out(
    cameras: Sequence[Camera],
    depths: np.ndarray,
    points: Sequence[np.ndarray | None],
    silhouettes: Sequence[np.ndarray] | None,
) -> Layout:
    """`depths` [N, 2] are known near and far depths (N may be 0).

    Each camera has the sparse `points` that it sees, if known, and `silhouettes` if the scene is an isolated object.
    """
    poses = np.stack([camera.pose for camera in cameras])
    lens, up = _usual_lens(cameras), _up(poses)
    near, far = np.median(depths, 0) if len(depths) else _guessed_depths(poses)
    middle = 2 / (1 / near + 1 / far)
    target = _focus(poses, middle)
    if silhouettes is not None:
        return _object(cameras, silhouettes, lens, target, up)
    nearest = 0.75 * (np.percentile(depths[:, 0], 10) if len(depths) else near)
    ahead = unit(poses[:, :, 2].mean(0))
    creep = (poses[:, :, 3] - poses[:, :, 3].mean(0)) @ ahead
    if (poses[:, :, 2] @ ahead).min() > np.cos(MAX_FORWARD_TURN) and np.abs(creep).max() < 0.6 * nearest:
        return _forward(cameras, lens, looking(poses[:, :, 3].mean(0), ahead, up), nearest, middle)
    distance = np.median(np.linalg.norm(poses[:, :, 3] - target, axis=1))
    half = np.full(3, UNIT * distance)
    cloud = [seen[:: len(seen) // 300 + 1] for seen in points if seen is not None]
    ground = _ground(np.concatenate(cloud), poses[:, :, 3], up, 0.01 * distance) if cloud else None
    if ground is not None:
        up, nearest = ground[:3], min(nearest, np.median(poses[:, :, 3] @ ground[:3] + ground[3]))
    space = Space("unbounded", _box(target, level_axes(up), half), float(min(nearest, 0.4 * distance)), CORE)
    return Layout(
        space, Orbit(lens, target, level_axes(up)[2], poses[:, :, 3], False), 2 * half * lens.fx / distance, ground
    )


def _ground(points: np.ndarray, eyes: np.ndarray, up: np.ndarray, thickness: float) -> np.ndarray | None:
    """The nearly level plane under the cameras with most points on it and fewest under it, by random trials."""
    rng = np.random.default_rng(0)
    points = rng.permutation(points)[:4000]
    a, b, c = rng.choice(points[points @ up <= np.quantile(points @ up, 0.25)], (3, 1000))
    normals = unit(up + rng.normal(0, 0.04, a.shape))  # half the trials are about level, for a ground that shows little
    normals[::2] = unit(np.cross(b - a, c - a))[::2]
    normals *= np.sign(normals @ up)[:, None]
    planes = np.column_stack([normals, -(normals * a).sum(1)])
    heights = planes[:, :3] @ points.T + planes[:, 3:]
    support = (np.abs(heights) < thickness).mean(1) - 5 * (heights < -2 * thickness).mean(1)
    support[(normals @ up < np.cos(MAX_SLOPE)) | ((planes[:, :3] @ eyes.T + planes[:, 3:]).min(1) < thickness)] = 0
    return planes[support.argmax()] if support.max() > 0.005 else None


def _usual_lens(cameras: Sequence[Camera]) -> Camera:
    shapes = [(camera.width, camera.height) for camera in cameras]
    width, height = max(shapes, key=shapes.count)
    focal = float(np.median([(c.fx + c.fy) / 2 for c in cameras if (c.width, c.height) == (width, height)]))
    return Camera(np.eye(4)[:3], width, height, focal, focal, width / 2, height / 2)


def _up(poses: np.ndarray) -> np.ndarray:
    """People hold cameras level, so up is square to their right axes. The mean up settles what that leaves open."""
    mean = unit(-poses[:, :, 1].mean(0))
    rights = poses[np.abs(poses[:, :, 0] @ mean) <= max(0.7, np.median(np.abs(poses[:, :, 0] @ mean))), :, 0]
    return unit(np.linalg.solve(rights.T @ rights / len(rights) + 0.02 * np.eye(3), mean))


def _focus(poses: np.ndarray, depth: float) -> np.ndarray:
    """The point nearest to all optical axes, or `depth` ahead where they are parallel."""
    positions, forwards = poses[:, :, 3], poses[:, :, 2]
    across = np.eye(3) - forwards[:, :, None] * forwards[:, None]
    prior = (positions + depth * forwards).mean(0)
    point = np.linalg.solve(
        across.mean(0) + 0.01 * np.eye(3), (across @ positions[..., None]).mean(0)[:, 0] + 0.01 * prior
    )
    return point if np.median(((point - positions) * forwards).sum(1)) > 0.2 * depth else prior


def _guessed_depths(poses: np.ndarray) -> tuple[float, float]:
    positions = poses[:, :, 3]
    spread = np.linalg.norm(positions - positions.mean(0), axis=1).mean()
    distance = float(np.median(np.linalg.norm(positions - _focus(poses, 6 * spread), axis=1)))
    return 0.6 * distance, 3 * distance


def _box(centre: np.ndarray, axes: np.ndarray, half: np.ndarray) -> np.ndarray:
    scaled = axes / half[:, None]
    return np.vstack([np.column_stack([scaled, -scaled @ centre]), [0, 0, 0, 1]])


def _forward(cameras: Sequence[Camera], lens: Camera, frame: np.ndarray, near: float, middle: float) -> Layout:
    axes, centre = frame[:, :3].T, frame[:, 3]
    offsets = np.stack([axes @ (camera.position - centre) for camera in cameras])
    seen = []  # x / z and y / z of the photos' corners, near and far
    for camera, offset in zip(cameras, offsets, strict=True):
        corners = camera.slopes(np.array([[x, y] for x in (0, camera.width) for y in (0, camera.height)]))
        directions = corners @ (axes @ camera.pose[:, :3]).T
        slopes = directions[:, :2] / np.maximum(directions[:, 2:], 0.3)
        seen += [slopes, slopes + (offset[:2] - slopes * offset[2]) / (1.3 * near)]
    low, high = np.min(seen, (0, 1)), np.max(seen, (0, 1))
    (x, y), (mid_x, mid_y) = 2 / (high - low), (high + low) / (high - low)
    frustum = np.array([[x, 0, -mid_x, 0], [0, y, -mid_y, 0], [0, 0, 1, -2 * near], [0, 0, 1, 0]])
    space = Space("forward", frustum @ _box(centre, axes, np.ones(3)), float(near))

    aim = np.median([axes @ c.pose[:, :3] @ c.slopes(np.array([[c.width, c.height]]) / 2)[0] for c in cameras], 0)
    orbit = Orbit(lens, centre + middle * unit(aim) @ axes, -axes[1], centre + offsets @ axes, True)
    parallax = np.ptp(offsets[:, :2], axis=0).max() / near
    return Layout(space, orbit, np.append(high - low, parallax) * lens.fx)


def _object(
    cameras: Sequence[Camera], silhouettes: Sequence[np.ndarray], lens: Camera, target: np.ndarray, up: np.ndarray
) -> Layout:
    """Bounded by the box of the visual hull."""
    poses, axes = np.stack([camera.pose for camera in cameras]), level_axes(up)
    distance = np.median(np.linalg.norm(poses[:, :, 3] - target, axis=1))
    ticks = np.linspace(-0.6, 0.6, 96) * distance
    hull = np.stack(np.meshgrid(ticks, ticks, ticks), -1).reshape(-1, 3)
    sightings = np.zeros(len(hull))
    for camera, silhouette in zip(cameras, silhouettes, strict=True):
        pixels, z = camera.project(target + hull @ axes)
        column, row = np.floor(pixels.clip(-1, 1e6)).astype(int).T
        inside = (z > 0) & (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height)
        kept = ~inside | silhouette[row.clip(0, camera.height - 1), column.clip(0, camera.width - 1)]
        hull, sightings = hull[kept], (sightings + inside)[kept]
    hull = hull[sightings >= len(cameras) / 3]
    low, high = (hull.min(0), hull.max(0)) if len(hull) else (np.full(3, ticks[0]), np.full(3, ticks[-1]))
    half = (high - low) / 2 + 2 * (ticks[1] - ticks[0])
    space = Space("object", _box(target + (low + high) / 2 @ axes, axes, half), float(0.05 * distance))
    return Layout(space, Orbit(lens, target, axes[2], poses[:, :, 3], False), 2 * half * lens.fx / distance)
