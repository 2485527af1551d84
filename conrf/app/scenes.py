"""The scenes that visitors choose from. They choose by name, and never give a path."""

import base64
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..io.hub import Repository, shipped

OWN = "your scene"
ORDER = ("flower", "fern", "horns", "chair", "fruit")  # others follow these


class OwnScene:
    """A visitor's scene, outside the folder that Gradio serves. It is deleted with the session that holds it."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="conrf-"))
        self.file = self.folder / "scene.safetensors"
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


class Scenes:
    def __init__(self, repository: Repository, more: Sequence[str] = ()) -> None:
        self._repository, self._sources = repository, dict[str, str]()
        for source in (*more, *sorted(repository.scenes, key=lambda name: (*ORDER, name).index(name))):
            name = Path(source).name.removesuffix(".safetensors")
            self._sources.setdefault(f"{name} ({len(self._sources) + 1})" if name in self._sources else name, source)
        for source in more:
            repository.scene_file(source)
        self.names = list(self._sources)
        if not self.names:
            raise InputError(f"{repository.weights} has no scenes. Name a scene file after the command.")

    def file(self, name: str | None, own: OwnScene | None = None) -> Path:
        if own and name == OWN:
            return own.file
        if name not in self._sources:
            raise InputError("Choose a scene.")
        return self._repository.scene_file(self._sources[name]).absolute()

    def in_code(self, name: str) -> tuple[str | None, str]:
        """The weights and the scene as a snippet names them, without the server's folders."""
        repository, source = self._repository, self._sources.get(name, "scene.safetensors")
        weights = repository.hub_id or (
            None if repository.weights == shipped("checkpoints") else repository.weights.name
        )
        return weights, Path(source).name if Path(source).is_file() else source

    def css(self) -> str:
        """Puts each thumbnail on its radio button and, until there is a result, in the place of the original."""
        rules = []
        for number, source in enumerate(self._sources.values(), 1):
            if thumbnail := self._repository.thumbnail(source):
                url = f"data:image/jpeg;base64,{base64.b64encode(thumbnail.read_bytes()).decode()}"
                button = f"#scenes label:nth-of-type({number})"
                empty_screen = f".contain:has({button}.selected) .original .empty"
                rules.append(f'{button}, {empty_screen} {{ background-image: url("{url}"); }}')
        return "\n".join(rules)
