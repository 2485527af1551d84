"""One scene seen along one path: paints its key views and carries them to frames, keeping all that styles share."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..cache import Cache, Value
from ..camera import STANDARD_SIDE, Camera
from ..field.radiance import View
from ..progress import track
from ..scene.file import Scene
from ..style import Content, Painter, Style
from ..style.hues import in_own_colours
from ..style.pixels import enlarge, luminance, resize, shrink
from ..style.refine import refine_keys
from .carry import KEY_AND_WEIGHT, carry, carry_smoothly, find_taps, to_texture
from .keys import Keys
from .look import Look, Selection
from .masks import key_masks
from .shot import Shot

MAX_TEXTURE_SCALE = 2.5  # of the keys; fields hold no finer detail
DETAIL = 0.6  # how much of the scene's detail that is finer than the strokes shows through them


@dataclass(frozen=True, eq=False)
class Stage:
    scene: Scene
    shot: Shot
    painter: Painter
    cache: Cache
    name: Hashable  # of the scene, in the cache

    def frames(self, look: Look) -> Iterator[np.ndarray]:
        """uint8 [H, W, 3], one for each camera."""
        layer = None if look.is_plain else self.paint(look, self._scale)
        if layer is None:
            return (self._plain(camera).copy() for camera in track(self.shot.cameras, "Rendering"))
        return self._carried(layer, over_plain=bool(layer[:, 3].min() < 0.999))

    def masks(self, selection: Selection) -> Iterator[np.ndarray]:
        """float32 [H, W] in 0..1, one for each camera."""
        mask = self._fitted(self._mask(selection), min(self._scale, 1))
        black = torch.cat([torch.zeros_like(mask).expand(-1, 3, -1, -1), torch.ones_like(mask)], 1)
        black[:, 0] = 1 - mask[:, 0]  # dark on white, so that an empty background counts as unselected
        return ((255 - frame[..., 0]) / np.float32(255) for frame in self._carried(black, over_plain=False))

    @cached_property
    def keys(self) -> Keys:
        return self._kept("keys", lambda: Keys.render(self.scene.field, self.shot.path, self.painter.device))

    def taps(self, camera: Camera) -> np.ndarray:
        return self._kept(("taps", camera.key), lambda: find_taps(self.scene.field, self.keys, camera), self._fits)

    @torch.no_grad()
    def paint(self, look: Look, scale: float) -> Tensor | None:
        """The keys [K, 4, h, w] as premultiplied RGBA, at `scale` times their size; None if nothing is painted."""
        plain, free, layer = self._plain_keys(scale), torch.ones_like(self.keys.opacity), None
        selections = tuple(selection for selection, _ in look.regions)
        for number, style in enumerate(look.styles):
            mask = free * self._mask(selections[number]) if number < len(selections) else free
            free = free - mask
            if style is None or not (mask * self.keys.opacity).max() > 0.5:
                continue
            painted = self._paint_region(style, look, mask, (selections, number), plain)
            if not selections:
                return torch.cat([painted, torch.ones_like(painted[:, :1])], 1)
            alpha = self._fitted(mask, scale)
            region = torch.cat([painted * alpha, alpha], 1)  # Eq. 21
            layer = region if layer is None else layer + region
        return layer

    def _paint_region(self, style: Style, look: Look, mask: Tensor, region: Hashable, plain: Tensor) -> Tensor:
        """The whole keys in one style, by the statistics of the region under `mask`, at the size of `plain`."""
        scale = 1 / look.stroke_size
        content = self._kept(("content", region, scale), lambda: self._content(mask, scale))
        painted = self.painter.paint(content, style)
        if self.keys.wide:
            painted = self._joined(painted, content.weight)
        if look.refine:
            painted = self._refined(painted, content, style)
        if look.keep_colours:
            painted = in_own_colours(painted, content, replace(style, own_colours=1))
        if painted.shape[-1] < plain.shape[-1]:
            tones = luminance(plain)
            detail = tones - _resized(_resized(tones, painted.shape[-2:]), plain.shape[-2:])
            painted = _resized(painted, plain.shape[-2:]) + DETAIL * detail
        painted = _resized(painted, plain.shape[-2:]).clamp(0, 1)
        return painted if look.strength == 1 else plain.lerp(painted, look.strength)

    def _content(self, mask: Tensor, scale: float) -> Content:
        size = [max(round(side * scale / 16), 2) * 16 for side in self.keys.size]
        places = torch.from_numpy(self.keys.surface[:, 2::4, 2::4, :3])
        features = self.scene.features.render(places).permute(0, 3, 1, 2).to(mask.device)
        plain = _resized(self._plain_keys(max(scale, 1)), size).clamp(0, 1)
        weight = _resized(mask * self.keys.opacity**2, size, "bilinear")
        return Content.of(_resized(features, [side // 4 for side in size], "bilinear"), plain, weight)

    def _joined(self, painted: Tensor, weight: Tensor) -> Tensor:
        """Keys from different sides differ in their broad colours. Each is drawn to the owners', which hides seams."""
        small, weight = shrink(painted, 8), shrink(weight, 8)
        cameras = [camera.resized(small.shape[3], small.shape[2]) for camera in self.keys.cameras]
        taps = [self._kept(("seams", c.key), partial(find_taps, self.scene.field, self.keys, c)) for c in cameras]
        shift = torch.zeros_like(small)
        for _ in range(3):
            agreed = torch.cat([carry_smoothly(small + shift, own) for own in taps])
            spread = resize(torch.cat([(agreed - small - shift) * weight**2, weight**2], 1), 1 / 5)
            shift += enlarge(spread[:, :3] / (spread[:, 3:] + 0.05), small)
        return painted + enlarge(shift, painted)

    def _refined(self, painted: Tensor, content: Content, style: Style) -> Tensor:
        count, _, height, width = painted.shape
        taps = [self.taps(camera.resized(width, height)) for camera in self.keys.cameras]
        owners = [own[..., KEY_AND_WEIGHT] // 256 % count == k for k, own in enumerate(taps)]
        owned = torch.from_numpy(np.stack(owners))[:, None].float().to(painted.device)
        return refine_keys(
            self.painter, painted, content, style, lambda keys, k: carry_smoothly(keys, taps[k]), owned, 0
        )

    def _mask(self, selection: Selection) -> Tensor:
        """[K, 1, H, W] in 0..1."""
        keys, arrays = self.keys, (self.keys.plain.permute(0, 2, 3, 1).cpu().numpy(), self.keys.opacity.cpu().numpy())
        views = [View(p, o[0], s[..., :3], x) for p, o, s, x in zip(*arrays, keys.surface, keys.points, strict=True)]
        return key_masks(self.scene, keys.cameras, views, selection, self.painter.clip, self._kept).to(
            keys.plain.device
        )

    def _plain_keys(self, scale: float) -> Tensor:
        if scale <= 1:
            return self._fitted(self.keys.plain, scale)

        def render() -> Tensor:
            height, width = (round(side * scale) for side in self.keys.size)
            cameras = track([camera.resized(width, height) for camera in self.keys.cameras], "Rendering key views")
            pictures = torch.from_numpy(np.stack([self.scene.field.picture(camera) for camera in cameras]))
            return pictures.to(self.keys.plain.device).permute(0, 3, 1, 2)

        return self._kept(("plain keys", scale), render) / 255

    def _plain(self, camera: Camera) -> np.ndarray:
        key = self.name, "plain", camera.key, self.shot.exposure
        return self.cache.get(key, partial(self._photograph, camera), self._fits)

    def _photograph(self, camera: Camera) -> np.ndarray:
        """Small frames take four rays a pixel, or the field's finer detail would sparkle in them."""
        field = self.scene.field
        texels = field.grid.shape[0] / (2 * field.pixels[0]) * STANDARD_SIDE / max(camera.width, camera.height)
        rays = 2 if texels > 2 else 1
        picture = field.picture(camera.resized(camera.width * rays, camera.height * rays), self.shot.exposure)
        return np.array(Image.fromarray(picture).reduce(rays))

    def _carried(self, layer: Tensor, over_plain: bool) -> Iterator[np.ndarray]:
        texture = to_texture(layer, self.keys)
        for camera in track(self.shot.cameras, "Rendering"):
            frame = np.empty((camera.height, camera.width, 3), np.uint8)
            yield carry(texture, self.taps(camera), self._plain(camera) if over_plain else None, frame)

    def _fitted(self, maps: Tensor, scale: float) -> Tensor:
        return _resized(maps, [max(round(side * scale), 2) for side in self.keys.size], "bilinear")

    def _kept(self, what: Hashable, make: Callable[[], Value], keep: bool = True) -> Value:
        return self.cache.get((self.name, self._path_key, what), make, keep)

    @cached_property
    def _path_key(self) -> int:
        return hash(tuple(camera.key for camera in self.shot.path))

    @property
    def _scale(self) -> float:
        """Of the frames' pixels against the keys'."""
        scale = self.shot.cameras[0].fx / self.keys.cameras[0].fx
        return 1.0 if 0.85 < scale < 1.15 else round(min(scale, MAX_TEXTURE_SCALE), 2)

    @property
    def _fits(self) -> bool:
        """Whether the cache has room for every frame's taps and plain picture. Keeping only some would gain nothing."""
        first = self.shot.cameras[0]
        return 15 * first.width * first.height * len(self.shot.cameras) < 0.7 * self.cache.limit


def _resized(maps: Tensor, size: list[int] | torch.Size, mode: str = "bicubic") -> Tensor:
    if list(maps.shape[-2:]) == list(size):
        return maps
    return F.interpolate(maps, list(size), mode=mode, antialias=size[1] < maps.shape[-1])
