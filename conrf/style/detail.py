"""Large frames: a painting enlarged with fine detail, from the scene and from its style's own picture.

Where the paint follows the scene, it takes the scene's finer edges. What is left is matched, patch by patch, with a
reduced copy of the style's picture, and takes what that reduction lost.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..device import fast_dtype
from ..field.simd import in_parallel, item, kernel, put
from .pixels import draw, enlarge, luminance, resize, resized, rows, to_bytes
from .strokes import cheapest, cosine_patterns
from .value import Style

f = np.float32
MOST_ZOOM = 4  # of an original against its swatch
STRIDE, PATCH = 4, 8  # pixels of the painting
PATTERNS, CANDIDATES = 33, 6000
BOLDNESS, MOST_GAIN = 2.0, 2.5  # of the detail, which overlapping patches would otherwise average away
LEFT_TO_THE_SCENE = 0.6  # the share of an edge that follows the scene which the style does not sharpen again
FOLLOWING = 0.012  # the least contrast in the scene that paint can be seen to follow


class Grain(NamedTuple):
    picture: Tensor  # uint8 [1, 1, h, w]: the tones of a style's picture
    zoom: float  # its pixels for each of the painting's


def original_of(picture: Image.Image, swatch: Tensor) -> Tensor | None:
    """The `picture` that `swatch` was reduced from, as uint8 [1, 3, h, w], if it has more to show."""
    height, width = swatch.shape[-2:]
    zoom = min(picture.width / width, picture.height / height, MOST_ZOOM)
    if zoom < 1.5:
        return None
    reduced = picture.resize((round(width * zoom), round(height * zoom)), Image.Resampling.LANCZOS, reducing_gap=2)
    return torch.from_numpy(np.array(reduced)).permute(2, 0, 1)[None]


def grains_of(style: Style) -> tuple[Grain, ...]:
    pairs = [(own, swatch) for own, swatch in zip(style.originals, style.swatches, strict=True) if own is not None]
    greys = [(Image.fromarray(own[0].permute(1, 2, 0).numpy()).convert("L"), swatch) for own, swatch in pairs]
    return tuple(Grain(torch.tensor(np.array(grey))[None, None], grey.width / s.shape[-1]) for grey, s in greys)


class Enlarger:
    def __init__(self, grains: Sequence[Grain], pictures: Tensor, zoom: int) -> None:
        """With no `grains`, the painting `pictures` (uint8 [K, 3, h, w]) is its own example of how edges look."""
        grains = grains or [Grain(to_bytes(luminance(pictures[:1] / 255)), 1)]
        self.zoom, self.patterns = zoom, cosine_patterns(PATCH)[1:PATTERNS, None]
        examples = [self._examples(grain, CANDIDATES // len(grains)) for grain in grains]
        details, keys, corners = zip(*examples, strict=True)
        width, tops = max(detail.shape[1] for detail in details), np.cumsum([0, *map(len, details)])
        self.details = np.vstack([np.pad(detail, [(0, 0), (0, width - detail.shape[1])]) for detail in details])
        self.corners = np.concatenate([(top + y) * width + x for top, (y, x) in zip(tops, corners, strict=False)])
        self.contrasts = torch.cat(keys).norm(dim=1) + 0.02
        self.keys = torch.cat(keys) / self.contrasts[:, None]

    def __call__(self, painted: Tensor, plain: Tensor) -> Tensor:
        """`painted` [1, 3, h, w] enlarged, as uint8. `plain` is the scene under it, at any size."""
        size = [side * self.zoom for side in painted.shape[2:]]
        tones = luminance(plain if plain.shape[-1] <= size[1] else resized(plain, size))
        coarse, sharper = resized(tones, painted.shape[2:]), painted
        if tones.shape[-1] > painted.shape[-1]:
            own, scene = (x - enlarge(resize(x, 1 / 3), x) for x in (painted, coarse))
            following = (resize(own * scene, 1 / 3) / (resize(scene * scene, 1 / 3) + FOLLOWING**2)).clamp(-0.3, 1.3)
            finer = tones - resized(coarse, tones.shape[2:])
            sharper = resized(painted, tones.shape[2:]) + enlarge(following, tones) * finer
            painted = painted - enlarge(following, painted) * scene * LEFT_TO_THE_SCENE
        large = resized(to_bytes(sharper), size).contiguous(memory_format=torch.channels_last)
        corners, gains = self._match(painted)
        ramp = np.sin(np.pi * (np.arange(PATCH * self.zoom, dtype=f) + 0.5) / (PATCH * self.zoom)) ** 2
        pixels, arrays = large[0].permute(1, 2, 0).numpy(), (self.details, corners, gains, ramp)
        in_parallel(lambda _, span: _add_detail(*arrays, span.start, span.stop, pixels), size[0])
        return large

    def _examples(self, grain: Grain, count: int) -> tuple[np.ndarray, Tensor, tuple[np.ndarray, np.ndarray]]:
        """What reducing a grain loses; some patches of the reduced copy, as patterns; and their rows and columns."""
        size = [max(round(side / max(grain.zoom, self.zoom)), 2 * PATCH) for side in grain.picture.shape[2:]]
        fine = resized(grain.picture / 255, [side * self.zoom for side in size])
        small = resized(fine, size)
        responses = F.conv2d(small, self.patterns)
        chosen = draw(responses.square().sum(1).sqrt().sqrt() + 1e-3, count).unique()
        y, x = np.divmod(chosen.numpy(), responses.shape[-1])
        lost = 255 * (fine - resized(small, fine.shape[2:]))[0, 0].numpy()
        return lost, rows(responses)[chosen], (y * self.zoom, x * self.zoom)

    def _match(self, painted: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """For each patch, where its example's detail starts [h, w], and how much each channel takes of it [h, w, 3]."""
        padded = F.pad(painted, [STRIDE] * 4, mode="replicate").transpose(0, 1)
        responses = F.conv2d(padded, self.patterns, stride=STRIDE).permute(2, 3, 0, 1)  # [h, w, 3, patterns]
        queries, dtype = F.normalize(luminance(responses.flatten(0, 1))[:, 0], dim=1), fast_dtype("cpu")
        best = cheapest(F.pad(-queries, (0, 1), value=1.01).to(dtype), F.pad(self.keys, (0, 1), value=1).to(dtype).T)
        best = best.view(responses.shape[:2])
        gains = (responses * self.keys[best][:, :, None]).sum(-1) / self.contrasts[best][..., None]
        return self.corners[best.numpy()], (BOLDNESS * gains).clamp(-MOST_GAIN, MOST_GAIN).contiguous().numpy()


@kernel
def _add_detail(details: Any, corners: Any, gains: Any, ramp: Any, first: Any, last: Any, out: Any) -> None:
    """Add to rows of `out` [H, W, 3] the four patches of detail that overlap each pixel."""
    step, width, stride = len(ramp) // 2, out.shape[1], details.shape[1]
    for y in range(first, last):
        i, down = divmod(y, step)
        for j in range(width // step):
            a, b = corners[i, j] + (down + step) * stride + step, corners[i, j + 1] + (down + step) * stride
            c, d = corners[i + 1, j] + down * stride + step, corners[i + 1, j + 1] + down * stride
            for x in range(step):
                left, right, upper, lower = item(ramp, x + step), item(ramp, x), ramp[down + step], ramp[down]
                p, q = item(details, a + x) * left * upper, item(details, b + x) * right * upper
                r, s = item(details, c + x) * left * lower, item(details, d + x) * right * lower
                for channel in range(3):
                    at, top = (y * width + j * step + x) * 3 + channel, (i * gains.shape[1] + j) * 3 + channel
                    bottom = top + 3 * gains.shape[1]
                    level = f(item(out, at)) + p * item(gains, top) + q * item(gains, top + 3) + f(0.5)
                    level += r * item(gains, bottom) + s * item(gains, bottom + 3)
                    put(out, at, np.uint8(np.int32(min(max(level, f(0)), f(255)))))
