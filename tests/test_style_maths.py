import numpy as np
import pytest
import torch
import torch.nn.functional as F

from conrf.device import fast_dtype
from conrf.style import Content, strokes
from conrf.style.decoder import Layer
from conrf.style.gaussian import Gaussian, restyle, transport
from conrf.style.losses import grams
from conrf.style.palette import palette_of, recolour
from conrf.style.pixels import draw, pick, rows, shrink
from conrf.train.marks import Sheet, pebbles
from conrf.train.media import MEDIA


@pytest.fixture(params=range(3))
def seed(request):
    torch.manual_seed(request.param)


def random_gaussian(size):
    return Gaussian.of(torch.randn(200, size) @ (torch.eye(size) + torch.randn(size, size) / 4) + torch.randn(size))


def smooth_picture():
    return F.interpolate(0.3 + 0.4 * torch.rand(1, 3, 12, 12), size=96, mode="bilinear")


def test_restyled_maps_have_the_target_statistics(seed):
    maps, target = torch.randn(2, 5, 9, 7) * torch.arange(1.0, 6)[:, None, None], random_gaussian(5)
    found = Gaussian.of(rows(restyle(maps, Gaussian.of(rows(maps)), target, floor=0)))
    torch.testing.assert_close(found, target, atol=1e-3, rtol=0)


def test_diagonal_transport_is_the_papers_mean_and_deviation(seed):
    a, b = torch.rand(2, 4) + 0.5
    matrix, offset = transport(Gaussian(torch.zeros(4), a.diag()), Gaussian(b, b.diag()), floor=0)
    torch.testing.assert_close((matrix, offset), ((b / a).diag(), b))


def test_a_scenes_features_take_the_styles_statistics(seed):
    features = F.conv2d(torch.randn(2, 64, 48, 48), (torch.eye(64) + torch.randn(64, 64) / 30)[..., None, None]) + 2
    plain = F.interpolate(0.5 + 0.1 * features[:, :3] - 0.2, scale_factor=4)
    target = Gaussian(torch.randn(64), torch.diag(0.5 + torch.rand(64)))
    standard = Content.of(features, plain, torch.ones(2, 1, 192, 192)).features.float()
    found = Gaussian.of(rows(torch.cat([target.batch().impose(view) for view in standard.split(1)])))
    torch.testing.assert_close(found, target, atol=0.1, rtol=0)


def test_gaps_in_a_volume_are_filled_from_the_render(seed):
    plain = smooth_picture()
    whole = F.conv2d(shrink(plain, 4) - 0.5, 10 * torch.randn(64, 3, 1, 1))
    holed = whole * (torch.arange(24) > 5)
    wanted, found = (Content.of(x, plain, torch.ones(1, 1, 96, 96)).features[..., :6].float() for x in (whole, holed))
    assert F.cosine_similarity(found.flatten(), wanted.flatten(), dim=0) > 0.9


def test_views_of_one_surface_share_their_grain(seed):
    places = 300 * torch.rand(1, 3, 8, 8)
    views = torch.randn(2, 64, 8, 8), torch.rand(2, 3, 32, 32), torch.ones(2, 1, 32, 32)
    grain = Content.of(*views, torch.cat([places, places.flip(3)])).grain.float()
    assert torch.equal(grain[0], grain[1].flip(2)) and grain.std() == pytest.approx(1, abs=0.15)


def test_one_style_for_all_views_equals_one_for_each(seed):
    layer, modulation, maps = Layer(4, 6), torch.randn(1, 12), torch.randn(2, 4, 8, 8).to(fast_dtype("cpu"))
    torch.testing.assert_close(layer(modulation)(maps), layer(modulation.expand(2, -1))(maps), atol=0.1, rtol=0)


def test_draws_follow_the_weight(seed):
    weight = torch.rand(2, 1, 4, 5) * (torch.rand(2, 1, 4, 5) > 0.5)
    chosen = draw(weight, 1000)
    counts = chosen.bincount(minlength=40)
    assert (counts - 1000 * weight.flatten() / weight.sum()).abs().max() < 2 and pick(weight, chosen).min() > 0


def test_shrink_averages(seed):
    maps = torch.rand(1, 2, 19, 26)
    torch.testing.assert_close(shrink(maps, 4), F.avg_pool2d(maps, 4))


def test_recolouring_gives_the_palette_and_its_own_changes_nothing(seed):
    picture, other = smooth_picture(), smooth_picture() * torch.tensor([1.2, 0.8, 0.4])[:, None, None]
    torch.testing.assert_close(recolour(picture, palette_of(picture)), picture, atol=1e-4, rtol=0)
    torch.testing.assert_close(palette_of(recolour(picture, palette_of(other))), palette_of(other), atol=0.025, rtol=0)


@pytest.mark.parametrize("level", strokes.LEVELS)
def test_blending_a_pictures_own_patches_gives_it_back(seed, level):
    picture, margin = torch.rand(1, 3, 32, 48), (level.overlap - 1) * level.stride
    side = margin + level.stride
    windows = F.pad(picture, [margin] * 4)[0].unfold(1, side, level.stride).unfold(2, side, level.stride)
    patches = strokes._tiled(windows.permute(1, 2, 0, 3, 4).flatten(0, 1), level).contiguous()
    matches = torch.arange(len(patches)).view(1, *windows.shape[1:3])
    torch.testing.assert_close(strokes._blend(patches, matches, level), picture)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_matches_are_near_and_use_keys_evenly(seed, monkeypatch, dtype):
    monkeypatch.setattr(strokes, "fast_dtype", lambda _: dtype)
    keys = torch.randn(64, 30)
    assert strokes.match(keys.repeat(4, 1), torch.ones(256), keys).tolist() == list(range(64)) * 4
    huddled = 0.4 * torch.randn(3000, 30) + 0.5
    use, naive = (
        strokes.match(huddled, torch.ones(3000), keys).bincount(),
        torch.cdist(huddled, keys).argmin(1).bincount(),
    )
    assert use.max() < naive.max() / 2


def test_gram_values_and_gradients_are_those_of_the_formula(seed):
    maps, weight, probe = torch.randn(1, 3, 4, 4, requires_grad=True), torch.rand(1, 1, 4, 4), torch.randn(3, 3)
    found, wanted = grams([maps], weight)[0], torch.einsum("nchw,ndhw->cd", maps * weight, maps) / weight.sum()
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(*(torch.autograd.grad((gram * probe).sum(), maps) for gram in (found, wanted)))


def test_every_medium_draws_something_of_its_own():
    random = np.random.default_rng(0)
    subject = pebbles(96, random)[:80]
    drawings = np.stack([medium(Sheet(subject, random)).clip(0, 1) for medium in MEDIA])
    assert drawings.shape[1:] == subject.shape and drawings.std(axis=(1, 2)).max(axis=1).min() > 0.04
    flat = torch.from_numpy(drawings).flatten(1)
    assert torch.pdist(flat, p=1).min() / flat.shape[1] > 0.02
