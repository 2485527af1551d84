"""One painting for each scene: from every camera, at every size, saved, dissolved and cut out."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from conrf import ConRF, InputError, Painting
from conrf.fit.report import psnr
from conrf.io.hub import shipped
from conrf.options import CameraOptions
from conrf.progress import listening
from conrf.render.carry import blank_texture, carry, carry_smoothly, seal
from conrf.render.painting import Coat
from conrf.style import refine

SMALL = {"frames": 3, "size": 168}


@pytest.fixture(scope="module")
def oil(model):
    return model.style(image=shipped("examples/styles/oil.jpg"))


@pytest.fixture(scope="module")
def pencil(model):
    return model.style(image=shipped("examples/styles/pencil.jpg"))


@pytest.fixture(scope="module")
def painting(model, oil):
    return model.paint("flower", oil)


def test_a_camera_shows_the_same_alone_in_an_orbit_and_in_another_path(model, oil):
    poses, wanted = model.orbit("flower", 4), model.render("flower", oil, frames=4, size=168)[1]
    assert (model.render("flower", oil, path=poses[[1]], size=168)[0] == wanted).all()
    assert (model.render("flower", oil, path=poses[[3, 1]], size=168)[1] == wanted).all()


@pytest.mark.parametrize("scene", ["flower", "chair", "fruit"])
def test_paint_stays_on_its_surface_from_the_orbit_and_from_the_photos(model, scene):
    """The keys are painted with waves that depend only on where a point lies, so every frame's answer is known."""
    stage = model.stage(scene)

    def waves(view):
        return 128 + 100 * np.sin(view.places / 12)

    texture, keys = blank_texture(*stage.keys.surface.shape[:3])
    keys[..., :3], keys[..., 3] = [waves(view) for view in stage.keys.views], 255
    photos = list(stage.scene.viewpoints)
    for options in ({"frames": 7}, {"view": photos[0]}, {"view": photos[len(photos) // 2]}):
        camera = stage.shot(CameraOptions(size=252, **options)).cameras[-1]
        view, taps = stage.scene.field.view(camera), stage.taps(camera)
        carried, solid = carry(seal(texture), taps), view.opacity > 0.99
        errors, shifted = (np.abs(frame - waves(view)).max(-1)[solid] for frame in (carried, np.roll(carried, 1, 1)))
        assert np.median(errors) < 0.75 * np.median(shifted) and (errors < 50).mean() > 0.9
        smooth = carry_smoothly(torch.from_numpy(keys[..., :3]).permute(0, 3, 1, 2).float(), torch.tensor(taps.dense()))
        assert psnr(carried[solid], smooth[0].permute(1, 2, 0).numpy()[solid]) > 30


def test_one_flat_colour_stays_flat_on_every_part_of_an_object(model):
    frames = model.render("chair", model.style(image=Image.new("RGB", (64, 64), "gold")), frames=6, size=252)
    pale = model.render("chair", frames=6, size=252).min(-1) > 190
    assert frames[pale][:, 0].min() > 110  # no foot turns dark


def test_a_dark_subject_stays_visible(model):
    halves = np.kron(np.random.default_rng(0).integers(0, 2, (8, 8)), np.full((32, 32), 200)).astype(np.uint8)
    plain = model.render("fruit", frames=1, size=168)[0].astype(int)
    styled = model.render("fruit", model.style(image=Image.fromarray(halves)), frames=1, size=168)[0]
    apple = plain[..., 0] > 1.8 * plain[..., 1]
    assert apple.mean() > 0.02 and styled[apple].mean() > 0.25 * styled.mean()


def test_a_large_frame_is_the_same_painting_with_the_references_fine_detail(model):
    rng = np.random.default_rng(0)
    blots = np.asarray(Image.fromarray(rng.integers(40, 216, (96, 96), np.uint8)).resize((768, 768), Image.BICUBIC))
    sharp = np.where(blots > 128, 200, 60).astype(np.uint8)
    painting = model.paint("flower", model.style(image=Image.fromarray(sharp)))
    usual, large = (Image.fromarray(model.render("flower", painting, frames=1, size=s)[0]) for s in (504, 1512))
    assert psnr(np.asarray(usual), np.asarray(large.resize(usual.size, Image.LANCZOS))) > 24

    def finest(picture):
        return np.diff(np.asarray(picture, float), 2, axis=1).std()

    assert finest(large) > 1.5 * finest(usual.resize(large.size, Image.LANCZOS))


def test_a_faint_strength_is_nearly_the_photo_with_its_exposure(model, oil):
    photos = model.open("fruit").viewpoints
    view = min(photos, key=lambda name: sum(photos[name].exposure))
    none, faint = (model.render("fruit", oil, view=view, size=96, strength=x).astype(int) for x in (0, 0.01))
    assert 0 < np.abs(none - faint).max() <= 4


def test_a_saved_painting_opens_the_same_in_another_model(model, oil, tmp_path):
    local = model.paint("flower", oil, select="a flower", strength=0.8, stroke_size=2)
    local.save(tmp_path / "a.safetensors")
    wanted = model.render("flower", oil, select="a flower", strength=0.8, stroke_size=2, frames=1)
    other = ConRF(model.repository, model.painter)
    assert (other.render("flower", Painting.load(tmp_path / "a.safetensors"), frames=1) == wanted).all()
    assert (model.render("flower", local, strength=0, **SMALL) == model.render("flower", **SMALL)).all()


def test_a_painting_keeps_its_own_key_views(model, painting):
    """So that it still opens if a later release chooses them differently."""
    [coat] = painting.coats
    fewer = replace(painting, cameras=painting.cameras[1:3], coats=(replace(coat, pictures=coat.pictures[1:3]),))
    path = (painting.cameras[1].pose * [1, -1, -1, 1])[None]
    found = model.render("flower", fewer, path=path)[0]
    key = coat.pictures[1].permute(1, 2, 0).numpy()[27:-27, 28:-28]
    assert psnr(found, key) > 20 > psnr(found, model.render("flower", path=path)[0])


def test_a_painting_is_refused_where_it_does_not_belong(model, painting, oil, tmp_path):
    with pytest.raises(InputError, match="another scene"):
        model.render("chair", painting)
    with pytest.raises(InputError, match="stroke_size cannot change it"):
        model.render("flower", painting, stroke_size=2)
    oil.save(tmp_path / "style.safetensors")
    with pytest.raises(InputError, match="is a style file"):
        painting.save(tmp_path / "style.safetensors")
    replace(painting, coats=(Coat(painting.coats[0].pictures[:1], None, ()),)).save(tmp_path / "bad.safetensors")
    with pytest.raises(InputError, match=r"bad\.safetensors is damaged"):
        Painting.load(tmp_path / "bad.safetensors")


def test_a_refinement_is_paid_for_once_and_can_be_watched(model, pencil, monkeypatch):
    monkeypatch.setattr(refine, "EFFORT", 0.05)
    monkeypatch.setattr(refine, "WATCH_EVERY", 2)
    options, labels, shown = {"refine": True, "stroke_size": 3}, [], []
    painting = model.paint("flower", pencil, watch=shown.append, **options)
    with listening(lambda label, _: labels.append(label)):
        again = model.render("flower", pencil, move="swing", **options, **SMALL)
    assert "Refining" not in labels and (again == model.render("flower", painting, move="swing", **SMALL)).all()
    assert not shown[0].coats[0].pictures.equal(model.paint("flower", pencil, stroke_size=3).coats[0].pictures)


@pytest.mark.parametrize("from_plain", [True, False])
def test_a_dissolve_goes_straight_from_one_painting_to_the_other(model, painting, pencil, from_plain):
    first, cameras = None if from_plain else painting, {"frames": 9, "size": 96, "amount": 0}
    frames = model.render("flower", first, dissolve_to=pencil, **cameras).astype(int)
    start, end = (model.render("flower", each, **cameras)[0] for each in (first, pencil))
    assert (frames[:3] == start).all() and (frames[6:] == end).all()
    assert np.abs(frames[4] - (start / 2 + end / 2)).max() <= 1
    assert (np.diff(frames, axis=0) * np.sign(frames[-1] - frames[0]) >= 0).all()  # no pixel ever turns back
    early = model.render("flower", first, dissolve_to=pencil, dissolve=(0, 0.1), **cameras)
    assert (early[1] == end).all()


def test_an_object_on_a_transparent_or_a_coloured_background(model, oil):
    white, clear, black = (model.render("chair", oil, background=b, **SMALL) for b in (None, "transparent", "black"))
    alpha = clear[..., 3:] / 255
    assert 0.1 < alpha.mean() < 0.3 and ((alpha > 0.1) & (alpha < 0.9)).any()
    assert np.abs(clear[..., :3] * alpha + 255 * (1 - alpha) - white).max() < 3
    assert np.abs(clear[..., :3] * alpha - black).max() < 2


def test_a_selection_is_cut_out(model, oil):
    clear = model.render("flower", oil, select="a flower", background="transparent", **SMALL)
    assert np.abs(clear[..., 3] - 255 * model.mask("flower", "a flower", **SMALL)).max() < 1
    assert (clear[..., :3] == model.render("flower", oil, select="a flower", **SMALL)).all()
    green = model.render("flower", select="a flower", background="#00ff00", **SMALL)
    assert (green[clear[..., 3] == 0] == (0, 255, 0)).all()
    with pytest.raises(InputError, match="Nothing shows behind"):
        model.render("flower", oil, background="black")
