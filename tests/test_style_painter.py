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


def test_the_decoded_picture_is_more_than_a_tint(painter, content, oil):
    decoded, wanted = painter.paint(content, dataclasses.replace(oil, strokes=0)), style_grams(oil, painter.vgg)
    tinted, found = (style_loss(grams(painter.vgg(x)), wanted) for x in (content.recoloured(oil.colours()), decoded))
    assert found < tinted and readability(decoded)[0] > 0.8


def test_the_decoded_picture_collapses_when_the_feature_volume_is_zeroed(model, oil):
    stage = model.stage("flower")
    volume = stage.scene.features
    zeroed = dataclasses.replace(volume, levels=0 * volume.levels, mean=0 * volume.mean)
    blind = dataclasses.replace(stage, name="zeroed", read=lambda: dataclasses.replace(stage.scene, features=zeroed))
    contents = [
        dataclasses.replace(own, stored_keys=stage.cameras[:1]).content(None, None, 1) for own in (stage, blind)
    ]
    whole, collapsed = (model.painter.paint(content, dataclasses.replace(oil, strokes=0)) for content in contents)
    red, green, _ = contents[0].plain[0]
    flower = red > green + 0.2
    stands_out, hidden = ((x[0][:, flower].mean(1) - x[0][:, ~flower].mean(1)).norm() for x in (whole, collapsed))
    assert hidden < stands_out / 2 and (whole - collapsed).abs().mean() > 0.12


@pytest.mark.parametrize("text", ["early evening sunlight", "a misty afternoon", "purple", "a faded old photo"])
def test_light_weather_and_colours_are_smooth(painter, content, text):
    style = painter.style_from_text(text)
    assert (style.strokes, style.smooth, style.needs_refining) == (0, 1, False)
    assert readability(painter.paint(content, style))[0] > 0.8


def test_a_medium_keeps_the_scenes_hues_unless_it_names_others(painter, content):
    for text in ("thick oil paint", "a watercolor"):
        style = painter.style_from_text(text)
        painted = painter.paint(content, style)
        hues = [shrink(images - luminance(images), 4).flatten() for images in (painted, PLAIN)]
        assert style.strokes == 1 and not style.needs_refining and torch.cosine_similarity(*hues, dim=0) > 0.95
    assert painter.style_from_text("green oil paint").own_colours == 0


def test_a_text_that_names_a_thing_asks_for_refining(painter, oil):
    rabbit = painter.style_from_text("a rabbit")
    assert rabbit.needs_refining and not rabbit.mix(oil, 0.9).needs_refining and not oil.needs_refining


def test_format_1_weights_and_styles_still_paint(painter, content, tmp_path):
    shutil.unpack_archive(ROOT / "tests/formats/style-weights-1.zip", tmp_path)
    earlier, stored = Painter.load(tmp_path), Style.load(ROOT / "tests/formats/style-1.safetensors")
    earlier.clip = painter.clip
    grey, fiery = (earlier.paint(content, earlier.style_from_text(text)) for text in ("graphite", "blazing"))
    assert chroma(grey) < 0.01 and fiery.mean(dim=(0, 2, 3)).argmax() == 0 and chroma(fiery) > 0.2
    for own in (earlier, painter):
        painted = own.paint(content, stored)
        torch.testing.assert_close(painted.mean(dim=(0, 2, 3)), stored.colours().mean, atol=0.05, rtol=0)
        assert readability(painted)[0] > 0.7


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


def test_mixes_change_smoothly_and_keep_every_part(painter, content, oil):
    fog = dataclasses.replace(painter.style_from_text("mist"), strokes=0, own_colours=0.4)
    before, after = (fog.mix(oil, amount) for amount in (0.4995, 0.5005))
    torch.testing.assert_close(before.swatches, after.swatches, atol=2e-3, rtol=0)
    assert (painter.paint(content, before) - painter.paint(content, after)).abs().mean() < 5 / 255
    mixed = fog.mix(oil, 0.5).mix(fog, 0.5)
    assert mixed.prompts == (("mist", 0.75),) and (mixed.strokes, mixed.own_colours) == pytest.approx((0.25, 0.3))
    assert [original is None for original in mixed.originals] == [True, False, True]


def test_own_colours_keep_the_scenes_hues(painter, content, pencil):
    painted = painter.paint(content, dataclasses.replace(pencil, own_colours=1))
    assert (painted - PLAIN - luminance(painted - PLAIN)).abs().mean() < 0.005
    assert (
        float(chroma(painted)) == pytest.approx(float(chroma(PLAIN)), rel=0.1) and (painted - PLAIN).abs().mean() > 0.02
    )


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
    del arrays["decoder.smoothness"]
    write_tensors(tmp_path / "style.safetensors", "style weights", 2, arrays, {})
    with pytest.raises(InputError, match=r"(?s)style\.safetensors is damaged.*decoder\.smoothness"):
        Painter.load(tmp_path)
