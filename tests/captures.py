"""Small generated captures: cameras, pictures of a textured room corner, and a writer for each format."""

import json
import math
import struct
import subprocess

import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

from conrf.camera import Camera


def look_at(position, target=(0, 0, 0), up=(0, 0, 1)):
    forward = np.subtract(target, position) / math.dist(target, position)
    right = np.cross(forward, up) / np.linalg.norm(np.cross(forward, up))
    return np.column_stack([right, np.cross(forward, right), forward, position])


def arc(count, width=32, height=24, degrees=40):
    """Cameras that look into the corner at the origin, from an arc in the positive octant."""
    angles = np.radians(45 + np.linspace(-degrees / 2, degrees / 2, count))
    positions = [(3 * math.cos(a), 3 * math.sin(a), 1.8 + 0.3 * math.sin(2 * i)) for i, a in enumerate(angles)]
    focal = 1.1 * max(width, height)
    return [Camera(look_at(p, (0, 0, 0.3)), width, height, focal, focal, width / 2, height / 2) for p in positions]


def photograph(camera):
    """What an undistorted camera sees of three textured walls, x = 0, y = 0 and z = 0: uint8 [H, W, 3]."""
    noise = np.random.default_rng(0).normal(size=(3, 256, 256))
    textures = gaussian_filter(noise, (0, 1.5, 1.5)) + 2 * gaussian_filter(noise, (0, 4, 4))
    v, u = np.mgrid[: camera.height, : camera.width] + 0.5
    rays = np.stack([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones_like(u)], -1)
    rays = rays @ camera.pose[:, :3].T
    depths = -camera.position / np.minimum(rays, -1e-9)
    wall, hits = depths.argmin(-1), camera.position + depths.min(-1, keepdims=True) * rays
    along = [60 * np.take_along_axis(hits, (wall[..., None] + step) % 3, -1)[..., 0] for step in (1, 2)]
    shade = map_coordinates(textures, [wall, *along], order=1, mode="mirror")
    return ((128 + 170 * shade[..., None]) * (0.8 + 0.2 * np.eye(3)[wall])).clip(0, 255).astype(np.uint8)


def write_pictures(folder, pictures, names=None):
    """Store uint8 `pictures` [H, W, 3 or 4], by default as 000.png, 001.png, ... Returns the names."""
    names = names or [f"{index:03d}.png" for index in range(len(pictures))]
    for name, picture in zip(names, pictures, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name)
    return names


def write_llff(folder, cameras, pictures, bounds=(2.0, 6.0), images="images"):
    write_pictures(folder / images, pictures)
    rows = []
    for camera in cameras:
        right, down, forward, position = camera.pose.T
        matrix = np.column_stack([down, right, -forward, position, (camera.height, camera.width, camera.fx)])
        rows.append([*matrix.ravel(), *bounds])
    np.save(folder / "poses_bounds.npy", rows)
    return folder


def _frame(camera, path):
    return {"file_path": path, "transform_matrix": [*(camera.pose * [1, -1, -1, 1]).tolist(), [0, 0, 0, 1]]}


def _intrinsics(camera):
    sizes = {"w": camera.width, "h": camera.height, "fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx}
    return sizes | {"cy": camera.cy} | dict(zip(("k1", "k2", "p1", "p2", "k3"), camera.distortion, strict=True))


def write_blender(folder, cameras, pictures, test_every=8):
    for split in ("train", "test"):
        chosen = [index for index in range(len(cameras)) if (index % test_every == 0) == (split == "test")]
        write_pictures(folder / split, [pictures[i] for i in chosen], [f"{i:03d}.png" for i in chosen])
        angle = 2 * math.atan(cameras[0].width / 2 / cameras[0].fx)
        meta = {"camera_angle_x": angle, "frames": [_frame(cameras[i], f"./{split}/{i:03d}") for i in chosen]}
        (folder / f"transforms_{split}.json").write_text(json.dumps(meta))
    return folder


def write_nerfstudio(folder, cameras, pictures, names=None, top=None):
    """Intrinsics go in every frame, and `top` at the top level."""
    names = write_pictures(folder / "images", pictures, names)
    frames = [_frame(c, f"images/{name}") | _intrinsics(c) for c, name in zip(cameras, names, strict=True)]
    (folder / "transforms.json").write_text(json.dumps({**(top or {"camera_model": "OPENCV"}), "frames": frames}))
    return folder


def write_instant_ngp(folder, cameras, pictures, names=None):
    return write_nerfstudio(folder, cameras, pictures, names, {"aabb_scale": 16} | _intrinsics(cameras[0]))


def write_colmap(folder, cameras, pictures, names=None, points=(), binary=True):
    """A model in sparse/0 with one OPENCV camera for each photo. Every photo sees all `points` [P, 3]."""
    names = write_pictures(folder / "images", pictures, names)
    ids = [1000 + 3 * index for index in reversed(range(len(points)))]  # unordered, with gaps
    records = {"cameras": [], "images": [], "points3D": []}  # the bytes and the line of each

    for number, (camera, name) in enumerate(zip(cameras, names, strict=True), 5):
        values = [camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion[:4]]
        records["cameras"].append((struct.pack("<IiQQ8d", number, 4, *values), [number, "OPENCV", *values]))
        rotation = camera.pose[:, :3].T
        x, y, z, w = Rotation.from_matrix(rotation).as_quat()
        head = [number, w, x, y, z, *(-rotation @ camera.position), number]
        keypoints = [value for point in [*ids, -1] for value in (1.5, 2.5, point)] if ids else []
        count = len(keypoints) // 3
        packed = struct.pack("<I7dI", *head) + name.encode() + struct.pack("<xQ" + "ddq" * count, count, *keypoints)
        records["images"].append((packed, [*head, f"{name}\n{' '.join(map(str, keypoints))}"]))
    for index, (point, position) in enumerate(zip(ids, points, strict=True)):
        head = [point, *position, 9, 9, 9, 0.5]
        track = [value for number in range(5, 5 + len(cameras)) for value in (number, index)]
        packed = struct.pack(f"<Q3d3BdQ{len(track)}I", *head, len(cameras), *track)
        records["points3D"].append((packed, [*head, *track]))

    model = folder / "sparse/0"
    model.mkdir(parents=True)
    for part, rows in records.items():
        if binary:
            (model / f"{part}.bin").write_bytes(struct.pack("<Q", len(rows)) + b"".join(row[0] for row in rows))
        else:
            lines = "".join(" ".join(map(str, row[1])) + "\n" for row in rows)
            (model / f"{part}.txt").write_text(f"# {part}\n{lines}", encoding="utf-8")
    return folder


def write_video(path, pictures, rate=10, options=()):
    height, width = pictures[0].shape[:2]
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", str(rate), "-i", "-"]
    command = [get_ffmpeg_exe(), "-v", "error", *source, "-c:v", "libx264", "-crf", "12", "-pix_fmt", "yuv420p"]
    subprocess.run([*command, *options, path], input=np.array(pictures).tobytes(), check=True)
    return path
