"""Photos and videos without poses, and points for poses without them."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from captures import arc, photograph, write_nerfstudio, write_pictures, write_video
from imageio_ffmpeg import get_ffmpeg_exe
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from conrf.errors import InputError
from conrf.fit.capture import open_capture, triangulate, unposed
from conrf.fit.capture.photo import turned
from conrf.fit.capture.video import extract_frames, pick_frames
from conrf.progress import listening

CAMERAS = arc(6, 256, 192)
PICTURES = [photograph(camera) for camera in CAMERAS]
BLANK = [np.full((96, 128, 3), 200, np.uint8)] * 5


def read(source):
    with open_capture(source, source.parent / "work") as capture:
        return capture


def assert_alike(photos, cameras):
    """The same cameras, up to the choice of world."""
    found, true = np.array([p.camera.pose for p in photos]), np.array([c.pose for c in cameras])
    turns = Rotation.from_matrix(true[:, :, :3] @ found[:, :, :3].transpose(0, 2, 1))
    assert np.degrees((turns * turns.mean().inv()).magnitude()).max() < 1
    a, b = (poses[:, :, 3] - poses[:, :, 3].mean(0) for poses in (found, true))
    assert np.abs(turns.mean().apply(a) / np.linalg.norm(a) - b / np.linalg.norm(b)).max() < 0.04
    for photo, camera in zip(photos, cameras, strict=True):
        assert (photo.camera.width, photo.camera.height) == (camera.width, camera.height)
        assert photo.camera.fx == pytest.approx(camera.fx, rel=0.05)


def test_mixed_photos_are_posed_once_and_the_rest_are_named(tmp_path, monkeypatch):
    cameras = [turned(CAMERAS[0], 1), *CAMERAS[1:]]
    scene = tmp_path / "scene"
    write_pictures(scene, [np.rot90(PICTURES[0]), *PICTURES[1:], BLANK[0]])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURES[2])).save(scene / "002.png", exif=exif)
    (scene / "broken é.jpg").write_text("not a photo")
    capture = read(scene)
    assert_alike(capture.photos, cameras)
    assert (capture.photos[2].pixels(256, 192)[..., :3] == PICTURES[2]).all()
    assert list(capture.left_out) == ["006.png", "broken é.jpg"]
    assert "not a picture" in capture.left_out["broken é.jpg"]
    assert all(len(photo.points) > 50 and photo.depth_range[0] > 0 for photo in capture.photos)

    with open_capture(scene, tmp_path / "other work") as seeded:
        np.testing.assert_allclose(seeded.photos[3].camera.pose, capture.photos[3].camera.pose)
    monkeypatch.setattr(unposed, "run_worker", lambda *_: pytest.fail("the poses were estimated again"))
    assert (read(scene).photos[3].camera.pose == capture.photos[3].camera.pose).all()


def test_a_video_is_posed(tmp_path):
    cameras = arc(22, 160, 120, degrees=60)  # enough that only chosen pairs are matched
    capture = read(write_video(tmp_path / "-clip 1%d.mp4", [photograph(camera) for camera in cameras]))
    assert capture.format == "video"
    assert_alike(capture.photos, cameras)


@pytest.mark.parametrize("pictures", [PICTURES[:1], BLANK])
def test_hopeless_photos_get_advice(tmp_path, pictures):
    write_pictures(tmp_path / "scene", pictures)
    with pytest.raises(InputError, match="Step sideways"):
        read(tmp_path / "scene")


def test_cancelling_kills_the_worker_and_keeps_nothing_half_made(tmp_path, monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])

    def cancel(label, _):
        if label == "Finding features":
            raise KeyboardInterrupt

    write_pictures(tmp_path / "scene", PICTURES)
    with listening(cancel), pytest.raises(KeyboardInterrupt):
        read(tmp_path / "scene")
    assert started[0].poll() not in (None, 0)
    assert not list((tmp_path / "work").iterdir())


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


def test_triangulated_points_lie_on_the_walls(tmp_path):
    capture = triangulate(read(write_nerfstudio(tmp_path / "scene", CAMERAS, PICTURES)), tmp_path / "work")
    for photo in capture.photos:
        assert len(photo.points) > 50 and np.median(np.abs(photo.points).min(1)) < 0.01
        assert 1.5 < photo.depth_range[0] < 3 < photo.depth_range[1] < 3.7


def test_triangulation_leaves_a_blank_capture_alone(tmp_path):
    cameras = [replace(camera, width=128, height=96) for camera in CAMERAS[:5]]
    capture = read(write_nerfstudio(tmp_path / "scene", cameras, BLANK))
    assert triangulate(capture, tmp_path / "work") is capture


def test_frames_are_spread_over_a_video_too_long_to_survey_whole(tmp_path):
    frames = [np.roll(PICTURES[0], index, axis=1)[:32, :32] for index in range(256)] * 20
    extract_frames(write_video(tmp_path / "a.mkv", frames, rate=60, options=["-preset", "ultrafast"]), 90, tmp_path, "")
    numbers = sorted(int(path.stem) for path in tmp_path.glob("*.jpg"))
    assert len(numbers) == 90 and np.diff([0, *numbers, len(frames)]).max() < 3 * len(frames) / 90
    for number in numbers[::30]:
        assert np.abs(np.asarray(Image.open(tmp_path / f"{number:06d}.jpg"), float) - frames[number]).mean() < 4
