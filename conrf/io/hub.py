"""Where weights, scenes and encoders come from: the shipped folder, another folder, or a Hub model repo."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath, PurePosixPath

import huggingface_hub as hub
from huggingface_hub import constants, errors

from ..errors import InputError
from ..options import SPLAT_SUFFIXES
from .files import PathLike

WEIGHTS = ("config.json", "style.safetensors")
SCENES = "scenes/[!.]*.safetensors"
NAME = r"\w(?:[\w.-]*\w)?"  # of an owner, a repo or a scene


def shipped(name: str) -> Path:
    """A file or folder from the top of the checkout, which a wheel carries inside the package."""
    package = Path(__file__).parents[1]
    return (package if (package / "LICENSE").exists() else package.parent) / name


def download(repo: str, filename: str) -> Path:
    """A file of a pretrained model, from a folder or a Hub repo. A cached file is used without asking the network."""
    if (Path(repo) / filename).is_file():
        return Path(repo) / filename
    return next(iter(_cached(repo, filename)), None) or _fetch(repo, filename)


@dataclass(frozen=True)
class Repository:
    weights: Path  # holds config.json, style.safetensors and scenes/
    scenes: list[str]
    hub_id: str | None = None  # `weights` is then a snapshot in the Hub's cache, and is named after its commit

    @classmethod
    def open(cls, source: PathLike | None) -> "Repository":
        """From the Hub, only the weights and the scenes' thumbnails are fetched now."""
        source = shipped("checkpoints") if source is None else source
        if os.path.isdir(source):
            return cls(Path(source), _scene_names(Path(source).glob(SCENES)))
        if os.path.isfile(source):
            raise InputError(f"{source} is a file. Give the folder that holds {' and '.join(WEIGHTS)}.")
        if not isinstance(source, str) or not re.fullmatch(f"{NAME}/{NAME}", source):
            raise InputError(f"There is no folder {source}, and that is not a Hub id such as owner/repo.")
        try:
            listing = hub.HfApi().model_info(source)
            patterns = [*WEIGHTS, "scenes/*.jpg"]
            folder = Path(hub.snapshot_download(source, revision=listing.sha, allow_patterns=patterns))
        except Exception as error:  # the Hub client's errors share no narrower base
            whole = [path.parent for path in _cached(source, WEIGHTS[1]) if path.with_name(WEIGHTS[0]).exists()]
            if not whole:
                raise _failure(f"There is no folder {source}, and the Hub repo of that name", error) from error
            return cls(whole[0], _scene_names(_cached(source, SCENES)), source)
        listed = (PurePosixPath(file.rfilename) for file in listing.siblings or ())
        return cls(folder, _scene_names(path for path in listed if len(path.parts) == 2 and path.match(SCENES)), source)

    def scene_file(self, scene: PathLike) -> Path:
        """The file of a name from `scenes`, of a path, or of "owner/repo/name" on the Hub, in that order."""
        if scene in self.scenes:
            path = self.weights / "scenes" / f"{scene}.safetensors"
            return _fetch(self.hub_id, f"scenes/{path.name}", self.weights.name) if self.hub_id else path
        if os.path.isfile(scene):
            if Path(scene).suffix.lower() in SPLAT_SUFFIXES:
                raise InputError(
                    f"{scene} is not a scene file. If it holds Gaussian splats, fit it first: `conrf fit`."
                )
            return Path(scene)
        if os.path.isdir(scene):
            raise InputError(f"{scene} is a folder, not a scene file. `conrf fit` makes a scene from a capture.")
        if isinstance(scene, str) and re.fullmatch(rf"{NAME}/{NAME}/{NAME}(?<!\.safetensors)", scene):
            repo, name = scene.rsplit("/", 1)
            return _fetch(repo, f"scenes/{name}.safetensors")
        choices = "".join(f"{name}, " for name in self.scenes)
        raise InputError(f"There is no scene {scene}. Give {choices}a scene file or a Hub scene as owner/repo/name.")

    def thumbnail(self, scene: str) -> Path | None:
        path = self.weights / "scenes" / f"{scene}.jpg"
        return path if scene in self.scenes and path.is_file() else None


def _scene_names(paths: Iterable[PurePath]) -> list[str]:
    return sorted({path.stem for path in paths})


@cache
def _fetch(repo: str, filename: str, revision: str | None = None) -> Path:
    """The file at `revision`, by default the latest. Where the Hub cannot be reached, the copy last fetched."""
    try:
        return Path(hub.hf_hub_download(repo, filename, revision=revision))
    except Exception as error:  # the Hub client's errors share no narrower base
        if not isinstance(error, errors.RemoteEntryNotFoundError) and (copies := _cached(repo, filename)):
            return copies[0]
        raise _failure(f"{filename} of the Hub repo {repo}", error, f"{repo} {filename}") from error


def _cached(repo: str, pattern: str) -> list[Path]:
    """Files of any commit, the last fetched first. The Hub's client looks only in the latest commit it saw."""
    snapshots = Path(constants.HF_HUB_CACHE, f"models/{repo}".replace("/", "--"), "snapshots")
    found = (path for path in snapshots.glob(f"*/{pattern}") if path.is_file())
    return sorted(found, key=lambda path: -path.lstat().st_mtime_ns)


def _failure(subject: str, error: Exception, wanted: str | None = None) -> InputError:
    if isinstance(error, errors.RepositoryNotFoundError | errors.RemoteEntryNotFoundError):
        return InputError(f"{subject} was not found. If it is private, run `hf auth login`.")
    cure = f"With a network connection, run `hf download {wanted}` once" if wanted else "Check the network connection"
    return InputError(f"{subject} is not cached and could not be downloaded ({type(error).__name__}). {cure}.")
