"""Layout and the field's fit, on small generated captures."""

import json
import tracemalloc
from dataclasses import replace

import captures
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from conrf.camera import Camera
from conrf.fit import dataset
from conrf.fit.capture.photo import on_white
from conrf.fit.dataset import Dataset
from conrf.fit.reconstruction import reconstruct
from conrf.fit.report import psnr
from conrf.io.resume import Work
from conrf.options import Effort
from conrf.progress import listening

EFFORT = Effort(side=64, rays=2.5e5, detail=1, megabytes=4)


def read(folder, side=64):
    return Dataset.read(captures.read(folder), side)


def work_in(folder):
    (folder / ".work").mkdir(exist_ok=True)
    return Work(folder / ".work")


def fitted(folder, join=False):
    """The reconstruction, and its PSNR on the photos that were held out at first."""
    data = read(folder)
    result = reconstruct(data, EFFORT, work_in(folder), join)
    pictures = {name: result.field.picture(view.camera, view.exposure) for name, view in result.viewpoints.items()}
    return result, np.mean([psnr(on_white(data.pixels[name]), pictures[name]) for name in data.scored])


def ring(count, height=1.6):
    angles = np.arange(count) * 2 * np.pi / count
    poses = [captures.look_at((3 * np.cos(a), 3 * np.sin(a), height + 0.3 * np.sin(5 * a))) for a in angles]
    return [Camera(pose, 48, 36, 55, 55, 24, 18) for pose in poses]


def ball_on_floor(camera, floor=True):
    """RGBA of a striped ball on a floor with faint markings, and the points [H * W, 3] that the pixels see."""
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1).reshape(-1, 2) + 0.5
    rays = camera.slopes(pixels) @ camera.pose[:, :3].T
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    nearest = -rays @ camera.position
    inside = nearest**2 - camera.position @ camera.position + 0.6**2
    depth = np.where(inside > 0, nearest - np.sqrt(np.abs(inside)), (-0.6 - camera.position[2]) / rays[:, 2])
    points = camera.position + depth[:, None] * rays
    colour = np.where(inside[:, None] > 0, 128 + 90 * np.sin(5 * points), 150 + 20 * np.sin(1.5 * points))
    rgba = np.column_stack([colour, 255 * (floor | (inside > 0))]).astype(np.uint8)
    return rgba.reshape(camera.height, camera.width, 4), points


@pytest.fixture(scope="module")
def corner():
    cameras = captures.arc(13, 48, 36, degrees=24)
    cameras = cameras[6:7] + cameras[:6] + cameras[7:]  # so that no held-out photo is at an end
    return cameras, [captures.photograph(camera) for camera in cameras]


@pytest.fixture(scope="module")
def baseline(corner, tmp_path_factory):
    return fitted(captures.write_llff(tmp_path_factory.mktemp("llff"), *corner, bounds=(1.8, 4.2)))


def test_a_forward_capture_is_fitted_and_its_orbit_loops(baseline):
    result, score = baseline
    assert result.field.space.kind == "forward"
    assert score > 27
    positions = np.array([camera.position for camera in result.orbit.cameras(40)])
    steps = np.linalg.norm(positions - np.roll(positions, 1, 0), axis=1)
    assert steps[0] == pytest.approx(steps[1], rel=0.1)


@pytest.mark.parametrize("write", [captures.write_nerfstudio, captures.write_colmap])
def test_scale_shift_roll_and_format_change_nothing(corner, baseline, tmp_path, write):
    roll = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    moved = [replace(c, pose=np.column_stack([roll @ c.pose[:, :3], 100 * roll @ c.position + 700])) for c in corner[0]]
    result, score = fitted(write(tmp_path, moved, corner[1]))
    assert score > baseline[1] - 1.5
    assert all(-camera.pose[:, 1] @ roll[:, 2] > 0.8 for camera in result.orbit.cameras(8))
    np.testing.assert_allclose(result.orbit.up, roll @ baseline[0].orbit.up, atol=1e-6)


def test_varying_exposure_is_not_built_into_the_scene(corner, baseline, tmp_path):
    gains = np.random.default_rng(0).uniform(0.8, 1, len(corner[0]))
    pictures = [(picture * gain).astype(np.uint8) for picture, gain in zip(corner[1], gains, strict=True)]
    result, _ = fitted(captures.write_llff(tmp_path, corner[0], pictures, bounds=(1.8, 4.2)))
    learned = np.array(
        [(v.exposure[1], gain) for v, gain in zip(result.viewpoints.values(), gains, strict=True) if not v.held_out]
    )
    assert np.std(learned[:, 0] / learned[:, 1]) < 0.02
    for camera in result.orbit.cameras(3):
        assert psnr(result.field.picture(camera, [1 / gains.mean()] * 3), baseline[0].field.picture(camera)) > 27


def test_an_object_gets_a_full_turn_on_a_clean_background(tmp_path):
    cameras = ring(20)
    result, score = fitted(captures.write_blender(tmp_path, cameras, [ball_on_floor(c, False)[0] for c in cameras]))
    assert (result.field.space.kind, score > 25) == ("object", True)
    path = result.orbit.cameras(4)
    assert path[0].position[:2] == pytest.approx(-path[2].position[:2], abs=0.1)
    assert all(result.field.picture(camera)[:, :6].min() == 255 for camera in path)


def test_an_orbit_with_a_background_has_no_floaters(tmp_path):
    cameras = ring(24, height=2.2)
    pictures, seen = zip(*(ball_on_floor(camera) for camera in cameras), strict=True)
    capture = captures.read(captures.write_colmap(tmp_path, cameras, [p[..., :3] for p in pictures]))
    photos = [photo.seeing(points[::23]) for photo, points in zip(capture.photos, seen, strict=True)]
    result = reconstruct(
        Dataset.read(replace(capture, photos=photos), 64), replace(EFFORT, rays=1e6), work_in(tmp_path)
    )
    assert result.field.space.kind == "unbounded"
    for camera in result.orbit.cameras(5):
        assert min(np.linalg.norm(camera.position - known.position) for known in cameras) < 0.6
        truth, points = ball_on_floor(camera)
        assert psnr(result.field.picture(camera), truth[..., :3]) > 23
        found = (
            np.insert(result.field.view(camera).points.reshape(-1, 3), 3, 1, 1)
            @ np.linalg.inv(result.field.space.to_unit).T
        )
        depths, true_depths = ((p[:, :3] - camera.position) @ camera.forward for p in (found, points))
        assert (depths < 0.7 * true_depths).mean() < 0.03


def test_an_interrupted_fit_resumes_where_it_stopped(corner, baseline, tmp_path):
    folder, labels = captures.write_llff(tmp_path, *corner, bounds=(1.8, 4.2)), []

    def interrupt(label, _):
        if "round 6" in label:
            raise KeyboardInterrupt

    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        fitted(folder)
    with listening(lambda label, _: labels.append(label)):
        score = fitted(folder)[1]
    assert next(label for label in labels if "round" in label).startswith("Fitting, round 6")
    assert score == pytest.approx(baseline[1], abs=0.7)


def test_a_resumed_fit_does_not_go_on_from_other_poses(corner, tmp_path):
    labels = []
    for focal in (1, 1.01):
        cameras = [*corner[0][:-1], replace(corner[0][-1], fx=corner[0][-1].fx * focal)]
        data = read(captures.write_nerfstudio(tmp_path, cameras, corner[1]))
        with listening(lambda label, _: labels.append(label)):
            reconstruct(data, replace(EFFORT, rays=2e4), work_in(tmp_path))
        assert "Fitting, round 1 of 8" in labels
        labels.clear()


def test_held_out_photos_join_the_fit(corner, tmp_path):
    folder = captures.write_llff(tmp_path, *corner, bounds=(1.8, 4.2))
    before, labels = fitted(folder)[1], set()
    with listening(lambda label, _: labels.add(label)):
        result, after = fitted(folder, join=True)
    assert after > before + 0.5 and not any("round" in label for label in labels)
    assert not any(viewpoint.held_out for viewpoint in result.viewpoints.values())


def test_a_masked_passer_by_stays_out_of_the_scene(corner, baseline, tmp_path):
    pictures, mask = np.array(corner[1]), np.full((36, 48), 255, np.uint8)
    pictures[1::2, 8:28, 14:34], mask[8:28, 14:34] = (255, 0, 255), 0
    captures.write_pictures(captures.write_nerfstudio(tmp_path, corner[0], pictures) / "masks", [mask])
    meta = json.loads((tmp_path / "transforms.json").read_text())
    for frame in meta["frames"][1::2]:
        frame["mask_path"] = "masks/000.png"
    (tmp_path / "transforms.json").write_text(json.dumps(meta))
    assert fitted(tmp_path)[1] > baseline[1] - 2.5


def test_many_photos_take_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_PIXELS", 10 * 400 * 300)
    peaks = []
    for count in (12, 120):
        folder = tmp_path / str(count)
        captures.write_llff(folder, captures.arc(count, 400, 300), [np.zeros((300, 400, 3), np.uint8)] * count)
        tracemalloc.start()
        data = read(folder, 400)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(data.pixels) in (9, 10) and len(data.cameras) == count
    assert peaks[1] < 1.5 * peaks[0]
