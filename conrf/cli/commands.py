"""What each `conrf` command does. Each checks what it can before it loads the model."""

import os
import re
import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError, Notice
from ..highlight import highlight
from ..io.files import check_output
from ..options import (
    EXPORT_SUFFIXES,
    TRANSPARENT,
    CameraOptions,
    ExportOptions,
    FitOptions,
    FrameOptions,
    PaintOptions,
    SelectOptions,
)
from ..progress import listening
from ..recipe import Recipe
from ..video import check_frames_output, write_frames

if TYPE_CHECKING:
    from ..model import ConRF
    from ..scene.selection.value import Selection

STYLE_FLAGS = ("", "mix_", "rest_", "to_")  # each goes before text, image and style
INPUTS = ("scene", "path", "mask", "painting", *(flag + kind for flag in STYLE_FLAGS for kind in ("image", "style")))


def render(args: Namespace) -> None:
    options = FrameOptions.among(vars(args)) | CameraOptions.among(vars(args))
    output = _frames_output(args, _style_label(args), FrameOptions.of(options).background == TRANSPARENT)
    model, look = _model_and_look(args)
    _write(output, model.stream(args.scene, **look, **options), args.fps)


def mask(args: Namespace) -> None:
    output, cameras = _frames_output(args, f"mask {args.select or ''}"), CameraOptions.among(vars(args))
    options = SelectOptions.among(vars(args)) | {"select": _selection(args) or ""}
    model = _model(args)
    masks = model.stream_mask(args.scene, options.pop("select"), **options, **cameras)
    if args.matte:
        _write(output, ((255 * mask).round().astype(np.uint8)[..., None].repeat(3, 2) for mask in masks), args.fps)
    else:
        _write(output, map(highlight, model.stream(args.scene, **cameras), masks), args.fps)


def export(args: Namespace) -> None:
    output = Path(args.output or _unused(f"{Path(args.scene).stem} {_style_label(args)}", ".ply"))
    check_output(output, EXPORT_SUFFIXES, [*_inputs(args), args.onto])
    model, look = _model_and_look(args)
    model.export(args.scene, output, **look, **ExportOptions.among(vars(args)))
    print(output)


def fit(args: Namespace) -> None:
    output = Path(args.output or _unused(Path(os.path.abspath(args.capture)).stem, ".safetensors"))
    check_output(output, [".safetensors"], kind="scene")
    print(_model(args).fit(args.capture, output, **FitOptions.among(vars(args))))


def app(args: Namespace) -> None:
    from ..app import launch

    launch(args.weights, args.scenes, device=args.device, host=args.host, port=args.port, fit=args.fit)


def publish(args: Namespace) -> None:
    from .publish import publish

    space = None if args.no_space else args.space or args.repo
    options = {"space": space, "weights": args.weights, "private": args.private, "dry_run": args.dry_run}
    print(*publish(args.repo, args.scenes, **options), sep="\n")


def evaluate(args: Namespace) -> None:
    from .evaluate import evaluate

    masks, capture = (Path(folder) if folder else None for folder in (args.masks, args.capture))
    images = [Path(image) for image in args.image]
    print(evaluate(_model(args), args.what, args.scenes, masks=masks, capture=capture, images=images, texts=args.text))


def train(args: Namespace) -> None:
    from ..device import usable_device
    from ..train.networks import TrainConfig, train

    settings = vars(TrainConfig(seed=args.seed)).copy()
    for name, _, value in (setting.partition("=") for setting in args.set):
        if name not in settings:
            raise InputError(f"There is no training setting {name!r}. They are {', '.join(settings)}.")
        try:
            settings[name] = type(settings[name])(value)
        except ValueError as error:
            raise InputError(f"The setting {name} takes a number such as {settings[name]}, not {value!r}.") from error
    basis, device = Path(args.basis_from) if args.basis_from else None, usable_device(args.device)
    train(Path(args.images), Path(args.output), TrainConfig(**settings), basis_from=basis, device=device)
    print(args.output)


def _model(args: Namespace) -> "ConRF":
    from ..model import ConRF

    return ConRF.from_pretrained(args.weights, device=args.device)


def _model_and_look(args: Namespace) -> tuple["ConRF", dict[str, Any]]:
    """The model, and the arguments that say how to paint. Styles and paintings are saved on the way."""
    given = vars(args).get
    first, second, rest, later = (
        Recipe(given(f"{flag}text"), given(f"{flag}image"), given(f"{flag}style"), args.via) for flag in STYLE_FLAGS
    )
    style = replace(first, other=second, amount=args.mix_amount)
    look = PaintOptions.among(vars(args)) | SelectOptions.among(vars(args))
    look["select"] = _selection(args)
    _check_look(args, style, bool(rest or later or given("background") or vars(args).get("alone")), look)
    model = _model(args)
    with _preparing(model, args, bool(style or rest)):
        look.update(style=style.make(model), rest=rest.make(model))
    if args.save_style:
        look["style"].save(args.save_style)
    if args.painting:
        from ..render.painting import Painting

        look["style"] = Painting.load(args.painting)
    elif args.save_painting:
        painting = model.paint(args.scene, **look)
        painting.save(args.save_painting)
        look = (look if later else {}) | {"style": painting}
    elif not (style or rest or later or look["select"]):
        warnings.warn("With no style, the scene is left as photographed. Give --text or --image.", Notice, stacklevel=1)
    return model, look | ({"dissolve_to": later.make(model)} if later else {})


def _check_look(args: Namespace, style: Recipe, has_other_use: bool, look: dict[str, Any]) -> None:
    PaintOptions.of(look)
    if args.painting and (style or args.save_painting):
        raise InputError("A painting is finished. Give either --painting, or a style to paint with.")
    if not style and (args.save_style or (look["select"] is not None and not has_other_use and not args.painting)):
        needy = "--save-style" if args.save_style else "A selection"
        raise InputError(f"{needy} needs a style. Give --text or --image.")
    saved = {kind: path for kind in ("style", "painting") if (path := vars(args)[f"save_{kind}"])}
    if len(set(map(os.path.realpath, saved.values()))) < len(saved):
        raise InputError("Give the style and the painting different names.")
    for kind, path in saved.items():
        check_output(path, [".safetensors"], _inputs(args), kind=kind)


@contextmanager
def _preparing(model: "ConRF", args: Namespace, wanted: bool) -> Iterator[None]:
    """Trace the scene in the background, since importing an encoder for the style keeps only one core busy."""
    stage, done = model.stage(args.scene), Event()
    shot = stage.shot(CameraOptions.of(vars(args)))  # a wrong scene or path is found before CLIP is downloaded

    def prepare() -> None:
        with listening(lambda *_: None):
            for camera in shot.cameras if args.command == "render" else ():
                if wanted and not done.is_set():
                    stage.taps(camera)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(prepare)
        try:
            yield
        finally:
            done.set()


def _selection(args: Namespace) -> "str | Selection | None":
    if not (args.clicks or args.mask):
        if args.on:
            raise InputError("--on says where --click and --mask lie. Give one of them.")
        return args.select
    from ..scene.selection.value import Selection

    return Selection(args.select, clicks=tuple(args.clicks), view=args.on, mask=args.mask)


def _inputs(args: Namespace) -> list[str | None]:
    return [vars(args).get(name) for name in INPUTS]


def _frames_output(args: Namespace, label: str, alpha: bool = False) -> Path:
    still = args.view is not None or (args.frames == 1 and args.path is None)
    suffix = ".png" if still else ".mov" if alpha else ".mp4"
    output = Path(args.output or _unused(f"{Path(args.scene).stem} {label}", suffix))
    check_frames_output(output, args.fps, inputs=_inputs(args), alpha=alpha, still=still)
    return output


def _style_label(args: Namespace) -> str:
    return args.text or Path(args.image or args.style or args.painting or "").stem


def _unused(words: str, suffix: str) -> Path:
    """A file name in the current folder, made of `words`, that is not taken."""
    stem = "-".join(re.findall(r"\w+", words.lower()))[:50].strip("-") or "scene"
    names = (Path(f"{stem}{number}{suffix}") for number in chain([""], (f"-{n}" for n in count(2))))
    return next(name for name in names if not name.exists())


def _write(output: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    first, *others = write_frames(output, frames, fps)
    print(f"{first} ... {others[-1].name}" if others else first)
