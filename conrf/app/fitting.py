"""A visitor's own scene, from a capture, a splat file or a scene file."""

import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..fit.capture.limits import MAX_PHOTOS
from ..model import ConRF
from ..options import FitOptions
from ..progress import track
from ..video import write_frames
from .job import Job
from .order import changed

SCENE, ZIP = ".safetensors", ".zip"
NO_SCENE = 'A saved style goes under "Save or load a style", and a scene file comes from a fit.'


@dataclass(frozen=True)
class FitOrder:
    files: tuple[Path, ...]
    options: FitOptions

    def __post_init__(self) -> None:
        if not 0 < len(self.files) <= MAX_PHOTOS:
            raise InputError(f"Upload a video, a zip, a splat file, or up to {MAX_PHOTOS} photos.")
        for file in self.files:
            if self.files[1:] and file.suffix.lower() in (SCENE, ZIP):
                raise InputError(f"{file.name} has to be the only upload. Remove the others from the list.")
            if file.suffix.lower() == ZIP and not zipfile.is_zipfile(file):
                raise InputError(f"{file.name} is cut short, or is not a zip. Make the zip again, and upload that.")

    @property
    def is_scene(self) -> bool:
        return self.files[0].suffix.lower() == SCENE


def fit(model: ConRF, job: Job) -> None:
    (first, *others), scene, capture = job.order.files, job.folder / "scene.safetensors", job.folder / "upload"
    report = None
    if job.order.is_scene:
        try:
            model.open(first)
        except InputError as error:
            raise InputError(f"{error} {NO_SCENE}") from error
        shutil.copyfile(first, scene)
    else:
        capture.mkdir()
        try:
            for upload in track(job.order.files, "Copying"):
                name = f"{upload.parent.name[:8]}-{upload.name}" if (capture / upload.name).exists() else upload.name
                shutil.copyfile(upload, capture / name)
            report = model.fit(capture if others else capture / first.name, scene, **changed(job.order.options))
        finally:
            shutil.rmtree(capture)
    [tile] = write_frames(job.folder / "scene.jpg", model.stream(scene, frames=1))
    job.show(scene_file=scene, tile=tile, preview=report.preview if report else tile, report=report)
