"""LLFF: `poses_bounds.npy`, one row for each photo in sorted order."""

import numpy as np

from ...camera import Camera
from ...errors import InputError
from .folder import Folder, Name
from .photo import Capture, Photo, assemble, check_count

FILE = "poses_bounds.npy"


def read_llff(folder: Folder, base: Name) -> Capture:
    try:
        rows = np.lib.format.open_memmap(folder.root / base / FILE, "r")
    except Exception as error:  # a damaged header fails anywhere in Python's parser
        raise InputError(f"Cannot read {FILE}: {error}") from error
    if rows.ndim != 2 or rows.shape[1] != 17 or rows.dtype.kind not in "fiu":
        raise InputError(f"{FILE} has the shape {rows.shape}, not LLFF's 17 numbers for each photo.")
    check_count(len(rows))
    places = folder.image_folders(base) or [base]
    sets = [[name for name in folder.pictures if name.parent == place] for place in places]
    names = next((names for names in sets if len(names) == len(rows)), None)
    if names is None:
        raise InputError(
            f"There are {len(sets[0])} photos in {places[0]}/ but {len(rows)} poses in {FILE}, which does not say "
            f"which belong together. Restore the original photos, or remove {FILE} to have the poses estimated."
        )
    photos = []
    for name, row in zip(names, np.array(rows, float), strict=True):
        down, right, back, position, intrinsics = row[:15].reshape(3, 5).T
        height, width, focal = np.nan_to_num(intrinsics, posinf=0).tolist()
        pose = np.column_stack([right, down, -back, position])
        camera = Camera(pose, round(width), round(height), focal, focal, width / 2, height / 2)
        near, far = row[15:].tolist()
        depth_range = (near, far) if 0 < near < far < np.inf else None
        photos.append(Photo(str(name), folder.root / name, camera, depth_range=depth_range))
    return assemble(photos, "LLFF", {})
