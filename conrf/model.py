"""The public API. Its options are defined in options.py."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch

from .camera import OPENGL_AXES
from .device import usable_device
from .errors import InputError
from .io.files import PathLike, check_output
from .io.hub import Repository
from .io.pictures import Picture
from .options import (
    EXPORT_SUFFIXES,
    TRANSPARENT,
    CameraOptions,
    ExportOptions,
    FitOptions,
    FrameOptions,
    Options,
    PaintOptions,
    SelectOptions,
)
from .render.cache import Cache
from .render.frames import frames, masks
from .render.look import PLACEMENT, Look, as_selection
from .render.paint import Watch, paint
from .render.painting import Painting
from .render.shot import Shot
from .render.stage import Stage
from .scene.file import Scene
from .scene.selection.value import Selection
from .style import Painter, Style

if TYPE_CHECKING:
    from .fit.report import Report

CACHE_BYTES = 1400 * 2**20
MAX_ARRAY_BYTES = 4 * 2**30  # of what `render` and `mask` return; their streams have no such limit
LOOK = PaintOptions, SelectOptions, *PLACEMENT

Paint = Style | Painting | None  # None is the scene as photographed


class ConRF:
    """Zero-shot stylization. A `scene` is a name from `scenes`, a scene file, or "owner/repo/name" on the Hub."""

    def __init__(self, repository: Repository, painter: Painter, cache_bytes: int = CACHE_BYTES) -> None:
        self.repository, self.painter, self.cache = repository, painter, Cache(cache_bytes)

    @classmethod
    def from_pretrained(
        cls, source: PathLike | None = None, *, device: str | torch.device | None = None, cache_bytes: int = CACHE_BYTES
    ) -> "ConRF":
        """The shipped weights, or those in a folder or a Hub model repo. By default a GPU is used if there is one."""
        repository = Repository.open(source)
        return cls(repository, Painter.load(repository.weights, usable_device(device)), cache_bytes)

    @property
    def device(self) -> torch.device:
        return self.painter.device

    @property
    def scenes(self) -> list[str]:
        return self.repository.scenes

    def style(
        self, text: str | None = None, image: Picture | None = None, *, via: Literal["vgg", "clip"] = "vgg"
    ) -> Style:
        """From a sentence, or from a picture (a path or a PIL image), which goes through VGG or through CLIP."""
        if text is not None and image is None:
            return self.painter.style_from_text(text)
        if image is not None and text is None:
            return self.painter.style_from_image(image, via)
        raise InputError(f"Give a style as either a text or an image{'' if text is None else ', not both'}.")

    def paint(
        self, scene: PathLike, style: Style | None = None, watch: Watch | None = None, **options: Any
    ) -> Painting:
        """The painted scene, to save or to give in place of a style. Takes `PaintOptions` and `SelectOptions`.

        `watch` is called with the unfinished painting now and then, while it is being refined.
        """
        _check_names(options, *LOOK)
        return paint(self.stage(scene), Look.of(style, options), watch)

    def render(self, scene: PathLike, style: Paint = None, **options: Any) -> np.ndarray:
        """uint8 frames [T, H, W, 3] of a looping orbit. Takes the options of `paint`, of cameras and of frames."""
        shot, make = self._frames(scene, style, options)
        return _gather(shot, make, np.uint8, 4 if options.get("background") == TRANSPARENT else 3)

    def stream(self, scene: PathLike, style: Paint = None, **options: Any) -> Iterator[np.ndarray]:
        """The frames of `render`, each made as it is asked for."""
        return self._frames(scene, style, options)[1]()

    def mask(self, scene: PathLike, text: str | Selection, **options: Any) -> np.ndarray:
        """float32 [T, H, W] in 0..1: what `text` selects in the frames of `render`. An empty one gives a Notice."""
        return _gather(*self._masks(scene, text, options), np.float32)

    def stream_mask(self, scene: PathLike, text: str | Selection, **options: Any) -> Iterator[np.ndarray]:
        """The frames of `mask`, each made as it is asked for."""
        return self._masks(scene, text, options)[1]()

    def export(self, scene: PathLike, output: PathLike, style: Paint = None, **options: Any) -> None:
        """Write Gaussian splats as a .ply, an .spz or an .html page. Takes `ExportOptions` and those of `paint`."""
        from .splats.export import export, own_splats  # rendering starts sooner without it

        _check_names(options, ExportOptions, *LOOK)
        form = ExportOptions.of(options)
        check_output(output, EXPORT_SUFFIXES, [scene, form.onto])
        if form.alone and not _has_subject(style, options):
            raise InputError("Only a selection can be exported alone. Select something, and give the rest no style.")
        onto = None if form.onto is None else own_splats(self.stage(scene), Path(form.onto))
        stage, (painting,) = self._painted(scene, [style], options)
        export(stage, painting, onto, Path(output), form)

    def orbit(self, scene: PathLike, frames: int = CameraOptions.frames, **options: Any) -> np.ndarray:
        """The cameras of `render` as matrices [T, 4, 4] that `path=` takes. Takes `move` and `amount`."""
        _check_names(options, "move", "amount")
        cameras = self.stage(scene).shot(CameraOptions.of(options | {"frames": frames})).cameras
        return np.stack([np.vstack([camera.pose * OPENGL_AXES, [0, 0, 0, 1]]) for camera in cameras])

    def fit(self, capture: PathLike, output: PathLike, **options: Any) -> "Report":
        """Make the scene file `output` from a folder, zip or video. Takes `FitOptions`. Called again, it resumes."""
        from .fit.pipeline import fit  # rendering starts sooner without it

        _check_names(options, FitOptions)
        return fit(self.painter, Path(capture), Path(output), FitOptions.of(options))

    def open(self, scene: PathLike) -> Scene:
        """The scene itself, read from its file on first use."""
        return self.stage(scene).scene

    def stage(self, scene: PathLike) -> Stage:
        """The scene with its key views, for work below this API."""
        path = self.repository.scene_file(scene)

        def read() -> Scene:
            if (opened := Scene.load(path)).basis_id != self.painter.basis_id:
                raise InputError(
                    f"{path} was fitted with other style weights (feature basis {opened.basis_id}, not "
                    f"{self.painter.basis_id}). Load those weights, or fit the scene again."
                )
            return opened

        status = os.stat(path)
        return Stage(read, (path.resolve(), status.st_size, status.st_mtime_ns), self.painter, self.cache)

    def _painted(self, scene: PathLike, paints: list[Paint], options: dict[str, Any]) -> tuple[Stage, list[Painting]]:
        """Each of `paints` as a painting of `scene`, all on the same key views."""
        stage, strength = self.stage(scene), PaintOptions.of(options).strength
        looks = [each if isinstance(each, Painting) else Look.of(each, options) for each in paints]
        given = [each for each in looks if isinstance(each, Painting)]
        if len(given) == len(looks) and (fixed := _given(options, *LOOK) - {"strength"}):
            raise InputError(f"A painting is finished, so {min(fixed)} cannot change it. Paint again from its style.")
        if any(painting.scene_id != stage.scene_id for painting in given):
            raise InputError(f"This painting belongs to another scene than {scene}, or to an earlier fit of it.")
        if len({tuple(camera.key for camera in each.cameras) for each in given if each.cameras}) > 1:
            raise InputError("These paintings have different key views. Paint one of them again.")
        stage = replace(stage, stored_keys=next((each.cameras for each in given if each.cameras), None))
        paintings = [each if isinstance(each, Painting) else paint(stage, each) for each in looks]
        return stage, [replace(p, strength=strength) if options.get("strength") is not None else p for p in paintings]

    def _frames(self, scene: PathLike, style: Paint, options: dict[str, Any]) -> tuple[Shot, Callable[[], Any]]:
        _check_names(options, CameraOptions, FrameOptions, "dissolve_to", *LOOK)
        shot, framing = self.stage(scene).shot(CameraOptions.of(options)), FrameOptions.of(options)
        paints = [style] if options.get("dissolve_to") is None else [style, options["dissolve_to"]]
        if len(paints) == 1 and framing.dissolve != FrameOptions.dissolve:
            raise InputError("A dissolve needs a style to dissolve to.")
        if framing.background and not _has_subject(style, options) and not self.stage(scene).isolated:
            raise InputError("Nothing shows behind this scene. Select something, and give the rest no style.")
        return shot, lambda: frames(*self._painted(scene, paints, options), shot, framing)

    def _masks(self, scene: PathLike, text: str | Selection, options: Mapping[str, Any]) -> tuple[Shot, Callable]:
        _check_names(options, CameraOptions, "exclude", "threshold")
        selection, stage = as_selection(text, SelectOptions.of(options)), self.stage(scene)
        shot = stage.shot(CameraOptions.of(options))
        return shot, lambda: masks(stage, shot, stage.mask(selection))


def _has_subject(style: Paint, options: Mapping[str, Any]) -> bool:
    if isinstance(style, Painting):
        return style.subject is not None
    look = Look.of(style, options)
    return bool(look.regions) and look.rest is None


def _names(groups: tuple[type[Options] | str, ...]) -> list[str]:
    return [name for group in groups for name in ([group] if isinstance(group, str) else group.described())]


def _given(options: Mapping[str, Any], *groups: type[Options] | str) -> set[str]:
    return {name for name in _names(groups) if options.get(name) is not None}


def _check_names(options: Mapping[str, Any], *groups: type[Options] | str) -> None:
    if unknown := options.keys() - _names(groups):
        raise TypeError(f"Unknown option {min(unknown)!r}. The options are {', '.join(_names(groups))}.")


def _gather(shot: Shot, make: Callable[[], Iterator[np.ndarray]], dtype: type, *channels: int) -> np.ndarray:
    frame = np.dtype((dtype, (*shot.cameras[0].size[::-1], *channels)))
    if frame.itemsize * len(shot.cameras) > MAX_ARRAY_BYTES:
        stream = "stream" if channels else "stream_mask"
        raise InputError(f"These frames would take over {MAX_ARRAY_BYTES >> 30} GB. Ask for fewer, or use `{stream}`.")
    return np.fromiter(make(), frame, len(shot.cameras))
