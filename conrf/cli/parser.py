"""The `conrf` command's arguments and exit codes. Nothing heavy is imported before they have been read."""

import argparse
import atexit
import gc
import os
import re
import signal
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from ..errors import InputError, noticing
from ..options import CameraOptions, ExportOptions, FitOptions, FrameOptions, Options, PaintOptions, SelectOptions
from ..recipe import Recipe

EXAMPLES = """examples:
  conrf render flower --text "fire" -o fire.mp4
  conrf render flower --image wave.jpg --select "the flower" --refine
  conrf fit my-photos/ -o mine.safetensors
  conrf app

`conrf COMMAND --help` lists a command's options."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def run() -> NoReturn:
    """The whole process."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial files are removed
    gc.set_threshold(2_000_000)  # importing torch and its kin makes many objects and little garbage
    sys.setswitchinterval(2e-4)  # so that an import does not hold up the threads that trace the scene meanwhile
    status = main()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)  # taking those objects apart would add a second


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with noticing(_tell):
            arguments = make_parser().parse_args(argv)
            from . import commands

            getattr(commands, arguments.command)(arguments)
    except InputError as error:
        _tell(str(error))
        return 2
    except KeyboardInterrupt:
        _tell("Interrupted.")
        return 130
    return 0


def make_parser() -> Parser:
    parser = Parser(
        prog="conrf",
        description="Restyle a captured 3D scene from a sentence or a picture.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", title="commands")

    def command(name: str, summary: str, weights: bool = True, device: bool = True) -> Parser:
        own = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        group = own.add_argument_group("model")
        if weights:
            group.add_argument(
                "--weights", metavar="SOURCE", help="a folder or a Hub id (default: the shipped weights)"
            )
        if device:
            group.add_argument("--device", help="cpu, cuda, ... (default: a GPU if there is one)")
        return own

    render = command("render", "render a stylized orbit of a scene")
    _scene(render, ".mp4, .mov, .webm, .gif, .webp, or .png or .jpg for a still or numbered frames")
    _look(render)
    _style(render, "a style to dissolve to during the clip", "to-")
    _add_options(render.add_argument_group("frames"), FrameOptions, dissolve=_pair)
    _cameras(render)

    mask = command("mask", "show what a phrase or a click selects")
    _scene(mask, "in any of render's formats")
    mask.add_argument("select", nargs="?", metavar="TEXT", help='what to select, such as "the flower"')
    mask.add_argument("--matte", action="store_true", help="write white on black, without the scene")
    _selection(mask, skip="select")
    _cameras(mask)

    export = command("export", "write a stylized scene as Gaussian splats")
    _scene(export, ".ply, .spz, or .html for a page that shows them")
    _look(export)
    _add_options(export.add_argument_group("splats"), ExportOptions)

    fit = command("fit", "make a scene from photos, a video or Gaussian splats")
    fit.add_argument("capture", help="a folder, a zip, a video, or splats as .ply, .spz or .sog")
    fit._negative_number_matcher = re.compile(r"-[xyz]$|-\d")  # so that `--up -z` is not taken for two flags
    fit.add_argument("-o", "--output", metavar="FILE", help="a .safetensors (default: named after the capture)")
    _add_options(fit, FitOptions)

    add = command("app", "open the web app").add_argument
    add("scenes", nargs="*", metavar="SCENE", help="more scenes for the gallery: files, or owner/repo/name")
    add("--host", help="the address to listen on (default: 127.0.0.1, this computer only)")
    add("--port", type=int, help="default: the first free one from 7860")
    add("--fit", action=argparse.BooleanOptionalAction, help="let visitors fit captures (default: except on a Space)")

    add = command("publish", "upload a model repo and a Space to the Hugging Face Hub", device=False).add_argument
    add("repo", metavar="OWNER/REPO", help="the model repo")
    add("scenes", nargs="*", metavar="SCENE", help="names or scene files (default: those that come with the weights)")
    add("--space", metavar="OWNER/NAME", help="the Space (default: the model repo's id)")
    add("--no-space", action="store_true", help="upload only the model repo")
    add("--private", action="store_true", help="create the repos as private")
    add("--dry-run", metavar="DIR", help="write DIR/model and DIR/space, and upload nothing")

    add = command("evaluate", "measure the figures that the docs publish").add_argument
    add("what", choices=["consistency", "psnr", "selection"])
    add("scenes", nargs="*", metavar="SCENE", help="names or scene files")
    add("--masks", metavar="DIR", help="for selection: the true masks")
    add("--capture", metavar="DIR", help="for psnr: the scene's photos")
    add("--image", nargs="+", action="extend", default=[], metavar="FILE", help="for consistency: style images")
    add("--text", nargs="+", action="extend", default=[], help="for consistency: style texts")

    add = command("train", "train the decoder and the mapper", weights=False).add_argument
    add("images", help="a folder of paintings, textures and photos")
    add("-o", "--output", required=True, metavar="DIR", help="the folder for the new weights")
    add("--seed", type=int, default=0, metavar="N")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="any setting of config.json; may be repeated")
    add("--basis-from", metavar="DIR", help="keep the feature basis of these weights, so that their scenes still work")
    return parser


def _scene(parser: Parser, formats: str) -> None:
    parser.add_argument("scene", help="a shipped scene such as flower, a scene file, or owner/repo/name on the Hub")
    parser.add_argument("-o", "--output", metavar="FILE", help=f"{formats} (default: named after what it shows)")


def _add_options(group: argparse._ActionsContainer, options: type[Options], skip: str = "", **parsers: Any) -> None:
    """A flag for each of `options`. One that is not given stays None, so that the API applies the default."""
    for name, (default, text, kind, between, choices, metavar) in options.described().items():
        flags = dict.fromkeys(f"--{spelling}".replace("_", "-") for spelling in (name, name.replace("colour", "color")))
        notes = [f"{between[0]} to {between[1]}"] if between else []
        notes += [f"default: {default}"] if default is not None else []
        if kind is bool:
            group.add_argument(*flags, action="store_true", default=None, help=text)
        elif name != skip:
            text = f"{text} ({'; '.join(notes)})" if notes else text
            metavar = metavar or {int: "N", float: "X"}.get(kind)
            group.add_argument(*flags, type=parsers.get(name, kind), choices=choices, metavar=metavar, help=text)


def _look(parser: Parser) -> None:
    group = _style(parser, "style", "")
    add = group.add_argument
    add("--painting", metavar="FILE", help="saved by --save-painting, in place of a style")
    add("--via", choices=["vgg", "clip"], default="vgg", help="an image's own strokes, or those of its kind (clip)")
    add("--save-style", metavar="FILE", help="also save the style, mixed if it is a mix")
    add("--save-painting", metavar="FILE", help="also save the painted scene, so that it is refined only once")
    _add_options(group, PaintOptions)
    add = _style(parser, "a second style to mix in", "mix-").add_argument
    add("--mix-amount", type=float, default=Recipe.amount, metavar="X", help="its share (0 to 1; default: %(default)s)")
    _selection(parser)
    _style(parser, "a style for all that is not selected (default: as photographed)", "rest-")


def _style(parser: Parser, title: str, prefix: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group(title)
    group.add_argument(f"--{prefix}text", metavar="TEXT", help="described in words")
    group.add_argument(f"--{prefix}image", metavar="FILE", help="shown by a picture")
    group.add_argument(f"--{prefix}style", metavar="FILE", help="saved by --save-style")
    return group


def _selection(parser: Parser, skip: str = "") -> None:
    group = parser.add_argument_group("selection")
    _add_options(group, SelectOptions, skip)
    click = partial(group.add_argument, dest="clicks", action="append", default=[], metavar="X,Y")
    click("--click", type=lambda text: (*_pair(text), True), help="add the thing here, in 0..1 from the top left")
    click("--click-away", type=lambda text: (*_pair(text), False), help="take away the thing here")
    group.add_argument("--mask", metavar="FILE", help="a picture of what to select, white on black")
    group.add_argument("--on", metavar="PHOTO", help="the photo that these lie on (default: the orbit's first frame)")


def _cameras(parser: Parser) -> None:
    group = parser.add_argument_group("cameras")
    _add_options(group, CameraOptions, size=_size)
    group.add_argument("--fps", type=float, default=30, metavar="N", help="frames per second (default: 30)")


def _pair(text: str) -> tuple[float, float]:
    try:
        first, second = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give two numbers such as 0.4,0.6, not {text!r}") from None
    return first, second


def _size(text: str) -> int | tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,9})(?:[xX,\u00d7](\d{1,9}))?", text.strip())):
        raise argparse.ArgumentTypeError(f"give a size such as 504 or 1280x720, not {text!r}")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _tell(sentence: str) -> None:
    print(f"conrf: {sentence}", file=sys.stderr)
