import dataclasses
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file

from conrf.errors import InputError
from conrf.io.tensors import write_tensors
from conrf.style import Content, Painter, Style
from conrf.style.losses import grams, style_grams, style_loss
from conrf.style.pixels import luminance, shrink
from conrf.train.marks import pebbles

ROOT = Path(__file__).parents[1]
PLAIN = torch.from_numpy(np.stack([pebbles(128, np.random.default_rng(i))[:96] for i in (0, 1)])).float().movedim(3, 1)


@pytest.fixture(scope="module")
def painter():
    return Painter.load(ROOT / "checkpoints")


@pytest.fixture(scope="module")
def content(painter):
    return Content.of(painter.encode(PLAIN), PLAIN, torch.ones(2, 1, 96, 128))


@pytest.fixture(scope="module")
def oil(painter):
    return painter.style_from_image(ROOT / "examples/styles/oil.jpg")


@pytest.fixture(scope="module")
def pencil(painter):
    return painter.style_from_image(ROOT / "examples/styles/pencil.jpg")


def readability(painted):
    """The correlation of the painting's coarse tones with the scene's, and their contrast."""
    tones = torch.stack([shrink(luminance(images), 4).flatten() for images in (painted, PLAIN)])
    return torch.corrcoef(tones)[0, 1], tones[0].std()


def chroma(images):
    return (images.amax(dim=1) - images.amin(dim=1)).mean()


def test_painting_takes_the_styles_colours_and_texture_and_keeps_the_scene(painter, content, oil):
    painted, wanted = painter.paint(content, oil), style_grams(oil, painter.vgg)
    assert painted.shape == PLAIN.shape and painted.dtype == torch.float32 and 0 <= painted.min() < painted.max() <= 1
    assert torch.equal(painted, painter.paint(content, pickle.loads(pickle.dumps(oil))))
    torch.testing.assert_close(painted.mean(dim=(0, 2, 3)), oil.colours().mean, atol=0.02, rtol=0)
    tinted, found = (style_loss(grams(painter.vgg(x)), wanted) for x in (content.recoloured(oil.colours()), painted))
    assert found < 0.8 * tinted and readability(painted)[0] > 0.7


def test_grey_styles_stay_grey(painter, content, pencil):
    for style in (pencil, painter.style_from_text("graphite drawing")):
        painted = painter.paint(content, style)
        assert chroma(painted) < 0.005


@pytest.mark.parametrize(
    ("size", "colour"), [((40, 40), "blue"), ((2000, 100), "white"), ((6000, 4000), "black"), ((1, 900), "red")]
)
def test_flat_styles_of_any_shape_leave_the_scene_readable(painter, content, size, colour):
    style = painter.style_from_image(Image.new("RGB", size, colour))
    correlation, contrast = readability(painter.paint(content, style))
    assert correlation > 0.8 and contrast > 0.06


def test_colour_words_are_obeyed(painter, content):
    for channel, text in enumerate(["everything is red", "green", "a blue watercolor"]):
        painted = painter.paint(content, painter.style_from_text(text))
        assert painted.mean(dim=(0, 2, 3)).argmax() == channel and chroma(painted) > 0.15


def test_an_image_through_clip_keeps_its_character(painter, content):
    grey, vivid = (painter.style_from_image(ROOT / f"examples/styles/{n}.jpg", via="clip") for n in ("pencil", "glass"))
    assert chroma(painter.paint(content, grey)) < chroma(painter.paint(content, vivid)) / 2


@pytest.mark.parametrize("side", [0, 1, 48])
def test_what_has_no_weight_has_no_effect(painter, oil, side):
    weight = torch.zeros(2, 1, 96, 128)
    weight[0, :, 20 : 20 + side, 32 : 32 + side] = 1
    results = []
    for background in (0.0, 1.0):
        content = Content.of(painter.encode(PLAIN), PLAIN.where(weight > 0, background), weight)
        results.append(painter.paint(content, oil))
    assert results[0].isfinite().all()
    torch.testing.assert_close(results[0] * weight, results[1] * weight)


def test_mixes_run_from_one_style_to_the_other(painter, content, oil, pencil):
    half = pencil.mix(oil, 0.5)
    styles = [pencil.mix(oil, 0), half.mix(pencil, 0.5), half, pencil.mix(oil, 1)]
    colourfulness = [float(chroma(painter.paint(content, style))) for style in styles]
    assert styles[0] is pencil and styles[-1] is oil and colourfulness == sorted(colourfulness)
    assert colourfulness[2] == pytest.approx(colourfulness[3] / 2, rel=0.3)
    for amount in (-0.1, 2, float("nan")):
        with pytest.raises(InputError, match="from 0 to 1"):
            oil.mix(pencil, amount)


def test_mixes_change_smoothly_and_keep_every_part(painter, oil):
    fog = dataclasses.replace(painter.style_from_text("mist"), strokes=0, own_colours=0.4)
    before, after = (fog.mix(oil, amount) for amount in (0.4995, 0.5005))
    torch.testing.assert_close(
        (before.swatches, before.colours()), (after.swatches, after.colours()), atol=2e-3, rtol=0
    )
    mixed = fog.mix(oil, 0.5).mix(fog, 0.5)
    assert mixed.prompts == (("mist", 0.75),) and (mixed.strokes, mixed.own_colours) == pytest.approx((0.25, 0.3))
    assert [original is None for original in mixed.originals] == [True, False, True]


def test_own_colours_keep_the_scenes_hues(painter, content, pencil):
    painted = painter.paint(content, dataclasses.replace(pencil, own_colours=1))
    assert (painted - PLAIN - luminance(painted - PLAIN)).abs().mean() < 0.005
    assert chroma(painted) == pytest.approx(chroma(PLAIN), rel=0.1) and (painted - PLAIN).abs().mean() > 0.02


def test_a_saved_style_paints_the_same(painter, content, oil, tmp_path):
    style, path = oil.mix(painter.style_from_text("a fresco"), 0.3), tmp_path / "mine.safetensors"
    style.save(path)
    loaded = Style.load(path)
    assert torch.equal(painter.paint(content, loaded), painter.paint(content, style))
    assert loaded.fingerprint == style.fingerprint != dataclasses.replace(style, strokes=0.1).fingerprint
    assert loaded.prompts == style.prompts and loaded.originals[1] is None
    assert (loaded.originals[0].float() - oil.originals[0]).abs().mean() < 3
    for damage in ({"shares": (0.5, 0.1)}, {"swatches": (PLAIN, PLAIN)}, {"strokes": float("nan")}):
        dataclasses.replace(style, **damage).save(path)
        with pytest.raises(InputError, match=r"mine\.safetensors is damaged"):
            Style.load(path)


def test_bad_requests_are_refused(painter, content, oil):
    foreign = dataclasses.replace(oil, basis_id="other")
    for call, message in [
        (lambda: painter.paint(content, foreign), "other weights"),
        (lambda: oil.mix(foreign, 0.5), "other weights"),
        (lambda: painter.style_from_text(" \n"), "empty"),
        (lambda: painter.style_from_image(Image.new("RGB", (9, 9)), via="dino"), "dino"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_weights_load_strictly(tmp_path):
    with pytest.raises(InputError, match=r"config\.json"):
        Painter.load(tmp_path)
    shutil.copy(ROOT / "checkpoints/config.json", tmp_path)
    arrays = load_file(ROOT / "checkpoints/style.safetensors")
    del arrays["decoder.merge.bias"]
    write_tensors(tmp_path / "style.safetensors", "style weights", 1, arrays, {})
    with pytest.raises(InputError, match=r"(?s)style\.safetensors is damaged.*decoder\.merge\.bias"):
        Painter.load(tmp_path)
