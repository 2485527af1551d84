import dataclasses
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import one_thread
from PIL import Image
from safetensors.torch import load_file

from conrf.errors import InputError, Notice
from conrf.progress import listening
from conrf.style import Painter, decoder
from conrf.style.pixels import luminance
from conrf.train import lessons, losses, material, swatches
from conrf.train import networks as module
from conrf.train.marks import pebbles
from conrf.train.networks import TrainConfig, train

ROOT = Path(__file__).parents[1]
SHIPPED = ROOT / "checkpoints"
TINY = TrainConfig(learned_swatches=1, tuning_steps=1, views=2, side=64, steps=4, batch=1, mapper_steps=3)
SHIPPED_BASIS = Painter.load(SHIPPED).basis_id


class QuickClip:
    """Stands in for CLIP, which would take a minute over the prompt bank."""

    def __init__(self, repo, device):
        self.device = device

    def embed_texts(self, texts):
        codes = torch.tensor([float(sum(text.encode())) for text in texts])
        return F.normalize((codes[:, None] * torch.arange(512)).sin())

    def embed_images(self, images, size=224):
        return F.normalize(F.adaptive_avg_pool2d(images[:, :2], 16).flatten(1))


class CancelledError(Exception):
    pass


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.setattr(material, "Clip", QuickClip)
    monkeypatch.setattr(material, "NAMES", swatches.NAMES[:1])
    monkeypatch.setattr(module, "ROUND", 2)
    monkeypatch.setattr(lessons, "labelled_prompts", lambda *_: [("pencil", 0, torch.zeros(8, 7), (1, 0, 0, 1))])
    # Muon would take seconds a step over the real decoder.
    for name, value in {
        "WIDTHS": (8, 8, 8, 8),
        "CODE": 8,
    }.items():
        monkeypatch.setattr(decoder, name, value)
    folder = tmp_path / "my images"
    (folder / "more").mkdir(parents=True)
    for i in range(8):
        picture = (255 * pebbles(64, np.random.default_rng(i))[: 40 + 3 * i]).astype(np.uint8)
        Image.fromarray(picture).save(folder / ("more" if i % 2 else "") / f"{i}.png")
    (folder / "notes.txt").write_text("not an image")
    return folder


@one_thread()
def test_an_interrupted_run_resumes_to_the_same_weights(images, tmp_path):
    def cancel(label, share):
        if label == "Training the decoder" and share > 0.7:
            raise CancelledError

    train(images, tmp_path / "whole", TINY)
    with pytest.raises(CancelledError), listening(cancel):
        train(images, tmp_path / "resumed", TINY)
    reports = []
    with listening(lambda label, _: reports.append(label)):
        train(images, tmp_path / "resumed", TINY)

    whole, resumed = (load_file(tmp_path / name / "style.safetensors") for name in ("whole", "resumed"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
    assert reports.count("Training the decoder") == 2 and "Embedding images" not in reports
    assert whole["mapper.amounts.weight"].any() and whole["mapper.head.weight"].any()
    assert sorted(path.name for path in (tmp_path / "resumed").iterdir()) == ["config.json", "style.safetensors"]
    assert Painter.load(tmp_path / "whole").basis_id != SHIPPED_BASIS


def test_a_basis_can_be_kept_and_broken_images_are_skipped(images, tmp_path):
    (images / "broken.jpg").write_bytes(b"%PDF")
    shutil.unpack_archive(ROOT / "tests/formats/style-weights-1.zip", tmp_path / "earlier")
    config = dataclasses.replace(TINY, steps=1)
    with pytest.warns(Notice, match=r"broken\.jpg"):
        train(images, tmp_path / "out", config, basis_from=tmp_path / "earlier")
    kept, earlier = (Painter.load(tmp_path / name) for name in ("out", "earlier"))
    assert kept.basis_id == SHIPPED_BASIS and torch.equal(kept.weights.bank.stream, earlier.weights.bank.stream)


def test_bad_input_is_refused_before_the_work(images, tmp_path):
    for folder, output, message in [
        (tmp_path / "absent", tmp_path / "out", "no folder"),
        (images / "more", tmp_path / "out", "at least 8"),
        (images, images / "notes.txt", "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            train(folder, output, TINY)
    for name, value in {"steps": -1, "side": 100, "rate": float("nan")}.items():
        with pytest.raises(InputError, match=name):
            TrainConfig(**{name: value})


def test_labelled_prompts_have_the_colours_that_they_name_and_leave_the_held_out_alone():
    ramps = [torch.linspace(0, 1, 576).view(1, 1, 24, 24).expand(1, 3, -1, -1)] * len(swatches.NAMES)
    palettes = {label.text: label.palette for label in lessons.labelled_prompts(ramps, random.Random(0))}
    blueness, redness = palettes["blue"][3, 1:3]
    assert blueness > 0.15 and redness < 0 and palettes["red"][3, 2] > 0.2 and palettes["rubies"][3, 2] > 0.1
    assert palettes["grey"][:, 1:].abs().max() < 0.01 and palettes["film noir"][:, 1:].abs().max() < 0.01
    texts = " | ".join([*palettes, *lessons.SUBJECTS]).lower()
    held_out = (ROOT / "benchmarks/prompts.txt").read_text().lower().splitlines()
    assert len(held_out) == 24 and not [prompt for prompt in held_out if prompt in texts]


@pytest.mark.parametrize("seed", range(3))
def test_losses_tell_grain_from_edges_and_shapes_from_none(seed):
    plain = torch.from_numpy(pebbles(96, np.random.default_rng(seed))).float().movedim(2, 0)[None]
    graded = 0.9 * luminance(plain) * torch.tensor([1.0, 0.8, 0.6])[:, None, None] + 0.05
    meshed = graded + 0.05 * (torch.arange(96) % 2)
    assert losses.noise_loss(meshed) - losses.noise_loss(graded) > 0.075  # the variation alone
    assert losses.flaw_loss(graded) < losses.flaw_loss(meshed) / 5
    assert losses.shape_loss(graded, plain) == 0 and losses.shape_loss(graded.flip(3), plain) > 0.3
