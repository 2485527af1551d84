"""Poses for photos without them, and the check of those that come with them."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from captures import (
    arc,
    look_at,
    photograph,
    posed,
    write_colmap,
    write_llff,
    write_nerfstudio,
    write_pictures,
    write_video,
)
from PIL import Image
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from conrf.errors import InputError, Notice
from conrf.fit.capture import poses
from conrf.fit.capture.photo import turned
from conrf.progress import listening

CAMERAS = arc(6, 256, 192)
PICTURES = [photograph(camera) for camera in CAMERAS]
MORE_CAMERAS = arc(12, 200, 150, degrees=55)
MORE_PICTURES = [photograph(camera) for camera in MORE_CAMERAS]
BLANK = [np.full((96, 128, 3), 200, np.uint8)] * 5


@pytest.fixture
def scene(tmp_path):
    return tmp_path / "scene"


def nudged(camera, degrees):
    turn = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return replace(camera, pose=np.column_stack([camera.pose[:, :3] @ turn, camera.position]))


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


def test_mixed_photos_are_posed_once_and_the_rest_are_named(scene, monkeypatch):
    write_pictures(scene, [np.rot90(PICTURES[0]), *PICTURES[1:], BLANK[0]])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURES[2])).save(scene / "002.png", exif=exif)
    (scene / "broken é.jpg").write_text("not a photo")
    capture = posed(scene)
    upright = [replace(photo, camera=turned(photo.camera, photo.turns)) for photo in capture.photos]
    assert_alike(upright, [turned(CAMERAS[0], 1), *CAMERAS[1:]])
    assert list(capture.left_out) == ["006.png", "broken é.jpg"]
    assert "not a picture" in capture.left_out["broken é.jpg"]
    assert all(len(photo.points) > 50 and photo.depth_range[0] > 0 for photo in capture.photos)
    assert "pycolmap" not in sys.modules

    monkeypatch.setattr(poses, "_run_sfm", lambda *_: pytest.fail("the poses were estimated again"))
    assert (posed(scene).photos[3].camera.pose == capture.photos[3].camera.pose).all()


def test_a_video_is_posed_and_no_log_is_left(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path_factory.mktemp("temporary")))
    cameras = arc(38, 128, 96, degrees=70)  # enough that only chosen pairs are matched
    capture = posed(write_video(tmp_path / "-clip 1%d.mp4", [photograph(camera) for camera in cameras]))
    assert capture.format == "video"
    assert_alike(capture.photos, cameras)
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("pictures", [PICTURES[:1], BLANK * 8])
def test_hopeless_photos_get_advice(scene, pictures):
    write_pictures(scene, pictures)
    with pytest.raises(InputError, match="Step sideways"):
        posed(scene)


@pytest.mark.parametrize("arm", [0, 0.08])
def test_a_pan_is_refused_as_such(scene, arm):
    """From a tripod, or from the hand."""
    aims = [look_at((2.5, 2.5, 1.8), (shift, -shift, 0.3)) for shift in np.linspace(-1, 1, 6)]
    cameras = [replace(CAMERAS[0], pose=np.column_stack([a[:, :3], a[:, 3] + arm * a[:, 2]])) for a in aims]
    write_pictures(scene, [photograph(camera) for camera in cameras])
    with pytest.raises(InputError, match="one spot"):
        posed(scene)


def test_a_cancel_is_noticed_in_the_middle_of_a_step_and_kills_the_worker(scene, monkeypatch):
    started, start = [], subprocess.Popen
    stuck = "import time\nwhile True: print('Placing cameras', 0, sep='\\t', flush=True); time.sleep(0.05)"
    monkeypatch.setattr(
        subprocess,
        "Popen",
        lambda _, **more: started.append(start([sys.executable, "-c", stuck], **more)) or started[0],
    )
    heard = []

    def cancel(label, _):
        heard.append(label)
        if heard.count("Placing cameras") == 4:
            raise KeyboardInterrupt

    write_pictures(scene, PICTURES)
    with listening(cancel), pytest.raises(KeyboardInterrupt):
        posed(scene)
    assert started[0].poll() not in (None, 0)
    assert not list((scene.parent / "work").iterdir())


def test_right_poses_stay_and_get_points_which_follow_a_change_of_poses(scene):
    for shift in (0, 5):  # the same photos and work folder, as in a resumed fit
        cameras = [replace(camera, pose=camera.pose + [0, 0, 0, shift]) for camera in CAMERAS]  # noqa: RUF005
        write_nerfstudio(scene / "new", cameras, PICTURES)
        if not shift:
            (scene / "new/images").rename(scene / "images")
        (scene / "new/transforms.json").replace(scene / "transforms.json")
        for photo, camera in zip(posed(scene).photos, cameras, strict=True):
            np.testing.assert_allclose(photo.camera.pose, camera.pose, atol=1e-6)
            assert len(photo.points) > 50 and np.median(np.abs(photo.points - shift).min(1)) < 0.01
            assert 1.5 < photo.depth_range[0] < 3 < photo.depth_range[1] < 3.8


def test_poses_of_blank_photos_stand_for_want_of_evidence(scene):
    capture = posed(write_nerfstudio(scene, arc(5, 128, 96), BLANK))
    assert (len(capture.photos), capture.notes, capture.photos[0].points) == (5, (), None)


def test_llff_rows_in_numeric_order_are_paired_by_number(scene):
    write_llff(scene, MORE_CAMERAS, MORE_PICTURES, names=[f"{index}.png" for index in range(12)])
    with pytest.warns(Notice, match="numeric order"):
        photos = posed(scene).photos
    assert all(np.allclose(photo.camera.pose, MORE_CAMERAS[int(photo.path.stem)].pose) for photo in photos)


def test_poses_of_other_photos_are_replaced_with_a_word(scene):
    write_colmap(scene, [CAMERAS[index] for index in (3, 0, 5, 1, 4, 2)], PICTURES)
    with pytest.warns(Notice, match="COLMAP poses do not match the photos, so the photos were posed afresh"):
        capture = posed(scene)
    assert_alike(capture.photos, CAMERAS)
    assert len(capture.notes) == 1


def test_one_wrong_pose_costs_only_its_photo(scene):
    cameras = [nudged(camera, (8 * (index == 5), 0, 0)) for index, camera in enumerate(MORE_CAMERAS)]
    assert posed(write_nerfstudio(scene, cameras, MORE_PICTURES)).left_out == {"images/005.png": poses.MISPLACED}


def test_a_walk_whose_stretches_are_misjoined_is_found_out():
    """Each photo agrees with most of its neighbours, as where the two sides of a can were taken for one."""
    pairs = [
        (a, a + step, float((a - 1) // 10 == (a + step - 1) // 10)) for step in (1, 2) for a in range(1, 31 - step)
    ]
    assert poses._judged([str(number) for number in range(1, 31)], pairs) == ([], ["11", "21"], False)


def test_unstated_lens_distortion_is_measured(scene):
    cameras, pictures = arc(6, 400, 300, degrees=50), []
    v, u = (np.mgrid[:300, :400] + 0.5 - [[[150]], [[200]]]) / 440
    shrink = np.ones_like(u)
    for _ in range(5):
        shrink = 1 / (1 - 0.05 * (u * u + v * v) * shrink**2)
    for camera in cameras:
        wide = photograph(camera.cropped(-20, -20, 440, 340))[..., 0]
        pictures.append(map_coordinates(wide, [v * shrink * 440 + 169.5, u * shrink * 440 + 219.5], order=1))
    photo = posed(write_llff(scene, cameras, pictures)).photos[0]
    assert photo.camera.distortion[0] == pytest.approx(-0.05, abs=0.015)
    assert photo.depth_range == (2, 6)
    cut_out = [np.dstack([*[picture] * 3, 255 * (u * u + v * v < 0.25)]).astype(np.uint8) for picture in pictures]
    assert not any(posed(write_llff(scene, cameras, cut_out)).photos[0].camera.distortion)


def test_without_pycolmap_only_posing_is_lost(scene, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    monkeypatch.setattr(poses, "_run_sfm", lambda *_: pytest.fail("pycolmap was run"))
    with pytest.warns(Notice, match="not checked"):
        capture = posed(write_colmap(scene, CAMERAS, PICTURES, points=np.random.default_rng(0).random((9, 3))))
    assert [len(photo.points) for photo in capture.photos] == [9] * 6
    with pytest.raises(InputError, match="pycolmap is not installed"):
        posed(scene / "images")
