"""Sharp, well-spread frames from a video."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from imageio_ffmpeg import read_frames
from PIL import Image

from ...errors import InputError
from ...io.pictures import MOST_PIXELS
from ...io.resume import Work
from ...progress import pulse, track
from .limits import MAX_VIDEO_SECONDS, MAX_VIDEOS

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".3gp")
# None of these containers can name another file, as a playlist does.
GUARDS = f"-protocol_whitelist file -format_whitelist mov,matroska,avi,mpegts -max_pixels {MOST_PIXELS}".split()
HDR_CURVES = ("arib-std-b67", "smpte2084")  # HLG, in which phones film by default, and PQ
HDR_TO_SDR = ":out_transfer=iec61966-2-1:out_primaries=bt709:intent=relative_colorimetric"  # keeps white white
FRAMES, LEAST_FRAMES = 90, 30  # are kept from all videos together, and from each
FRAME_SIDE = 1600  # frames are reduced to this longer side
SURVEY_SIDE = 384
SURVEY_FRAMES = 2400  # at most about this many frames are compared

logging.getLogger("imageio_ffmpeg").setLevel(logging.ERROR)  # it warns of every frame size that is asked for


def video_frames(videos: list[Path], work: Work) -> dict[str, Path]:
    """Frames from one or a few videos of the same scene, by name."""
    if len(videos) > MAX_VIDEOS:
        raise InputError(f"The capture has {len(videos)} videos, and the limit is {MAX_VIDEOS}.")

    def extract(target: Path) -> None:
        for number, video in enumerate(videos, 1):
            prefix = f"video{number}_" if len(videos) > 1 else "frame_"
            extract_frames(video, max(LEAST_FRAMES, FRAMES // len(videos)), target, prefix)

    return {path.name: path for path in work.given(*videos).files("frames", extract).iterdir()}


def extract_frames(video: Path, count: int, target: Path, prefix: str) -> None:
    """Write up to `count` upright frames of `video` into `target`."""
    header = probe(video)
    if header["duration"] > MAX_VIDEO_SECONDS:
        limit = f"the limit is {MAX_VIDEO_SECONDS // 60}"
        raise InputError(f"{video.name} lasts {header['duration'] / 60:.1f} minutes, and {limit}. Trim it to one pass.")
    expected = int(header["duration"] * (header["fps"] or 30))  # 0 for a browser's recording
    stride = max(1, round(expected / SURVEY_FRAMES))
    sharpness, change, previous = [], [], None
    with _reader(video, f"not(mod(n,{stride}))", SURVEY_SIDE) as (_, frames):
        for frame in _tracked(frames, expected // stride or SURVEY_FRAMES):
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
    colours = HDR_TO_SDR if any(curve in header["pix_fmt"] for curve in HDR_CURVES) else ""
    # The first frame is always asked for, since imageio waits only ten seconds for one.
    with _reader(video, _any_of([0, *chosen]), FRAME_SIDE, colours) as (_, frames):
        for number, frame in zip(track(chosen, "Saving frames"), islice(frames, chosen[0] > 0, None), strict=False):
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


def _tracked(frames: Iterator[Image.Image], expected: int) -> Iterator[Image.Image]:
    """All of `frames`, with progress, even where the header promised fewer."""
    yield from (frame for _, frame in zip(track(range(expected), "Looking through the video"), frames, strict=False))
    for frame in frames:
        pulse()
        yield frame


def probe(video: Path) -> dict[str, Any]:
    """What imageio reads in the video's header."""
    with _reader(video, "1", SURVEY_SIDE) as (header, _):
        return header


@contextmanager
def _reader(video: Path, select: str, side: int, colours: str = "") -> Iterator[tuple[Any, Iterator[Image.Image]]]:
    """The header, and the frames for which `select` holds: upright, without combing, at most `side` pixels long."""
    size = f"scale='min({side},iw)':'min({side},ih)':force_original_aspect_ratio=decrease:reset_sar=1{colours}"
    filters = f"bwdif=mode=send_frame:deint=interlaced,select='{select}',{size}"
    output = ["-map", "0:V:0", "-t", str(MAX_VIDEO_SECONDS), "-vf", filters, "-fps_mode", "passthrough"]
    with closing(read_frames(f"file:{video}", input_params=GUARDS, output_params=output)) as stream:
        try:
            header = next(stream)
        except OSError as error:
            raise InputError(
                f"{video.name} is not a zip or a whole video (MP4, MOV, MKV, WebM, AVI or MTS)."
            ) from error
        yield header, (Image.frombytes("RGB", header["size"], frame) for frame in stream)
