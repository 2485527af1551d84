"""`transforms.json` and its splits, as Blender, instant-ngp and nerfstudio write them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...camera import Camera
from ...errors import InputError
from ...io.cameras import UnsupportedLensError, read_lens, read_pose
from ...io.pictures import opened
from ...io.resume import Work
from .folder import Folder, Name, reading
from .photo import MISSING, Capture, Photo, assemble, check_count, unsupported_lens

WHOLE, TRAIN, TEST = "transforms.json", "transforms_train.json", "transforms_test.json"


def base_of(_: Folder, name: Name) -> Name | None:
    return name.parent if name.name in (WHOLE, TRAIN) else None


def read(folder: Folder, base: Name, _: Work) -> Iterator[Capture]:
    files = [file for file in (TRAIN if base / TRAIN in folder.files else WHOLE, TEST) if base / file in folder.files]
    bases, mask_bases = [base, *folder.image_folders(base)], [base, *folder.image_folders(base, "masks")]
    photos: list[Photo] = []
    left_out, dialects = {}, []
    for file in files:
        with reading(file):
            meta = folder.json(base / file)
            dialects.append(_dialect(meta))
            check_count(len(photos) + len(meta["frames"]))
            split = meta.get("test_filenames") or meta.get("val_filenames") or []
            tests = {folder.find(written, bases) for written in split}
            for frame in meta["frames"]:
                name = folder.find(frame["file_path"], bases)
                mask = folder.find(frame["mask_path"], mask_bases) if "mask_path" in frame else None
                if name is None or (mask is None and "mask_path" in frame):
                    left_out[frame["file_path"]] = MISSING if name is None else "its mask is missing"
                    continue
                settings = frame | meta if dialects[-1] == "nerfstudio" else meta | frame
                camera, held_out = _camera(settings, folder.root / name, file), file == TEST or name in tests
                photos.append(folder.photo(name, camera, held_out=held_out, mask=mask and folder.root / mask))
    yield assemble(photos, dialects[0], left_out)


def _dialect(meta: dict[str, Any]) -> str:
    if "aabb_scale" in meta and "camera_model" not in meta:
        return "instant-ngp"
    if "camera_angle_x" in meta and "camera_model" not in meta:
        return "instant-ngp" if "fl_x" in meta else "Blender"
    return "nerfstudio"


def _camera(settings: dict[str, Any], picture: Path, file: str) -> Camera:
    """One frame's camera, at the size that the file states, or else at the picture's."""
    if "w" in settings and "h" in settings:
        size = float(settings["w"]), float(settings["h"])
    else:
        with opened(picture) as image:
            size = image.size
    try:
        lens, pose = read_lens(settings, *size), read_pose(settings["transform_matrix"])
    except UnsupportedLensError as error:
        raise unsupported_lens(file, str(error)) from error
    except ValueError as error:
        raise InputError(f"{file} is damaged at {picture.name}: {error}.") from error
    if lens is None:
        raise InputError(f"{file} gives no focal length for {picture.name}: it needs fl_x or camera_angle_x.")
    return replace(lens, pose=pose)
