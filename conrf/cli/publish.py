"""`conrf publish`: a model repo and a Space, laid out in a folder and then uploaded as they lie."""

import filecmp
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, ModelCard, ModelCardData, SpaceCard, SpaceCardData
from huggingface_hub.errors import RepositoryNotFoundError

from ..errors import InputError
from ..io.files import PathLike
from ..io.hub import NAME, WEIGHTS, shipped
from ..model import ConRF
from ..progress import track
from ..video import write_frames

TEMPLATES = Path(__file__).with_name("templates")
SPACE_PYTHON = "3.12.12"  # ZeroGPU accepts only a few versions of Python and of torch
SPACE_PINS = {"torch": "==2.13.0", "torchvision": "==0.28.0"}
ZERO_GPU = "zero-a10g"  # the Hub's name for it, whatever the GPU
THUMBNAIL_SIDE = 384


def publish(
    repo: str,
    scenes: Sequence[PathLike] = (),
    *,
    space: str | None = None,
    weights: PathLike | None = None,
    private: bool = False,
    dry_run: PathLike | None = None,
) -> list[str]:
    """Upload `weights` and `scenes` to the model repo `repo`, and the app to `space`. Returns where they went.

    With `dry_run`, the same files are written to model/ and space/ in that folder, and nothing is uploaded.
    """
    for name in filter(None, (repo or " ", space)):
        if not re.fullmatch(f"{NAME}/{NAME}", name, re.ASCII):
            raise InputError(f'"{name}" is not a Hub id. Give one such as your-name/conrf.')
    if dry_run is not None and Path(dry_run).exists() and (Path(dry_run).is_file() or any(Path(dry_run).iterdir())):
        raise InputError(f"{dry_run} is in use. Give a new or an empty folder for the dry run.")
    repos = {"model": repo} | ({"space": space} if space else {})
    if private and dry_run is None:
        for kind, name in repos.items():
            _refuse_public(name, kind)
    model = ConRF.from_pretrained(weights, device="cpu")
    with tempfile.TemporaryDirectory(prefix="conrf-") as scratch:
        folders = {kind: Path(scratch, kind) for kind in repos}
        _write_model(folders["model"], repo, model, scenes or model.scenes)
        if space:
            _write_space(folders["space"], repo)
        if dry_run is None:
            return [_upload(folder, repos[kind], kind, private) for kind, folder in folders.items()]
        try:
            return [str(shutil.copytree(folder, Path(dry_run, kind))) for kind, folder in folders.items()]
        except OSError as error:
            raise InputError(f"Cannot write in the folder {dry_run}: {error.strerror or error}.") from error


def _write_model(folder: Path, repo: str, model: ConRF, scenes: Sequence[PathLike]) -> None:
    (folder / "scenes").mkdir(parents=True)
    for name in WEIGHTS:
        shutil.copyfile(model.repository.weights / name, folder / name)
    names: list[str] = []
    for scene in track(scenes, "Checking scenes"):
        model.open(scene)  # a damaged scene, or one for other weights, is refused here
        source = model.repository.scene_file(scene)
        name = "-".join(re.findall(NAME, source.stem))
        if not name or name in names:
            raise InputError(f"Each scene needs a file name of its own, made of letters or digits. Rename {source}.")
        names.append(name)
        shutil.copyfile(source, folder / "scenes" / f"{name}.safetensors")
        if thumbnail := model.repository.thumbnail(str(scene)):
            shutil.copyfile(thumbnail, folder / "scenes" / f"{name}.jpg")
        else:
            write_frames(folder / "scenes" / f"{name}.jpg", model.stream(scene, frames=1, size=THUMBNAIL_SIDE))
    if not names:
        raise InputError(f"{model.repository.weights} has no scenes. Name the scene files to publish.")
    model_card(folder, repo, names).save(folder / "README.md")


def model_card(folder: Path, repo: str | None, scenes: Sequence[str]) -> ModelCard:
    """The card of the files in `folder`. Only those that are the shipped ones get their credits."""

    def is_shipped(name: str) -> bool:
        return (original := shipped("checkpoints") / name).exists() and filecmp.cmp(original, folder / name, False)

    return ModelCard.from_template(
        ModelCardData(),
        str(TEMPLATES / "model.md"),
        repo=repo,
        scenes={name: is_shipped(f"scenes/{name}.safetensors") for name in scenes},
        shipped_weights=is_shipped("style.safetensors"),
    )


def _write_space(folder: Path, repo: str) -> None:
    """The package lies beside app.py, because a Space installs its requirements before it sees its other files."""
    package = Path(__file__).parents[1]
    ignore = shutil.ignore_patterns("__pycache__", ".*", "checkpoints", "examples", "LICENSE")
    shutil.copytree(package, folder / "conrf", ignore=ignore)
    shutil.copytree(shipped("examples/styles"), folder / "examples/styles", ignore=ignore)
    shutil.copyfile(shipped("LICENSE"), folder / "LICENSE")
    needed = [re.split(r"[^\w-]", line)[0] for line in metadata.requires("conrf") or () if "extra ==" not in line]
    pins = {name: _pin(name) for name in needed} | SPACE_PINS
    del pins["gradio"]  # the header picks it
    (folder / "requirements.txt").write_text("".join(f"{name}{pin}\n" for name, pin in pins.items()))
    (folder / "app.py").write_text((TEMPLATES / "space.py.txt").read_text("utf-8").format(repo=repo), "utf-8")
    fields = {"repo": repo, "gradio": metadata.version("gradio"), "python": SPACE_PYTHON}
    SpaceCard.from_template(SpaceCardData(), str(TEMPLATES / "space.md"), None, **fields).save(folder / "README.md")


def _pin(package: str) -> str:
    try:
        return f"=={metadata.version(package)}"
    except metadata.PackageNotFoundError:  # it has no wheel for this computer, but has one for the Space's
        return ""


def _refuse_public(repo: str, kind: str) -> None:
    """The Hub ignores a request for privacy when the repo exists."""
    with _reporting(f"Nothing was uploaded: the {kind} {repo} could not be checked"):
        try:
            private = HfApi().repo_info(repo, repo_type=kind).private
        except RepositoryNotFoundError:
            return
    if not private:
        raise InputError(
            f"Nothing was uploaded: the {kind} {repo} exists and is public. "
            "Make it private in its settings on the Hub, or choose another name."
        )


def _upload(folder: Path, repo: str, kind: str, private: bool) -> str:
    """Files of an earlier upload that this one lacks are kept, except in the Space's package."""
    api, is_space = HfApi(), kind == "space"
    done = "The model repo was uploaded. " if is_space else ""
    with _reporting(f"{done}The {kind} {repo} could not be uploaded"):
        settings: dict[str, Any] = {"space_sdk": "gradio", "space_hardware": ZERO_GPU} if is_space else {}
        # False would override an organization's default of private repos.
        url = api.create_repo(repo, repo_type=kind, private=private or None, exist_ok=True, **settings)
        stale = "conrf/*" if is_space else None
        api.upload_folder(
            repo_id=repo, repo_type=kind, folder_path=folder, delete_patterns=stale, commit_message="Publish ConRF"
        )
    return str(url)


@contextmanager
def _reporting(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub client's errors share no narrower base
        reason = getattr(error, "server_message", None) or type(error).__name__
        raise InputError(
            f"{failure} ({reason}). Check the network connection, and that `hf auth login` has a token that may "
            "write there."
        ) from error
