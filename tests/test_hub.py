import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from servers import read_video, stand_in_hub

from conrf import ConRF, InputError
from conrf.io.hub import WEIGHTS, Repository, _fetch, download, shipped

ROOT = Path(__file__).parent.parent
CHECKPOINTS = shipped("checkpoints")
FLOWER = CHECKPOINTS / "scenes/flower.safetensors"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with stand_in_hub(monkeypatch, tmp_path / "cache") as stand_in:
        files = {name: (CHECKPOINTS / name).read_bytes() for name in WEIGHTS}
        scenes = {"scenes/rose.safetensors": FLOWER.read_bytes(), "scenes/other.safetensors": b"unused"}
        stand_in.repos["model", "me/garden"] = files | scenes
        yield stand_in


def test_a_hub_scene_is_fetched_when_used_and_then_works_offline(hub, model, monkeypatch):
    remote = ConRF.from_pretrained("me/garden", device="cpu")
    assert remote.scenes == ["other", "rose"] and sorted(hub.downloads) == sorted(WEIGHTS)
    assert np.array_equal(remote.render("rose", frames=1, size=32), model.render("flower", frames=1, size=32))
    assert hub.downloads[2:] == ["scenes/rose.safetensors"]
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    offline = Repository.open("me/garden")
    assert (
        offline.scene_file("rose").read_bytes()
        == offline.scene_file("me/garden/rose").read_bytes()
        == FLOWER.read_bytes()
    )
    for missing in (lambda: offline.scene_file("me/garden/other"), lambda: Repository.open("me/other")):
        with pytest.raises(InputError, match="not cached and could not be downloaded"):
            missing()


def test_a_scene_by_hub_id_needs_no_other_file(hub, model):
    assert model.repository.scene_file("me/garden/rose").read_bytes() == FLOWER.read_bytes()
    assert hub.downloads == ["scenes/rose.safetensors"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("me/missing", "no folder me/missing, and the Hub repo"),
        ("./me", "no folder"),
        ("/a/b", "no folder"),
        (FLOWER, "is a file"),
    ],
)
def test_a_wrong_source_is_named(hub, source, message):
    with pytest.raises(InputError, match=message):
        Repository.open(source)


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ("me/garden/tulip", "tulip.* not found"),
        ("a/b/c.safetensors", "no scene"),
        ("../a/b", "no scene"),
        (ROOT, "a folder"),
    ],
)
def test_a_wrong_scene_is_named(hub, model, scene, message):
    with pytest.raises(InputError, match=message):
        model.repository.scene_file(scene)


def rewrite(path, drop=False, **details):
    with safe_open(path, "np") as file:
        stored = json.loads(file.metadata()["conrf"])
    save_file(dict(list(load_file(path).items())[drop:]), path, {"conrf": json.dumps(stored | details)})


@pytest.mark.parametrize("name", ["style.safetensors", "scenes/flower.safetensors"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: os.truncate(path, 100_000), "truncated"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"),
        (lambda path: rewrite(path, drop=True), "damaged"),
        (lambda path: rewrite(path, version=99), "newer"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, name, damage, message):
    (tmp_path / "scenes").mkdir()
    for file in (*WEIGHTS, "scenes/flower.safetensors"):
        shutil.copyfile(CHECKPOINTS / file, tmp_path / file)
    damage(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} .*{message}"):
        ConRF.from_pretrained(tmp_path, device="cpu").open("flower")


def test_a_scene_from_another_basis_is_refused(model, tmp_path):
    rewrite(shutil.copyfile(ROOT / "tests/formats/scene-1.safetensors", tmp_path / "a.safetensors"), basis="another")
    with pytest.raises(InputError, match=r"a\.safetensors was fitted with other style weights"):
        model.open(tmp_path / "a.safetensors")


def test_without_network_or_clip_the_message_says_how_to_get_it(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"hf download \S+clip"):
        ConRF.from_pretrained(device="cpu").style(text="fire")


def install(source, target):
    options = "--quiet --no-deps --no-index --no-build-isolation --no-cache-dir --no-compile --target".split()  # noqa: SIM905
    subprocess.run([sys.executable, "-m", "pip", "install", *options, target, source], check=True)
    return target / "conrf"


def test_the_wheel_works_offline_outside_the_checkout(model, tmp_path):
    model.render("flower", model.style(text="fire"), frames=2, size=64)  # the encoders and kernels are then cached
    package = install(ROOT, tmp_path / "site")
    for compiled in (ROOT / "conrf").rglob("*.nb[ic]"):  # spares the test half a minute
        (copy := package / compiled.relative_to(ROOT / "conrf")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(compiled, copy)
    (package / "checkpoints/scenes/flower.safetensors").rename(package / "checkpoints/scenes/packed.safetensors")
    env = os.environ | {"PYTHONPATH": str(package.parent), "HF_HUB_OFFLINE": "1"}
    command = [package.parent / "bin/conrf", "render", "packed", "--text", "fire", "--frames", "2", "--size", "64"]
    subprocess.run(command, cwd=tmp_path, env=env, check=True)
    assert len(read_video(tmp_path / "packed-fire.mp4")) == 2


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_an_install_from_git_carries_the_weights(tmp_path):
    package = install(f"git+{ROOT.as_uri()}", tmp_path)
    for name in ("checkpoints/style.safetensors", "checkpoints/scenes/flower.safetensors", "examples/styles/oil.jpg"):
        assert (package / name).stat().st_size > 10_000


@pytest.mark.parametrize("visit", [lambda: Repository.open("me/garden"), lambda: download("me/garden", "new.txt")])
def test_what_was_fetched_works_offline_after_a_new_commit(hub, monkeypatch, visit):
    Repository.open("me/garden").scene_file("rose")
    hub.repos["model", "me/garden"]["new.txt"] = b"a new commit"
    visit()
    _fetch.cache_clear()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    offline = Repository.open("me/garden")
    assert offline.scenes == ["rose"] and all((offline.weights / name).exists() for name in WEIGHTS)
    for name in ("rose", "me/garden/rose"):
        assert offline.scene_file(name).read_bytes() == FLOWER.read_bytes()
