"""The training photos, as a source of random rays and of what each should find."""

from collections.abc import Sequence

import numpy as np

from ..camera import Camera
from ..field.space import ORIGIN
from .layout import Layout

TILES = 24  # along each side of a photo; the rays of a tile share an expected span of depth
NEIGHBOURS = 8  # the sparse points that give a tile its span
SPREAD_BITS = np.array([int(f"{i:b}", 4) for i in range(128)], np.uint16)  # for Z-order


class Pixels:
    def __init__(
        self, layout: Layout, cameras: Sequence[Camera], rgba: np.ndarray, points: Sequence[np.ndarray | None]
    ) -> None:
        """`rgba` is uint8 [N, 4], the photos' pixels in order; `points` are the sparse points that each sees."""
        self.space, self._cameras, self._rgba = layout.space, layout.space.pack(cameras), rgba.view(np.uint32)[:, 0]
        self._widths, self._heights = np.array([(camera.width, camera.height) for camera in cameras]).T
        self._starts = np.cumsum([0, *(self._widths * self._heights)])
        self._spans = np.concatenate([_spans(layout, *photo) for photo in zip(cameras, points, strict=True)])

    def draw(self, phases: np.ndarray, exposures: np.ndarray) -> tuple[np.ndarray, ...]:
        """One ray from each of N equal runs of pixels, `phases` [N] of the way along it.

        Returns the rays, sorted so that neighbours share texels; their targets [N, 6]; and the photo of each.
        """
        count = len(phases)
        chosen = ((np.arange(count) + phases) * ((len(self._rgba) - 1e-3) / count)).astype(np.int64)
        which = np.repeat(np.arange(len(self._widths), dtype=np.int32), np.diff(np.searchsorted(chosen, self._starts)))
        widths = self._widths[which]
        y, x = np.divmod(chosen - self._starts[which], widths)
        rays = self.space.rays(self._cameras, which, np.stack([x, y], 1).astype(np.float32) + np.float32(0.5))
        targets = np.empty((count, 6), np.float32)
        rgba = self._rgba[chosen].view(np.uint8).reshape(-1, 4).T * np.float32(1 / 255)
        for channel in range(3):
            targets[:, channel] = 1 + (rgba[channel] / exposures[:, channel].take(which) - 1) * rgba[3]
        targets[:, 3] = rgba[3]
        tiles = (which * TILES + y * TILES // self._heights[which]) * TILES + x * TILES // widths
        targets[:, 4:] = self._spans.take(tiles, 0)
        across, down = ((rays[:, ORIGIN + axis].clip(-1, 1) * 63 + 64).astype(np.intp) for axis in range(2))
        order = np.argsort(SPREAD_BITS[down] * 2 + SPREAD_BITS[across], kind="stable")
        return rays.take(order, 0), targets.take(order, 0), which[order]


def _spans(layout: Layout, camera: Camera, points: np.ndarray | None) -> np.ndarray:
    """[TILES * TILES, 2]: the s between which each tile's surface should lie, by sparse points and the ground.

    Without this, an orbit's plain floors and its sky are explained by floaters in front of each camera.
    """
    if points is None or len(points) <= NEIGHBOURS or not layout.space.contracted:
        return np.tile(np.array([-2, 2], np.float32), (TILES * TILES, 1))
    x, y, z = ((points[:: len(points) // 1000 + 1] - camera.position) @ camera.pose[:, :3]).T
    seen = np.stack([x / z * camera.fx + camera.cx, y / z * camera.fy + camera.cy], 1)
    ticks = (np.arange(TILES) + 0.5) / TILES
    centres = np.stack(np.meshgrid(ticks * camera.width, ticks * camera.height), -1).reshape(-1, 2)
    distances = np.hypot(*(centres[:, None] - seen).transpose(2, 0, 1)) / max(camera.width, camera.height)
    nearest = np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    depths, doubt = np.sort(z[nearest]), np.take_along_axis(distances, nearest, 1).mean(1)
    near, far = depths[:, 1] / (1.03 + 0.5 * doubt), np.full(len(centres), 1000 * z.max())
    if layout.ground is not None:
        height, slopes = (
            layout.ground @ [*camera.position, 1],
            camera.slopes(centres) @ camera.pose[:, :3].T @ layout.ground[:3],
        )
        slack = 0.6 * max(camera.width, camera.height) / camera.fx / TILES  # the slope changes across a tile
        soonest, latest = (height / np.maximum(-slopes + change, 1e-9) for change in (slack, -slack))
        near, far = np.minimum(near, 0.98 * soonest), np.minimum(far, 1.02 * latest)
    return layout.space.reach(camera, centres, np.stack([near, far], 1))
