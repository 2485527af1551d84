"""No output destroys an input or a file of another kind, and none leaves litter."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from conrf import InputError, Style
from conrf.io.files import check_output, replacing
from conrf.io.pictures import load_picture, read_pixels
from conrf.io.tensors import write_tensors
from conrf.video import check_frames_output, write_frames

FORMATS = Path(__file__).with_name("formats")
FRAMES = np.zeros((3, 8, 8, 3), np.uint8)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("output", ["a.png", "sub/../a.png", "soft.png", "hard.png", "here/a.png"])
def test_an_input_is_known_by_any_name(tmp_path, output):
    (source := tmp_path / "a.png").write_bytes(b"input")
    (tmp_path / "sub").mkdir()
    (tmp_path / "soft.png").symlink_to(source)
    (tmp_path / "here").symlink_to(tmp_path)
    os.link(source, tmp_path / "hard.png")
    check_output(tmp_path / output, [".png"], [None, "flower"])
    with pytest.raises(InputError, match="one of the inputs"):
        check_output(tmp_path / output, [".png"], [source])


def test_an_input_is_known_among_numbered_frames(tmp_path):
    (source := tmp_path / "w[1]-0001.jpg").write_bytes(b"input")
    check_frames_output(tmp_path / "w[1].jpg", inputs=[source], still=True)
    check_frames_output(tmp_path / "w1.jpg", inputs=[source])
    with pytest.raises(InputError, match=r"0001\.jpg: it is one of the inputs"):
        check_frames_output(tmp_path / "w[1].jpg", inputs=[source])


@pytest.mark.parametrize("read", [load_picture, lambda path: read_pixels(path, 4, 4)])
def test_a_picture_that_was_read_is_not_replaced(tmp_path, read):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "w-0001.jpg")
    before = contents(tmp_path)
    read(tmp_path / "w-0001.jpg")
    for name, frames in (("w.jpg", FRAMES), ("w-0001.jpg", FRAMES[:1])):
        with pytest.raises(InputError, match="one of the inputs"):
            write_frames(tmp_path / name, frames)
    assert contents(tmp_path) == before


def test_a_file_is_replaced_only_by_its_own_kind(tmp_path):
    style = Style.load(FORMATS / "style-1.safetensors")
    shutil.copyfile(FORMATS / "scene-1.safetensors", tmp_path / "scene.png")
    shutil.copyfile(FORMATS / "scene-1.png", tmp_path / "photo.png")
    save_file({"a": np.zeros(1)}, tmp_path / "theirs.safetensors")
    before = contents(tmp_path)
    for name, found in zip(sorted(before), ("not a style", "a scene", "a safetensors"), strict=True):
        with pytest.raises(InputError, match=f"exists and is {found} file"):
            style.save(tmp_path / name)
    with pytest.raises(InputError, match="is a scene file"):
        write_frames(tmp_path / "scene.png", FRAMES[:1])
    assert contents(tmp_path) == before
    (own := tmp_path / "own.safetensors").touch()
    for _ in range(2):  # over an empty file, then over a truncated one
        style.save(own)
        os.truncate(own, 5000)
    with pytest.raises(InputError, match="is a style file"):
        write_tensors(own, "scene", 1, {}, {})


def test_the_api_refuses_before_it_works(model, tiny_capture, tmp_path):
    scene = shutil.copyfile(FORMATS / "scene-1.safetensors", tmp_path / "scene.ply")
    photo = next(tiny_capture.rglob("*.png"))
    before = contents(tmp_path), photo.read_bytes()
    for mistake in (
        lambda: model.export(scene, scene),
        lambda: model.export(scene, tmp_path / "x.glb"),
        lambda: model.fit(tiny_capture, photo),
    ):
        with pytest.raises(InputError, match="Cannot write"):
            mistake()
    assert (contents(tmp_path), photo.read_bytes()) == before


@pytest.mark.parametrize(("name", "cause"), [("sub", "a folder"), ("no/a", "in the folder"), ("a" * 300, "too long")])
def test_what_cannot_be_written_is_named(tmp_path, name, cause):
    (tmp_path / "sub").mkdir()
    with pytest.raises(InputError, match=cause):
        check_output(tmp_path / name)


def test_a_killed_writers_folder_is_removed_and_a_living_ones_is_not(tmp_path):
    code = (
        "import sys; from conrf.io.files import replacing\n"
        "with replacing(sys.argv[1]) as scratch: scratch.write_text('theirs'); print(flush=True); input()"
    )
    (tmp_path / ".conrf-settings").mkdir()
    command, pipes = [sys.executable, "-c", code], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([*command, tmp_path / "killed"], **pipes) as killed,
        subprocess.Popen([*command, tmp_path / "living"], **pipes) as living,
    ):
        assert killed.stdout.readline() and living.stdout.readline()
        killed.kill()
        killed.wait()
        assert len(list(tmp_path.glob(".conrf-*"))) == 3
        with replacing(tmp_path / "outer") as scratch:
            scratch.write_text("ours")
            write_frames(tmp_path / "inner.png", FRAMES[:1])
        living.communicate(b"\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".conrf-settings", "inner.png", "living", "outer"]
