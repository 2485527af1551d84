"""What the scanner apps Record3D, Polycam and Stray Scanner export. Their world is ARKit's, in which +Y is up."""

import csv
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ...camera import OPENGL_AXES, Camera
from ...io.resume import Work
from .folder import Folder, Name, reading
from .frames import probe, video_frames
from .photo import Capture, Photo, assemble, spread, turned, unposed

MOST_FRAMES = 200  # of Record3D's 60 a second
POLYCAM_MARGIN = 0.015  # of the longer side: correcting a picture leaves black edges


def record3d_base(folder: Folder, name: Name) -> Name | None:
    return name.parent if name.name == "metadata.json" and folder.photos_in(name.parent / "rgb") else None


def read_record3d(folder: Folder, base: Name, _: Work) -> Iterator[Capture]:
    """`rgb/N.jpg` has the Nth of the `poses` in metadata.json."""
    with reading("metadata.json"):
        meta, photos = folder.json(base / "metadata.json"), []
        fx, fy, cx, cy = (float(meta["K"][index]) for index in (0, 4, 6, 7))
        frames = {int(name.stem): name for name in folder.photos_in(base / "rgb") if name.stem.isdigit()}
        for number in spread(sorted(number for number in frames if number < len(meta["poses"])), MOST_FRAMES):
            pose = _pose(meta["poses"][number][:4], meta["poses"][number][4:]) * OPENGL_AXES
            photos.append(folder.photo(frames[number], Camera(pose, int(meta["w"]), int(meta["h"]), fx, fy, cx, cy)))
    yield _upright(assemble(photos, "Record3D", {}))


def polycam_base(folder: Folder, name: Name) -> Name | None:
    return name.parent.parent if name.suffix == ".json" and (folder.root / name).match("keyframes/*cameras/*") else None


def read_polycam(folder: Folder, base: Name, _: Work) -> Iterator[Capture]:
    """`cameras/N.json` describes `images/N.jpg`. The corrected ones, where they exist, are better."""
    prefix = "corrected_" if folder.photos_in(base / "corrected_images") else ""
    photos, left_out, files = [], {}, set(folder.files)
    for name in folder.photos_in(base / f"{prefix}images"):
        if (file := base / f"{prefix}cameras" / f"{name.stem}.json") not in files:
            left_out[str(name)] = "it has no camera file"
            continue
        with reading(str(file)):
            meta = folder.json(file)
            pose = np.array([[meta[f"t_{row}{column}"] for column in range(4)] for row in range(3)], float)
            fx, fy, cx, cy = (float(meta[key]) for key in ("fx", "fy", "cx", "cy"))
            camera = Camera(pose * OPENGL_AXES, int(meta["width"]), int(meta["height"]), fx, fy, cx, cy)
            photo = folder.photo(name, camera)
        photos.append(replace(photo, margin=POLYCAM_MARGIN if prefix else 0))
    yield _upright(assemble(photos, "Polycam", left_out))


def stray_base(folder: Folder, name: Name) -> Name | None:
    return name.parent if name.name == "odometry.csv" and name.with_name("rgb.mp4") in folder.files else None


def read_stray(folder: Folder, base: Name, work: Work) -> Iterator[Capture]:
    """odometry.csv has a row for each frame of rgb.mp4. Older versions give one lens for all, in camera_matrix.csv."""
    place, photos = folder.root / base, []
    frames, size = video_frames([place / "rgb.mp4"], work), probe(place / "rgb.mp4")["source_size"]
    with reading("camera_matrix.csv"):
        (fx, _, cx), (_, fy, cy), _ = np.loadtxt(place / "camera_matrix.csv", delimiter=",")
    with reading("odometry.csv"), (place / "odometry.csv").open(encoding="utf-8") as file:
        for number, row in enumerate(csv.DictReader(file, skipinitialspace=True)):
            if (name := f"frame_{number:06d}.jpg") in frames and row["x"] != "nan":  # as in the mode without tracking
                pose = _pose([row[f"q{axis}"] for axis in "xyzw"], [row[axis] for axis in "xyz"])
                lens = [float(row.get(key, old)) for key, old in dict(fx=fx, fy=fy, cx=cx, cy=cy).items()]
                photos.append(Photo(name, frames[name], Camera(pose, *size, *lens)))
    yield _upright(assemble(photos, "Stray Scanner", {})) if photos else unposed(frames, "video")


def _pose(quaternion: list, position: list) -> np.ndarray:
    return np.column_stack([Rotation.from_quat(np.array(quaternion, float)).as_matrix(), np.array(position, float)])


def _upright(capture: Capture) -> Capture:
    """The apps store the sensor's picture however the phone was held, so gravity says how to turn it."""
    turns = min(range(4), key=lambda turns: sum(turned(p.camera, turns).pose[1, 1] for p in capture.photos))
    return replace(capture, photos=[replace(photo, turns=turns) for photo in capture.photos])
