"""Captures that come with poses."""

import json
import ntpath
import shutil
import struct
import zipfile
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from captures import (
    arc,
    photograph,
    read,
    write_blender,
    write_colmap,
    write_instant_ngp,
    write_llff,
    write_nerfstudio,
    write_pictures,
    write_polycam,
    write_record3d,
    write_stray,
)
from PIL import Image
from scipy.spatial.transform import Rotation

from conrf.errors import InputError
from conrf.fit.capture import archive, folder
from conrf.fit.capture.photo import IGNORED, turned

CAMERAS = arc(10)
PICTURES = [photograph(camera) for camera in CAMERAS]
POINTS = np.random.default_rng(0).uniform(-0.5, 0.5, (40, 3))
LENS = {"fx": 30.0, "fy": 33.0, "cx": 11.5, "cy": 14.0, "distortion": (0.1, -0.05, 0.01, 0.02, 0.0)}
write_colmap_text = partial(write_colmap, binary=False)
NAMING_WRITERS = [write_instant_ngp, write_nerfstudio, write_colmap, write_colmap_text]


@pytest.fixture
def scene(tmp_path):
    return tmp_path / "my scene"


def numbers(camera):
    sizes = [camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy]
    return [*camera.pose.ravel(), *sizes, *camera.distortion]


def assert_cameras(capture, cameras=CAMERAS):
    photos = sorted(capture.photos, key=lambda photo: photo.path.name)
    np.testing.assert_allclose([numbers(p.camera) for p in photos], [numbers(c) for c in cameras], atol=1e-6)


def edit(scene, change, file="transforms.json", encoding="utf-8"):
    meta = json.loads((scene / file).read_bytes())
    change(meta)
    (scene / file).write_text(json.dumps(meta), encoding=encoding)
    return scene


def zipped(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in entries.items():
            file.writestr(name, content)
    return path


def contents(folder, prefix=""):
    return {prefix + p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    ("write", "format"),
    [
        (write_llff, "LLFF"),
        (write_blender, "Blender"),
        (write_instant_ngp, "instant-ngp"),
        (write_nerfstudio, "nerfstudio"),
        (write_colmap, "COLMAP"),
        (write_colmap_text, "COLMAP"),
    ],
)
def test_every_format_gives_the_same_photos_from_a_cluttered_folder_or_zip(scene, write, format):
    write(scene, CAMERAS, PICTURES)
    for clutter in (
        ".DS_Store",
        "images/._000.png",
        "images/Thumbs.db",
        "images/a.held-out.jpg",
        "images/notes.txt",
        "__MACOSX/images/1.png",
    ):
        (scene / clutter).parent.mkdir(parents=True, exist_ok=True)
        (scene / clutter).write_text("clutter")
    windows = {name.replace("/", "\\"): content for name, content in contents(scene).items()}
    wrapped = zipped(scene.parent / "wrapped.upload", contents(scene, "wrap/") | {"readme.txt": "hello"})
    for source in (scene, wrapped, zipped(scene.parent / "windows.zip", windows)):
        capture = read(source)
        assert (capture.format, capture.left_out) == (format, {})
        assert_cameras(capture)
        assert [photo.name for photo in capture.photos] == sorted(photo.name for photo in capture.photos)
        assert [photo.path.stem for photo in capture.photos if photo.held_out] == ["000", "008"]
        assert all((p.pixels(p.camera, 0)[..., :3] == PICTURES[int(p.path.stem)]).all() for p in capture.photos)


def test_axes_follow_the_formats_own_conventions(scene):
    """A camera that looks along -Z with +Y up is the identity in OpenGL, and (down, right, back) in LLFF."""
    expected = [[1, 0, 0], [0, -1, 0], [0, 0, -1]]
    write_llff(scene / "a", CAMERAS[:3], PICTURES[:3])
    np.save(scene / "a/poses_bounds.npy", [[0, 1, 0, x, 24, -1, 0, 0, 0, 32, 0, 0, 1, 0, 30, 2, 7] for x in range(3)])
    photo = read(scene / "a").photos[0]
    assert np.allclose(photo.camera.pose[:, :3], expected) and photo.depth_range == (2, 7)
    write_nerfstudio(scene / "b", CAMERAS, PICTURES)
    edit(scene / "b", lambda meta: meta["frames"][0].update(transform_matrix=np.eye(4).tolist()))
    assert np.allclose(read(scene / "b").photos[0].camera.pose[:, :3], expected)


@pytest.mark.parametrize("factor", [1, 4, 8])
def test_llff_with_only_reduced_photos(scene, factor):
    large = [camera.resized(32 * factor, 24 * factor) for camera in CAMERAS]
    assert_cameras(read(write_llff(scene, large, PICTURES, images=f"images_{factor}".removesuffix("_1"))))


def test_llff_with_more_photos_than_poses(scene):
    with pytest.raises(InputError, match=r"10 photos .* 9 poses"):
        read(write_llff(scene, CAMERAS[:9], PICTURES))


@pytest.mark.parametrize("write", NAMING_WRITERS)
def test_each_photo_keeps_its_own_lens_shape_and_name(scene, write):
    cameras = [replace(camera, **LENS) for camera in CAMERAS[:4]]
    cameras[1] = replace(cameras[1], width=24, height=32, fx=41.0)
    names = ["a.b 1.JPG", "b/b é.png", "c 日本.jpeg", "d.webp"]
    capture = read(write(scene, cameras, [photograph(camera) for camera in cameras], names))
    assert_cameras(capture, cameras)
    assert [photo.name for photo in capture.photos] == [f"images/{name}" for name in names]


@pytest.mark.parametrize("write", NAMING_WRITERS)
def test_missing_photos_are_named_and_reduced_copies_are_found(scene, write):
    write(scene, [camera.resized(128, 96) for camera in CAMERAS], PICTURES)
    (scene / "images/009.png").unlink()
    (scene / "images").rename(scene / "images_4")
    capture = read(scene)
    assert_cameras(capture, CAMERAS[:9])
    assert [name[-7:] for name in capture.left_out] == ["009.png"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_paths_from_other_machines(scene, encoding):
    names = ["0.png", "1.png", "2.png", "3.b 1.JPG", "4 x.png", "5e\u0301.png", "6.jpg", "7.png"]
    written = [".\\images\\0.png", "C:\\me\\images\\1.png", "/home/me/images/2.png", "images/3.b 1", "images/4_x.png"]
    written += ["images/5\u00e9.png", "images/6.PNG", "../data/scene/images/7.png"]
    write_instant_ngp(scene, CAMERAS[:8], PICTURES[:8], names)
    edit(scene, lambda m: [f.update(file_path=w) for f, w in zip(m["frames"], written, strict=True)], encoding=encoding)
    assert_cameras(read(scene), CAMERAS[:8])


def test_a_missing_training_photo_is_not_taken_from_the_test_split(scene):
    write_blender(scene, CAMERAS, PICTURES, test_every=5)
    (scene / "train/001.png").rename(scene / "test/001.png")
    capture = read(scene)
    assert list(capture.left_out) == ["./train/001"]
    assert [photo.name for photo in capture.photos if photo.held_out] == ["test/000.png", "test/005.png"]


def test_nerfstudio_prefers_the_top_level_and_has_its_own_split_and_lens_order(scene):
    top = {"camera_model": "OPENCV", "fl_x": 50, "distortion_params": [1, 2, 3, 0, 5, 6]}
    capture = read(write_nerfstudio(scene, CAMERAS, PICTURES, top=top | {"test_filenames": ["images/003.png"]}))
    assert_cameras(capture, [replace(camera, fx=50, distortion=(1, 2, 5, 6, 3)) for camera in CAMERAS])
    assert [photo.name for photo in capture.photos if photo.held_out] == ["images/003.png"]


@pytest.mark.parametrize("write", [write_nerfstudio, write_colmap, write_colmap_text])
def test_poses_survive_any_scale_shift_and_rotation(scene, write):
    random = np.random.default_rng(1)
    poses = [np.column_stack([Rotation.random(rng=random).as_matrix(), random.normal(500, 100, 3)]) for _ in CAMERAS]
    cameras = [replace(camera, pose=pose) for camera, pose in zip(CAMERAS, poses, strict=True)]
    assert_cameras(read(write(scene, cameras, PICTURES)), cameras)


def test_scale_is_taken_out_of_rotations(scene):
    capture = read(write_nerfstudio(scene, [replace(c, pose=100 * c.pose) for c in CAMERAS], PICTURES))
    assert_cameras(capture, [replace(c, pose=c.pose * [1, 1, 1, 100]) for c in CAMERAS])


@pytest.mark.parametrize("binary", [True, False])
def test_colmap_gives_points_and_wins_over_poses_bounds(scene, binary):
    write_colmap(scene, CAMERAS, PICTURES, points=POINTS, binary=binary)
    np.save(scene / "poses_bounds.npy", np.ones((10, 14)))
    shutil.copy(scene / "images/000.png", scene / "images/unregistered.png")
    capture = read(scene)
    assert_cameras(capture)
    assert list(capture.left_out) == ["images/unregistered.png"]
    photo = capture.photos[3]
    np.testing.assert_allclose(photo.points, POINTS)
    depths = (POINTS - CAMERAS[3].position) @ CAMERAS[3].forward
    assert photo.depth_range == pytest.approx((depths.min(), depths.max()), rel=0.02)


def test_llff_is_used_when_the_colmap_model_names_other_photos(scene):
    write_colmap(scene, CAMERAS, PICTURES, [f"IMG_{index}.JPG" for index in range(10)])
    shutil.rmtree(scene / "images")
    assert read(write_llff(scene, CAMERAS, PICTURES, images="images_4")).format == "LLFF"


@pytest.mark.parametrize("posed_upright", [False, True])
def test_posed_photos_keep_their_stored_pixels_despite_exif(scene, posed_upright):
    upright = [replace(camera, **LENS) for camera in CAMERAS[:3]]
    stored = [turned(camera, 1) for camera in upright]
    write_nerfstudio(scene, upright if posed_upright else stored, PICTURES[:3])
    exif = Image.Exif()
    exif[0x0112] = 6
    for index in range(3):
        Image.fromarray(np.rot90(PICTURES[index])).save(scene / f"images/00{index}.png", exif=exif)
    capture = read(scene)
    assert_cameras(capture, stored)
    assert (capture.photos[0].pixels(upright[0], capture.photos[0].turns)[..., :3] == PICTURES[0]).all()


def test_a_turned_camera_projects_onto_the_turned_picture():
    def project(camera):
        x, y, z = ((POINTS - camera.position) @ camera.pose[:, :3]).T
        x, y, (k1, k2, p1, p2, _) = x / z, y / z, camera.distortion
        r2 = x * x + y * y
        u = x * (1 + k1 * r2 + k2 * r2**2) + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        v = y * (1 + k1 * r2 + k2 * r2**2) + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
        return camera.fx * u + camera.cx, camera.fy * v + camera.cy

    camera = replace(CAMERAS[0], **LENS)
    u, v = project(camera)
    np.testing.assert_allclose(project(turned(camera, 1)), (v, camera.width - u))


def test_a_cropped_photo_is_left_out(scene):
    capture = read(write_nerfstudio(scene, CAMERAS, [PICTURES[0][:, :24], *PICTURES[1:]]))
    assert "24x24" in capture.left_out["images/000.png"] and len(capture.photos) == 9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transform_matrix": np.diag([np.nan, 1, 1, 1]).tolist()}, "002.png holds NaN"),
        ({"transform_matrix": np.diag([-1, 1, 1, 1]).tolist()}, "002.png is mirrored"),
        ({"transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [1, 2, 3, 1]]}, "transposed"),
        ({"transform_matrix": [1, 2]}, "not 4x4"),
        ({"transform_matrix": None}, "lacks 'transform_matrix'"),
        ({"camera_model": "OPENCV_FISHEYE"}, "OPENCV_FISHEYE"),
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR"),
        ({"is_fisheye": True}, "fisheye"),
        ({"fl_x": -3}, "focal length"),
        ({"fl_x": "wide"}, "transforms.json is damaged"),
    ],
)
def test_bad_frames_are_explained(scene, change, message):
    write_instant_ngp(scene, CAMERAS, PICTURES)
    with pytest.raises(InputError, match=message):
        read(edit(scene, lambda meta: meta["frames"][2].update(change)))


@pytest.mark.parametrize(("number", "message"), [(5, "OPENCV_FISHEYE"), (99, "number 99")])
def test_other_colmap_lenses_are_refused(scene, number, message):
    write_colmap(scene, CAMERAS, PICTURES)
    (scene / "sparse/0/cameras.bin").write_bytes(struct.pack("<QIiQQ8d", 1, 5, number, 32, 24, *range(8)))
    with pytest.raises(InputError, match=message):
        read(scene)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "write",
    [
        write_llff,
        write_instant_ngp,
        write_record3d,
        *(partial(w, points=POINTS[:6]) for w in (write_colmap, write_colmap_text)),
    ],
)
def test_damaged_files_load_or_raise_input_errors(scene, write):
    random, refused = np.random.default_rng(0), 0
    write(scene, CAMERAS[:3], PICTURES[:3])
    for path in sorted(path for path in scene.rglob("*.*") if path.suffix not in (".png", ".jpg")):
        whole = path.read_bytes()
        for trial in range(80):
            damaged = np.frombuffer(whole, np.uint8).copy()
            damaged[random.integers(len(whole), size=2)] = random.integers(256, size=2)
            path.write_bytes(damaged.tobytes() if trial % 4 else whole[: random.integers(len(whole))])
            try:
                assert all(np.isfinite(numbers(photo.camera)).all() for photo in read(scene).photos)
            except InputError:
                refused += 1
        path.write_bytes(whole)
    assert refused >= 20


@pytest.mark.parametrize("written", ["../private.png", "{}/private.png", "images/../../private", "link.png"])
def test_names_never_reach_outside_the_capture(scene, written):
    write_nerfstudio(scene, CAMERAS, PICTURES)
    private = shutil.copy(scene / "images/000.png", scene.parent / "private.png")
    edit(scene, lambda meta: meta["frames"][0].update(file_path=written.format(scene.parent)))
    assert len(read(scene).photos) == 9
    link = zipfile.ZipInfo("link.png")
    link.external_attr = 0o120777 << 16
    source = zipped(scene.parent / "upload.zip", contents(scene) | {link: str(private)})
    if written == "link.png":
        with pytest.raises(InputError, match=r"link\.png is not a picture"):
            read(source)
    else:
        assert len(read(source).photos) == 9


@pytest.mark.parametrize("name", ["../../out.png", "a/../../../out.png", "..\\..\\out.png", "{}/out.png", "C:out.png"])
def test_zip_entries_cannot_climb_out(tmp_path, name):
    with pytest.raises(InputError, match="climbs out"):
        read(zipped(tmp_path / "a.zip", {"fine.png": "x", name.format(tmp_path): "x"}))
    assert not list(tmp_path.rglob("*.png"))


def test_oversized_and_truncated_zips(tmp_path, monkeypatch):
    source = zipped(tmp_path / "a.zip", {"a.png": bytes(2000)})
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1999)
    with pytest.raises(InputError, match="unpacks to"):
        read(source)
    source.write_bytes(source.read_bytes()[:60])
    with pytest.raises(InputError, match=r"Cannot unpack a\.zip"):
        read(source)
    assert not list((tmp_path / "work").iterdir())


def test_wrong_sources_are_explained(scene):
    with pytest.raises(InputError, match="no folder, zip or video"):
        read(scene)
    scene.mkdir()
    with pytest.raises(InputError, match="holds no photos"):
        read(scene)
    write_llff(scene / "a", CAMERAS, PICTURES)
    write_nerfstudio(scene / "b", [CAMERAS[0]] * 10, PICTURES)
    with pytest.raises(InputError, match="several captures"):
        read(scene)
    with pytest.raises(InputError, match="one spot"):
        read(scene / "b")
    with pytest.raises(InputError, match="2001 photos, and the limit is 2000"):
        read(write_llff(scene / "a", [CAMERAS[0]] * 2001, PICTURES))


def test_llff_photos_may_lie_in_subfolders(scene):
    names = [f"{'ab'[index // 5]}/{index}.png" for index in range(10)]
    assert_cameras(read(write_llff(scene / "one", CAMERAS, PICTURES, names=names)))
    write_pictures(scene / "two/previews", PICTURES[:2])
    assert_cameras(read(write_llff(scene / "two", CAMERAS, PICTURES, images="photos")))


def test_wrapping_folders_are_dropped_with_windows_paths_too(scene, monkeypatch):
    write_pictures(scene / "trip/day one", PICTURES)
    monkeypatch.setattr(folder.os.path, "commonpath", ntpath.commonpath)
    assert read(scene).photos[0].name == "000.png"


def in_arkit(cameras):
    """In a world whose up is +Y."""
    return [replace(camera, pose=camera.pose[[1, 2, 0]]) for camera in cameras]


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize(
    ("write", "format"), [(write_record3d, "Record3D"), (write_polycam, "Polycam"), (write_stray, "Stray Scanner")]
)
def test_scanner_apps_give_their_poses_and_upright_photos_but_no_depth_maps(scene, write, format, turns):
    cameras = [turned(replace(camera, fy=33, cx=15), turns) for camera in in_arkit(CAMERAS)]
    capture = read(write(scene, cameras, [np.rot90(picture, turns) for picture in PICTURES]))
    assert (capture.format, capture.left_out) == (format, {})
    assert_cameras(capture, cameras)
    for photo, picture in zip(capture.photos, PICTURES, strict=True):
        assert np.abs(photo.pixels(CAMERAS[0], photo.turns)[..., :3] - picture.astype(int)).mean() < 12


def test_polycams_corrected_photos_win_and_lose_their_edges(scene):
    write_polycam(scene, in_arkit(CAMERAS[::-1]), PICTURES)
    photos = read(write_polycam(scene, in_arkit(CAMERAS), PICTURES, "corrected_")).photos
    assert np.allclose(photos[0].camera.pose, in_arkit(CAMERAS)[0].pose)
    ignored = photos[0].pixels(CAMERAS[0].resized(320, 240), 0)[..., 3] == IGNORED
    assert ignored[:5].all() and not ignored[5:-5, 5:-5].any()


def test_exports_without_poses_give_their_photos_alone(scene):
    stray = read(write_stray(scene / "stray", CAMERAS, PICTURES, tracked=False))
    shutil.rmtree(write_polycam(scene / "polycam", CAMERAS, PICTURES) / "keyframes/cameras")
    (scene / "polycam/thumbnail.jpg").rename(scene / "polycam/mine.held-out.jpg")
    assert [(each.posed, len(each.photos)) for each in (stray, read(scene / "polycam"))] == [(False, 10)] * 2


def test_masks_mark_pixels_as_ignored_and_a_missing_one_costs_its_photo(scene):
    mask = np.full((12, 16), 255, np.uint8)
    mask[:, :4] = 0
    write_pictures(write_nerfstudio(scene, CAMERAS, PICTURES) / "masks_2", [mask])
    edit(scene, lambda meta: [meta["frames"][i].update(mask_path=f"masks/00{i}.png") for i in range(2)])
    capture = read(scene)
    assert capture.left_out == {"images/001.png": "its mask is missing"}
    alpha = capture.photos[0].pixels(CAMERAS[0], 0)[..., 3]
    assert (alpha[:, :8] == IGNORED).all() and (alpha[:, 8:] == 255).all()
