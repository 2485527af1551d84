import dataclasses
import random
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
from conrf.style import Painter
from conrf.train import lessons, material, swatches
from conrf.train import networks as module
from conrf.train.marks import pebbles
from conrf.train.networks import TrainConfig, train

SHIPPED = Path(__file__).parents[1] / "checkpoints"
TINY = TrainConfig(
    learned_swatches=1, swatch_steps=1, tuning_steps=3, mapper_steps=3, decoder_steps=6, clip_branch_every=1
)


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
    monkeypatch.setattr(module, "ROUND", 5)
    monkeypatch.setattr(lessons, "labelled_prompts", lambda *_: [("pencil", 0, torch.zeros(8, 7))])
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
        if label == "Training the decoder" and share > 0:
            raise CancelledError

    train(images, tmp_path / "whole", TINY)
    with pytest.raises(CancelledError), listening(cancel):
        train(images, tmp_path / "resumed", TINY)
    with pytest.raises(InputError, match="other images or settings"):
        train(images, tmp_path / "resumed", dataclasses.replace(TINY, seed=1))
    reports = []
    with listening(lambda label, _: reports.append(label)):
        train(images, tmp_path / "resumed", TINY)

    whole, resumed = (load_file(tmp_path / name / "style.safetensors") for name in ("whole", "resumed"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
    assert reports.count("Training the decoder") == 1 and "Embedding images" not in reports
    assert whole["decoder.leave.weight"].any() and whole["mapper.head.weight"].any()
    assert sorted(path.name for path in (tmp_path / "resumed").iterdir()) == ["config.json", "style.safetensors"]
    assert Painter.load(tmp_path / "whole").basis_id != Painter.load(SHIPPED).basis_id


def test_a_basis_can_be_kept_and_broken_images_are_skipped(images, tmp_path):
    (images / "broken.jpg").write_bytes(b"%PDF")
    config = dataclasses.replace(TINY, decoder_steps=0)
    with pytest.warns(Notice, match=r"broken\.jpg"):
        train(images, tmp_path / "out", config, basis_from=SHIPPED)
    assert Painter.load(tmp_path / "out").basis_id == Painter.load(SHIPPED).basis_id


def test_bad_input_is_refused_before_the_work(images, tmp_path):
    for folder, output, message in [
        (tmp_path / "absent", tmp_path / "out", "no folder"),
        (images / "more", tmp_path / "out", "at least 8"),
        (images, images / "notes.txt", "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            train(folder, output, TINY)
    with pytest.raises(InputError, match="decoder_steps"):
        TrainConfig(decoder_steps=-1)


def test_labelled_prompts_have_the_colours_that_they_name():
    ramps = [torch.linspace(0, 1, 576).view(1, 1, 24, 24).expand(1, 3, -1, -1)] * len(swatches.NAMES)
    palettes = {text: palette for text, _, palette in lessons.labelled_prompts(ramps, random.Random(0))}
    blueness, redness = palettes["blue"][3, 1:3]
    assert (
        blueness > 0.15 and redness < 0 and palettes["red"][3, 2] > 0.2 and palettes["grey"][:, 1:].abs().max() < 0.01
    )
