"""What the model does for a visitor. Each job sends its results as they are ready, under the names of the outputs."""

import shutil
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..highlight import highlight
from ..model import ConRF
from ..options import Quality
from ..progress import track
from ..video import write_frames
from .order import CAMERAS, CONTROLS, SELECTION, Order
from .scenes import OwnScene
from .worker import Send


def warm_up(model: ConRF, send: Send, scene: Path) -> None:
    for _ in chain(model.stream(scene, model.style(text="oil paint")), model.stream(scene)):
        pass


def stylize(model: ConRF, send: Send, order: Order) -> None:
    """A still, then the video, then the original's video, which is the slowest the first time."""
    options = _styles(model, order) | order.options
    first: dict[str, Any] = order.only(CAMERAS) | {"frames": 1}
    if "select" in order.options:
        select(model, send, order)
    refined = options.pop("refine", False)
    quick = model.stream(order.scene, **options)
    still = next(quick)
    send(still=_saved(order, "stylized.jpg", still), video=None)
    send(original_still=_saved(order, "original.jpg", model.render(order.scene, **first)[0]), original_video=None)
    frames = model.stream(order.scene, **options, refine=True) if refined else chain([still], quick)
    send(video=write_frames(order.folder / "stylized.mp4", frames)[0])
    send(original_video=_original_video(model, order))


def select(model: ConRF, send: Send, order: Order) -> None:
    selection = order.only(SELECTION)
    mask = model.mask(order.scene, selection.pop("select"), frames=1, **selection)[0]
    send(selection=_saved(order, "selection.jpg", highlight(model.render(order.scene, frames=1)[0], mask)))


def export(model: ConRF, send: Send, order: Order) -> None:
    send(splats=None)  # for a fresh viewer: a second file in the same one stays black
    model.export(order.scene, order.folder / "stylized.ply", **_styles(model, order), **order.only(SELECTION, CONTROLS))
    send(splats=order.folder / "stylized.ply")


def save_style(model: ConRF, send: Send, order: Order) -> None:
    if (style := order.style.make(model)) is None:
        raise InputError("Describe a style, or give an image of one.")
    style.save(order.folder / "style.safetensors")
    send(style_file=order.folder / "style.safetensors")


@dataclass(frozen=True)
class FitOrder:
    uploads: list[Path]
    quality: Quality
    scene: OwnScene


def fit(model: ConRF, send: Send, order: FitOrder) -> None:
    """From a scene file, a zip, a video, or loose files."""
    first, *others = order.uploads
    own = order.scene
    if not others and first.suffix.lower() == ".safetensors":
        model.open(first)
        shutil.copyfile(first, own.file)
        preview, text = write_frames(own.folder / "scene.jpg", model.stream(own.file, frames=1))[0], ""
    else:
        capture = own.folder / "upload"  # Gradio may clear its own copies while the fit runs
        capture.mkdir()
        for upload in track(order.uploads, "Copying"):
            taken = (capture / upload.name).exists()
            shutil.copyfile(upload, capture / (f"{upload.parent.name[:8]}-{upload.name}" if taken else upload.name))
        report = model.fit(capture if others else capture / first.name, own.file, quality=order.quality)
        shutil.rmtree(capture)
        preview, text = report.preview, str(report)
    send(preview=preview, report=text, scene_file=own.file)


def _styles(model: ConRF, order: Order) -> dict[str, Any]:
    return {"style": order.style.make(model), "rest": order.rest.make(model)}


def _saved(order: Order, name: str, frame: np.ndarray) -> Path:
    return write_frames(order.folder / name, [frame])[0]


def _original_video(model: ConRF, order: Order) -> Path:
    path, cameras = order.folder / "original.mp4", order.only(CAMERAS)

    def encode() -> np.ndarray:
        return np.fromfile(write_frames(path, model.stream(order.scene, **cameras))[0], np.uint8)

    model.cache.paintings.get(("original", model.stage(order.scene).name, *cameras.items()), encode).tofile(path)
    return path
