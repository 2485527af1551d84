import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, SpaceCard
from PIL import Image
from servers import stand_in_hub

from conrf import ConRF, InputError
from conrf.cli import main
from conrf.cli.publish import model_card, publish
from conrf.io.hub import shipped

FLOWER = shipped("checkpoints/scenes/flower.safetensors")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with stand_in_hub(monkeypatch, tmp_path / "cache") as stand_in:
        yield stand_in


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_dry_run_writes_exactly_what_goes_up(hub, tmp_path, capsys):
    assert main(["publish", "me/conrf", "flower", "--space", "me/demo", "--dry-run", str(tmp_path / "dry")]) == 0
    assert not hub.repos
    hub.repos["space", "me/demo"] = {"conrf/old/removed.py": b""}
    assert main(["publish", "me/conrf", "flower", "--space", "me/demo"]) == 0
    assert hub.repos == {
        ("model", "me/conrf"): contents(tmp_path / "dry/model"),
        ("space", "me/demo"): contents(tmp_path / "dry/space"),
    }
    assert capsys.readouterr().out.split()[2:] == [f"{hub.url}/me/conrf", f"{hub.url}/spaces/me/demo"]
    assert (hub.created[1]["sdk"], hub.created[1]["hardware"]) == ("gradio", "zero-a10g")


def test_the_cards_and_pins_are_what_the_hub_accepts(model, tmp_path):
    weights, space = map(Path, publish("me/conrf", space="me/conrf", dry_run=tmp_path))
    card = ModelCard.load(weights / "README.md").text
    assert 'from_pretrained("me/conrf")' in card and "non-commercial" in card and "owner of this repo" not in card
    for scene in model.scenes:
        assert f"| `{scene}` |" in card and (weights / f"scenes/{scene}.jpg").exists()
    header = SpaceCard.load(space / "README.md").data.to_dict()
    assert (header["sdk"], header["python_version"], header["models"]) == ("gradio", "3.12.12", ["me/conrf"])
    assert "preload_from_hub" not in header
    assert len(header["short_description"]) <= 60 and '"me/conrf"' in (space / header["app_file"]).read_text()
    pins = (space / "requirements.txt").read_text().split()
    assert {"torch==2.13.0", "torchvision==0.28.0"} < set(pins) and all(
        re.fullmatch(r"[\w-]+==[\w.]+", pin) for pin in pins
    )
    assert not [name for name in contents(space) if re.search(r"safetensors|__pycache__", name)]


def test_a_users_scene_is_published_and_loaded_by_hub_id(hub, model, tmp_path):
    mine = shutil.copyfile(FLOWER, tmp_path / "my garden.safetensors")
    assert main(["publish", "me/garden", str(mine), "--no-space", "--private"]) == 0
    assert list(hub.repos) == [("model", "me/garden")] and hub.created[0]["visibility"] == "private"
    remote = ConRF.from_pretrained("me/garden", device="cpu")
    assert remote.scenes == ["my-garden"] and Image.open(remote.repository.thumbnail("my-garden")).width == 384
    assert model.render("me/garden/my-garden", frames=1, size=32).shape == (1, 24, 32, 3)
    card = hub.repos["model", "me/garden"]["README.md"].decode()
    assert 'render("my-garden"' in card and "| `my-garden` | Fitted by the owner" in card and "LLFF" not in card


def test_nothing_goes_up_unless_every_scene_is_sound(hub, tmp_path):
    (tmp_path / "bad.safetensors").write_bytes(b"")
    for scenes, message in (
        [["flower", tmp_path / "bad.safetensors"], "truncated"],
        [["flower", FLOWER], "name of its own"],
    ):
        with pytest.raises(InputError, match=message):
            publish("me/conrf", scenes)
    with pytest.raises(InputError, match="new or an empty folder"):
        publish("me/conrf", dry_run=tmp_path)
    assert not hub.created


def test_the_hubs_refusal_is_passed_on(hub):
    hub.refusal = "You may not write here"
    with pytest.raises(InputError, match=r"You may not write here.*hf auth login"):
        publish("me/conrf", ["flower"])


@pytest.mark.parametrize("kind", ["model", "space"])
def test_private_refuses_a_public_repo_before_anything_goes_up(hub, kind):
    hub.repos[kind, "me/conrf"] = {}
    with pytest.raises(InputError, match=f"{kind} me/conrf exists and is public"):
        publish("me/conrf", ["flower"], space="me/conrf", private=True)
    assert hub.repos == {(kind, "me/conrf"): {}} and not hub.created
    hub.private.add((kind, "me/conrf"))
    publish("me/conrf", ["flower"], space="me/conrf", private=True)
    assert hub.private == {key for key, files in hub.repos.items() if files} and len(hub.private) == 2


def test_the_shipped_card_is_the_template_filled_in(model):
    """After editing cli/templates/model.md, `.save()` this card as checkpoints/README.md."""
    card = model_card(shipped("checkpoints"), None, model.scenes)
    assert card.content == ModelCard.load(shipped("checkpoints/README.md")).content
    assert "|  |" not in card.text, "a scene lacks its credit"
