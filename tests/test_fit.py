"""A tiny generated scene from fit to frames, and the scene file."""

import shutil

import numpy as np
import pytest
from PIL import Image

from conrf import InputError
from conrf.cli.evaluate import evaluate
from conrf.io.tensors import read_tensors, write_tensors
from conrf.progress import listening


@pytest.fixture(scope="module")
def report(model, tiny_capture, tmp_path_factory):
    return model.fit(tiny_capture, tmp_path_factory.mktemp("fit") / "my scene.safetensors", quality="draft")


def test_a_fit_reports_and_leaves_only_its_scene_and_preview(report):
    assert report.psnr > 22
    assert str(report).splitlines()[-1] == f"held-out PSNR: {report.psnr:.1f} dB"
    assert "10 photos used, 2 of them only after they were scored, 0 left out" in str(report)
    assert set(report.output.parent.iterdir()) == {report.output, report.preview}
    assert Image.open(report.preview).size == (96, 36)


def test_the_fitted_scene_shows_its_photos_and_takes_a_style(model, report, tiny_capture):
    photo = np.asarray(Image.open(tiny_capture / "images/008.png"), float)
    assert np.abs(model.render(report.output, view="008.png", size=48)[0] - photo).mean() < 10
    red, green, blue = model.render(report.output, model.style(text="deep red"), frames=3, size=48).mean((0, 1, 2))
    assert red > 1.3 * max(green, blue)


def test_only_hold_out_keeps_photos_out_and_evaluate_repeats_its_psnr(model, report, tiny_capture, tmp_path):
    assert "008.png (trained on)" in evaluate(model, "psnr", [str(report.output)], capture=tiny_capture)
    kept_out = model.fit(tiny_capture, tmp_path / "scene.safetensors", quality="draft", hold_out=True)
    assert "8 photos used, 2 held out" in str(kept_out) and kept_out.psnr == pytest.approx(report.psnr, abs=1)
    assert evaluate(model, "psnr", [str(kept_out.output)], capture=tiny_capture).endswith(f"{kept_out.psnr:.3f} |")


def test_a_poor_result_comes_with_advice(report):
    poor = type(report)(**vars(report) | {"scores": {"a.jpg": 14.0, "b.jpg": 20.0}, "left_out": {"c.jpg": "blurred"}})
    assert all(part in str(poor) for part in ("worst at a.jpg", "Step sideways", "left out c.jpg: blurred"))


def test_an_interrupted_fit_leaves_the_earlier_file_whole_and_keeps_a_second_fit_out(
    model, report, tiny_capture, tmp_path
):
    output = shutil.copy(report.output, tmp_path / "scene.safetensors")

    def interrupt(label, _):
        if "round 2" in label:
            with pytest.raises(InputError, match="Another run"):
                model.fit(tiny_capture, output)
            raise KeyboardInterrupt

    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(tiny_capture, output, quality="draft")
    assert output.read_bytes() == report.output.read_bytes()
    assert list(tmp_path.glob(".scene.safetensors.resume/field*"))


def test_bad_requests_are_refused_before_any_work(model, tiny_capture, tmp_path):
    with pytest.raises(InputError, match="Cannot write"):
        model.fit(tiny_capture, tmp_path / "missing/scene.safetensors")
    with pytest.raises(InputError, match="draft, standard, best"):
        model.fit(tiny_capture, tmp_path / "scene.safetensors", quality="superb")
    with pytest.raises(InputError, match="no folder, zip or video"):
        model.fit(tmp_path / "nothing", tmp_path / "scene.safetensors")
    assert not list(tmp_path.iterdir())
    (tmp_path / "photos.zip").write_bytes(b"PK")
    with pytest.raises(InputError, match="one of the inputs"):
        model.fit(tmp_path / "photos.zip", tmp_path / "photos.zip")
    for part in ("images/003.png", "transforms.json"):
        with pytest.raises(InputError, match="Cannot write"):
            model.fit(tiny_capture, tiny_capture / part)


def test_a_missing_model_stops_the_fit_before_the_capture_is_read(model, tiny_capture, tmp_path, monkeypatch):
    def offline(*_):
        raise InputError("no network")

    monkeypatch.setattr(type(model.painter), "encode", offline)
    with listening(lambda *_: pytest.fail("work began")), pytest.raises(InputError, match="no network"):
        model.fit(tiny_capture, tmp_path / "scene.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda arrays, details: arrays.pop("grid.low"), "'low' is missing"),
        (lambda arrays, details: arrays.update({"grid.planes": arrays["grid.planes"][:999]}), "is damaged"),
        (lambda arrays, details: arrays.update({"features.levels": arrays["features.levels"][:99]}), "is damaged"),
        (lambda arrays, details: details["grid"].update(shape=[10**5] * 3), "is damaged"),
        (lambda arrays, details: details["grid"].update(step=0), "is damaged"),
        (lambda arrays, details: details.update(version=99), "newer scene format"),
        (lambda arrays, details: details.update(basis="other"), "other style weights"),
        (lambda arrays, details: details.update(kind="style"), "not a ConRF scene"),
    ],
)
def test_a_damaged_scene_is_named_with_the_cause(model, report, tmp_path, damage, cause):
    with read_tensors(report.output, "scene", 99) as (arrays, details):
        damage(arrays, details)
    write_tensors(tmp_path / "bad.safetensors", details.pop("kind"), details.pop("version"), arrays, details)
    with pytest.raises(InputError, match=rf"bad\.safetensors.*{cause}"):
        model.render(tmp_path / "bad.safetensors")


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "truncated"), (b"version https://git-lfs.github.com/spec/v1\n", "LFS")]
)
def test_a_cut_file_or_a_pointer_is_named(model, report, tmp_path, content, cause):
    (tmp_path / "bad.safetensors").write_bytes(content or report.output.read_bytes()[:-1000])
    with pytest.raises(InputError, match=rf"bad\.safetensors.*{cause}"):
        model.render(tmp_path / "bad.safetensors")
