"""Gaussian splats: their renderer, their files, as a capture, and as an export."""

import gzip
import io
import json
import re
import shutil
import struct
from dataclasses import fields, replace

import gsply
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation
from scipy.special import expit, sph_harm_y
from viewer import chromium, serve_viewer

from conrf import InputError, Selection
from conrf.camera import Camera
from conrf.cli.parser import make_parser
from conrf.errors import Notice
from conrf.fit.capture.source import rendered_splats
from conrf.io.resume import Work
from conrf.options import EFFORTS, CameraOptions
from conrf.scene.orbit import looking, unit
from conrf.splats import cameras
from conrf.splats.files import read_splats, write_ply, write_spz
from conrf.splats.raster import Raster
from conrf.splats.surface import backdrop
from conrf.splats.value import Splats, base_of, spiral

UP = np.array([0.0, -1, 0])
CAMERA = Camera(looking(np.array([1.0, -2, -3]), np.array([-1.0, 2, 3]), UP), 50, 70, 60, 55, 24, 37)


def scattered(count=60, seed=0, harmonics=15):
    rng = np.random.default_rng(seed)
    shapes = (count, 3), (count, 4), (count,), (count, 3), (count, harmonics, 3)
    scales, turns, logits, base, shine = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    return Splats(
        rng.normal(size=(count, 3)).astype(np.float32).astype(float), scales / 2 - 2, turns, logits, base, shine / 8
    )


def balls(means, size):
    count, colours = len(means), 0.5 + 0.4 * np.sin(3 * means)
    others = np.full((count, 3), np.log(size)), np.eye(4)[[0] * count], np.full(count, 4), base_of(colours)
    return Splats(means, *map(np.float32, others), np.zeros((count, 0, 3), np.float32))


def ball():
    return balls(spiral(np.linspace(-1, 1, 1500)), 0.06)


def psnr(a, b):
    return -10 * np.log10(np.square(a - b).mean())


def on_white(splats, camera):
    drawn = Raster(splats, camera).draw(splats.colours())
    return drawn[..., :3] + 1 - drawn[..., 3:]


def plainly_drawn(splats, camera, colours):
    """The published method, one splat at a time."""
    centres, depths = camera.project(splats.means)
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1) + 0.5
    picture = np.zeros((camera.height, camera.width, 4))
    for n in np.argsort(depths):
        if depths[n] > 0 and (abs(2 * centres[n] / camera.size - 1) <= 1.4).all():
            axes = Rotation.from_quat(splats.quaternions[n], scalar_first=True).as_matrix() * np.exp(
                splats.log_scales[n]
            )
            flat = (camera.project(splats.means[n] + 1e-6 * axes.T)[0] - centres[n]) / 1e-6
            offsets = pixels - centres[n]
            squares = (offsets @ np.linalg.inv(flat.T @ flat + 0.3 * np.eye(2)) * offsets).sum(-1, keepdims=True)
            alpha = np.minimum(expit(splats.logits[n]) * np.exp(-squares / 2), 0.99) * (squares < 8)
            picture += (1 - picture[..., 3:]) * alpha * [*colours[n], 1]
    return picture


@pytest.mark.parametrize("seed", range(4))
def test_splats_are_drawn_by_the_published_method(seed):
    splats = scattered(seed=seed)
    drawn, wanted = Raster(splats, CAMERA).draw(splats.colours()), plainly_drawn(splats, CAMERA, splats.colours())
    assert wanted[..., 3].mean() > 0.1 and np.quantile(abs(drawn - wanted), 0.999) < 1e-4


def test_gathering_gives_the_derivatives_of_drawing():
    splats, rng = scattered(), np.random.default_rng(1)
    colours, errors, raster = splats.colours(), rng.normal(size=(70, 50, 4)), Raster(splats, CAMERA)
    sums, nudge = raster.gather(colours, drawn := raster.draw(colours), errors), rng.normal(size=(len(splats), 4))
    nudged = replace(splats, logits=splats.logits + 1e-4 * nudge[:, 3] / expit(-splats.logits))
    change = plainly_drawn(nudged, CAMERA, colours + 1e-4 * nudge[:, :3]) - plainly_drawn(splats, CAMERA, colours)
    assert (sums[:, :4] * nudge).sum() == pytest.approx((errors * change).sum() / 1e-4, rel=0.01)
    assert sums[:, 4].sum() == pytest.approx(drawn[..., 3].sum(), rel=1e-4)


def test_shine_follows_the_spherical_harmonics():
    splats = scattered()
    x, y, z = unit(splats.means - CAMERA.position).T
    orders = [(degree, m) for degree in (1, 2, 3) for m in range(-degree, degree + 1)]
    waves = [(sph_harm_y(degree, abs(m), np.arccos(z), np.arctan2(y, x)), m) for degree, m in orders]
    basis = np.stack([(wave.imag if m < 0 else wave.real) * (2**0.5 if m else 1) for wave, m in waves], 1)
    wanted = 0.5 + splats.base / (4 * np.pi) ** 0.5 + np.einsum("nk,nkc->nc", basis, splats.shine)
    assert splats.colours(CAMERA.position) == pytest.approx(wanted.clip(min=0), abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_splats_that_move_with_the_camera_look_the_same(seed):
    splats, axes, centre = scattered(seed=seed), Rotation.random(rng=seed).as_matrix(), np.array([3.0, 1, -2])
    pose = axes @ np.column_stack([CAMERA.pose[:, :3], (CAMERA.position - centre) * 7])
    assert psnr(on_white(splats.moved(centre, 7, axes), replace(CAMERA, pose=pose)), on_white(splats, CAMERA)) > 60


def test_broken_splats_are_invisible():
    splats = scattered()
    splats.means[0, 0], splats.log_scales[1, 1], splats.quaternions[2], splats.logits[3] = np.nan, np.inf, 0, np.nan
    assert on_white(splats.drawable(), CAMERA) == pytest.approx(on_white(splats[4:], CAMERA), abs=1e-5)


@pytest.mark.parametrize("harmonics", [0, 3, 8, 15])
def test_a_ply_has_the_62_properties_and_keeps_every_number(harmonics, tmp_path):
    write_ply(tmp_path / "a.ply", splats := scattered(harmonics=harmonics))
    ours, theirs = read_splats(tmp_path / "a.ply"), gsply.plyread(tmp_path / "a.ply")
    assert (tmp_path / "a.ply").read_bytes().count(b"property float") == 62
    assert all((getattr(ours, each.name) == getattr(splats, each.name)).all() for each in fields(Splats)[:-1])
    assert (ours.shine[:, :harmonics] == splats.shine).all() and not ours.shine[:, harmonics:].any()
    assert (theirs.shN == ours.shine).all() and (theirs.quats == ours.quaternions).all()


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_an_spz_keeps_the_look_at_any_scale(scale, tmp_path):
    write_spz(tmp_path / "a.spz", (splats := scattered()).moved(np.zeros(3), scale))
    read = read_splats(tmp_path / "a.spz").moved(np.zeros(3), 1 / scale)
    assert psnr(on_white(read, CAMERA), on_white(splats, CAMERA)) > 35
    with pytest.raises(InputError, match="too far"):
        write_spz(tmp_path / "a.spz", splats.moved(np.full(3, 1e7), 1))


def write_sog(folder, splats):
    """For a multiple of 10 splats, all round and within 1 of the origin."""
    folder.mkdir()
    logs = np.round((np.sign(splats.means) * np.log1p(abs(splats.means)) + 1) / 2 * 65535).astype(int)
    pictures = {"l": logs % 256, "u": logs // 256, "quats": [128, 128, 128, 252], "scales": [0, 0, 0]}
    pictures["sh0"] = np.column_stack([(splats.base + 2) / 4 * 255 + 0.5, expit(splats.logits) * 255])
    for name, values in pictures.items():
        pixels = np.broadcast_to(np.uint8(values), (len(splats), np.shape(values)[-1]))
        Image.fromarray(pixels.reshape(10, len(splats) // 10, -1)).save(folder / f"{name}.webp", lossless=True)
    meta = {name: {"files": [f"{name}.webp"]} for name in ("quats", "scales", "sh0")}
    meta["means"] = {"mins": [-1] * 3, "maxs": [1] * 3, "files": ["l.webp", "u.webp"]}
    meta["scales"]["codebook"], meta["sh0"]["codebook"] = (
        [float(splats.log_scales[0, 0])] * 256,
        [*np.linspace(-2, 2, 256)],
    )
    (folder / "meta.json").write_text(json.dumps(meta | {"version": 2, "count": len(splats)}))
    return folder


def ply(properties, body=b"", count=2, more="", form="binary_little_endian"):
    lines = "".join(f"property {each}\n" for each in properties)
    return f"ply\nformat {form} 1.0\nelement vertex {count}\n{lines}{more}end_header\n".encode() + body


POINTS = [f"float {name}" for name in "xyz"]
DISCS = [*POINTS, *(f"float f_dc_{i}" for i in range(3)), "float opacity", "float scale_0", "float scale_1"]
DISCS += [f"float rot_{i}" for i in range(4)]


def test_packed_files_show_the_same_splats(tmp_path):
    splats = ball()
    write_ply(tmp_path / "a.ply", splats)
    gsply.plywrite(tmp_path / "a.compressed.ply", gsply.plyread(tmp_path / "a.ply"), compressed=True)
    gsply.write_spz(tmp_path / "a.spz", gsply.plyread(tmp_path / "a.ply"), version=4)
    shutil.move(shutil.make_archive(tmp_path / "a", "zip", write_sog(tmp_path / "sog", splats)), tmp_path / "a.SOG")
    for name in ("a.compressed.ply", "a.spz", "a.SOG", "sog", "sog/meta.json"):
        assert psnr(on_white(read_splats(tmp_path / name), CAMERA), on_white(splats, CAMERA)) > 35, name


def test_a_ply_may_hold_discs_other_types_and_other_elements(tmp_path):
    body = b"".join(struct.pack("<Bd13f", 9, 9, *range(start, start + 13)) for start in (0, 20))
    more = "element camera 1\nproperty float fov\n"
    (tmp_path / "a.ply").write_bytes(ply(["uchar red", "double time", *DISCS], body + bytes(4), more=more))
    second = read_splats(tmp_path / "a.ply")[1:]
    assert [*second.means[0], *second.logits, *second.log_scales[0]] == [20, 21, 22, 26, 27, 28, -20]


def spz(count, body=b""):
    return gzip.compress(b"NGSP" + struct.pack("<IIBBBB", 3, count, 0, 12, 0, 0) + body)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ply", ply([*POINTS, "uchar red"], form="ascii"), "is a point cloud"),
        ("a.ply", ply(POINTS, more="element face 9\nproperty list uchar int vertex_indices\n"), "is a mesh"),
        ("a.ply", ply(DISCS, form="ascii"), "text or big-endian"),
        ("a.ply", ply(DISCS, bytes(60)), "cut short"),
        ("a.ply", ply(DISCS, bytes(104)), "None of these splats"),
        ("a.ply", ply(DISCS, np.ones(26, "<f4").tobytes()), "in one place"),
        ("a.ply", ply(DISCS, count=0), "holds 0 splats"),
        ("a.ply", ply(DISCS, count=10**9), "1 to 10,000,000"),
        ("a.ply", b"%PDF", "no PLY header"),
        ("a.spz", spz(10**9), "1 to 10,000,000"),
        ("a.spz", spz(5), "damaged"),
        ("a.spz", spz(5, bytes(10**6)), "far more"),
        ("a.sog", b"PK", "damaged"),
        ("a.splat", bytes(32), "Convert it"),
        ("meta.json", b'{"means": {"files": ["../a.webp"]}}', "outside its folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_fitted_is_named(name, content, cause, model, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        model.fit(tmp_path / name, tmp_path / "scene.safetensors")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def capture_of(source, work, up=None, clip=None):
    work.mkdir(exist_ok=True)
    return rendered_splats(source, Work(work), up, 32, clip)


def test_an_object_is_fitted_and_its_own_splats_come_back_restyled(model, blue, tmp_path, monkeypatch):
    monkeypatch.setitem(EFFORTS, "draft", replace(EFFORTS["draft"], side=48, rays=3e5))
    monkeypatch.setattr("conrf.splats.export.PHOTOS", 6)
    write_ply(
        source := tmp_path / "a.ply", replace(ball().moved(np.array([40, 0, 9]), 3), shine=scattered(1500).shine / 9)
    )
    report = model.fit(source, tmp_path / "a.safetensors", quality="draft", up="z")
    assert (report.kind, report.format, len(report.scores)) == ("object", "Gaussian splats", 14) and report.psnr > 24
    assert model.open(report.output).orbit.up == pytest.approx([0, 0, 1], abs=0.01)

    model.export(report.output, tmp_path / "blue.ply", blue, onto=source, stroke_size=3)
    before, after = read_splats(source), read_splats(tmp_path / "blue.ply")
    assert all((getattr(before, each.name) == getattr(after, each.name)).all() for each in fields(Splats)[:4])
    assert (after.colours() @ [-1, 0, 1] > 0.2).mean() > 0.95 and not after.shine.any()
    model.export(report.output, tmp_path / "same.ply", onto=source)
    assert (tmp_path / "same.ply").read_bytes() == source.read_bytes()
    for scene, output, cause in [("chair", tmp_path / "b.ply", "do not line up"), (report.output, source, "inputs")]:
        with pytest.raises(InputError, match=cause):
            model.export(scene, output, onto=source)


def test_a_tilted_scene_is_circled_level_between_its_subject_and_its_surroundings(tmp_path):
    rng, tilt = np.random.default_rng(0), Rotation.from_euler("x", 25, degrees=True).as_matrix()
    ground = balls(rng.normal(size=(4000, 3)) * [4, 0, 4] - UP, 0.3)
    ground.log_scales[:, 1] = -5
    far = balls(12 * spiral(np.linspace(-1, 1, 2000)), 0.8)
    write_ply(tmp_path / "a.ply", Splats.joined([ball(), ball(), ground, far]).moved(np.ones(3), 1, tilt))
    photos = capture_of(tmp_path / "a.ply", tmp_path / "work").photos
    poses = np.array([tilt.T @ photo.camera.pose for photo in photos])
    distances = np.linalg.norm(eyes := poses[:, :, 3] + 1, axis=1)
    assert len(photos) > 80 and abs(poses[:, :, 0] @ UP).max() < 0.05 and (eyes @ UP > -0.5).all()
    assert 2 < distances.min() < distances.max() < 8 and (-unit(eyes) * poses[:, :, 2]).sum(1).min() > 0.95
    assert Image.open(photos[0].path).mode == "RGB" and photos[0].depth_range[0] > 0.5
    assert not cameras.is_scene(Splats.joined([ball(), far[::400].moved(np.zeros(3), 0.3)]))


def test_a_trainers_folder_gives_its_last_splats_and_its_cameras(tmp_path):
    folder, poses = tmp_path / "run", [looking(4 * way, -way, UP) for way in spiral(np.linspace(-0.5, 0.5, 9))]
    for step, splats in {7000: ball()[:1], 30000: ball()}.items():
        (own := folder / f"point_cloud/iteration_{step}").mkdir(parents=True)
        write_ply(own / "point_cloud.ply", splats)
    (folder / "input.ply").write_bytes(ply(POINTS, bytes(24)))
    lens = {"width": 640, "height": 480, "fx": 600, "fy": 600}
    listed = [
        {"img_name": f"../{i}", "position": [*p[:, 3]], "rotation": p[:, :3].tolist(), **lens}
        for i, p in enumerate(poses)
    ]
    (folder / "cameras.json").write_text(json.dumps(listed))
    shutil.make_archive(tmp_path / "run", "zip", folder)
    for source in (folder, tmp_path / "run.zip", own / "point_cloud.ply"):
        photos = capture_of(source, tmp_path / "work").photos
        assert [photo.name for photo in photos] == [f"{i}.png" for i in range(9)] and photos[0].camera.fx == 30
        assert np.array([photo.camera.pose for photo in photos]) == pytest.approx(np.array(poses))
        assert np.asarray(Image.open(photos[0].path))[..., 3].mean() > 50
    (folder / "cameras.json").write_text('[{"position": [0, 0, 0]}]')
    with pytest.raises(InputError, match="lacks 'rotation'"):
        capture_of(folder, tmp_path / "work")


def test_photos_win_over_splats_beside_them_and_take_no_up(tiny_capture, tmp_path):
    write_ply(shutil.copytree(tiny_capture, tmp_path / "capture") / "a.ply", ball())
    assert capture_of(tmp_path / "capture", tmp_path / "work") is None
    with pytest.raises(InputError, match="only for Gaussian splats"):
        capture_of(tmp_path / "capture", tmp_path / "work", "z")
    assert make_parser().parse_args(["fit", "a.ply", "--up", "-z"]).up == "-z"


def test_splats_must_be_fitted_before_they_are_rendered(model, tmp_path):
    write_ply(tmp_path / "a.ply", ball())
    with pytest.raises(InputError, match="fit it first"):
        model.render(tmp_path / "a.ply")


@pytest.fixture(scope="module")
def blue(model):
    noise = np.random.default_rng(0).integers(0, 90, (40, 40, 1))
    return model.style(image=Image.fromarray((noise + np.array([0, 30, 160])).astype(np.uint8)))


@pytest.fixture(scope="module")
def chair(model, tmp_path_factory):
    """As photographed, in the capture's coordinates."""
    model.export("chair", path := tmp_path_factory.mktemp("splats") / "chair.ply", coordinates="capture")
    return path


def test_an_export_looks_like_the_frames_and_has_no_holes(model, chair):
    splats, frames = read_splats(chair), model.render("chair", frames=3, background="transparent")
    for camera, frame in zip(model.stage("chair").shot(CameraOptions(frames=3)).cameras, frames / 255, strict=True):
        assert psnr(on_white(splats, camera), 1 - (1 - frame[..., :3]) * frame[..., 3:]) > 28
        assert (Raster(splats, camera).surface()[1][frame[..., 3] > 0.9] < 0.5).mean() < 0.002


def test_an_spz_is_upright_with_the_first_frame_five_units_along_z(model, tmp_path):
    model.export("chair", tmp_path / "a.spz")
    first, orbit = model.stage("chair").shot(CameraOptions(frames=1)).cameras[0], model.open("chair").orbit
    rise = unit(first.position - orbit.target) @ orbit.up
    eye = 5 * np.array([0, rise, np.sqrt(1 - rise**2)])
    drawn = on_white(read_splats(tmp_path / "a.spz"), replace(first, pose=looking(eye, -eye, -UP)))
    assert psnr(drawn, model.render("chair", frames=1)[0] / 255) > 29


def test_an_object_that_lies_on_its_side_is_stood_up(model, chair):
    with pytest.warns(Notice, match="with z up"):
        assert cameras.upright_axis(read_splats(chair), "-y", model.painter.clip) == "z"


def test_a_selection_is_restyled_or_exported_alone(model, chair, blue, tmp_path, monkeypatch):
    monkeypatch.setattr("conrf.splats.export.PHOTOS", 4)
    first, whole = model.stage("chair").shot(CameraOptions(frames=1)).cameras[0], read_splats(chair)
    Image.fromarray(np.uint8(np.repeat([255, 0], 252))[:, None].repeat(504, 1)).save(tmp_path / "top.png")
    top, rows = Selection(mask=tmp_path / "top.png"), first.project(whole.means)[0][:, 1]
    model.export("chair", tmp_path / "a.ply", blue, select=top, onto=chair, stroke_size=3)
    changed = (read_splats(tmp_path / "a.ply").base != whole.base).any(1)
    assert changed[rows < 200].mean() > 0.8 and changed[rows > 350].mean() < 0.05
    model.export("chair", tmp_path / "b.ply", select=top, onto=chair, alone=True)
    kept = first.project(read_splats(tmp_path / "b.ply").means)[0][:, 1]
    assert (kept < 200).sum() > 0.8 * (rows < 200).sum() and (kept > 350).mean() < 0.03
    with pytest.raises(InputError, match="Only a selection"):
        model.export("chair", tmp_path / "c.ply", blue, alone=True)


def test_a_backdrop_fills_a_hole_from_behind_and_only_there():
    wall = balls(np.mgrid[-2:2:40j, -2:2:40j, 4:5].reshape(3, -1).T, 0.07)
    wall = wall[np.linalg.norm(wall.means[:, :2], axis=1) > 0.5]
    dome, camera = backdrop(wall, np.zeros(3)), Camera(np.eye(3, 4), 32, 32, 40, 40, 16, 16)
    assert Raster(wall, camera).surface()[1].min() < 0.1 and Raster(dome, camera).surface()[1].min() > 0.95
    assert np.linalg.norm(dome.means, axis=1).min() > np.linalg.norm(wall.means, axis=1).max()
    assert dome.means[:, 2].min() > 0


def test_the_page_opens_on_the_first_frame_turns_within_limits_and_checks_its_library(model, chair, tmp_path):
    write_ply(tmp_path / "few.ply", few := replace(few := read_splats(chair)[::40], log_scales=few.log_scales + 1.6))
    model.export("chair", path := tmp_path / "&amp;$title.html", onto=tmp_path / "few.ply")
    first = model.stage("chair").shot(CameraOptions(frames=1, size=160)).cameras[0]
    with chromium() as browser:

        def opened(appended):
            page = browser.new_page(viewport={"width": 160, "height": 160})
            page.route(re.compile("^http"), lambda route: route.abort())
            serve_viewer(page, appended)
            page.goto(path.as_uri())
            return page

        def shows(camera):
            for _ in range(20):
                page.wait_for_timeout(300)
                shot = Image.open(io.BytesIO(page.screenshot(style="p { display: none }"))).convert("RGB")
                if psnr(np.asarray(shot) / 255, on_white(few, camera)) > 30:
                    return True
            return False

        def drag(right, down):
            page.mouse.move(80, 80), page.mouse.down(), page.mouse.move(80 + right, 80 + down), page.mouse.up()

        page, orbit = opened(b""), model.open("chair").orbit
        expect(page.get_by_role("status")).to_have_text("Drag to turn", timeout=60_000)
        assert page.title() == "&amp;$title" and shows(first)
        drag(-80, 0)
        assert shows(model.stage("chair").shot(CameraOptions(frames=4, size=160)).cameras[1])
        drag(80, -400)
        lowest, (x, y, z) = unit(orbit.stands - orbit.target)[:, 2].min(), first.position - orbit.target
        eye = np.linalg.norm([x, y, z]) * np.append(unit(np.array([x, y])) * np.sqrt(1 - lowest**2), lowest)
        assert shows(replace(first, pose=looking(orbit.target + eye, -eye, orbit.up)))
        expect(opened(b"// changed").get_by_role("status")).to_contain_text("needs an internet connection")
