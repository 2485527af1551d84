"""The GPU path on a pretend device: CPU tensors that carry a mark, and refuse what a GPU's tensors would refuse."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from conrf import ConRF
from conrf.fit.report import psnr
from conrf.scene.selection.build import build_selection
from conrf.scene.selection.windows import patch_features
from conrf.style import refine as refining

GPU = torch.device("mps")
INDEXING, MAY_MIX = {"__getitem__"}, {"copy_", "_has_compatible_shallow_copy_type", "__set__"}


def on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        marked = any(map(on_gpu, tensors))
        if function == torch.Tensor.device.__get__:
            return GPU if marked else torch.device("cpu")
        if name == "_parse_to":
            return function(*args, **kwargs)
        assert not (marked and name in ("numpy", "__array__")), "numpy cannot read a GPU's tensor"
        asked = [str(a) for a in (*args[1:], kwargs.get("device")) if isinstance(a, torch.device | str)]
        if name == "cpu" or (name == "to" and {"cpu", "mps"} & set(asked)):
            marked = "mps" in asked
            result = args[0].to(next((a for a in args if isinstance(a, torch.dtype)), args[0].dtype), copy=True)
        else:
            if kwargs.get("device") is not None:
                marked, kwargs["device"] = "mps" in asked, "cpu"
            elif name not in MAY_MIX and not (name in INDEXING and on_gpu(tensors[0])):
                assert all(on_gpu(t) == marked or t.dim() == 0 for t in tensors), f"{name} mixes devices"
            result = function(*args, **kwargs)
        for leaf in tree_leaves(result):
            if marked and isinstance(leaf, torch.Tensor):
                leaf.untyped_storage().on_gpu = True
        return result


def test_the_pretend_gpu_catches_mistakes():
    with PretendGpu():
        there = torch.ones(2, device=GPU)
        assert (there + 1).device == GPU
        for mistake in (lambda: there + torch.ones(2), there.numpy):
            with pytest.raises(AssertionError):
                mistake()


def test_styles_selection_refinement_and_export_keep_to_their_device(model, monkeypatch, tmp_path):
    monkeypatch.setitem(refining.VISITS, "single", 1)
    picture = Image.radial_gradient("L").convert("RGB")
    view = next(iter(model.open("flower").viewpoints))

    def render(using):
        styles = using.style(text="chalk").mix(using.style(image=picture), 0.5), using.style(image=picture, via="clip")
        local = {"select": "a flower", "rest": styles[1], "refine": True, "keep_colours": True, "stroke_size": 2}
        using.export("chair", tmp_path / "chair.ply", styles[0], stroke_size=3)
        assert using.mask("flower", "a flower", view=view, size=64).any()
        return using.render("flower", styles[0], view=view, size=640, **local)

    with PretendGpu():
        other = ConRF.from_pretrained(device=GPU)
        frames = render(other)
        scene = other.open("flower")
        seen = scene.field.view(scene.orbit.cameras(1)[0].resized(64, 48))
        photo = torch.from_numpy(seen.picture).permute(2, 0, 1).to(GPU)
        assert np.isfinite(build_selection(other.painter.clip, [photo], [seen], patch_features).codes).all()
    assert psnr(frames, render(model)) > 20
