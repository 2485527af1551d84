"""The public API."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import numpy as np
import torch

from .cache import Cache
from .camera import OPENGL_AXES, STANDARD_SIDE
from .device import usable_device
from .errors import InputError
from .io.files import PathLike, check_output
from .io.hub import Repository
from .io.pictures import Picture
from .options import FitOptions, Quality
from .render.look import Look, Selection
from .render.shot import CameraPath, Shot, Size
from .render.splats import write_splats
from .render.stage import Stage
from .scene.file import Scene
from .style import Painter, Style

if TYPE_CHECKING:
    from .fit.report import Report

CACHE_BYTES = 900 * 2**20
MAX_ARRAY_BYTES = 4 * 2**30  # of what `render` and `mask` return; `stream` has no such limit


class CameraOptions(TypedDict, total=False):
    frames: int  # length of the orbit; 60 by default
    size: Size  # the longer side, or (width, height); 504 by default
    view: str | None  # one frame from the camera of the photo with this name
    path: CameraPath | None  # one frame for each camera-to-world matrix, as in transforms.json; an array or a file


class LookOptions(TypedDict, total=False):
    select: str | None  # the style goes only on what this names
    exclude: str | None  # names something like `select` that is not wanted
    threshold: float  # nudges the selection: -1 takes more, 1 less
    regions: Mapping[str | Selection, Style | None]  # more selections, each with its style; the first wins
    rest: Style | None  # for all that is not selected; None leaves it as photographed
    strength: float  # from 0, the plain render, to 1
    refine: bool  # spend longer, for real brush strokes
    keep_colours: bool  # take the style's strokes, and the scene's colours
    stroke_size: float  # from 0.5 to 3


class RenderOptions(CameraOptions, LookOptions, total=False):
    pass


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

    def render(self, scene: PathLike, style: Style | None = None, **options: Unpack[RenderOptions]) -> np.ndarray:
        """uint8 frames [T, H, W, 3] of a looping orbit. With no style, the plain render."""
        stage, look = self._prepare(scene, style, options)
        return _gather(stage, lambda: stage.frames(look), np.uint8, 3)

    def stream(
        self, scene: PathLike, style: Style | None = None, **options: Unpack[RenderOptions]
    ) -> Iterator[np.ndarray]:
        """The frames of `render`, each made as it is asked for."""
        stage, look = self._prepare(scene, style, options)
        return stage.frames(look)

    def mask(
        self,
        scene: PathLike,
        text: str,
        *,
        exclude: str | None = None,
        threshold: float = 0,
        **options: Unpack[CameraOptions],
    ) -> np.ndarray:
        """float32 [T, H, W] in 0..1: what `text` selects in the frames of `render`. An empty one gives a Notice."""
        _check_names(options, CameraOptions)
        selection, stage = Selection(text, exclude, threshold), self._stage(scene, options)
        return _gather(stage, lambda: stage.masks(selection), np.float32)

    def export(
        self, scene: PathLike, output: PathLike, style: Style | None = None, **options: Unpack[LookOptions]
    ) -> None:
        """Write the stylized scene as a Gaussian-splat PLY."""
        _check_names(options, LookOptions)
        check_output(output, [".ply"], [self.repository.scene_file(scene)])
        write_splats(output, *self._prepare(scene, style, RenderOptions(**options)))

    def orbit(self, scene: PathLike, frames: int = 60) -> np.ndarray:
        """The default orbit as matrices [T, 4, 4] that `path=` takes: a starting point for a path of one's own."""
        cameras = self._stage(scene, {"frames": frames}).shot.cameras
        return np.stack([np.vstack([camera.pose * OPENGL_AXES, [0, 0, 0, 1]]) for camera in cameras])

    def fit(
        self,
        capture: PathLike,
        output: PathLike,
        *,
        quality: Quality = "standard",
        megabytes: float | None = None,
        hold_out: bool = False,
        window: int | None = None,
    ) -> "Report":
        """Make the scene file `output` from a folder, zip or video. Called again after an interruption, it resumes.

        `window`, in pixels, swaps in the paper's selection features, one CLIP embedding a window, for comparison.
        """
        from .fit.pipeline import fit  # rendering starts sooner without it

        return fit(self.painter, Path(capture), Path(output), FitOptions(quality, megabytes, hold_out, window))

    def open(self, scene: PathLike) -> Scene:
        """The scene itself, read from its file on first use."""
        return self._open(scene)[0]

    def _open(self, scene: PathLike) -> tuple[Scene, tuple[object, ...]]:
        path = self.repository.scene_file(scene)
        status = os.stat(path)
        name = path.resolve(), status.st_size, status.st_mtime_ns
        opened = self.cache.get(name, lambda: Scene.load(path))
        if opened.basis_id != self.painter.basis_id:
            raise InputError(
                f"{path} was fitted with other style weights (feature basis {opened.basis_id}, not "
                f"{self.painter.basis_id}). Load those weights, or fit the scene again."
            )
        return opened, name

    def _stage(self, scene: PathLike, options: CameraOptions) -> Stage:
        opened, name = self._open(scene)
        get: Callable[..., Any] = options.get
        shot = Shot.plan(opened, get("frames", 60), get("size", STANDARD_SIDE), get("view"), get("path"))
        return Stage(opened, shot, self.painter, self.cache, name)

    def _prepare(self, scene: PathLike, style: Style | None, options: RenderOptions) -> tuple[Stage, Look]:
        _check_names(options, RenderOptions)
        get: Callable[..., Any] = options.get
        regions = [(Selection(key) if isinstance(key, str) else key, own) for key, own in get("regions", {}).items()]
        rest, select = get("rest"), get("select")
        if select is not None:
            regions.insert(0, (Selection(select, get("exclude"), get("threshold", 0)), style))
        elif get("exclude") or get("threshold") or (rest is not None and not regions):
            raise InputError("Rest, exclude and threshold need a selection. Say what to select.")
        elif rest is not None and style is not None:
            raise InputError("With regions, give the style of everything else as either the style or rest, not both.")
        else:
            rest = rest or style
        controls = get("strength", 1), get("refine", False), get("keep_colours", False), get("stroke_size", 1)
        look = Look(tuple(regions), rest, *controls)
        return self._stage(scene, options), look


def _check_names(options: Mapping[str, object], known: type) -> None:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"Unknown option {min(unknown)!r}. The options are {', '.join(known.__annotations__)}.")


def _gather(stage: Stage, make: Callable[[], Iterator[np.ndarray]], dtype: type, *channels: int) -> np.ndarray:
    first = stage.shot.cameras[0]
    frame = np.dtype((dtype, (first.height, first.width, *channels)))
    if frame.itemsize * len(stage.shot.cameras) > MAX_ARRAY_BYTES:
        raise InputError(f"These frames would take over {MAX_ARRAY_BYTES >> 30} GB. Ask for fewer, or use `stream`.")
    return np.fromiter(make(), frame, len(stage.shot.cameras))
