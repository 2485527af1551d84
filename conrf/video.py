"""Frames to a file, one frame at a time, and whole or not at all."""

import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe
from PIL import Image

from .errors import InputError, Notice, check_range
from .io.files import PathLike, check_writable, replacing

PICTURES: dict[str, dict[str, Any]] = {".png": {"compress_level": 3}, ".jpg": {"quality": 90}, ".jpeg": {"quality": 90}}
# ffmpeg converts with BT.601 unless told otherwise, and players then guess, so the colours are stated twice.
SRGB = "scale=out_color_matrix=bt709:out_range=tv,format=yuv420p,setparams=color_primaries=bt709:color_trc=iec61966-2-1"
# Faster presets only make larger files. The first frame is coded no finer than the last, so that loops do not pop.
H264 = "-c:v libx264 -preset superfast -crf 18 -i_qfactor 1 -movflags +faststart"
PASSES = {  # the first pass reads the frames
    ".mp4": [f"-vf crop=trunc(iw/2)*2:trunc(ih/2)*2:0:0,{SRGB} {H264}"],
    ".webp": ["-c:v libwebp -pix_fmt bgra -quality 80 -compression_level 2 -loop 0"],
    ".gif": [  # the palette needs every frame, and they wait for it on disk
        "-c:v ffv1 frames.nut -vf palettegen palette.png",
        "-i frames.nut -i palette.png -lavfi paletteuse=dither=bayer:bayer_scale=4",
    ],
}
SUFFIXES = [*PASSES, *PICTURES]


def check_output(path: PathLike, fps: float = 30) -> None:
    """Refuse, before any work starts, what `write_frames` would refuse."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(SUFFIXES)}.")
    check_range("frames per second", fps, 1, 50 if Path(path).suffix.lower() == ".gif" else 240)
    check_writable(path)


def write_frames(path: PathLike, frames: Iterable[np.ndarray], fps: float = 30) -> list[Path]:
    """Write uint8 frames [H, W, 3] in the format of `path`'s suffix, and return the files.

    Several frames for "a.png" become a-0000.png, a-0001.png, ... An MP4 loses an odd last row or column.
    """
    path = Path(path)
    check_output(path, fps)
    rest = _checked(frames)
    if (first := next(rest, None)) is None:
        raise InputError(f"There are no frames to write to {path}.")
    if path.suffix.lower() in PICTURES:
        return _write_pictures(path, chain([first], rest))
    source = f"-f rawvideo -pix_fmt rgb24 -s {first.shape[1]}x{first.shape[0]} -r {fps} -i -"
    with replacing(path) as scratch:
        passes = PASSES[path.suffix.lower()].copy()
        passes[0] = f"{source} {passes[0]}"
        passes[-1] += f" {scratch.name}"
        for number, arguments in enumerate(passes):
            _ffmpeg(arguments, scratch.parent, () if number else chain([first], rest))
    return [path]


def _checked(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    size = None
    for frame in frames:
        size = size or frame.shape[:2]
        if frame.dtype != np.uint8 or frame.shape != (*size, 3):
            raise InputError(f"Frames must be uint8 [H, W, 3], all of one size, not {frame.dtype} {list(frame.shape)}.")
        yield frame


def _write_pictures(path: Path, frames: Iterator[np.ndarray]) -> list[Path]:
    """No file is replaced until all have been written."""
    opening = list(islice(frames, 2))
    names = (path.with_stem(f"{path.stem}-{number:04}") for number in count()) if opening[1:] else iter([path])
    written = []
    with ExitStack() as pending:
        for frame, name in zip(chain(opening, frames), names, strict=False):
            Image.fromarray(frame).save(pending.enter_context(replacing(name)), **PICTURES[path.suffix.lower()])
            written.append(name)
    if (stale := next(names, None)) and stale.exists():
        warnings.warn(f"{stale} and any later frames are left from an earlier, longer render.", Notice, stacklevel=3)
    return written


def _ffmpeg(arguments: str, folder: Path, frames: Iterable[np.ndarray]) -> None:
    """Run in `folder`, so that no name of the user's reaches ffmpeg. imageio's own writer ignores failures."""
    command = [get_ffmpeg_exe(), "-v", "error", *arguments.split()]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stderr=log)
        assert process.stdin
        try:
            with suppress(BrokenPipeError):
                for frame in frames:
                    process.stdin.write(np.ascontiguousarray(frame).data)
        except BaseException:
            process.kill()
            raise
        finally:
            process.communicate()
        if process.returncode:
            log.seek(0)
            reasons = log.read().decode(errors="replace").splitlines() or [f"status {process.returncode}"]
            raise OSError(f"ffmpeg failed ({reasons[0].rpartition('] ')[2]})")
