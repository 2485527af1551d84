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
from conrf.fit.capture.poses import trusted
from conrf.fit.capture.source import readings
from conrf.io.resume import Work


def work_beside(source):
    (source.parent / "work").mkdir(exist_ok=True)
    return Work(source.parent / "work")


def read(source):
    """The capture as its files state it."""
    return next(readings(source, work_beside(source)))


def posed(source):
    """The capture as a fit takes it."""
    return trusted(readings(source, work_beside(source)), work_beside(source))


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


def write_llff(folder, cameras, pictures, bounds=(2.0, 6.0), images="images", names=None):
    write_pictures(folder / images, pictures, names)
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


def _write_maps(folder, count):
    for kind in ("depth", "confidence"):
        write_pictures(folder / kind, [np.zeros((12, 16), np.uint8)] * count)


def _quaternion_and_position(pose):
    return [*Rotation.from_matrix(pose[:, :3]).as_quat(), *pose[:, 3]]


def write_record3d(folder, cameras, pictures):
    """As in real exports, there are more poses than frames."""
    write_pictures(folder / "rgb", pictures, [f"{index}.jpg" for index in range(len(pictures))])
    poses, lens = [_quaternion_and_position(c.pose * [1, -1, -1, 1]) for c in [*cameras, cameras[0]]], cameras[0]
    meta = {"w": lens.width, "h": lens.height, "K": [lens.fx, 0, 0, 0, lens.fy, 0, lens.cx, lens.cy, 1], "poses": poses}
    (folder / "metadata.json").write_text(json.dumps(meta))
    return folder


def write_polycam(folder, cameras, pictures, prefix=""):
    keyframes = folder / "keyframes"
    _write_maps(keyframes, len(cameras))
    write_pictures(folder, pictures[:1], ["thumbnail.jpg"])
    (keyframes / f"{prefix}cameras").mkdir()
    for camera, name in zip(cameras, write_pictures(keyframes / f"{prefix}images", pictures), strict=True):
        meta = {f"t_{i}{j}": value for (i, j), value in np.ndenumerate(camera.pose * [1, -1, -1, 1])}
        meta |= {key: getattr(camera, key) for key in ("width", "height", "fx", "fy", "cx", "cy")}
        (keyframes / f"{prefix}cameras" / name).with_suffix(".json").write_text(json.dumps(meta))
    return folder


def write_stray(folder, cameras, pictures, tracked=True):
    _write_maps(folder, len(cameras))
    write_video(folder / "rgb.mp4", pictures)
    lens, poses = cameras[0], np.array([_quaternion_and_position(camera.pose) for camera in cameras])
    np.savetxt(folder / "camera_matrix.csv", [[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]], delimiter=", ")
    rows = np.column_stack([*[range(len(poses))] * 2, np.roll(poses, 3, 1) * (1 if tracked else np.nan)])
    header = "timestamp, frame, x, y, z, qx, qy, qz, qw"
    np.savetxt(folder / "odometry.csv", rows, delimiter=", ", header=header, comments="")
    return folder


def write_video(path, pictures, rate=10, options=()):
    height, width = pictures[0].shape[:2]
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", str(rate), "-i", "-"]
    command = [get_ffmpeg_exe(), "-v", "error", *source, "-c:v", "libx264", "-crf", "12", "-pix_fmt", "yuv420p"]
    subprocess.run([*command, *options, path], input=np.array(pictures).tobytes(), check=True)
    return path
