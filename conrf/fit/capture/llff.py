"""LLFF: `poses_bounds.npy`, with one row for each photo and no names."""

from collections.abc import Iterator

import numpy as np

from ...camera import Camera
from ...errors import InputError
from ...io.resume import Work
from .folder import Folder, Name, reading, shooting_order
from .photo import Capture, Photo, assemble, check_count

FILE = "poses_bounds.npy"


def base_of(_: Folder, name: Name) -> Name | None:
    return name.parent if name.name == FILE else None


def read(folder: Folder, base: Name, _: Work) -> Iterator[Capture]:
    """LLFF's own script sorts the names as text, and other tools by their numbers, so both pairings are offered."""
    with reading(FILE):
        rows = np.lib.format.open_memmap(folder.root / base / FILE, "r")
    if rows.ndim != 2 or rows.shape[1] != 17 or rows.dtype.kind not in "fiu":
        raise InputError(f"{FILE} has the shape {rows.shape}, not LLFF's 17 numbers for each photo.")
    check_count(len(rows))
    sets = [folder.photos_in(place) for place in folder.image_folders(base) or [base]]
    parents = sorted({name.parent for name in sets[0]})
    sets += [[name for name in sets[0] if name.parent == parent] for parent in parents]
    names = next((names for names in sets if len(names) == len(rows)), None)
    if names is None:
        raise InputError(
            f"There are {len(sets[0])} photos but {len(rows)} poses in {FILE}, which does not say which belong "
            f"together. Restore the original photos, or remove {FILE} to have the poses estimated."
        )
    table, by_number = np.array(rows, float), sorted(names, key=shooting_order)
    yield assemble([_photo(folder, *pair) for pair in zip(names, table, strict=True)], "LLFF", {})
    if by_number != names:
        photos = [_photo(folder, *pair) for pair in zip(by_number, table, strict=True)]
        yield assemble(photos, "LLFF in numeric order", {})


def _photo(folder: Folder, name: Name, row: np.ndarray) -> Photo:
    down, right, back, position, intrinsics = row[:15].reshape(3, 5).T
    height, width, focal = np.nan_to_num(intrinsics, posinf=0).tolist()
    pose = np.column_stack([right, down, -back, position])
    camera = Camera(pose, round(width), round(height), focal, focal, width / 2, height / 2)
    near, far = row[15:].tolist()
    return folder.photo(name, camera, depth_range=(near, far) if 0 < near < far < np.inf else None)
