"""A scene made ready for painting: everything about it that does not depend on the style, each made once."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..camera import Camera
from ..options import STANDARD_SIDE, CameraOptions
from ..progress import track
from ..scene.file import Scene
from ..scene.selection.value import Selection
from ..style import Content, Painter
from ..style.pixels import resized, to_bytes
from .cache import Cache, Value
from .keys import Keys
from .masks import key_masks
from .shot import Shot
from .survey import key_cameras
from .taps import Taps


@dataclass(frozen=True, eq=False)
class Stage:
    """The scene is read only when something is missing from the cache, so a new style seldom needs it."""

    read: Callable[[], Scene]
    name: Hashable  # of the scene, in the cache
    painter: Painter
    cache: Cache
    stored_keys: Sequence[Camera] | None = None  # a painting's own key cameras

    @cached_property
    def scene(self) -> Scene:
        return self.cache.scenes.get(self.name, self.read)

    @property
    def scene_id(self) -> str:
        return self.cache.shots.get((self.name, "id"), lambda: self.scene.id)

    @property
    def isolated(self) -> bool:
        return self.cache.shots.get((self.name, "isolated"), lambda: self.scene.field.isolated)

    def shot(self, options: CameraOptions) -> Shot:
        key = self.name, replace(options, size=options.sides, path=None), options.path is None
        return self.cache.shots.get(key, lambda: Shot.plan(self.scene, options), keep=options.path is None)

    def plain(self, camera: Camera, exposure: tuple[float, ...], keep: bool) -> np.ndarray:
        """uint8 [H, W, 3]. Small frames take four rays a pixel, or the field's finer detail would sparkle in them."""

        def render() -> np.ndarray:
            rays = 2 if self.scene.field.detail * STANDARD_SIDE / max(camera.size) > 2 else 1
            picture = self.scene.field.picture(camera.resized(camera.width * rays, camera.height * rays), exposure)
            return np.array(Image.fromarray(picture).reduce(rays))

        return self.cache.shots.get((self.name, "plain", camera.key, exposure), render, keep)

    @cached_property
    def cameras(self) -> Sequence[Camera]:
        """Of the key views."""
        return self.stored_keys or self.cache.shots.get((self.name, "keys"), lambda: key_cameras(self.scene))

    @cached_property
    def keys(self) -> Keys:
        return self.cache.scenes.get(self.key("keys"), lambda: Keys.render(self.scene, self.cameras))

    def taps(self, camera: Camera, keep: bool = True) -> Taps:
        return self.kept(("taps", camera.key), lambda: Taps.find(self.scene.field, self.keys, camera), keep)

    def key_taps(self, width: int, height: int) -> list[Tensor]:
        """The dense taps of the key views themselves, at this size."""
        taps = (self.taps(camera.resized(width, height)).dense() for camera in self.cameras)
        return [torch.from_numpy(own).to(self.painter.device) for own in taps]

    def mask(self, selection: Selection) -> Tensor:
        """[K, 1, H, W] in 0..1, on the CPU."""
        return key_masks(self.scene, self.cameras, self.keys.views, selection, self.painter.clip, self.kept)

    def content(self, region: Hashable, mask: Tensor | None, stroke_size: float) -> Content:
        """The keys as the painter takes them, with the statistics of what lies under `mask`."""

        def prepare() -> Content:
            size = [max(round(side / stroke_size / 16), 2) * 16 for side in self.cameras[0].size[::-1]]
            places = torch.from_numpy(self.keys.surface[:, 2::4, 2::4, :3])
            features = self.scene.features.render(places).permute(0, 3, 1, 2)
            plain = self.fine_keys() / 255 if stroke_size < 1 else self.keys.plain
            weight = self.keys.weight if mask is None else self.keys.weight * mask
            parts = (
                resized(features, [side // 4 for side in size], "bilinear"),
                resized(plain, size).clamp(0, 1),
                resized(weight, size, "bilinear"),
                resized(places.permute(0, 3, 1, 2) / stroke_size, [side // 4 for side in size], "bilinear"),
            )
            return Content.of(*(part.to(self.painter.device) for part in parts))

        return self.kept(("content", region, stroke_size, self.painter.device), prepare)

    def plain_keys(self) -> Tensor:
        """uint8 [K, 3, H, W]."""
        return self.kept("plain keys", lambda: to_bytes(self.keys.plain))

    def fine_keys(self) -> Tensor:
        """The plain keys at twice their size, if the field has that much to show."""

        def render() -> Tensor:
            if self.scene.field.detail < 0.9:
                return self.plain_keys()
            cameras = [camera.resized(2 * camera.width, 2 * camera.height) for camera in self.cameras]
            pictures = [self.scene.field.picture(camera) for camera in track(cameras, "Rendering key views")]
            return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)

        return self.kept("fine keys", render)

    def kept(self, what: Hashable, make: Callable[[], Value], keep: bool = True) -> Value:
        return self.cache.shots.get(self.key(what), make, keep)

    def key(self, what: Hashable) -> Hashable:
        """The name in the cache of something that depends on the key views."""
        return self.name, self._cameras_key, what

    @cached_property
    def _cameras_key(self) -> int:
        return hash(tuple(camera.key for camera in self.cameras))
