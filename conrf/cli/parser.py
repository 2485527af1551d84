"""The `conrf` command's arguments and exit codes. Nothing heavy is imported before they have been read."""

import argparse
import gc
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..errors import InputError, noticing
from ..options import EFFORTS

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
    gc.set_threshold(200_000)  # importing torch and numba makes many objects and little garbage
    status = main()
    if "triton" not in sys.modules:  # which would report its frozen objects as leaks
        gc.freeze()  # spares the interpreter a last search through them
    sys.exit(status)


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
    _scene(render, ".mp4, .gif, .webp, or .png or .jpg for a still or numbered frames")
    _look(render)
    _cameras(render)

    mask = command("mask", "show what a phrase selects")
    _scene(mask, "in any of render's formats")
    mask.add_argument("select", metavar="TEXT", help='what to select, such as "the flower"')
    mask.add_argument("--matte", action="store_true", help="write white on black, without the scene")
    _selection(mask)
    _cameras(mask)

    export = command("export", "write a stylized scene as Gaussian splats")
    _scene(export, "a .ply")
    _look(export)

    add = command("fit", "make a scene from photos or a video").add_argument
    add("capture", help="a folder, a zip or a video")
    add("-o", "--output", metavar="FILE", help="a .safetensors (default: named after the capture)")
    add("--quality", choices=list(EFFORTS), default="standard", help="how long to work (default: standard)")
    add("--hold-out", action="store_true", help="never train on the photos that are scored")
    add("--megabytes", type=float, metavar="N", help="the largest size of the file (default: set by the quality)")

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
    parser.add_argument("scene", help="flower, fern, horns, chair, fruit, a scene file, or owner/repo/name on the Hub")
    parser.add_argument("-o", "--output", metavar="FILE", help=f"{formats} (default: named after what it shows)")


def _look(parser: Parser) -> None:
    add = _style(parser, "style", "").add_argument
    add(
        "--via",
        choices=["vgg", "clip"],
        default="vgg",
        help="an image's own strokes (vgg), or those of its kind (clip)",
    )
    add("--save-style", metavar="FILE", help="also save the style, mixed if it is a mix")
    add("--strength", type=float, default=1, metavar="X", help="from 0, the plain render, to 1 (default)")
    add("--refine", action="store_true", help="spend longer, for real brush strokes")
    add("--keep-colours", "--keep-colors", action="store_true", help="the style's strokes, in the scene's colours")
    add("--stroke-size", type=float, default=1, metavar="X", help="from 0.5 to 3 (default: 1)")
    add = _style(parser, "a second style to mix in", "mix-").add_argument
    add("--mix-amount", type=float, default=0.5, metavar="X", help="its share, from 0 to 1 (default: 0.5)")
    local = parser.add_argument_group("selection")
    local.add_argument("--select", metavar="TEXT", help='style only what this names, such as "the flower"')
    _selection(local)
    _style(parser, "a style for all that is not selected (default: as photographed)", "rest-")


def _style(parser: Parser, title: str, prefix: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group(title)
    group.add_argument(f"--{prefix}text", metavar="TEXT", help="described in words")
    group.add_argument(f"--{prefix}image", metavar="FILE", help="shown by a picture")
    group.add_argument(f"--{prefix}style", metavar="FILE", help="saved by --save-style")
    return group


def _selection(group: argparse._ActionsContainer) -> None:
    group.add_argument("--exclude", metavar="TEXT", help="something similar that is not wanted")
    group.add_argument("--threshold", type=float, default=0, metavar="X", help="-1 selects more, 1 less (default: 0)")


def _cameras(parser: Parser) -> None:
    add = parser.add_argument_group("cameras").add_argument
    add("--frames", type=int, metavar="N", help="the length of the orbit (default: 60)")
    add("--size", type=_size, help="the longer side, or WIDTHxHEIGHT (default: 504)")
    add("--view", metavar="PHOTO", help="one frame, from the camera of the capture's photo with this name")
    add("--path", metavar="FILE", help="cameras of your own, laid out as in transforms.json")
    add("--fps", type=float, default=30, metavar="N", help="frames per second (default: 30)")


def _size(text: str) -> int | tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,9})(?:[xX,\u00d7](\d{1,9}))?", text.strip())):
        raise argparse.ArgumentTypeError(f"give a size such as 504 or 1280x720, not {text!r}")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _tell(sentence: str) -> None:
    print(f"conrf: {sentence}", file=sys.stderr)
