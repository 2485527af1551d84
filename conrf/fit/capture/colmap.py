"""COLMAP's sparse models, binary and text. They are read here so that posed captures need no pycolmap."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from scipy.spatial.transform import Rotation

from ...camera import Camera
from ...errors import InputError
from ...io.resume import Work
from .folder import Folder, Name, reading
from .photo import MISSING, Capture, assemble, check_count, unsupported_lens

MODELS = {  # name -> id, parameters
    "SIMPLE_PINHOLE": (0, "f cx cy"),
    "PINHOLE": (1, "f fy cx cy"),
    "SIMPLE_RADIAL": (2, "f cx cy k1"),
    "RADIAL": (3, "f cx cy k1 k2"),
    "OPENCV": (4, "f fy cx cy k1 k2 p1 p2"),
    "FULL_OPENCV": (6, "f fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
}
MODEL_NAMES = {5: "OPENCV_FISHEYE", 8: "SIMPLE_RADIAL_FISHEYE", 9: "RADIAL_FISHEYE", 10: "THIN_PRISM_FISHEYE"} | {
    number: name for name, (number, _) in MODELS.items()
}

View = tuple[str, Sequence[float], int, np.ndarray]  # name, quaternion and translation, camera id, ids of its points
Model = dict[str, tuple[Camera, np.ndarray]]  # photo name -> its camera, and the points [P, 3] that it sees


def base_of(folder: Folder, name: Name) -> Name | None:
    """The folder that holds `sparse/0/cameras.bin` or `sparse/cameras.bin`, if `name` is such a file."""
    if name.name not in ("cameras.bin", "cameras.txt") or name.with_stem("images") not in folder.files:
        return None
    return (name.parent.parent if name.parent.name.isdigit() else name.parent).parent


def read(folder: Folder, base: Name, _: Work) -> Iterator[Capture]:
    """The project's largest model, with the photos from the first folder that has any of them."""
    files = [name for name in folder.files if base_of(folder, name) == base]
    files = [name for name in files if name.suffix == ".bin" or name.with_suffix(".bin") not in files]
    model = max((read_model(folder.root / name) for name in files), key=len)
    others = sorted({parent for name in folder.pictures for parent in name.parents}, key=lambda p: (len(p.parts), p))
    places = [*folder.image_folders(base), *folder.image_folders(base.parent), *others]
    place = next((place for place in places if any(folder.find(written, [place]) for written in model)), base)
    photos, left_out = [], {}
    for written, (camera, points) in model.items():
        if name := folder.find(written, [place]):
            photos.append(folder.photo(name, camera).seeing(points))
        else:
            left_out[written] = MISSING
    posed = {Name(photo.name) for photo in photos}
    used = {name.parent for name in posed}
    unposed = [name for name in folder.pictures if name.parent in used and name not in posed]
    yield assemble(photos, "COLMAP", left_out | {str(name): "it is not in the COLMAP model" for name in unposed})


def read_model(cameras_file: Path) -> Model:
    """The model beside `cameras.bin` or `cameras.txt`. Its points are optional."""
    binary, model = cameras_file.suffix == ".bin", {}
    with reading(cameras_file.name), cameras_file.open("rb") as file:
        cameras = dict((_binary_cameras if binary else _text_cameras)(file))
    table = np.empty(0, [("id", "i8"), ("xyz", "f8", 3)])
    if (path := cameras_file.with_stem("points3D")).is_file():
        with reading(path.name), path.open("rb") as file:
            table = np.fromiter((_binary_points if binary else _text_points)(file), table.dtype)
    table = table[np.argsort(table["id"])]
    ids, path = table["id"].copy(), cameras_file.with_stem("images")
    with reading(path.name), path.open("rb") as file:
        for name, pose, camera, seen in (_binary_views if binary else _text_views)(file):
            if camera not in cameras:
                raise InputError(f"{path.name} uses camera {camera}, which {cameras_file.name} does not have.")
            points = table["xyz"][np.searchsorted(ids, seen[np.isin(seen, ids)])]
            model[name] = replace(cameras[camera], pose=_camera_to_world(pose)), points
            check_count(len(model))
    return model


def _camera_to_world(pose: Sequence[float]) -> np.ndarray:
    if not np.isfinite(pose).all():
        return np.full((3, 4), np.nan)
    rotation = Rotation.from_quat([*pose[1:4], pose[0]]).as_matrix().T
    return np.column_stack([rotation, -rotation @ pose[4:]])


def _parameters(model: str) -> list[str]:
    if model not in MODELS:
        raise unsupported_lens("The COLMAP model", model)
    return MODELS[model][1].split()


def _camera(model: str, width: int, height: int, values: Sequence[float]) -> Camera:
    given = dict(zip(_parameters(model), values, strict=True))
    if any(given.get(key) for key in ("k4", "k5", "k6")):
        raise unsupported_lens("The COLMAP model", f"{model} with k4 to k6")
    lens = tuple(given.get(key, 0.0) for key in ("k1", "k2", "p1", "p2", "k3"))
    return Camera(np.eye(3, 4), width, height, given["f"], given.get("fy", given["f"]), given["cx"], given["cy"], lens)


def _unpack(file: BinaryIO, layout: str) -> tuple:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def _binary_cameras(file: BinaryIO) -> Iterator[tuple[int, Camera]]:
    for _ in range(*_unpack(file, "Q")):
        camera, number, width, height = _unpack(file, "IiQQ")
        model = MODEL_NAMES.get(number, f"number {number}")
        yield camera, _camera(model, width, height, _unpack(file, f"{len(_parameters(model))}d"))


def _binary_views(file: BinaryIO) -> Iterator[View]:
    for _ in range(*_unpack(file, "Q")):
        _, *pose, camera = _unpack(file, "I7dI")
        name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0")).decode(errors="replace")
        (count,) = _unpack(file, "Q")
        if count > 10**7:
            raise ValueError(f"{name} claims {count} keypoints")
        yield name, pose, camera, np.frombuffer(file.read(24 * count), "<i8", 3 * count)[2::3]


def _binary_points(file: BinaryIO) -> Iterator[tuple[int, list[float]]]:
    for _ in range(*_unpack(file, "Q")):
        point, *position, track_length = _unpack(file, "q3d11xQ")
        file.seek(8 * track_length, 1)
        yield point, position


def _lines(file: BinaryIO) -> Iterator[str]:
    lines = (line.decode("utf-8-sig", errors="replace").strip() for line in file)
    return (line for line in lines if not line.startswith("#"))


def _text_cameras(file: BinaryIO) -> Iterator[tuple[int, Camera]]:
    for line in filter(None, _lines(file)):
        camera, model, width, height, *values = line.split()
        yield int(camera), _camera(model, int(width), int(height), [float(value) for value in values])


def _text_views(file: BinaryIO) -> Iterator[View]:
    lines = _lines(file)
    for line in filter(None, lines):
        _, qw, qx, qy, qz, x, y, z, camera, name = line.split(maxsplit=9)
        keypoints = np.array(next(lines, "").split(), float).reshape(-1, 3)  # this line may be empty
        yield name, [float(value) for value in (qw, qx, qy, qz, x, y, z)], int(camera), keypoints[:, 2].astype(np.int64)


def _text_points(file: BinaryIO) -> Iterator[tuple[int, list[float]]]:
    for line in filter(None, _lines(file)):
        point, x, y, z, *_ = line.split(maxsplit=4)
        yield int(point), [float(x), float(y), float(z)]
