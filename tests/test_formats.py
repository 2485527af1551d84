"""Stored files: those of earlier releases open, and damaged ones are refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from conrf import InputError, Painting, Style
from conrf.io.tensors import pack, read_tensors, unpack, write_tensors
from conrf.scene.file import Scene

FORMATS = Path(__file__).with_name(
    "formats"
)  # each written by the release that brought its format, and never to be rewritten
SCENE, STYLE = FORMATS / "scene-1.safetensors", FORMATS / "style-1.safetensors"
ARRAYS = {"a": np.arange(6, dtype=np.float32).reshape(2, 3).T, "b": np.array(True), "c": np.zeros(0, np.int8)}


def test_a_scene_of_format_1_renders_as_it_did(model):
    [frame] = model.render(SCENE, view="004.png", size=48)
    assert np.abs(frame.astype(int) - np.asarray(Image.open(FORMATS / "scene-1.png"))).max() <= 2


def test_a_style_of_format_1_opens_whole_and_survives_saving(model, tmp_path):
    style, stored = Style.load(STYLE), load_file(STYLE)
    style.save(tmp_path / "new.safetensors")
    for own in (style, Style.load(tmp_path / "new.safetensors")):
        found = {"mean": own.features.mean, "root": own.features.root, "swatch.0": own.swatches[0]}
        assert own.shares == (1,) and all(np.array_equal(found[name], stored[name]) for name in stored)
    plain, painted = (model.render(SCENE, own, frames=1, size=48).astype(int) for own in (None, style))
    assert np.abs(painted - plain).mean() > 5


def test_every_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    def read():
        with read_tensors(path, "thing", 1) as (arrays, details):
            return {name: (array.dtype, array.tolist()) for name, array in arrays.items()}, details

    write_tensors(path := tmp_path / "a.safetensors", "thing", 1, ARRAYS, {"step": 0.1, "name": "é", "at": np.ones(2)})
    whole, wanted, harmless = path.read_bytes(), read(), 0
    assert wanted[0] == {name: (array.dtype, array.tolist()) for name, array in ARRAYS.items()}
    for bit in range(8 * len(whole)):
        path.write_bytes((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        try:
            assert read() == wanted
            harmless += 1  # such as the case of a hexadecimal escape
        except InputError:
            pass
    assert harmless < 5


def test_a_mistake_in_the_program_is_not_called_damage(tmp_path):
    write_tensors(path := tmp_path / "a.safetensors", "thing", 1, ARRAYS, {})
    with pytest.raises(TypeError), read_tensors(path, "thing", 1) as (arrays, _):
        len(arrays, 1)
    with pytest.raises(InputError, match="damaged: 'd' is missing"), read_tensors(path, "thing", 1) as (arrays, _):
        arrays["d"]


@pytest.mark.parametrize("shape", [[10**12], [2**20] * 3, ["a", 10**10], [-1], [-2, -2], [4.0], [5], [3], None, 4])
def test_a_wrong_shape_is_not_unpacked(shape):
    assert unpack(pack(np.arange(4, dtype=np.int8)), np.int8, [4]).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="shape"):
        unpack(pack(np.arange(4, dtype=np.int8)), np.int8, shape)


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        *[("grid", "shape", shape) for shape in ([10**5] * 3, [129.5, 71, 34], ["a", 10**10, 2], [129, 71], [2] * 3)],
        *[("grid", "cells", cells) for cells in ([10**5] * 3, [-129, -71, 34], ["a", 10**10, 2], [0, 0, 0])],
        *[("grid", "step", step) for step in (0, 1e-12, float("nan"), None)],
        *[("features", "count", count) for count in (10**15, -1, "a")],
    ],
)
def test_an_absurd_header_is_refused(tmp_path, part, name, value):
    with safe_open(SCENE, "np") as file:
        details = json.loads(file.metadata()["conrf"])
    details[part][name] = value
    save_file(load_file(SCENE), tmp_path / "a.safetensors", {"conrf": json.dumps(details)})
    with pytest.raises(InputError, match=r"a\.safetensors .*damaged"):
        Scene.load(tmp_path / "a.safetensors")


def test_a_painting_of_format_1_shows_what_it_did(model):
    [frame] = model.render(SCENE, Painting.load(FORMATS / "painting-1.safetensors"), view="004.png", size=48)
    assert np.abs(frame.astype(int) - np.asarray(Image.open(FORMATS / "painting-1.png"))).mean() < 2
