"""The scenes that visitors choose from. They choose by name, and never give a path."""

import base64
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..io.hub import Repository, shipped

OWN = "your scene"
ORDER = ("garden", "flower", "fern", "horns", "chair", "fruit")  # others follow these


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
        self.for_programs = "flower" if "flower" in self.names and not more else self.names[0]  # their default

    def file(self, name: object, own: Path | None = None) -> Path:
        if name == OWN and not own:
            raise InputError(f'There is no "{OWN}" here, or it has been cleared away. Upload its scene file again.')
        if name not in (*self.names, OWN):
            raise InputError(f"That scene is not in the list: {', '.join(self.names)}.")
        return own if own and name == OWN else self._repository.scene_file(self._sources[str(name)]).absolute()

    def in_code(self, name: str) -> tuple[str | None, str]:
        """The weights and the scene as a snippet names them, without the server's folders."""
        repository, source = self._repository, self._sources.get(name, "scene.safetensors")
        folder = None if repository.weights == shipped("checkpoints") else repository.weights.name
        return repository.hub_id or folder, Path(source).name if Path(source).is_file() else source

    def css(self) -> str:
        """Puts each thumbnail on its radio button."""
        rules = []
        for number, source in enumerate(self._sources.values(), 1):
            if thumbnail := self._repository.thumbnail(source):
                url = f"data:image/jpeg;base64,{base64.b64encode(thumbnail.read_bytes()).decode()}"
                rules.append(f'#scenes label:nth-of-type({number}) {{ background-image: url("{url}"); }}')
        return "\n".join(rules)
