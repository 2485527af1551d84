"""What each `conrf` command does. Each checks what it can before it loads the model."""

import os
import re
import warnings
from argparse import Namespace
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError, Notice
from ..highlight import highlight
from ..io.files import check_output
from ..recipe import Recipe
from ..video import check_frames_output, write_frames

if TYPE_CHECKING:
    from ..model import ConRF

CONTROLS = ("select", "exclude", "threshold", "strength", "refine", "keep_colours", "stroke_size")


def render(args: Namespace) -> None:
    output = _frames_output(args, _style_label(args))
    model, look = _model_and_look(args, output)
    _write(output, model.stream(args.scene, **look, **_cameras(args)), args.fps)


def mask(args: Namespace) -> None:
    output, cameras = _frames_output(args, f"mask {args.select}"), _cameras(args)
    model = _model(args)
    masks = model.mask(args.scene, args.select, exclude=args.exclude, threshold=args.threshold, **cameras)
    if args.matte:
        _write(output, ((255 * mask).round().astype(np.uint8)[..., None].repeat(3, 2) for mask in masks), args.fps)
    else:
        _write(output, map(highlight, model.stream(args.scene, **cameras), masks), args.fps)


def export(args: Namespace) -> None:
    output = Path(args.output or _unused(f"{Path(args.scene).stem} {_style_label(args)}", ".ply"))
    check_output(output, [".ply"])
    model, look = _model_and_look(args, output)
    model.export(args.scene, output, **look)
    print(output)


def fit(args: Namespace) -> None:
    output = Path(args.output or _unused(Path(os.path.abspath(args.capture)).stem, ".safetensors"))
    check_output(output, [".safetensors"], kind="scene")
    print(
        _model(args).fit(args.capture, output, quality=args.quality, megabytes=args.megabytes, hold_out=args.hold_out)
    )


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


def _model_and_look(args: Namespace, output: Path) -> tuple["ConRF", dict[str, Any]]:
    second = Recipe(args.mix_text, args.mix_image, args.mix_style, args.via)
    style = Recipe(args.text, args.image, args.style, args.via, second, args.mix_amount)
    rest = Recipe(args.rest_text, args.rest_image, args.rest_style, args.via)
    if not style and (args.save_style or (args.select is not None and not rest)):
        raise InputError(f"{'--save-style' if args.save_style else '--select'} needs a style. Give --text or --image.")
    if args.save_style:
        check_output(Path(args.save_style), [".safetensors"], kind="style")
    inputs = {os.path.realpath(path) for path in (args.scene, style.image, second.image, rest.image) if path}
    if clash := next((path for path in (output, args.save_style) if path and os.path.realpath(path) in inputs), None):
        raise InputError(f"{clash} is also an input, and would be lost. Give the output another name.")
    model = _model(args)
    model.repository.scene_file(args.scene)  # a misspelt scene is found before CLIP is downloaded
    look = {name: getattr(args, name) for name in CONTROLS}
    look.update(style=style.make(model), rest=rest.make(model))
    if args.save_style:
        look["style"].save(args.save_style)
    if not style and not rest:
        warnings.warn("With no style, the scene is left as photographed. Give --text or --image.", Notice, stacklevel=1)
    return model, look


def _cameras(args: Namespace) -> dict[str, Any]:
    return {name: value for name in ("frames", "size", "view", "path") if (value := getattr(args, name)) is not None}


def _frames_output(args: Namespace, label: str) -> Path:
    suffix = ".png" if args.view is not None or args.frames == 1 else ".mp4"
    output = Path(args.output or _unused(f"{Path(args.scene).stem} {label}", suffix))
    check_frames_output(output, args.fps)
    return output


def _style_label(args: Namespace) -> str:
    return args.text or Path(args.image or args.style or "").stem


def _unused(words: str, suffix: str) -> Path:
    """A file name in the current folder, made of `words`, that is not taken."""
    stem = "-".join(re.findall(r"\w+", words.lower()))[:50].strip("-") or "scene"
    names = (Path(f"{stem}{number}{suffix}") for number in chain([""], (f"-{n}" for n in count(2))))
    return next(name for name in names if not name.exists())


def _write(output: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    first, *others = write_frames(output, frames, fps)
    print(f"{first} ... {others[-1].name}" if others else first)
