"""Carrying key views to other cameras through depth.

Each pixel of a frame gets two taps into the keys: the owners of its front and back layers or, where it sees one
surface, that surface's owner and runner-up. Owners depend on the surface point alone, so strokes stay put.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera import Camera
from ..field.kernel import OPACITY
from ..field.radiance import SMOOTH, Field, layers
from ..field.simd import in_parallel, inline, item, kernel, load, put, splat, total_by_four
from ..field.space import cube_point, unit_point
from .keys import Keys

f = np.float32
U, V, KEY_AND_WEIGHT, TAP = 0, 1, 2, 3  # a tap's uint16: where in the key, as a share of its side; key * 256 + weight
FEATHER = 12.0  # pixels over which a key's claim fades at its border
SAME, HIDDEN = 6.0, 12.0  # pixels between a point and what a key sees there: no doubt, and 16 times less claim
PHASES, BORDER = 32, 2
CROWDING = (1.35, 2.2)  # texels between neighbouring taps, from which on each softer copy of the keys is read


def _cubic() -> np.ndarray:
    """Keys' kernel [PHASES, 4], a little sharper than Catmull-Rom."""
    x, a = np.abs((np.arange(PHASES)[:, None] + 0.5) / PHASES - np.arange(-1, 3)), -0.65
    return np.where(x < 1, ((a + 2) * x - a - 3) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)).astype(f)


DOWN, ACROSS = _cubic(), np.repeat(_cubic(), 4, axis=1)


def find_taps(field: Field, keys: Keys, camera: Camera) -> np.ndarray:
    """uint16 [H, W, 2 * TAP]. A pixel's weights sum to 255 times its opacity."""
    rays, traced = field.surface(camera)
    taps = np.empty((camera.height, camera.width, 2 * TAP), np.uint16)
    flat = taps.reshape(len(rays), -1)
    scene = keys.projections, keys.surface, field.space.contracted, field.isolated, field.pixels
    smooth = f(SMOOTH / field.depth_pixels)
    in_parallel(lambda _, span: _find(rays[span], traced[span], *scene, smooth, flat[span]), len(rays))
    if keys.wide:
        zoom, plain = camera.fx / keys.cameras[0].fx / 65536, taps.copy()
        texels = f(keys.size[1] * zoom), f(keys.size[0] * zoom)
        in_parallel(lambda _, rows: _soften(plain, rows.start, rows.stop, *texels, len(keys.cameras), taps), len(taps))
    return taps


def to_texture(layer: Tensor, keys: Keys) -> np.ndarray:
    """Premultiplied RGBA keys [K, 4, H, W] in 0..1, as `carry` reads them. Wide keys are followed by softer copies."""
    levels = layer.clamp(0, 1).mul_(255).add_(0.5).to(torch.uint8).cpu().contiguous(memory_format=torch.channels_last)
    copies = [levels]
    for factor in (2, 4) if keys.wide else ():
        small = F.interpolate(
            levels, [side // factor + 1 for side in levels.shape[2:]], mode="bilinear", antialias=True
        )
        copies.append(F.interpolate(small, levels.shape[2:], mode="bilinear"))
    texels = np.concatenate([copy.permute(0, 2, 3, 1).contiguous().numpy() for copy in copies]).view(np.uint32)
    return np.pad(texels, [(0, 0), (BORDER,) * 2, (BORDER,) * 2, (0, 0)], "edge").view(np.uint8)


def carry(texture: np.ndarray, taps: np.ndarray, under: np.ndarray | None, out: np.ndarray) -> np.ndarray:
    """Fill `out` [H, W, 3] with `texture` laid over the frame `under`, or over white."""
    flat = [array.reshape(-1, array.shape[-1]) for array in (taps, out if under is None else under, out)]
    in_parallel(lambda _, span: _carry(texture, under is not None, *(array[span] for array in flat)), len(flat[0]))
    return out


def carry_smoothly(pictures: Tensor, taps: np.ndarray) -> Tensor:
    """`pictures` [K, C, H, W] as the frame [1, C, h, w] of `taps` shows them, differentiably and with no opacity."""
    count, _, height, _ = pictures.shape
    fields = torch.from_numpy(taps.astype(np.float32)).to(pictures.device).unflatten(-1, (2, TAP)).permute(2, 0, 1, 3)
    key, weight = fields[..., KEY_AND_WEIGHT] // 256 % count, fields[..., KEY_AND_WEIGHT] % 256
    down = (key + (fields[..., V] / 65536).clamp(0.5 / height, 1 - 0.5 / height)) / count
    where = torch.stack([fields[..., U] / 65536, down], -1).flatten(0, 1)[None] * 2 - 1
    both = F.grid_sample(
        pictures.transpose(0, 1).flatten(1, 2)[None], where, padding_mode="border", align_corners=False
    )
    return (both.unflatten(2, (2, -1)) * (weight / weight.sum(0).clamp(min=1))).sum(2)


@inline
def _owners(rays: Any, r: Any, s: Any, projections: Any, surface: Any, contracted: Any, pixels: Any) -> Any:
    """The two strongest claims to a point on ray r, each as (strength, key, u, v)."""
    count, height, width, _ = surface.shape
    x, y, z = point = unit_point(rays, r, s, contracted)
    place = cube_point(point, contracted)
    best = second = f(-1), 0, f(0), f(0)
    for k in range(count):
        m = projections[k]
        depth = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
        scale = f(1) / max(depth, f(1e-9))
        u = (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]) * scale
        v = (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]) * scale
        inside = min(u, v, f(width) - u, f(height) - v) * f(1 / FEATHER)
        u, v = min(abs(u), f(2 * width) - abs(u)), min(abs(v), f(2 * height) - abs(v))  # mirrored, if no key sees it
        u, v = min(max(u, f(0)), f(width) - f(0.02)), min(max(v, f(0)), f(height) - f(0.02))
        at = ((k * height + np.int64(v)) * width + np.int64(u)) * 4
        dx, dy = item(surface, at) - place[0] * pixels[0], item(surface, at + 1) - place[1] * pixels[1]
        dz = item(surface, at + 2) - place[2] * pixels[2]
        doubt = f(1) + max(dx * dx + dy * dy + dz * dz - f(SAME**2), f(0)) * f(1 / HIDDEN**2)
        doubt *= doubt
        claim = item(surface, at + 3) * min(max(inside, f(1e-6)), f(1)) / (doubt * doubt)
        if claim > best[0]:
            best, second = (claim, k, u, v), best
        elif claim > second[0]:
            second = claim, k, u, v
        if count <= 4 and claim > f(0.85):  # nearby keys come in order of claim
            break
    return best, second


@kernel
def _find(
    rays: Any,
    traced: Any,
    projections: Any,
    surface: Any,
    contracted: Any,
    isolated: Any,
    pixels: Any,
    smooth: Any,
    taps: Any,
) -> None:
    to_u, to_v = f(65536 / surface.shape[2]), f(65536 / surface.shape[1])
    for r in range(len(rays)):
        whole = np.int64(min(traced[r, OPACITY] * f(257), f(255))) if isolated else 255
        first = second = f(0), 0, f(0), f(0)
        share = f(1)
        if whole:
            front, back, share = layers(traced, r, smooth)
            first, second = _owners(rays, r, front, projections, surface, contracted, pixels)
            if back > front:
                second = _owners(rays, r, back, projections, surface, contracted, pixels)[0]
                share = min(max(f(1.3) * share - f(0.15), f(0)), f(1))  # a faint layer is haze, not a surface
            else:
                share = f(1) - max(second[0] / (first[0] + f(1e-30)) - f(0.6), f(0)) * f(0.5 / 0.4)
        weight = np.int64(share * f(whole) + f(0.5))
        for at, (_, key, u, v), part in ((2 * TAP * r, first, weight), (2 * TAP * r + TAP, second, whole - weight)):
            put(taps, at + U, np.uint16(np.int32(u * to_u)))
            put(taps, at + V, np.uint16(np.int32(v * to_v)))
            put(taps, at + KEY_AND_WEIGHT, np.uint16(key * 256 + part))


@inline
def _spacing(taps: Any, here: Any, there: Any, to_x: Any, to_y: Any) -> Any:
    """The squared distance in texels between two pixels' first taps; huge if they lie in different keys."""
    dx = (f(item(taps, here + U)) - f(item(taps, there + U))) * to_x
    dy = (f(item(taps, here + V)) - f(item(taps, there + V))) * to_y
    same = item(taps, here + KEY_AND_WEIGHT) >> 8 == item(taps, there + KEY_AND_WEIGHT) >> 8
    return dx * dx + dy * dy if same else f(1e9)


@kernel
def _soften(taps: Any, first: Any, last: Any, to_x: Any, to_y: Any, count: Any, out: Any) -> None:
    """Where a frame shrinks a key, its strokes would sparkle, so such taps move to a softer copy."""
    height, width, floats = taps.shape
    for y in range(max(first, 1), min(last, height - 1)):
        for x in range(1, width - 1):
            at, widest = (y * width + x) * floats, f(0)
            for step in (floats, width * floats):  # the nearer neighbour along each axis, which skips depth edges
                spacing = min(_spacing(taps, at, at - step, to_x, to_y), _spacing(taps, at, at + step, to_x, to_y))
                widest = max(widest, spacing if spacing < f(1e9) else f(0))
            shift = 256 * count * (int(widest > f(CROWDING[0] ** 2)) + int(widest > f(CROWDING[1] ** 2)))
            for tap in (at + KEY_AND_WEIGHT, at + TAP + KEY_AND_WEIGHT):
                put(out, tap, np.uint16(item(taps, tap) + shift))


@kernel
def _carry(texture: Any, covered: Any, taps: Any, under: Any, out: Any) -> None:
    _, rows, columns, _ = texture.shape
    shift = (BORDER - 1) * PHASES - PHASES // 2  # from a position to the first of the four texels around it
    for r in range(len(taps)):
        sums, whole = splat(0), np.int64(0)
        for at in (2 * TAP * r, 2 * TAP * r + TAP):
            key, weight = divmod(np.int64(item(taps, at + KEY_AND_WEIGHT)), 256)
            if weight:
                x, across = divmod(
                    (np.int64(item(taps, at + U)) * (columns - 2 * BORDER) * PHASES >> 16) + shift, PHASES
                )
                y, down = divmod((np.int64(item(taps, at + V)) * (rows - 2 * BORDER) * PHASES >> 16) + shift, PHASES)
                texel, column = ((key * rows + y) * columns + x) * 4, splat(0)
                for i in range(4):
                    column += load(texture, texel + i * columns * 4) * item(DOWN, down * 4 + i)
                sums += column * load(ACROSS, across * 16) * (f(weight) * f(1 / 255))
                whole += weight
        colour = total_by_four(sums)
        alpha = min(colour[3] / max(f(whole), f(1)), f(1))
        if alpha < f(0.002):
            colour, alpha = (f(0), f(0), f(0), f(0)), f(0)
        for c in range(3):
            below = f(item(under, 3 * r + c)) if covered else f(255)
            level = colour[c] + alpha * f(255 - whole) + (f(1) - alpha) * below
            put(out, 3 * r + c, np.uint8(np.int32(min(max(level + f(0.5), f(0)), f(255)))))
