"""Frames from videos."""

import subprocess

import numpy as np
import pytest
from captures import arc, photograph, read, write_video
from imageio_ffmpeg import get_ffmpeg_exe
from PIL import Image
from scipy.ndimage import gaussian_filter

from conrf.errors import InputError
from conrf.fit.capture.frames import extract_frames, pick_frames

PICTURES = [photograph(camera) for camera in arc(6, 256, 192)]
BLANK = [np.full((96, 128, 3), 200, np.uint8)] * 5


def first_frame(video):
    return np.asarray(Image.open(read(video).photos[0].path), float)


def test_frames_are_sharp_and_upright(tmp_path):
    sharp = [np.roll(PICTURES[0], 3 * index, axis=1) for index in range(20)]
    frames = [p if index % 5 == 2 else gaussian_filter(p, (0, 2, 0)) for index, p in enumerate(sharp)]
    plain, phone = write_video(tmp_path / "plain.mp4", frames), tmp_path / "phone.mov"
    rotate = [get_ffmpeg_exe(), "-v", "error", "-display_rotation", "90", "-i", plain, "-c", "copy", phone]
    subprocess.run(rotate, check=True)
    extract_frames(phone, 4, tmp_path, "")
    assert sorted(int(path.stem) for path in tmp_path.glob("*.jpg")) == [2, 7, 12, 17]
    assert np.abs(np.asarray(Image.open(tmp_path / "000007.jpg"), float) - np.rot90(sharp[7])).mean() < 4


def test_wide_pixels_are_made_square(tmp_path):
    extract_frames(write_video(tmp_path / "a.mp4", PICTURES, options=["-vf", "setsar=4/3"]), 4, tmp_path, "")
    width, height = Image.open(next(tmp_path.glob("*.jpg"))).size
    assert width / height == pytest.approx(16 / 9, rel=0.01)


def test_a_pause_in_a_video_yields_few_frames():
    change = np.concatenate([np.ones(100), np.zeros(500), np.ones(100)])
    chosen = np.array(pick_frames(np.random.default_rng(0).random(700), change, 20))
    assert len(chosen) == 20 and ((chosen >= 100) & (chosen < 600)).sum() <= 1


@pytest.mark.parametrize(
    "text", ["ffconcat version 1.0\nfile other.mp4\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.mp4\n", ""]
)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_playlists_are_not_followed(tmp_path, text, name):
    write_video(tmp_path / "other.mp4", BLANK)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="not a zip or a whole video"):
        read(tmp_path / name)


def test_long_videos_are_refused(tmp_path):
    with pytest.raises(InputError, match="minutes, and the limit is 10"):
        read(write_video(tmp_path / "long.mp4", BLANK * 2, rate="1/70"))


def test_frames_are_spread_over_a_video_too_long_to_survey_whole(tmp_path):
    frames = [np.roll(PICTURES[0], index, axis=1)[:32, :32] for index in range(256)] * 20
    extract_frames(write_video(tmp_path / "a.mkv", frames, rate=60, options=["-preset", "ultrafast"]), 90, tmp_path, "")
    numbers = sorted(int(path.stem) for path in tmp_path.glob("*.jpg"))
    assert len(numbers) == 90 and np.diff([0, *numbers, len(frames)]).max() < 3 * len(frames) / 90
    for number in numbers[::30]:
        assert np.abs(np.asarray(Image.open(tmp_path / f"{number:06d}.jpg"), float) - frames[number]).mean() < 4


@pytest.mark.parametrize(("curve", "white"), [("arib-std-b67", 0.75), ("smpte2084", 0.58)])
def test_the_reference_white_of_hdr_comes_out_white(tmp_path, curve, white):
    frames = np.full((4, 32, 64, 3), round(255 * white), np.uint8)
    frames[:, :, 32:], frames[1::2, :4] = 97, 0  # mid grey on either curve, and something that changes
    tags = f"setparams=color_primaries=bt2020:color_trc={curve}:colorspace=bt2020nc"
    frame = first_frame(write_video(tmp_path / "a.mov", frames, options=["-vf", tags, "-pix_fmt", "yuv420p10le"]))
    assert frame[20, 10].min() > 235 and 85 < frame[20, 50].mean() < 125


def test_interlaced_video_loses_its_combing(tmp_path):
    fields = [np.roll(PICTURES[0], 6 * index, axis=1) for index in range(12)]
    frame = first_frame(write_video(tmp_path / "a.mts", fields, options=["-vf", "interlace", "-flags", "+ildct"]))
    assert np.abs(np.diff(frame, axis=0)).mean() < 1.2 * np.abs(np.diff(PICTURES[0].astype(float), axis=0)).mean()
