"""Sharp, well-spread frames from a video."""

import re
import subprocess
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe
from PIL import Image

from ...errors import InputError
from ...io.pictures import MOST_PIXELS
from ...progress import track
from .limits import MAX_VIDEO_SECONDS

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".3gp")
CONTAINERS = "mov,matroska,avi,mpegts"  # none of them can name another file, as a playlist does
HDR_TO_SDR = ":out_transfer=bt709:out_primaries=bt709:intent=perceptual"  # phones film in HDR by default
FRAME_SIDE = 1600  # frames are reduced to this longer side
SURVEY_SIDE = 384
SURVEY_FRAMES = 2400  # at most about this many frames are compared


def extract_frames(video: Path, count: int, target: Path, prefix: str) -> None:
    """Write up to `count` upright frames of `video` into `target`."""
    seconds, rate, colours = _probe(video)
    stride = max(1, round(seconds * rate / SURVEY_FRAMES))
    sharpness, change, previous = [], [], None
    with closing(_frames(video, f"not(mod(n,{stride}))", SURVEY_SIDE, "")) as frames:
        expected = range(2 * SURVEY_FRAMES if not seconds else int(seconds * rate / stride) + 1)
        for frame in _tracked(frames, expected, "Looking through the video"):
            grey = frame.convert("L")
            sharpness.append(_sharpness(np.asarray(grey, np.float32)))
            small = np.asarray(grey.resize((32, 32), Image.Resampling.BOX), np.float32)
            change.append(0.0 if previous is None else float(np.abs(small - previous).mean()))
            previous = small
            if len(change) > 10 * SURVEY_FRAMES:
                raise InputError(f"{video.name} is too long: the limit is {MAX_VIDEO_SECONDS // 60} minutes.")
    if not change:
        raise InputError(f"No frame of {video.name} can be decoded. The file may be truncated.")
    chosen = [stride * index for index in pick_frames(np.array(sharpness), np.array(change), count)]
    with closing(_frames(video, _any_of(chosen), FRAME_SIDE, colours)) as frames:
        for number, frame in zip(track(chosen, "Saving frames"), frames, strict=False):
            frame.save(target / f"{prefix}{number:06d}.jpg", quality=97, subsampling=0)


def pick_frames(sharpness: np.ndarray, change: np.ndarray, count: int) -> list[int]:
    """The sharpest frame in each of up to `count` stretches of equal camera movement.

    `change` [N] is how much each frame differs from the one before, so a pause yields one frame.
    """
    steps = change.copy()
    steps[0] = change.mean()
    travelled = np.cumsum(steps)
    if len(change) <= count:
        stretch = np.cumsum(steps > 0.1 * steps.mean())
    else:
        stretch = np.ceil(travelled / max(travelled[-1], 1e-9) * count).clip(1, count)
    groups = (np.flatnonzero(stretch == value) for value in np.unique(stretch))
    return [int(group[sharpness[group].argmax()]) for group in groups]


def _sharpness(grey: np.ndarray) -> float:
    """The energy of second differences. Blur along either axis lowers the product."""
    return float(np.square(np.diff(grey, 2, axis=0)).mean() * np.square(np.diff(grey, 2, axis=1)).mean())


def _any_of(numbers: list[int]) -> str:
    """An ffmpeg expression that is true for these frames: a balanced sum, since ffmpeg limits its depth."""
    half = len(numbers) // 2
    return f"({_any_of(numbers[:half])}+{_any_of(numbers[half:])})" if half else f"eq(n,{numbers[0]})"


def _tracked(frames: Iterator[Image.Image], expected: range, label: str) -> Iterator[Image.Image]:
    """All of `frames`, with progress, even where the header promised fewer."""
    yield from (frame for _, frame in zip(track(expected, label), frames, strict=False))
    yield from frames


def _ffmpeg(video: Path) -> list[str]:
    limits = ["-protocol_whitelist", "file", "-format_whitelist", CONTAINERS, "-max_pixels", str(MOST_PIXELS)]
    return [get_ffmpeg_exe(), "-nostdin", "-hide_banner", *limits, "-i", f"file:{video}"]


def _probe(video: Path) -> tuple[float, float, str]:
    """Seconds (0 where the header has none, as in browsers' recordings), frames a second, and colour options."""
    report = subprocess.run(_ffmpeg(video), capture_output=True, encoding="utf-8", errors="replace").stderr
    stream = re.search(r"^ +Stream #0.*: Video: .*", report, re.MULTILINE)
    if not stream:
        raise InputError(f"{video.name} is not a zip or a whole video (MP4, MOV, MKV, WebM, AVI or MTS).")
    length = re.search(r"^  Duration: (\d+):(\d+):([\d.]+)", report, re.MULTILINE)
    seconds = 3600 * int(length[1]) + 60 * int(length[2]) + float(length[3]) if length else 0.0
    if seconds > MAX_VIDEO_SECONDS:
        limit = f"the limit is {MAX_VIDEO_SECONDS // 60}"
        raise InputError(f"{video.name} lasts {seconds / 60:.1f} minutes, and {limit}. Trim it to one pass.")
    rate = re.search(r"(\d+\.?\d*) fps", stream[0])
    hdr = re.search("arib-std-b67|smpte2084", stream[0])
    return seconds, float(rate[1]) if rate else 30.0, HDR_TO_SDR if hdr else ""


def _frames(video: Path, select: str, side: int, colours: str) -> Generator[Image.Image, None, None]:
    """The frames for which the expression `select` holds, one at a time, upright and at most `side` pixels long."""
    size = f"scale='min({side},iw)':'min({side},ih)':force_original_aspect_ratio=decrease:reset_sar=1{colours}"
    output = [
        "-map",
        "0:V:0",
        "-t",
        str(MAX_VIDEO_SECONDS),
        "-vf",
        f"select='{select}',{size}",
        "-fps_mode",
        "passthrough",
    ]
    command = [*_ffmpeg(video), *output, "-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        try:
            while process.stdout.readline():  # "P6", the size and the range, a line each
                width, height = map(int, process.stdout.readline().split())
                process.stdout.readline()
                yield Image.frombytes("RGB", (width, height), process.stdout.read(3 * width * height))
        finally:
            process.kill()
