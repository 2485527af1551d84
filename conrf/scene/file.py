"""A fitted scene, and its file."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ..camera import Camera
from ..errors import InputError
from ..field import codec
from ..field.radiance import Field
from ..field.space import Space
from ..io.files import PathLike
from ..io.tensors import read_tensors, write_tensors
from .features import FeatureVolume
from .orbit import Orbit
from .selection.volume import SelectionVolume

FORMAT_VERSION = 2
Part = tuple[dict[str, np.ndarray], dict[str, Any]]  # of a file: arrays, and JSON-able details


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Where one of the capture's photos was taken."""

    camera: Camera
    exposure: tuple[float, ...]  # the photo's gain on the field's red, green and blue
    held_out: bool


@dataclass(frozen=True, eq=False)
class Scene:
    field: Field
    orbit: Orbit
    viewpoints: dict[str, Viewpoint]  # by the photo's path inside the capture
    features: FeatureVolume
    basis_id: str  # of the feature basis that `features` is in
    window: int | None = None  # regions are named by the paper's windows of this many pixels, if not by patch tokens
    id: str = ""  # a hash of the stored field; a scene that is not from a file has none
    selection: SelectionVolume | None = None

    @property
    def nbytes(self) -> int:
        return self.field.grid.table.nbytes + 2 * self.field.grid.occupied.nbytes

    def viewpoint(self, name: str) -> Viewpoint:
        """By a photo's file name, or by its path inside the capture."""
        path = PurePosixPath(name.replace("\\", "/"))
        found = [known for known in self.viewpoints if PurePosixPath(known).parts[-len(path.parts) :] == path.parts]
        if str(path) in found or len(found) == 1:
            return self.viewpoints[str(path) if str(path) in found else found[0]]
        if found:
            raise InputError(f"Several photos are named {name}. Give one of: {', '.join(found)}.")
        raise InputError(f"The scene has no photo named {name}. It has {', '.join(list(self.viewpoints)[:3])}, ...")

    def photograph(self, name: str) -> np.ndarray:
        """The plain render of one of the capture's photos, at the size at which it was fitted."""
        viewpoint = self.viewpoint(name)
        return self.field.picture(viewpoint.camera, viewpoint.exposure)

    def save(self, path: PathLike, grid: Part) -> None:
        """`grid` is the field's grid as `codec.encode` gave it: encoding loses detail, so it is done only once."""
        parts = {"grid": grid, "features": self.features.encode()}
        arrays = {f"{part}.{name}": array for part, (own, _) in parts.items() for name, array in own.items()}
        details = {part: own for part, (_, own) in parts.items()} | {
            "space": asdict(self.field.space),
            "pixels": self.field.pixels,
            "orbit": {"lens": asdict(self.orbit.lens), "target": self.orbit.target, "up": self.orbit.up},
            "viewpoints": {name: asdict(viewpoint) for name, viewpoint in self.viewpoints.items()},
            "basis": self.basis_id,
            "window": self.window,
        }
        write_tensors(path, "scene", FORMAT_VERSION, arrays, details)

    @classmethod
    def load(cls, path: PathLike) -> "Scene":
        with read_tensors(path, "scene", FORMAT_VERSION) as (arrays, details):

            def part(name: str) -> Part:
                own = {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}
                return own, details[name]

            space = Space(**_with_arrays(details["space"], "to_unit"))
            field = Field(space, codec.decode(*part("grid")), np.array(details["pixels"], np.float32).reshape(3))
            viewpoints = {
                name: Viewpoint(_camera(stored["camera"]), tuple(stored["exposure"]), stored["held_out"])
                for name, stored in details["viewpoints"].items()
            }
            aim = _with_arrays(details["orbit"], "target", "up")
            stands = np.array([viewpoint.camera.position for viewpoint in viewpoints.values()])
            orbit = Orbit(_camera(aim["lens"]), aim["target"], aim["up"], stands, space.kind == "forward")
            features, name = FeatureVolume.decode(*part("features")), _hash(part("grid")[0])
            selection = SelectionVolume.decode(*part("selection")) if "selection" in details else None
            return cls(field, orbit, viewpoints, features, details["basis"], details.get("window"), name, selection)


def _hash(arrays: Mapping[str, np.ndarray]) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()[:16]


def _with_arrays(stored: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {**stored, **{name: np.array(stored[name], float) for name in names}}


def _camera(stored: Mapping[str, Any]) -> Camera:
    return replace(Camera(**_with_arrays(stored, "pose")), distortion=tuple(stored["distortion"]))
