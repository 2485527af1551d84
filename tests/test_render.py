"""The API on the shipped scenes."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from conrf import ConRF, InputError, Notice, Selection
from conrf.cli.evaluate import evaluate
from conrf.field.grid import dilate
from conrf.fit.report import psnr
from conrf.progress import listening
from conrf.render.cache import Shelf
from conrf.scene.features import FeatureVolume
from conrf.style import refine as refining

SMALL = {"frames": 3, "size": 168}


@pytest.fixture(scope="module")
def ink(model):
    return model.style(text="black ink on white paper")


@pytest.fixture(scope="module")
def blue(model):
    noise = np.random.default_rng(0).integers(0, 90, (40, 40, 1))
    return model.style(image=Image.fromarray((noise + np.array([0, 30, 160])).astype(np.uint8)))


def blueness(pixels):
    return pixels[..., 2].mean() - pixels[..., 0].mean()


def test_the_shipped_files_keep_to_their_sizes(model):
    sizes = [path.stat().st_size for path in model.repository.weights.rglob("*") if path.is_file()]
    assert model.scenes == ["chair", "fern", "flower", "fruit", "garden", "horns"]
    assert max(sizes) <= 12e6
    assert sum(sizes) <= 70e6


@pytest.mark.parametrize(("size", "shape"), [(120, (90, 120)), ((333, 251), (252, 332)), ((40, 90), (90, 40))])
def test_frames_have_the_asked_size(model, ink, size, shape):
    frames = model.render("flower", ink, frames=2, size=size)
    assert (frames.shape, frames.dtype) == ((2, *shape, 3), np.uint8)


def test_one_frame_is_the_first_of_any_orbit_and_the_stream_is_the_same(model, ink):
    frames = model.render("flower", ink, **SMALL)
    assert (model.render("flower", ink, frames=1, size=168)[0] == frames[0]).all()
    assert (np.array(list(model.stream("flower", ink, **SMALL))) == frames).all()
    assert psnr(frames[0], frames[1]) < 25


def test_strength_runs_from_the_plain_render_to_the_style(model, blue):
    none, half, full = (model.render("flower", blue, strength=strength, frames=1) for strength in (0, 0.5, 1))
    assert (none == model.render("flower", frames=1)).all()
    assert np.abs(half - (none / 2 + full / 2)).mean() < 4


def test_keeping_colours_keeps_the_hues(model, blue):
    plain, kept = model.render("flower", **SMALL), model.render("flower", blue, keep_colours=True, **SMALL)
    assert blueness(model.render("flower", blue, **SMALL)) > 80
    assert blueness(kept) == pytest.approx(blueness(plain), abs=5)
    assert psnr(kept, plain) < 32


def test_a_style_looks_the_same_at_twice_the_size_and_strokes_scale_on_request(model, ink):
    usual = model.render("flower", ink, frames=1)[0]
    large = Image.fromarray(model.render("flower", ink, frames=1, size=1008)[0]).resize((504, 378), Image.LANCZOS)
    broad = model.render("flower", ink, frames=1, stroke_size=2)[0]
    assert psnr(usual, np.asarray(large)) > 25
    assert np.abs(np.diff(broad.astype(int), axis=1)).mean() < 0.85 * np.abs(np.diff(usual.astype(int), axis=1)).mean()


def test_an_objects_background_stays_clean(model, blue):
    plain, styled = model.render("chair", **SMALL), model.render("chair", blue, **SMALL)
    empty = plain.min(-1) == 255
    assert empty.mean() > 0.5
    assert (styled[empty] == 255).mean() > 0.995
    assert blueness(styled[plain.min(-1) < 200]) > 80


def test_a_selection_changes_only_what_it_names(model, blue, ink):
    plain, mask = model.render("flower", **SMALL), model.mask("flower", "a flower", **SMALL)
    red = plain[..., 0].astype(int) - plain[..., 1] > 60
    assert (mask.shape, mask.dtype, mask.min(), mask.max()) == (plain.shape[:3], np.float32, 0, 1)
    assert (red & (mask > 0.5)).sum() / (red | (mask > 0.5)).sum() > 0.8
    local = model.render("flower", blue, select="a flower", **SMALL)
    assert (local[mask == 0] == plain[mask == 0]).all()
    assert blueness(local[mask == 1]) > 80
    reverse = model.render("flower", None, select="a flower", rest=blue, **SMALL)
    assert (reverse[mask == 1] == plain[mask == 1]).all()
    both = model.render("flower", ink, select="a flower", rest=blue, **SMALL)
    assert abs(blueness(both[mask == 1])) < 25 < 80 < blueness(both[mask == 0])


def test_each_region_takes_its_own_style(model, blue, ink):
    frames = model.render("fruit", regions={"an apple": blue, Selection("a banana"): ink}, **SMALL)
    apple, banana = (model.mask("fruit", text, **SMALL) for text in ("an apple", "a banana"))
    assert abs(blueness(frames[banana == 1])) < 25 < 80 < blueness(frames[apple == 1])
    assert (frames == model.render("fruit", **SMALL))[~dilate(apple + banana > 0)].all()


def test_a_phrase_to_exclude_and_the_threshold_steer_a_selection(model):
    apple, banana = (model.mask("fruit", text, **SMALL) > 0.5 for text in ("an apple", "a banana"))
    other = model.mask("fruit", "fruit", exclude="an apple", **SMALL) > 0.5
    assert other[banana].mean() > 0.8 > 0.1 > other[apple].mean()
    more, usual, less = (model.mask("chair", "the cushion", threshold=t, **SMALL).sum() for t in (-0.5, 0, 0.5))
    assert more > usual > less


@pytest.mark.parametrize("scene", ["flower", "fruit", "chair"])
def test_what_is_not_there_selects_nothing(model, blue, scene):
    with pytest.warns(Notice, match="a giraffe"):
        assert not model.mask(scene, "a giraffe", **SMALL).any()
    with pytest.warns(Notice):
        assert (model.render(scene, blue, select="a giraffe", **SMALL) == model.render(scene, **SMALL)).all()


def test_refining_a_selection_changes_only_it_and_can_be_cancelled(model, ink, monkeypatch):
    monkeypatch.setattr(refining, "EFFORT", 0.05)
    options = {"select": "a flower", **SMALL}
    instant, refined = (model.render("flower", ink, refine=refine, **options) for refine in (False, True))
    mask = model.mask("flower", "a flower", **SMALL)
    assert (instant == refined)[mask == 0].all()
    assert 15 < psnr(instant[mask == 1], refined[mask == 1]) < 45

    def cancel(label, done):
        if label == "Refining" and done:
            raise KeyboardInterrupt

    with listening(cancel), pytest.raises(KeyboardInterrupt):
        model.render("flower", ink, refine=True, seed=1, **options)


def test_export_writes_splats_of_the_styled_scene(model, blue, tmp_path):
    model.export("chair", tmp_path / "chair.ply", blue)
    header, body = (tmp_path / "chair.ply").read_bytes().split(b"end_header\n")
    names = [line.split()[-1] for line in header.decode().splitlines() if line.startswith("property float")]
    splats = dict(zip(names, np.frombuffer(body, "<f4").reshape(-1, len(names)).T, strict=True))
    assert f"element vertex {len(splats['x'])}\n" in header.decode()
    assert np.quantile(np.abs([splats[axis] for axis in "xyz"]), 0.999) < 1.7
    assert splats["f_dc_2"].mean() > splats["f_dc_0"].mean() + 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frames": 0}, "Frames must"),
        ({"frames": 2.5}, "whole number"),
        ({"size": 100_000}, "Size must"),
        ({"size": (1, 2, 3)}, "Size must"),
        ({"frames": 9000, "size": 4096}, "stream"),
        ({"strength": float("nan")}, "Strength must"),
        ({"stroke_size": 0}, "Stroke_size must"),
        ({"select": " "}, "empty"),
        ({"exclude": "leaves"}, "need a selection"),
        ({"view": "nope.jpg"}, "no photo named"),
        ({"path": np.zeros((2, 4, 4))}, "not a rotation"),
        ({"path": "nowhere.json"}, "Cannot read"),
        ({"style": "fire"}, "model.style"),
        ({"move": "spin"}, "orbit, swing, push-in"),
        ({"move": "swing", "view": "a.jpg"}, "not two of them"),
        ({"fov": 200}, "Fov must"),
        ({"background": "blurple"}, "a colour such as"),
        ({"dissolve": (0.1, 0.2)}, "a style to dissolve to"),
        ({"dissolve": (0.6, 0.2)}, "end of the dissolve"),
    ],
)
def test_bad_options_are_named(model, options, cause):
    with pytest.raises(InputError, match=cause):
        model.render("flower", **options)


def test_a_style_needs_exactly_one_source_and_options_their_right_names(model):
    for sources in ({}, {"text": "a", "image": "b"}):
        with pytest.raises(InputError, match="either a text or an image"):
            model.style(**sources)
    with pytest.raises(TypeError, match="strenght"):
        model.render("flower", strenght=1)
    with pytest.raises(InputError, match="device"):
        ConRF.from_pretrained(device="abacus")


def test_threads_and_a_small_cache_change_nothing(model, ink, blue):
    cramped = ConRF(model.repository, model.painter, cache_bytes=100 * 2**20)
    jobs = [("flower", ink), ("chair", blue), ("flower", blue)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda job: cramped.render(*job, **SMALL), jobs))
    assert all((result == model.render(*job, **SMALL)).all() for result, job in zip(results, jobs, strict=True))
    assert cramped.cache.nbytes <= 100 * 2**20


def test_the_cache_drops_the_least_recently_used():
    cache, made = Shelf(25), []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key) or np.zeros(10, np.uint8))
    assert (made, cache.values.currsize) == (list("abcb"), 20)


def test_the_feature_volume_gives_back_a_smooth_function_of_place():
    places = torch.rand(40_000, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([200, 200, 1]) - 100
    features = torch.stack([(places[:, 0] / 20).sin(), (places[:, 1] / 15).cos()], 1)
    volume = FeatureVolume.decode(*FeatureVolume.average(places, features).encode())
    assert (volume.render(places) - features).abs().mean() < 0.12


def test_evaluate_scores_masks(model, tmp_path):
    view = next(iter(model.open("flower").viewpoints))
    plain = model.render("flower", view=view)[0].astype(int)
    red = plain[..., 0] - plain[..., 1] > 60
    left = red & (np.arange(red.shape[1]) < np.median(red.nonzero()[1]))
    for name, mask in {"red": red, "left": left, "rest": ~red}.items():
        Image.fromarray(mask).save(tmp_path / f"{name}.png")
    cases = [
        {"scene": "flower", "view": view, "prompt": "a flower", "mask": f"{n}.png"} for n in ("red", "left", "rest")
    ]
    (tmp_path / "index.json").write_text(json.dumps(cases))
    *scores, mean = (
        float(row.split("|")[3]) for row in evaluate(model, "selection", [], masks=tmp_path).splitlines()[2:]
    )
    assert scores == pytest.approx([0.92, 0.46, 0], abs=0.08) and mean == pytest.approx(np.mean(scores), abs=1e-3)


def test_evaluate_scores_consistency(model, monkeypatch):
    monkeypatch.setattr("conrf.cli.consistency.STARTS", (3,))
    rows = evaluate(model, "consistency", ["flower"], texts=["thick oil paint"]).splitlines()[2:]
    plain, alone, carried = (float(row.split("|")[3]) for row in rows)
    assert plain > 0.9 and carried > plain - 0.03 and carried > alone
