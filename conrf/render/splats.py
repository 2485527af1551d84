"""A scene as Gaussian splats: one for each pixel of a key view that owns its surface point."""

import numpy as np
import torch
import torch.nn.functional as F

from ..io.files import PathLike, replacing
from ..style.pixels import resized
from .painting import Painting
from .stage import Stage

PROPERTIES = "x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
SH_ZERO = 0.28209479  # the constant spherical harmonic
RADIUS = 0.75  # pixels
DISTANCE = 5.0  # from the first camera to what it looks at, in the file's units: where viewers tend to start
FARTHEST = 6.0  # times DISTANCE; what lies beyond is drawn in along its ray


def write_splats(path: PathLike, stage: Stage, painting: Painting) -> None:
    """A PLY centred on what the orbit looks at, level, with x to the first frame's right, y down and z away from it."""
    rows = _splats(stage, painting)
    header = [f"element vertex {len(rows)}", *(f"property float {name}" for name in PROPERTIES.split())]
    with replacing(path) as scratch:
        text = "\n".join(["ply", "format binary_little_endian 1.0", *header, "end_header", ""])
        scratch.write_bytes(text.encode() + rows.astype("<f4").tobytes())


def _splats(stage: Stage, painting: Painting) -> np.ndarray:
    keys, orbit, first = stage.keys, stage.scene.orbit, stage.cameras[0]
    pictures = keys.plain
    for coat in painting.coats:
        painted = resized(coat.pictures / 255, pictures.shape[2:]).clamp(0, 1)
        pictures = pictures + (painted - keys.plain) * painting.strength * (1 if coat.mask is None else coat.mask / 255)
    unit = np.linalg.norm(first.position - orbit.target) / DISTANCE
    axes = np.stack([first.pose[:, 0], -orbit.up, np.cross(first.pose[:, 0], -orbit.up)]) / unit
    parts = []
    for k, camera in enumerate(keys.cameras):
        homogeneous = (
            np.insert(keys.views[k].points, 3, 1, -1) @ np.linalg.inv(stage.scene.field.space.from_camera(camera)).T
        )
        depth = homogeneous[..., 2] / np.maximum(
            homogeneous[..., 3], homogeneous[..., 2] / (FARTHEST * DISTANCE * unit)
        )
        local = homogeneous[..., :3] * (depth / homogeneous[..., 2])[..., None]
        points = (local @ camera.pose[:, :3].T + camera.position - orbit.target) @ axes.T
        radius = RADIUS * _spacing(points, depth / unit / camera.fx)
        taps = stage.taps(camera).dense()
        own = (taps[..., 0, 2] == k) & (taps[..., 0, 3] > 0.4) & (keys.weight[k, 0].numpy() > 0.1)
        colours = (pictures[k].permute(1, 2, 0).cpu().numpy()[own] - 0.5) / SH_ZERO
        part = np.zeros((len(colours), len(PROPERTIES.split())), np.float32)
        part[:, :3], part[:, 6:9], part[:, 9], part[:, 10:13] = points[own], colours, 4, np.log(radius[own, None])
        part[:, 13] = 1
        parts.append(part)
    return np.concatenate(parts)


def _spacing(points: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """How far apart neighbouring pixels' points [H, W, 3] lie: `pixel` on a surface seen square on, more on a slope."""
    padded = F.pad(torch.from_numpy(points).permute(2, 0, 1), [1] * 4, "reflect")
    centre = padded[:, 1:-1, 1:-1]
    pairs = (padded[:, :-2, 1:-1], padded[:, 2:, 1:-1]), (padded[:, 1:-1, :-2], padded[:, 1:-1, 2:])
    down, across = (torch.minimum(*((side - centre).norm(dim=0) for side in pair)).numpy() for pair in pairs)
    return np.clip(np.sqrt(down * across), pixel, 3 * pixel)
