"""What the model does for visitors. Each kind of work has its own lane, so that quick work never waits for slow."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakSet

import gradio as gr

from ..errors import InputError
from ..highlight import highlight
from ..model import ConRF
from ..options import EXPORT_SUFFIXES, STANDARD_SIDE, CameraOptions, FitOptions
from ..render.painting import Painting
from ..scene.file import add_regions
from ..scene.selection.build import build_regions
from ..video import write_frames
from . import examples
from .fitting import FitOrder, fit
from .job import Busy, Cancelled, Job, Lane
from .order import Order, changed
from .refining import ZeroGpu, on_zero_gpu, paint, refine
from .scenes import Scenes
from .store import Store

HD = (1920, 1080)
LARGE = 2 * CameraOptions.frames * STANDARD_SIDE**2  # frames times their side squared, of a video that is slow work
DOWNLOADS = ("hd", *EXPORT_SUFFIXES, "save")
UNSAVED = ("strength", "stroke_size", "seed")
STOP_WITHIN = 20  # seconds


class Studio:
    def __init__(self, scenes: Scenes, weights: Path, device: str | None, store: Store) -> None:
        self.scenes, self.store = scenes, store
        self.model = ConRF.from_pretrained(weights, device="cpu" if on_zero_gpu() else device)
        self.zero = ZeroGpu(self.model, device) if on_zero_gpu() else None
        self.has_gpu = bool(self.zero) or self.model.device.type == "cuda"
        self.quick, self.slow, self.fitting = Lane("render"), Lane("render"), Lane("fit")
        self.refining, self.gpu = Lane("refine"), Lane("refine")
        forms = [*examples.GLOBAL.values(), *examples.LOCAL.values()]
        self._examples = {Order.read(form, weights, store.upload).look for form in forms}
        self._jobs, self._lasting, self._lock = WeakSet[Job](), set[Path](), Lock()

    def read(self, kind: str, form: Mapping[str, Any], own: Job | None = None) -> Order | FitOrder:
        """The order in a form, if it has all that `kind` needs. `own` is the fit of the visitor's scene."""
        if kind == "fit":
            options = FitOptions.of({name: value for name, value in form.items() if value})
            return FitOrder(tuple(map(self.store.upload, form.get("files") or ())), options)
        scene = self.scenes.file(form.get("scene"), own.results["scene_file"] if own else None)
        order = Order.read({} if kind == "scene" else form, scene, self.store.upload)
        clears = kind == "select" and "clicks" in form  # the page shows an empty selection as the plain picture
        if kind not in ("scene", "save") and "select" in form and not (order.selection or clears):
            raise InputError('Say what to select, such as "the flower", or click on it.')
        if kind not in ("scene", "select") and not (order.style or (order.rest and kind != "save")):
            raise InputError("Describe a style, or give an image of one.")
        return replace(order, in_code=self.scenes.in_code(form["scene"]))

    def start(self, kind: str, order: Order | FitOrder, idle: bool = False) -> Job:
        works: dict[str, Callable[[Job], None]] = {
            "scene": self._scene,
            "select": self._select,
            "stylize": self._stylize,
            "video": partial(self._stylize, draft=False),
            "save": lambda job: self.quick.run(job, self._save, job),
            "fit": lambda job: (self.quick if job.order.is_scene else self.fitting).run(job, fit, self.model, job),
        }
        job = Job(self.store.folder(), order, idle)
        job.files.update(order.files)
        with self._lock:
            self._jobs.add(job)
        return job.start(self._showcase if idle else works.get(kind, partial(self._download, kind=kind)))

    def sweep(self) -> None:
        with self._lock:
            in_use = self._lasting.union(*(job.files for job in self._jobs))
        self.store.sweep(in_use)

    def stop(self) -> None:
        with self._lock:
            jobs, deadline = list(self._jobs), time.monotonic() + STOP_WITHIN
        for job in jobs:
            job.cancel()
        for job in jobs:
            job.done.wait(deadline - time.monotonic())

    def _scene(self, job: Job) -> None:
        job.show(plain=self._film(job, self._shared(job, "plain") / "original.jpg"))

    def _select(self, job: Job) -> None:
        def outline() -> None:
            scene, path = job.order.scene, job.folder / "selection.jpg"
            [frame], selection = self.model.render(scene, frames=1), job.order.selection
            if selection and self._is_own(job) and (opened := self.model.open(scene)).regions is None:
                add_regions(scene, scene, build_regions(opened, self.model.painter.clip))  # and not in a lasting cache
            frame = highlight(frame, self.model.mask(scene, selection, frames=1)[0]) if selection else frame
            job.show(selection=write_frames(path, [frame])[0])

        shipped = job.order.in_code[1] in self.model.scenes  # another scene may have to find its regions first
        (self.quick if shipped else self.slow).run(job, outline)

    def _stylize(self, job: Job, draft: bool = True) -> None:
        """A still, the instant video if a `draft` is wanted, the refined one, and the original, which is slowest."""
        order, original = job.order, self._shared(job, "plain", changed(job.order.cameras)) / "original.mp4"

        def sketch(instant: Painting) -> None:
            job.show(still=self._film(job, job.folder / "stylized.jpg", instant))
            job.show(video=self._film(job, job.folder / "stylized.mp4", instant) if draft else None)

        still = self._film(job, original.with_suffix(".jpg"))
        job.show(original_still=still, original_video=original if original.exists() else None, snippet=order.snippet())
        painting, refined = self._painting(job, sketch)
        folder = self._shared(job, order.look, changed(order.brush), changed(order.cameras)) if refined else job.folder
        still, video = (self._film(job, folder / f"stylized.{suffix}", painting) for suffix in ("jpg", "mp4"))
        job.show(still=still, video=video, refining=None, refined=refined)
        job.show(original_video=self._film(job, original, slow=True))

    def _showcase(self, job: Job) -> None:
        while not job.cancelled:
            with suppress(Cancelled, Busy):  # it gave way, and tries again
                return self._stylize(job)
            job.show(refining=None)
            time.sleep(1)

    def _download(self, job: Job, kind: str) -> None:
        (painting, _), path = self._painting(job, lambda instant: None), job.folder / f"stylized{kind}"
        if kind == "hd":
            path = self._film(job, job.folder / "stylized-hd.mp4", painting, slow=True, size=HD)
        else:
            self.slow.run(job, self.model.export, job.order.scene, path, painting)
        job.show(file=path)

    def _save(self, job: Job) -> None:
        style, brush = job.order.style.make(self.model), job.order.brush
        (replace(style, own_colours=1.0) if brush.keep_colours else style).save(job.folder / "style.safetensors")
        if lost := [f"{name} to {value}" for name, value in changed(brush).items() if name in UNSAVED]:
            settings = " and ".join(lost).replace("_", " ")
            job.notices.append(f"A style file does not hold the brush's settings. After loading it, set {settings}.")
        job.show(file=job.folder / "style.safetensors")

    def _painting(self, job: Job, sketch: Callable[[Painting], None]) -> tuple[Painting, bool]:
        """The best that is wanted and can be had, and whether it is refined. That is done once for all who ask."""
        order, target = job.order, self._shared(job, job.order.look) / "painting.safetensors"
        if order.selection:
            self._select(job)
        if not (order.refine and target.exists()):
            sketch(instant := self.quick.run(job, partial(paint, self.model, order, refine=False)))
            if not order.refine:
                return instant, False
            try:
                self._refine(job, target)
            except Busy as error:
                job.notices.append(f"This is the instant look. {error}")
                return instant, False
            job.notices[:] = [notice for notice in job.notices if "Refining will" not in notice]
        return replace(Painting.load(target), strength=order.brush.strength), True

    def _refine(self, job: Job, target: Path) -> None:
        if self.zero and (self._is_own(job) or job.order.look not in self._examples):
            try:
                return self.gpu.run(job, self.zero.refine, job, target)
            except gr.Error as error:
                reason = f"No GPU could refine it: {str(error.message).strip().rstrip('.')}."
            if not self.refining.free:
                raise Busy(f"{reason} The CPU is refining for someone else, so try again in a minute.")
            job.notices.append(f"{reason} The CPU refines it instead, which takes longer.")
        self.refining.run(job, refine, self.model, job, target)

    def _film(self, job: Job, path: Path, painting: Painting | None = None, slow: bool = False, **options: Any) -> Path:
        """A video, or for a .jpg its first frame, unless it has been made before."""
        cameras = replace(job.order.cameras, **options, **{"frames": 1} if path.suffix == ".jpg" else {})

        def write() -> None:
            if not path.exists():
                write_frames(path, self.model.stream(job.order.scene, painting, **changed(cameras)))

        if not path.exists():
            (self.slow if slow or cameras.frames * cameras.size**2 > LARGE else self.quick).run(job, write)
        return path

    def _shared(self, job: Job, what: object, *options: dict[str, Any]) -> Path:
        """The folder for something of this scene. The gallery's originals and examples, as they come, are kept."""
        folder = self.store.folder(job.order.scene, what, *options)
        with self._lock:
            job.files.add(folder)
            as_they_come = all(each.keys() <= {"refine"} for each in options)
            if as_they_come and not self._is_own(job) and (what == "plain" or what in self._examples):
                self._lasting.add(folder)
        return folder

    def _is_own(self, job: Job) -> bool:
        return job.order.scene.is_relative_to(self.store.root)
