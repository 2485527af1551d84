"""Frames to a file, one frame at a time, and whole or not at all."""

import inspect
import subprocess
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import imageio_ffmpeg
import numpy as np
from PIL import Image

from .errors import InputError, Notice, check_range
from .io.files import PathLike, check_output, replacing, scratch_beside


class Codec(NamedTuple):
    name: str
    pixels: str
    options: str


# ffmpeg converts with BT.601 unless told otherwise, and players then guess, so the colours are stated twice.
SRGB = "scale=out_color_matrix=bt709:out_range=tv,setparams=color_primaries=bt709:color_trc=iec61966-2-1"
EVEN = "crop=trunc(iw/2)*2:trunc(ih/2)*2:0:0"
# Faster presets only make larger files. The first frame is coded no finer than the last, so that loops do not pop.
H264 = f"-vf {EVEN},{SRGB} -preset superfast -crf 18 -i_qfactor 1 -movflags +faststart"
PRORES = f"-vf {SRGB} -profile:v 4444 -qscale:v 4"
VP9 = f"-vf {SRGB} -crf 20 -b:v 0 -cpu-used 5 -row-mt 1"
WEBP = "-quality 80 -compression_level 2 -loop 0"
GIF = (  # the frames come twice: first for the palette, which needs all of them
    "-vf split[a][b];[a]trim=end_frame={count},palettegen[palette];[b]trim=start_frame={count},setpts=PTS-STARTPTS[c];"
    "[c][palette]paletteuse=dither=bayer:bayer_scale=4"
)
OPAQUE = {
    ".mp4": Codec("libx264", "yuv420p", H264),
    ".webp": Codec("libwebp", "bgra", WEBP),
    ".gif": Codec("gif", "pal8", GIF),
    ".mov": Codec("prores_ks", "yuv444p10le", PRORES),
    ".webm": Codec("libvpx-vp9", "yuv420p", VP9),
}
TRANSPARENT = {
    ".webp": Codec("libwebp_anim", "bgra", WEBP),  # libwebp would lay each frame over the last
    ".mov": Codec("prores_ks", "yuva444p10le", PRORES),
    ".webm": Codec("libvpx-vp9", "yuva420p", VP9),
}
PICTURES: dict[str, dict[str, Any]] = {".png": {"compress_level": 3}, ".jpg": {"quality": 90}, ".jpeg": {"quality": 90}}
SUFFIXES, ALPHA_SUFFIXES = [*OPAQUE, *PICTURES], [*TRANSPARENT, ".png"]


def check_frames_output(
    path: PathLike, fps: float = 30, *, inputs: Iterable[PathLike | None] = (), alpha: bool = False, still: bool = False
) -> None:
    """Refuse, before any work starts, what `write_frames` would refuse, and a path that would replace an input.

    `alpha` says that the frames will be RGBA, and `still` that there will be only one.
    """
    suffix = Path(path).suffix.lower()
    check_output(path, SUFFIXES, inputs, numbered=suffix in PICTURES and not still)
    check_range("frames per second", fps, 1, 50 if suffix == ".gif" else 240)
    if alpha and suffix not in ALPHA_SUFFIXES:
        raise InputError(f"Cannot write {path}: {suffix} holds no transparency. Use {' or '.join(ALPHA_SUFFIXES)}.")


def write_frames(path: PathLike, frames: Iterable[np.ndarray], fps: float = 30) -> list[Path]:
    """Write uint8 frames, RGB [H, W, 3] or straight RGBA [H, W, 4], as `path`'s suffix says, and return the files.

    Several frames for "a.png" become a-0000.png, a-0001.png, ... An MP4 loses an odd last row or column.
    A picture that this process has read, as a style or as a capture's photo, is not replaced.
    """
    path, rest = Path(path), _checked(frames)
    check_frames_output(path, fps, still=True)
    if not (opening := list(islice(rest, 2))):
        raise InputError(f"There are no frames to write to {path}.")
    suffix, shape, frames = path.suffix.lower(), opening[0].shape, chain(opening, rest)
    check_frames_output(path, fps, alpha=shape[2] == 4, still=len(opening) == 1)
    if suffix in PICTURES:
        return _write_pictures(path, frames, still=len(opening) == 1)
    codec = (TRANSPARENT if shape[2] == 4 else OPAQUE)[suffix]
    with replacing(path) as scratch:
        if suffix == ".gif":
            count, frames = _twice(frames, scratch.with_name("frames"))
            codec = codec._replace(options=GIF.format(count=count))
        _encode(scratch, frames, shape, fps, codec)
    return [path]


def _checked(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    shape = None
    for frame in map(np.ascontiguousarray, frames):
        shape = shape or frame.shape
        if frame.dtype != np.uint8 or frame.shape != shape or shape[2:] not in ((3,), (4,)) or not frame.size:
            raise InputError(
                f"Frames must be uint8 [H, W, 3] or [H, W, 4], all of one size, not {frame.dtype} {list(frame.shape)}."
            )
        yield frame


def _write_pictures(path: Path, frames: Iterable[np.ndarray], still: bool) -> list[Path]:
    """No file is replaced until all have been written."""

    def numbered(number: int) -> Path:
        return path.with_stem(f"{path.stem}-{number:04}")

    names = []
    with scratch_beside(path) as folder:
        for number, frame in enumerate(frames):
            names.append(path if still else numbered(number))
            Image.fromarray(frame).save(folder / names[-1].name, **PICTURES[path.suffix.lower()])
        for name in names:
            (folder / name.name).replace(name)
    if not still and (stale := numbered(len(names))).exists():
        warnings.warn(f"{stale} and any later frames are left from an earlier, longer render.", Notice, stacklevel=3)
    return names


def _twice(frames: Iterable[np.ndarray], store: Path) -> tuple[int, Iterator[np.ndarray]]:
    """The number of frames, and their bytes two times over. They wait on disk."""
    with store.open("wb") as file:
        sizes = [file.write(frame.data) for frame in frames]
    starts = range(0, sum(sizes), sizes[0])
    return len(sizes), (np.fromfile(store, np.uint8, sizes[0], offset=start) for start in chain(starts, starts))


def _encode(path: Path, frames: Iterable[np.ndarray], shape: tuple[int, ...], fps: float, codec: Codec) -> None:
    writer = imageio_ffmpeg.write_frames(
        path.absolute(),  # so that ffmpeg takes no part of it for an option or a protocol
        (shape[1], shape[0]),
        "rgba" if shape[2] == 4 else "rgb24",
        codec.pixels,
        float(fps),
        codec=codec.name,
        output_params=codec.options.split(),
        quality=None,
        macro_block_size=1,
        ffmpeg_log_level="quiet",
    )
    with closing(writer):
        next(writer)
        # imageio ignores ffmpeg's exit status, which is the only sign of a failure after the last frame.
        [ffmpeg] = (own for own in inspect.getgeneratorlocals(writer).values() if isinstance(own, subprocess.Popen))
        for frame in frames:
            try:
                writer.send(frame.data)
            except OSError:  # ffmpeg has ended
                break
    if ffmpeg.wait():
        raise OSError(f"ffmpeg failed with status {ffmpeg.returncode}. The disk may be full, or the frames too large")
