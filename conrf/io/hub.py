"""Where weights and scenes come from: the shipped folder, another folder, or a Hub model repo."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import huggingface_hub as hub

from ..errors import InputError
from .files import PathLike

WEIGHTS = ("config.json", "style.safetensors")
NAME = r"\w(?:[\w.-]*\w)?"  # of an owner, a repo or a scene


def shipped(name: str) -> Path:
    """A file or folder from the top of the checkout, which a wheel carries inside the package."""
    package = Path(__file__).parents[1]
    return (package if (package / "LICENSE").exists() else package.parent) / name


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
            return cls(Path(source), _scenes_in(Path(source)))
        if os.path.isfile(source):
            raise InputError(f"{source} is a file. Give the folder that holds {' and '.join(WEIGHTS)}.")
        if not isinstance(source, str) or not re.fullmatch(f"{NAME}/{NAME}", source):
            raise InputError(f"There is no folder {source}, and that is not a Hub id such as owner/repo.")
        with _fetching(f"There is no folder {source}, and the Hub repo of that name"):
            folder = Path(hub.snapshot_download(source, allow_patterns=[*WEIGHTS, "scenes/*.jpg"]))
        try:
            files = hub.HfApi().list_repo_files(source, revision=folder.name)
        except Exception:  # offline, what is cached is all there is
            return cls(folder, _scenes_in(folder), source)
        return cls(folder, sorted(re.findall(r"^scenes/([^/\n]+)\.safetensors$", "\n".join(files), re.M)), source)

    def scene_file(self, scene: PathLike) -> Path:
        """The file of a name from `scenes`, of a path, or of "owner/repo/name" on the Hub, in that order."""
        if scene in self.scenes:
            path = self.weights / "scenes" / f"{scene}.safetensors"
            return _download(self.hub_id, scene, self.weights.name) if self.hub_id and not path.exists() else path
        if os.path.isfile(scene):
            return Path(scene)
        if os.path.isdir(scene):
            raise InputError(f"{scene} is a folder, not a scene file. `conrf fit` makes a scene from a capture.")
        if isinstance(scene, str) and re.fullmatch(rf"{NAME}/{NAME}/{NAME}(?<!\.safetensors)", scene):
            return _download(*scene.rsplit("/", 1))
        choices = "".join(f"{name}, " for name in self.scenes)
        raise InputError(f"There is no scene {scene}. Give {choices}a scene file or a Hub scene as owner/repo/name.")

    def thumbnail(self, scene: str) -> Path | None:
        path = self.weights / "scenes" / f"{scene}.jpg"
        return path if scene in self.scenes and path.is_file() else None


def _scenes_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("scenes/[!.]*.safetensors"))


@cache
def _download(repo: str, scene: str, revision: str | None = None) -> Path:
    with _fetching(f"The scene {scene} of the Hub repo {repo}"):
        return Path(hub.hf_hub_download(repo, f"scenes/{scene}.safetensors", revision=revision))


@contextmanager
def _fetching(subject: str) -> Iterator[None]:
    try:
        yield
    except (hub.errors.RepositoryNotFoundError, hub.errors.RemoteEntryNotFoundError) as error:
        raise InputError(f"{subject} was not found. If it is private, run `hf auth login`.") from error
    except Exception as error:  # the Hub client's errors share no narrower base
        raise InputError(
            f"{subject} is not cached and could not be downloaded ({type(error).__name__}). "
            "Check the name and the network connection."
        ) from error
