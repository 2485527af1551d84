"""Splats as a capture: they are rendered into a folder of posed photos, which is fitted like any other."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from ..camera import OPENGL_AXES, Camera
from ..encoders import Clip
from ..errors import InputError
from ..io.pictures import SUFFIXES as PICTURE_SUFFIXES
from ..options import SPLAT_SUFFIXES
from ..progress import track
from ..scene.orbit import looking
from .cameras import around_object, around_subject, axis, is_scene, levelled, trainer_cameras, upright_axis
from .files import holds_splats, read_splats, usual_up
from .raster import Raster
from .value import Splats

FINER = 2  # photos are drawn this much larger and reduced, since splats swell when drawn smaller than they were trained
CHECKPOINT = "point_cloud/iteration_*/point_cloud.ply"  # in the original trainer's folder, beside its cameras.json
PREVIEWS = 2  # a folder with more pictures than this is a capture, whatever else it holds
TEST_EVERY, POINT_EVERY = 8, 16  # photos, and pixels


def find_splats(files: list[Path], alone: bool) -> Path | None:
    """The splats in one file that was given `alone`, or among the files of a folder, unless it holds a capture."""
    found = [file for file in files if holds_splats(file) or (alone and file.suffix.lower() in SPLAT_SUFFIXES)]
    photos = sum(file.suffix.lower() in PICTURE_SUFFIXES for file in files)
    if not found or (photos > PREVIEWS and found[0].name != "meta.json" and not _cameras_file(found[0])):
        return None
    if len(found) > 1 and not all(file.match(CHECKPOINT) for file in found):
        raise InputError(f"There are several splat files, such as {found[0].name} and {found[1].name}. Give one.")
    return max(found, key=lambda file: (len(str(file)), file)).absolute()  # the last checkpoint


def inputs_of(path: Path) -> list[Path]:
    """The files that the photos depend on."""
    return [file for file in (path, _cameras_file(path)) if file and file.exists()]


def photograph(path: Path, up: str | None, side: int, clip: Clip, folder: Path) -> None:
    """Fill `folder` with a transforms.json, its photos, and beside each a .npy of surface points that it sees."""
    splats = read_splats(path).drawable()
    scene, frames = is_scene(splats), []
    for name, camera in track(_cameras(path, splats, scene, up, clip).items(), "Rendering the splats"):
        camera = camera.resized(*camera.shape_at(side))
        picture, points = _photo(splats, camera)
        picture = Image.merge("RGB", picture.split()[:3]) if scene else picture.convert("RGBA")
        picture.save(folder / f"{name}.png", compress_level=1)
        np.save(folder / f"{name}.npy", points)
        lens = {"w": camera.width, "h": camera.height, "fl_x": camera.fx, "fl_y": camera.fy}
        frames.append({"file_path": f"{name}.png", "transform_matrix": (camera.pose * OPENGL_AXES).tolist(), **lens})
    tests = [frame["file_path"] for frame in frames[TEST_EVERY // 2 :: TEST_EVERY]]
    (folder / "transforms.json").write_text(json.dumps({"frames": frames, "test_filenames": tests}))


def _cameras_file(path: Path) -> Path | None:
    folders = path.parent, path.parents[2 if path.match(CHECKPOINT) else 0]
    return next((folder / "cameras.json" for folder in folders if (folder / "cameras.json").is_file()), None)


def _cameras(path: Path, splats: Splats, scene: bool, up: str | None, clip: Clip) -> dict[str, Camera]:
    if file := _cameras_file(path):
        given = trainer_cameras(file)
        return {n: replace(c, pose=looking(c.position, c.forward, axis(up))) if up else c for n, c in given.items()}
    if scene:
        cameras = around_subject(splats, levelled(splats, axis(up or usual_up(path))))
    else:
        cameras = around_object(splats, axis(up or upright_axis(splats, usual_up(path), clip)))
    return {f"{number:03}": camera for number, camera in enumerate(cameras)}


def _photo(splats: Splats, camera: Camera) -> tuple[Image.Image, np.ndarray]:
    """Premultiplied, which is how it looks on the black that scenes are trained on; and world points [P, 3]."""
    fine = camera.resized(FINER * camera.width, FINER * camera.height)
    distance = np.quantile(np.linalg.norm(splats.means[:: len(splats) // 1000 + 1] - camera.position, axis=1), 0.25)
    raster, colours = Raster(splats, fine, distance), np.empty_like(splats.base)
    colours[raster.shown] = splats[raster.shown].colours(camera.position)
    drawn = raster.draw(colours)
    picture = Image.frombytes("RGBa", fine.size, np.uint8(np.minimum(drawn, drawn[..., 3:]) * 255 + 0.5).tobytes())
    depths, alphas = (each[::POINT_EVERY, ::POINT_EVERY] for each in raster.surface())
    pixels = np.argwhere(alphas > 0.9)[:, ::-1] * POINT_EVERY + 0.5
    points = fine.slopes(pixels) * depths[alphas > 0.9, None]
    return picture.reduce(FINER), points @ camera.pose[:, :3].T + camera.position
