"""Every option, with its default, range and help. The API, the command and the app are all made from these.

Nothing heavy is imported here, so that `conrf --help` is instant.
"""
# ruff: noqa: RUF009  (`option` returns a dataclass field)

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self, get_args

from .errors import InputError, check_range

STANDARD_SIDE = 504  # strokes, voxels and tolerances are measured in pixels of a view with this longer side
MAX_FRAMES = 10_000
MIN_SIDE, MAX_SIDE = 16, 4096
TRANSPARENT = "transparent"
EXPORT_SUFFIXES = (".ply", ".spz", ".html")
SPLAT_SUFFIXES = (".ply", ".spz", ".sog", ".splat", ".ksplat")  # the last two only get advice
AXES = ("x", "-x", "y", "-y", "z", "-z")

Move = Literal["orbit", "swing", "push-in"]
Quality = Literal["draft", "standard", "best"]


@dataclass(frozen=True)
class Effort:
    side: int  # photos are reduced to this longer side
    rays: float  # for a forward-facing scene
    detail: float  # texels for each pixel of a 504-pixel view
    megabytes: float  # of the scene file, at most


EFFORTS: dict[Quality, Effort] = {
    "draft": Effort(336, 6e6, 0.5, 6),
    "standard": Effort(504, 44e6, 1.0, 12),
    "best": Effort(1008, 160e6, 1.35, 40),
}


class Option(NamedTuple):
    default: Any
    help: str
    kind: type = str  # of the value on a command line
    between: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    metavar: str | None = None

    def check(self, name: str, value: Any) -> None:
        if self.between and self.kind is int and not isinstance(value, Integral):
            raise InputError(f"{name.capitalize()} must be a whole number, not {value!r}.")
        if self.between:
            check_range(name, value, *self.between)
        if self.choices and value not in self.choices:
            raise InputError(f"The {name} must be one of {', '.join(self.choices)}, not {value!r}.")


def option(*args: Any, **kwargs: Any) -> Any:
    described = Option(*args, **kwargs)
    return field(default=described.default, metadata={"option": described})


@dataclass(frozen=True)
class Options:
    """A group of options, checked when it is made."""

    def __post_init__(self) -> None:
        for name, described in self.described().items():
            if (value := getattr(self, name)) is not described.default:
                described.check(name, value)

    @classmethod
    def described(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls)}

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `given` that belong to this group, and are not None."""
        return {name: given[name] for name in cls.described() if given.get(name) is not None}

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        return cls(**cls.among(given))


@dataclass(frozen=True)
class PaintOptions(Options):
    strength: float = option(1.0, "how far to go from the plain render to the style", float, (0, 1))
    refine: bool = option(False, "spend longer: real brush strokes from a picture, the thing itself from a text", bool)
    seed: int = option(0, "another number gives another refinement", int, (0, 2**31 - 1))
    strokes: float | None = option(None, "the share of patch strokes, if not the style's own", float, (0, 1))
    stroke_size: float = option(1.0, "how broad the strokes are", float, (0.5, 3))
    keep_colours: bool = option(False, "the style's strokes, in the scene's colours", bool)


@dataclass(frozen=True)
class SelectOptions(Options):
    select: Any = option(None, 'style only what this names, such as "the flower"', metavar="TEXT")
    exclude: str | None = option(None, "something to leave out of the selection", metavar="TEXT")
    threshold: float = option(0.0, "lower selects more, and higher less", float, (-1, 1))


@dataclass(frozen=True)
class CameraOptions(Options):
    frames: int = option(60, "the length of the clip", int, (1, MAX_FRAMES))
    size: Any = option(STANDARD_SIDE, "the longer side, or WIDTHxHEIGHT", metavar="SIZE")
    move: Move = option("orbit", "how the camera moves", choices=get_args(Move))
    amount: float = option(1.0, "how far it moves", float, (0, 2))
    fov: float | None = option(None, "the vertical field of view in degrees, if not the photos' own", float, (5, 120))
    view: str | None = option(None, "one frame, from the camera of the capture's photo with this name", metavar="PHOTO")
    path: Any = option(None, "cameras of your own: a transforms.json, or a path from nerfstudio", metavar="FILE")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.sides) not in (1, 2):
            raise InputError(f"Size must be the longer side or (width, height), not {self.size!r}.")
        for side in self.sides:
            Option(None, "", int, (MIN_SIDE, MAX_SIDE)).check("size", side)
        moved = (self.move, self.amount) != (CameraOptions.move, CameraOptions.amount)
        if moved + (self.view is not None) + (self.path is not None) > 1:
            raise InputError("Give either a view, a camera path or a move, not two of them.")

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(self.size) if isinstance(self.size, tuple | list) else (self.size,)


@dataclass(frozen=True)
class FrameOptions(Options):
    background: str | None = option(
        None,
        f'behind an object or a selection: a colour such as black, or "{TRANSPARENT}"',
        metavar="COLOUR",
    )
    dissolve: tuple[float, float] = option(
        (0.25, 0.75), "when a dissolve starts and ends, as shares of the clip", metavar="START,END"
    )

    def __post_init__(self) -> None:
        from PIL import ImageColor

        if self.background not in (None, TRANSPARENT):
            try:
                ImageColor.getrgb(str(self.background))
            except ValueError as error:
                example = f'a colour such as "black" or "#00ff00", or "{TRANSPARENT}"'
                raise InputError(f"The background must be {example}, not {self.background!r}.") from error
        if not isinstance(self.dissolve, tuple | list) or len(self.dissolve) != 2:
            raise InputError(f"Dissolve must be a start and an end, such as (0.25, 0.75), not {self.dissolve!r}.")
        check_range("the start of the dissolve", self.dissolve[0], 0, 1)
        check_range("the end of the dissolve", self.dissolve[1], self.dissolve[0], 1)


@dataclass(frozen=True)
class ExportOptions(Options):
    onto: Any = option(None, "restyle the splats that the scene was fitted from, where they are", metavar="SPLATS")
    alone: bool = option(False, "export only what is selected", bool)
    coordinates: str = option("upright", "level and centred, or the capture's own", choices=("upright", "capture"))


@dataclass(frozen=True)
class FitOptions(Options):
    quality: Quality = option("standard", "how long to work", choices=tuple(EFFORTS))
    megabytes: float | None = option(None, "the largest size of the file, if not the quality's own", float, (4, 1000))
    hold_out: bool = option(False, "never train on the photos that are scored, as for published figures", bool)
    window: int | None = option(None, "select by the paper's windows of this many pixels", int, (16, STANDARD_SIDE))
    up: str | None = option(None, "for Gaussian splats: the axis that points up, if it is guessed wrong", choices=AXES)
