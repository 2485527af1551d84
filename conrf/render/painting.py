"""A painted scene as a value, and its file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor

from ..camera import Camera
from ..io.files import PathLike, check_output
from ..io.tensors import pack, read_tensors, unpack, write_tensors
from ..style.detail import Grain

KIND, VERSION = "painting", 1
MOST_KEYS, LARGEST_KEY = 32, 2048


@dataclass(frozen=True, eq=False, repr=False)
class Coat:
    """The key views in one style."""

    pictures: Tensor  # uint8 [K, 3, h, w]; smaller than the keys for broader strokes
    mask: Tensor | None  # uint8 [K, 1, H, W]: where it lies, if not everywhere
    grains: tuple[Grain, ...]  # the style's fine detail, for large frames


@dataclass(frozen=True, eq=False, repr=False)
class Painting:
    """Paint on one scene. Every camera, at every size, shows the same painting."""

    scene_id: str
    cameras: Sequence[Camera]  # of the key views
    coats: tuple[Coat, ...]  # their masks do not overlap; what none covers is as photographed
    subject: Tensor | None  # uint8 [K, 1, H, W]: what is selected, where nothing else is painted
    strength: float

    def save(self, path: PathLike) -> None:
        check_output(path, [".safetensors"], kind=KIND)
        tensors = {"subject": self.subject}
        for i, coat in enumerate(self.coats):
            tensors |= {f"{i}.pictures": coat.pictures, f"{i}.mask": coat.mask}
            tensors |= {f"{i}.grain.{j}": grain.picture for j, grain in enumerate(coat.grains)}
        arrays = {name: tensor.numpy() for name, tensor in tensors.items() if tensor is not None}
        details = {
            "scene": self.scene_id,
            "cameras": [asdict(camera) for camera in self.cameras],
            "strength": self.strength,
            "zooms": [[grain.zoom for grain in coat.grains] for coat in self.coats],
            "shapes": {name: array.shape for name, array in arrays.items()},
        }
        steps = {name: pack(np.diff(array, prepend=np.uint8(0))) for name, array in arrays.items()}  # these pack better
        write_tensors(path, KIND, VERSION, steps, details)

    @classmethod
    def load(cls, path: PathLike) -> "Painting":
        with read_tensors(path, KIND, VERSION) as (arrays, details):
            cameras = [Camera.from_stored(stored) for stored in details["cameras"]]
            if len(cameras) > MOST_KEYS or len({camera.size for camera in cameras}) > 1:
                raise ValueError("its key views are too many, or differ in size")
            if not all(camera.is_sound and max(camera.size) <= LARGEST_KEY for camera in cameras):
                raise ValueError("a key view has an impossible camera")

            def read(name: str, count: int, channels: int) -> Tensor:
                steps = unpack(arrays[name], np.uint8, details["shapes"][name])
                if steps.ndim != 4 or steps.shape[:2] != (count, channels) or min(steps.shape[2:]) < 32:
                    raise ValueError(f"{name} has the shape {steps.shape}")
                return torch.from_numpy(steps.cumsum(-1, dtype=np.uint8))

            def mask(name: str) -> Tensor | None:
                return read(name, len(cameras), 1) if name in arrays else None

            coats = []
            for i, zooms in enumerate(details["zooms"]):
                grains = tuple(Grain(read(f"{i}.grain.{j}", 1, 1), max(zoom, 1)) for j, zoom in enumerate(zooms))
                coats.append(Coat(read(f"{i}.pictures", len(cameras), 3), mask(f"{i}.mask"), grains))
            strength = float(np.clip(details["strength"], 0, 1))
            return cls(str(details["scene"]), cameras, tuple(coats), mask("subject"), strength)
