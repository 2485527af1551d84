"""The training photos, as a source of random rays and of what each should find."""

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from ..camera import Camera
from ..field.space import DIRECTION, ORIGIN
from .capture.photo import IGNORED
from .dataset import Dataset
from .layout import Layout

TILES = 48  # along each side of a photo; the rays of a tile share an expected span of depth
NEIGHBOURS = 8  # the sparse points that give a tile its span: the nearest, in the picture and in colour
COLOUR_WEIGHT = 0.3  # a channel's full range counts as this share of the picture's longer side
SURE = 0.12  # neighbours within this distance bound a tile's depth from behind too
SLACK, DOUBT = 1.03, 0.5  # a span widens by this factor, plus this much of the neighbours' distance
SPREAD_BITS = np.array([int(f"{i:b}", 4) for i in range(128)], np.uint16)  # for Z-order


class Pixels:
    def __init__(self, layout: Layout, data: Dataset) -> None:
        cameras = [data.cameras[name] for name in data.training]
        self.space, self._cameras, self._rgba = (
            layout.space,
            layout.space.pack(cameras),
            data.rgba.view(np.uint32)[:, 0],
        )
        self._widths, self._heights = np.array([(camera.width, camera.height) for camera in cameras]).T
        self._starts = np.cumsum([0, *(self._widths * self._heights)])
        self._spans = np.concatenate(
            [_spans(layout, data.cameras[n], data.photos[n].points, data.pixels[n]) for n in data.training]
        )

    def draw(self, phases: np.ndarray, exposures: np.ndarray) -> tuple[np.ndarray, ...]:
        """One ray from each of N equal runs of pixels, `phases` [N] of the way along it, unless that is ignored.

        Returns the rays, sorted so that neighbours share texels; their targets [N, 6]; and the photo of each.
        """
        count = len(phases)
        chosen = ((np.arange(count) + phases) * ((self._starts[-1] - 1e-3) / count)).astype(np.int64)
        chosen = chosen[self._rgba[chosen].view(np.uint8)[3::4] != IGNORED]
        which = np.repeat(np.arange(len(self._widths), dtype=np.int32), np.diff(np.searchsorted(chosen, self._starts)))
        widths = self._widths[which]
        y, x = np.divmod(chosen - self._starts[which], widths)
        rays = self.space.rays(self._cameras, which, np.stack([x, y], 1).astype(np.float32) + np.float32(0.5))
        targets = np.empty((len(chosen), 6), np.float32)
        rgba = self._rgba[chosen].view(np.uint8).reshape(-1, 4).T * np.float32(1 / 255)
        for channel in range(3):
            targets[:, channel] = 1 + (rgba[channel] / exposures[:, channel].take(which) - 1) * rgba[3]
        targets[:, 3] = rgba[3]
        tiles = (which * TILES + y * TILES // self._heights[which]) * TILES + x * TILES // widths
        targets[:, 4:] = self._spans.take(tiles, 0)
        s = np.where(targets[:, 4] > -1, targets[:, 4], 0)  # about where the ray ends
        across, down = (
            ((rays[:, ORIGIN + i] + s * rays[:, DIRECTION + i]).clip(-1, 1) * 63 + 64).astype(np.intp) for i in range(2)
        )
        order = np.argsort(SPREAD_BITS[down] * 2 + SPREAD_BITS[across], kind="stable")
        return rays.take(order, 0), targets.take(order, 0), which[order]


def _spans(layout: Layout, camera: Camera, points: np.ndarray | None, rgba: np.ndarray) -> np.ndarray:
    """[TILES * TILES, 2]: the s between which each tile's surface should lie, by sparse points and the ground.

    Without this, an orbit's plain floors and its sky are explained by floaters in front of each camera.
    """
    if points is None or len(points) <= NEIGHBOURS or not layout.space.contracted:
        return np.tile(np.array([-2, 2], np.float32), (TILES * TILES, 1))
    seen, z = camera.project(points[:: len(points) // 3000 + 1])
    ticks = (np.arange(TILES) + 0.5) / TILES
    centres = np.stack(np.meshgrid(ticks * camera.width, ticks * camera.height), -1).reshape(-1, 2)
    side = max(camera.width, camera.height)
    small = np.asarray(Image.fromarray(rgba[..., :3]).resize((TILES, TILES), Image.Resampling.BOX)) / 255
    x, y = (seen / (camera.width, camera.height) * TILES).clip(0, TILES - 1).astype(int).T
    marks = np.hstack([seen / side, COLOUR_WEIGHT * small[y, x]])
    distances, nearest = KDTree(marks).query(
        np.hstack([centres / side, COLOUR_WEIGHT * small.reshape(-1, 3)]), NEIGHBOURS
    )
    depths, distance = np.sort(z[nearest]), distances.mean(1)
    widening = SLACK + DOUBT * distance
    near, far = depths[:, 1] / widening, np.where(distance < SURE, depths[:, -2] * widening, 1000 * z.max())
    if layout.ground is not None:
        height = layout.ground @ [*camera.position, 1]
        slopes = camera.slopes(centres) @ camera.pose[:, :3].T @ layout.ground[:3]
        change = 1.2 * side / camera.fx / TILES  # of the slope, across a tile and its neighbours
        soonest, latest = (height / np.maximum(-slopes + sign * change, 1e-9) for sign in (1, -1))
        near, far = np.minimum(near, soonest / SLACK), np.minimum(far, latest * SLACK)
    return layout.space.reach(camera, centres, np.stack([near, far], 1))
