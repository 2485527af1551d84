"""Poses that can be trusted: given ones are checked against the photos, and missing or wrong ones are estimated."""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from ...camera import Camera
from ...errors import InputError
from ...field.simd import thread_count
from ...io.pictures import opened
from ...io.resume import Work
from ...progress import pulse, track
from .colmap import read_model
from .folder import shooting_order
from .limits import MAX_UNPOSED_PHOTOS, MIN_PHOTOS
from .photo import ADVICE, ONE_SPOT, Capture, Photo, check_count, on_white, reduced, spread, turned

ESTIMATE_SIDE, CHECK_SIDE = 1280, 640  # features are found in copies of at most this longer side
USUAL_FOCAL = 0.85  # times the longer side: a phone's main camera
MOST_CHECKED = 200  # photos; the others take the points of the nearest that was checked
AGREED = 0.5  # two poses are right together if they explain this share of their photos' matches
FEW = 0.1  # of the photos: if no more have wrong poses, they are left out and the rest is kept
LEAST_PARALLAX = 0.1  # of the angle by which the cameras turn: with less, they only pan
UNPLACED, MISPLACED = "it could not be matched to the other photos", "its pose does not match the other photos"
NO_PYCOLMAP = "pycolmap is not installed (it has no build for Linux on ARM)"


class Lens(NamedTuple):
    """In the terms of a pycolmap.Camera."""

    model: str
    width: int
    height: int
    params: list[float]
    has_prior_focal_length: bool
    make: str = ""  # tells apart lenses that are otherwise described alike


class Verdict(NamedTuple):
    misplaced: list[str]  # photos whose poses fail most of their pairs
    jumps: list[str]  # photos whose poses fail with the one before, although both fit their other neighbours
    sound: bool  # whether the poses can be used, without the misplaced photos


def trusted(readings: Iterable[Capture], work: Work) -> Capture:
    """The first of these readings of one capture whose poses match its photos, or else the photos posed afresh."""
    refuted: list[Capture] = []
    for capture in readings:
        if not capture.posed:
            return _with_depth(_estimated(capture, work))
        if not find_spec("pycolmap"):
            return capture.noting(f"The poses were not checked against the photos, since {NO_PYCOLMAP}.")
        if checked := _checked(capture, work):
            if refuted:
                checked = checked.noting(f"The photos do not fit as {refuted[0].format}, but do as {capture.format}.")
            return _with_depth(checked)
        refuted.append(capture)
    wrong = f"The {refuted[0].format} poses do not match the photos"
    try:
        return _with_depth(_estimated(refuted[0], work)).noting(f"{wrong}, so the photos were posed afresh.")
    except InputError as error:
        raise InputError(f"{wrong}, and posing them afresh failed. {error}") from error


def _checked(capture: Capture, work: Work) -> Capture | None:
    """The capture with points, and without the odd photo whose pose is wrong. None if more is wrong."""
    sample, verdict = _solve(replace(capture, photos=spread(capture.photos, MOST_CHECKED)), work)
    if not verdict.sound:
        return None
    solved = {photo.name: photo for photo in sample.photos}
    photos = []
    for photo in capture.photos:
        twin = solved.get(photo.name) or min(solved.values(), key=lambda other: _apart(photo.camera, other.camera))
        stated = any(photo.camera.distortion) or photo.points is not None or _is_cut_out(photo)
        distortion = photo.camera.distortion if stated else twin.camera.distortion
        seeing = replace(photo, camera=replace(photo.camera, distortion=distortion))
        seeing = seeing.seeing(twin.points if photo.points is None else photo.points)
        photos.append(replace(seeing, depth_range=photo.depth_range or seeing.depth_range))
    return replace(capture, photos=photos).without(dict.fromkeys(verdict.misplaced, MISPLACED))


def _is_cut_out(photo: Photo) -> bool:
    """Whether its corner is transparent, which leaves too little to measure a lens by."""
    with opened(photo.path) as image:
        return image.has_transparency_data and image.convert("RGBA").getchannel("A").getpixel((0, 0)) == 0


def _apart(a: Camera, b: Camera) -> float:
    return float(np.linalg.norm(a.position - b.position) * (1.1 - a.forward @ b.forward))


def _estimated(capture: Capture, work: Work) -> Capture:
    if not find_spec("pycolmap"):
        cure = "Pose them on another machine, with COLMAP or nerfstudio, and give the result."
        raise InputError(f"The photos need poses, and {NO_PYCOLMAP}. {cure}")
    check_count(len(capture.photos), MAX_UNPOSED_PHOTOS)
    capture, verdict = _solve(replace(capture, posed=False), work)
    capture = replace(capture, posed=True).without({})
    if verdict.sound:
        return capture
    places = ", ".join((verdict.jumps or verdict.misplaced)[:3])
    return capture.noting(f"The estimated poses contradict the photos at {places}. A repeated pattern can do that.")


def _with_depth(capture: Capture) -> Capture:
    """The capture, unless its cameras turn and hardly move, as in a pan from the hand."""
    depths = [np.quantile(p.camera.project(p.points)[1], 0.1) for p in capture.photos if p.points is not None]
    moved, turn = np.linalg.norm(np.std([(p.camera.position, p.camera.forward) for p in capture.photos], 0), axis=1)
    if depths and moved / np.median(depths) < LEAST_PARALLAX * turn:
        raise InputError(ONE_SPOT)
    return capture


def _solve(capture: Capture, work: Work) -> tuple[Capture, Verdict]:
    """The photos that sfm.py places, with points. It sees portraits on their side, to share the landscapes' lens."""
    photos = sorted(capture.photos, key=lambda photo: shooting_order(photo.name))
    side, lenses, views = CHECK_SIDE if capture.posed else ESTIMATE_SIDE, [], []
    cameras = [reduced(turned(photo.camera, _is_portrait(photo)), side) for photo in photos]
    for photo, camera in zip(photos, cameras, strict=True):
        if (lens := _given_lens(camera) if capture.posed else _guessed_lens(photo, camera)) not in lenses:
            lenses.append(lens)
        views.append({"lens": lenses.index(lens) + 1, "pose": camera.pose.tolist()})
    job = {"posed": capture.posed, "lenses": [lens._asdict() for lens in lenses], "photos": views}

    def solve(folder: Path) -> None:
        for number, (photo, camera) in enumerate(track(list(zip(photos, cameras, strict=True)), "Reading photos"), 1):
            grey = Image.fromarray(on_white(photo.pixels(camera, _is_portrait(photo)))).convert("L")
            grey.save(folder / f"{number}.png", compress_level=1)
        (folder / "job.json").write_text(json.dumps(job | {"threads": min(thread_count(), 8)}))
        _run_sfm(folder)
        for scratch in [*folder.glob("*.png"), *folder.glob("database.db*")]:
            scratch.unlink()

    folder = work.given(job, *(photo.path for photo in photos)).files("poses", solve)
    model, pairs = read_model(folder / "cameras.bin"), json.loads((folder / "pairs.json").read_text())
    if pairs["one_spot"]:
        raise InputError(ONE_SPOT)
    if len(model) < MIN_PHOTOS:
        raise InputError(f"No camera positions could be found for these {len(photos)} photos. {ADVICE}")
    placed = {}
    for number, photo in enumerate(photos, 1):
        if f"{number}.png" in model:
            camera, points = model[f"{number}.png"]
            camera = turned(camera, -_is_portrait(photo)).resized(photo.camera.width, photo.camera.height)
            placed[photo.name] = replace(photo, camera=camera, points=None, depth_range=None).seeing(points)
    capture = replace(capture, photos=[placed.get(photo.name, photo) for photo in capture.photos])
    capture = capture.without({photo.name: UNPLACED for photo in photos if photo.name not in placed})
    return capture, _judged([photo.name for photo in photos], pairs["agreement"])


def _judged(names: Sequence[str], agreement: list[tuple[int, int, float]]) -> Verdict:
    """`agreement` has pairs of photos, numbered from 1, and the share of their matches that the poses explain."""
    votes: dict[int, list[bool]] = {}
    for a, b, share in agreement:
        for number in (a, b):
            votes.setdefault(number, []).append(share > AGREED)
    misplaced = {number for number, own in votes.items() if len(own) > 1 and np.mean(own) < 0.3}
    steps = [(a, b, share) for a, b, share in agreement if b == a + 1]
    in_sequence = len(steps) > 0.8 * len(names)  # or else neighbours by name match only by chance
    jumps = [b for a, b, share in steps if in_sequence and share < AGREED and not {a, b} & misplaced]
    failed = sum(share < AGREED for *_, share in agreement)
    sound = len(misplaced) <= FEW * len(names) and len(jumps) < 2 and failed <= 1 + len(agreement) / 3
    return Verdict([names[number - 1] for number in sorted(misplaced)], [names[number - 1] for number in jumps], sound)


def _is_portrait(photo: Photo) -> bool:
    return photo.camera.height > photo.camera.width


def _given_lens(camera: Camera) -> Lens:
    model, values = "FULL_OPENCV", [camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion, 0, 0, 0]
    if not any(camera.distortion) and math.isclose(camera.fx, camera.fy, rel_tol=0.003):
        model, values = "SIMPLE_RADIAL", [camera.fx, camera.cx, camera.cy, 0]  # its distortion is then measured
    return Lens(model, *camera.size, values, True)


def _guessed_lens(photo: Photo, camera: Camera) -> Lens:
    with opened(photo.path) as image:
        exif = image.getexif()
        details = exif.get_ifd(ExifTags.IFD.Exif)
    (width, height), on_film = camera.size, details.get(ExifTags.Base.FocalLengthIn35mmFilm, 0)
    known = isinstance(on_film, int) and on_film > 0
    focal = on_film * math.hypot(width, height) / math.hypot(36, 24) if known else USUAL_FOCAL * width
    make = f"{exif.get(ExifTags.Base.Model)} {details.get(ExifTags.Base.FocalLength)}"
    return Lens("SIMPLE_RADIAL", width, height, [focal, width / 2, height / 2, 0], known, make)


def _run_sfm(folder: Path) -> None:
    """Run sfm.py in `folder`, and show its progress. An exception, such as a cancel, kills it."""
    # As a script, since importing it through the package would load torch; -P keeps its neighbours off the path.
    command = [sys.executable, "-P", str(Path(__file__).absolute().with_name("sfm.py"))]
    env = os.environ | dict.fromkeys(("TMPDIR", "TMP"), str(folder.absolute()))  # importing pycolmap opens a log there
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=log, text=True) as process:
            try:
                lines = (line.split("\t") for line in process.stdout or () if "\t" in line)
                for label, reports in groupby(lines, lambda parts: parts[0]):
                    for percent in track(range(100), label):
                        while (report := next(reports, None)) and 100 * float(report[1]) < percent + 1:
                            pulse()
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            log.seek(0)
            cause = log.read().decode(errors="replace").strip().rpartition("\n")[2] or "it may have run out of memory"
            raise InputError(f"pycolmap stopped with status {process.returncode}: {cause}")
