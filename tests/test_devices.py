"""Choosing a device, and the real render path on a pretend one."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pretend import GPU, PretendGpu

from conrf import ConRF, Notice, Style
from conrf.device import usable_device

SCENE = Path(__file__).with_name("formats") / "scene-1.safetensors"


def test_the_pretend_gpu_catches_mistakes():
    with PretendGpu():
        there = torch.ones(2, device=GPU)
        assert (there + 1).device == GPU
        for mistake in (
            lambda: there + torch.ones(2),
            there.numpy,
            there.double,
            lambda: torch.ones(2).double().to(GPU),
        ):
            with pytest.raises(AssertionError):
                mistake()


def test_an_unusable_card_gives_way_to_the_cpu(monkeypatch):
    def too_old(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice")

    ones = torch.ones
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *shape, device: ones(*shape))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (8 * 2**30, 8 * 2**30))
    assert usable_device(None).type == "cuda"
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))
    with pytest.warns(Notice, match="CPU is used.* 1.0 GB free"):
        assert usable_device(None).type == "cpu"
    monkeypatch.setattr(torch.nn.functional, "conv2d", too_old)
    with pytest.warns(Notice, match="CPU is used.*no kernel image"):
        assert usable_device(None).type == "cpu"


def test_a_render_keeps_to_its_device(model, tmp_path):
    def render(using):
        picture = Image.radial_gradient("L").convert("RGB")
        styles = using.style(text="chalk").mix(using.style(image=picture), 0.5), using.style(image=picture, via="clip")
        styles[0].save(tmp_path / "style.safetensors")
        local = {"select": "a flower", "rest": styles[1], "keep_colours": True, "stroke_size": 2}
        return using.render("flower", styles[0], frames=1, size=640, **local)

    with PretendGpu():
        other = ConRF.from_pretrained(device=GPU)
        assert other.device == GPU
        frames = render(other)
        assert other.mask("flower", "a flower", frames=1, size=64).any()
        other.export(SCENE, tmp_path / "a.ply", Style.load(tmp_path / "style.safetensors"), stroke_size=3)
    assert np.abs(frames.astype(int) - render(model)).mean() < 10
