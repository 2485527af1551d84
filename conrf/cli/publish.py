"""`conrf publish`: a model repo and a Space, laid out in a folder and then uploaded as they lie."""

import filecmp
import re
import shutil
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from huggingface_hub import HfApi

from ..errors import InputError
from ..io.files import PathLike
from ..io.hub import NAME, WEIGHTS, shipped
from ..model import ConRF
from ..progress import track
from ..video import write_frames

SPACE_PYTHON, SPACE_TORCH = "3.12.12", "2.13.0"  # ZeroGPU accepts only a few versions of each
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
    model = ConRF.from_pretrained(weights, device="cpu")
    with tempfile.TemporaryDirectory(prefix="conrf-") as scratch:
        folders = {"model": Path(scratch, "model")} | ({"space": Path(scratch, "space")} if space else {})
        _write_model(folders["model"], repo, model, scenes or model.scenes)
        if space:
            _write_space(folders["space"], repo, model)
        if dry_run is None:
            return [
                _upload(folder, space if kind == "space" and space else repo, kind, private)
                for kind, folder in folders.items()
            ]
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
    (folder / "README.md").write_text(_model_card(folder, repo, names), "utf-8")


def _model_card(folder: Path, repo: str, names: list[str]) -> str:
    """The shipped card, with this repo's id, and without the credits of whatever is not the shipped file."""

    def is_shipped(name: str) -> bool:
        return (original := shipped("checkpoints") / name).exists() and filecmp.cmp(original, folder / name, False)

    card = (shipped("checkpoints") / "README.md").read_text("utf-8")
    known = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", card, re.M))
    credits = {name: known.get(name) if is_shipped(f"scenes/{name}.safetensors") else None for name in names}
    rows = "".join(
        f"| `{name}` | {credit or 'Fitted by the owner of this repo'} |\n" for name, credit in credits.items()
    )
    card = re.sub(r"(^\| `\w+` \|.*\n)+", lambda _: rows, card, flags=re.M)
    if not is_shipped("style.safetensors"):
        card = card.partition("## Training data")[0] + "## Training data\n\nChosen by the owner of this repo.\n"
    card = card.replace("from_pretrained()", f'from_pretrained("{repo}")')
    card = card.replace("conrf render flower", f"conrf render flower --weights {repo}")
    return card if "flower" in names else re.sub(r'(?<=render[ (])("?)flower', lambda m: m[1] + names[0], card)


def _write_space(folder: Path, repo: str, model: ConRF) -> None:
    """The package lies beside app.py, because a Space installs its requirements before it sees its other files."""
    package = Path(__file__).parents[1]
    ignore = shutil.ignore_patterns("__pycache__", ".*", "checkpoints", "examples", "LICENSE")
    shutil.copytree(package, folder / "conrf", ignore=ignore)
    shutil.copytree(shipped("examples/styles"), folder / "examples/styles", ignore=ignore)
    shutil.copyfile(shipped("LICENSE"), folder / "LICENSE")
    needed = [re.split(r"[^\w-]", line)[0] for line in metadata.requires("conrf") or () if "extra ==" not in line]
    pins = {name: metadata.version(name) for name in needed} | {"torch": SPACE_TORCH}
    fields = {"repo": repo, "gradio": pins.pop("gradio"), "python": SPACE_PYTHON, "clip": model.painter.clip.repo}
    (folder / "requirements.txt").write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
    for template in (package / "cli/templates").glob("*.template"):
        (folder / template.stem).write_text(template.read_text("utf-8").format(**fields), "utf-8")


def _upload(folder: Path, repo: str, kind: str, private: bool) -> str:
    """Files of an earlier upload that this one lacks are kept, except in the Space's package."""
    api, is_space = HfApi(), kind == "space"
    try:
        settings = {"space_sdk": "gradio", "space_hardware": ZERO_GPU} if is_space else {}
        url = api.create_repo(repo, repo_type=kind, private=private, exist_ok=True, **settings)  # type: ignore[arg-type]
        stale = "conrf/*" if is_space else None
        api.upload_folder(
            repo_id=repo, repo_type=kind, folder_path=folder, delete_patterns=stale, commit_message="Publish ConRF"
        )
    except Exception as error:  # the Hub client's errors share no narrower base
        reason = getattr(error, "server_message", None) or type(error).__name__
        done = " The model repo was uploaded." if is_space else ""
        raise InputError(
            f"The {kind} {repo} could not be uploaded ({reason}). Check the network connection, and that "
            f"`hf auth login` has a token that may write there.{done}"
        ) from error
    return str(url)
