from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from pretend import GPU, PretendGpu

from conrf.encoders import Clip
from conrf.progress import listening
from conrf.style import Content, Painter, guide, refine
from conrf.style.crops import Crops
from conrf.style.losses import grams, style_grams, style_loss
from conrf.style.pixels import enlarge, luminance, seeded, shrink
from conrf.style.sheet import Sheet
from conrf.style.views import BORDER, bare_parts, view_of, write_view

ROOT = Path(__file__).parents[1]
HEIGHT, WIDTH, SHIFT = 96, 128, 48
PHOTO = Image.open(ROOT / "checkpoints/scenes/fern.jpg").convert("RGB").resize((WIDTH + SHIFT, HEIGHT))
WALL = torch.from_numpy(np.array(PHOTO)).permute(2, 0, 1)[None] / 255


def keys_of(picture):
    """Two keys of one wall. The first owns what both see."""
    return torch.cat([picture[..., :WIDTH], picture[..., SHIFT:]])


PLAIN = keys_of(WALL)
OWNED = torch.ones(2, 1, HEIGHT, WIDTH)
OWNED[1, ..., :-SHIFT] = 0


def wall(keys):
    return torch.cat([keys[:1], keys[1:, ..., -SHIFT:]], dim=3)


def compose(keys, k):
    return wall(keys)[..., k * SHIFT : k * SHIFT + WIDTH]


@pytest.fixture(scope="module")
def painter(model):
    return model.painter


@pytest.fixture(scope="module")
def oil(painter):
    return painter.style_from_image(ROOT / "examples/styles/oil.jpg")


@pytest.fixture(scope="module")
def wicker(oil):
    """A text whose instant look is nothing like it."""
    return replace(oil, prompts=(("woven wicker", 1.0),))


@pytest.fixture
def refined(painter, monkeypatch):
    """The wall before and after."""

    def run(style, effort=0.01, seed=0, weight=None, using=painter, watch=None):
        monkeypatch.setattr(refine, "EFFORT", effort)
        plain, owned = PLAIN.to(using.device), OWNED.to(using.device)
        content = Content.of(using.encode(plain), plain, torch.ones_like(owned) if weight is None else weight)
        whole = WALL.to(using.device)
        start = keys_of(using.paint(Content.of(using.encode(whole), whole, torch.ones_like(whole[:, :1])), style))
        return wall(start), wall(refine.refine_keys(using, start, content, style, compose, owned, seed, watch))

    return run


def likeness(picture):
    return torch.corrcoef(torch.stack([shrink(luminance(x), 4).flatten() for x in (picture, WALL)]))[0, 1]


def chroma(picture):
    return picture - luminance(picture)


def grain(picture):
    return (picture - enlarge(shrink(picture, 2), picture)).std()


def test_a_text_is_drawn_on_every_key_by_another_clips_judgement(painter, refined, wicker):
    before, after = refined(wicker, effort=0.4)
    texts = painter.clip.embed_texts(["woven wicker"])
    for part in (np.s_[..., :HEIGHT], np.s_[..., -HEIGHT:]):
        scores = painter.clip.embed_images(torch.cat([before[part], after[part]])) @ texts[0]
        assert scores[1] > scores[0] + 0.02
    assert (after - before)[..., -SHIFT:].std() > 0.5 * (after - before)[..., :WIDTH].std()
    assert likeness(after) > 0.8 and 0 <= after.min() < after.max() <= 1


def test_a_picture_is_matched_more_closely_with_no_seam(painter, refined, oil):
    before, after = refined(oil, effort=1)
    distances = [style_loss(grams(painter.vgg(x)), style_grams(oil, painter.vgg)) for x in (before, after)]
    jumps = [x[..., WIDTH - 1 : WIDTH + 1].diff(dim=3).abs().mean() for x in (before, after)]
    assert distances[1] < 0.85 * distances[0] and likeness(after) > 0.6 and jumps[1] < 1.5 * jumps[0]


def test_a_mix_is_repeatable_and_reports_and_seeds_vary_it(refined, oil, wicker):
    style, reports, previews = wicker.mix(oil, 0.5), [], []
    with listening(lambda _, share: reports.append(share)):
        first = refined(style, effort=0.05, watch=previews.append)[1]
    assert torch.equal(first, refined(style, effort=0.05)[1])
    assert (first - refined(style, effort=0.05, seed=1)[1]).abs().mean() > 0.01
    assert reports == sorted(reports) and len(previews) == len(reports) // refine.WATCH_EVERY > 0
    assert previews[0].shape == PLAIN.shape


def test_seeds_vary_a_pictures_strokes(refined, oil):
    assert (refined(oil, effort=0.3)[1] - refined(oil, effort=0.3, seed=1)[1]).abs().mean() > 0.01


def test_a_smooth_look_gains_no_grain(refined, wicker):
    before, after = refined(replace(wicker, smooth=1), effort=0.3)
    assert grain(after) < 1.1 * grain(before)


def test_own_colours_are_kept(refined, wicker):
    after = refined(replace(wicker, own_colours=1), effort=0.05)[1]
    assert shrink(chroma(after) - chroma(WALL), 8).abs().mean() < 0.01


def test_grey_styles_stay_grey(painter, refined):
    pencil = painter.style_from_image(ROOT / "examples/styles/pencil.jpg")
    for style in (pencil, replace(pencil, prompts=(("a pencil sketch", 1.0),))):
        assert chroma(refined(style, effort=0.1)[1]).abs().mean() < 0.004


@pytest.mark.parametrize("colour", ["blue", "white", "black"])
def test_flat_styles_leave_the_scene_readable(painter, refined, colour):
    after = refined(painter.style_from_image(Image.new("RGB", (64, 64), colour)), effort=0.2)[1]
    assert likeness(after) > 0.8 and luminance(after).std() > 0.06


def test_a_single_pixel_can_be_refined(refined, oil, wicker):
    weight = torch.zeros_like(OWNED)
    weight[1, :, -1, -1] = 1
    assert refined(wicker.mix(oil, 0.5), weight=weight)[1].isfinite().all()


def test_only_what_has_weight_is_drawn(refined, wicker):
    weight = torch.zeros_like(OWNED)
    weight[0, :, 20:60, 4:44] = 1
    one, other = (refined(wicker, seed=seed, weight=weight)[1] for seed in (0, 1))
    drawn = luminance(one - other).abs()
    assert drawn[..., 56:].mean() < 0.25 * drawn[wall(weight) > 0].mean()


def test_refining_keeps_to_its_device(refined, oil, wicker, monkeypatch):
    monkeypatch.setattr(refine, "GPU_EFFORT", 0.1)
    with PretendGpu():
        after = refined(wicker.mix(oil, 0.5), using=Painter.load(ROOT / "checkpoints", GPU))[1]
        assert after.device == GPU and after.isfinite().all()


@pytest.mark.parametrize("in_bytes", [False, True])
def test_the_guide_agrees_with_open_clip(monkeypatch, in_bytes):
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: in_bytes)
    crop = (PLAIN[:1, ..., :HEIGHT] + 0.05 * torch.randn(1, 3, HEIGHT, HEIGHT, generator=seeded())).requires_grad_()
    own = guide.Guide(torch.device("cpu"))
    embeddings = own.embed_crops(crop), Clip(guide.REPO).embed_images(crop, HEIGHT)
    gradients = [torch.autograd.grad(x[0] @ own.embed_texts(["gold"])[0], crop)[0].flatten(1) for x in embeddings]
    assert F.cosine_similarity(*embeddings) > 0.99 and F.cosine_similarity(*gradients) > (0.7 if in_bytes else 0.95)


def test_crops_reach_borders_and_corners():
    whole = torch.ones(1, 1, 432, 560)
    picture = whole.repeat(1, 3, 1, 1).requires_grad_()
    cut = Crops(Sheet.cut(picture.detach(), picture.detach(), whole, whole), seeded())(picture, 200)[0]
    looks = shrink(torch.autograd.grad(cut.sum(), picture)[0], 16)
    assert looks.min() > 0.15 * looks.mean()


def test_a_view_is_written_to_the_keys_that_own_it():
    view = torch.rand(1, 3, HEIGHT, WIDTH, generator=seeded())
    keys = write_view(compose, PLAIN, 1, view, torch.ones_like(OWNED[:1]))
    assert (view_of(compose, keys, 1) - view).abs().mean() < 0.01
    assert torch.equal(keys[0, ..., : SHIFT - 2], PLAIN[0, ..., : SHIFT - 2])


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_each_part_is_refined_in_the_first_view_that_sees_it(order):
    bare = bare_parts(compose, torch.ones_like(OWNED), order)
    columns = bare[order[1], 0, HEIGHT // 2].sum()
    assert bare[order[0]].min() == 1 and columns == pytest.approx(SHIFT + BORDER, abs=1)
