"""Moves, paths and picture shapes."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from conrf import InputError
from conrf.camera import OPENGL_AXES
from conrf.options import CameraOptions


def cameras(model, scene, **options):
    return model.stage(scene).shot(CameraOptions(**options)).cameras


def positions(model, scene, **options):
    return model.orbit(scene, 24, **options)[:, :3, 3]


def path_file(folder, poses, each=(), **top):
    frames = [{"transform_matrix": pose.tolist(), **dict(each)} for pose in poses]
    (folder / "path.json").write_text(json.dumps({**top, "frames": frames}), encoding="utf-8-sig")
    return folder / "path.json"


def test_the_orbit_uses_most_of_the_photos_spread_and_no_more(model):
    right = cameras(model, "flower", frames=1)[0].pose[:, 0]
    spread = np.ptp(model.open("flower").orbit.stands @ right)
    assert 0.7 * spread < np.ptp(positions(model, "flower") @ right) < spread


@pytest.mark.parametrize("scene", ["flower", "chair"])
def test_moves_and_their_amounts(model, scene):
    target, up = model.open(scene).orbit.target, model.open(scene).orbit.up
    distances = np.linalg.norm(positions(model, scene, move="push-in", amount=1.5) - target, axis=1)
    assert (np.diff(distances) < 0).all() and distances[-1] / distances[0] == pytest.approx(0.7)
    swing, half = (positions(model, scene, move="swing", amount=amount) for amount in (1, 0.5))
    assert np.ptp(swing @ up) < 0.02 * np.ptp(swing, axis=0).max()
    assert np.linalg.norm(half[6] - half[18]) / np.linalg.norm(swing[6] - swing[18]) == pytest.approx(0.5, abs=0.03)
    assert not np.ptp(positions(model, scene, amount=0), axis=0).any()


def test_a_field_of_view_is_vertical(model):
    [camera] = cameras(model, "flower", frames=1, size=(200, 100), fov=90)
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == pytest.approx((50, 50, 100, 50))


@pytest.mark.parametrize("size", [168, (160, 90)])
def test_a_path_comes_from_an_array_or_a_file(model, tmp_path, size):
    poses, orbit = model.orbit("flower", 3), model.render("flower", frames=3, size=size)
    for path in (poses, path_file(tmp_path, poses)):
        assert (model.render("flower", path=path, size=size) == orbit).all()


def test_a_paths_intrinsics_count(model, tmp_path):
    poses = model.orbit("chair", 2)
    path = path_file(tmp_path, poses, {"fl_x": 900}, fl_x=5, fl_y=800, w=1008, h=504, cx=600)
    camera = cameras(model, "chair", path=path)[1]
    assert (*camera.size, camera.fx, camera.fy, camera.cx, camera.cy) == (504, 252, 450, 400, 300, 126)
    camera = cameras(model, "chair", path=path_file(tmp_path, poses, camera_angle_x=np.pi / 2))[0]
    assert (*camera.size, camera.fx) == pytest.approx((504, 504, 252))


def test_a_path_from_nerfstudios_viewer_is_brought_back_to_the_captures_world(model, tmp_path):
    poses = np.array([view.camera.pose for view in model.open("flower").viewpoints.values()])
    theirs = poses * OPENGL_AXES
    up = theirs[:, :, 1].mean(0) / np.linalg.norm(theirs[:, :, 1].mean(0))
    axis = np.cross(up, [0, 0, 1])
    theirs[:, :, 3] -= theirs[:, :, 3].mean(0)
    theirs = Rotation.from_rotvec(axis / np.linalg.norm(axis) * np.arccos(up[2])).as_matrix() @ theirs
    theirs[:, :, 3] /= np.abs(theirs[:, :, 3]).max()
    stops = [{"camera_to_world": [*pose.ravel(), 0, 0, 0, 1], "fov": 90, "aspect": 2} for pose in theirs[:3]]
    (tmp_path / "a.json").write_text(json.dumps({"render_width": 800.0, "render_height": 400.0, "camera_path": stops}))
    found = cameras(model, "flower", path=tmp_path / "a.json")
    np.testing.assert_allclose([camera.pose for camera in found], poses[:3], atol=1e-6)
    assert (*found[0].size, found[0].fy) == pytest.approx((504, 252, 126))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({}, "lacks 'frames'"),
        ([1, 2], "cannot be used"),
        ({"frames": []}, "number of cameras"),
        ({"frames": [{"transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [1, 2, 3, 1]]}]}, "transposed"),
        ({"fl_x": 500, "frames": [{"transform_matrix": np.eye(4).tolist()}]}, 'no "w" and "h"'),
        ({"fl_x": -5, "w": 9, "h": 9, "frames": [{"transform_matrix": np.eye(4).tolist()}]}, "not a positive"),
        ({"camera_type": "fisheye", "camera_path": []}, "fisheye cameras"),
    ],
)
def test_a_bad_path_file_is_named_with_the_cause(model, tmp_path, content, cause):
    (tmp_path / "path.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=cause):
        model.render("flower", path=tmp_path / "path.json")


def test_a_transposed_array_is_refused(model):
    with pytest.raises(InputError, match="transposed"):
        model.render("flower", path=model.orbit("flower", 2).transpose(0, 2, 1))


@pytest.mark.parametrize("size", [(160, 90), (90, 160)])
def test_another_shape_keeps_an_object_whole(model, size):
    for frame in model.render("chair", frames=4, size=size):
        assert frame.min() < 100 and frame[[0, -1]].min() == frame[:, [0, -1]].min() == 255


def test_a_wide_shape_keeps_the_tips_of_the_horns(model):
    scene = model.open("horns")
    usual = cameras(model, "horns", frames=4, size=168)
    top = scene.field.surface(usual[1])[0][3:42].reshape(-1, 3)
    depths = usual[1].project(top)[1]
    horns = top[depths < 1.3 * np.quantile(depths, 0.02)]
    assert usual[1].project(horns)[0][:, 1].min() < 0.125 * usual[1].height  # a central crop would cut them
    for camera in cameras(model, "horns", frames=4, size=(160, 90)):
        assert np.quantile(camera.project(horns)[0][:, 1], 0.01) > 0  # a few of those points are on a pipe
