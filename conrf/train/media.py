"""Procedural media: ways to draw a subject, and names for each. They supply what a folder of images tends to lack.

Marks are drawn larger than they are used, which smooths their edges.
"""

from collections.abc import Callable

import numpy as np

from .marks import Array, Sheet, blur, outlines, over, ramp, ranks, relief, rgb

Medium = Callable[[Sheet], Array]
MEDIA: dict[Medium, list[str]] = {}


def named(names: str) -> Callable[[Medium], Medium]:
    def register(medium: Medium) -> Medium:
        MEDIA[medium] = names.split(", ")
        return medium

    return register


def _vivid(picture: Array, gain: float) -> Array:
    grey = picture.mean(axis=-1, keepdims=True)
    return grey + gain * (picture - grey)


@named("pencil, graphite drawing, sketch, hand-drawn pencil shading, sketchbook page, pencil drawing")
def pencil(s: Sheet) -> Array:
    dark = (1 - s.tones) ** 2
    lead = 0.5 * s.lines(-0.85, 60, 2, 1.5 * dark + 0.03) + 0.4 * s.lines(-0.45, 44, 2, (2 * dark - 0.6).clip(0))
    lead += 0.6 * s.warp(outlines(s.subject, 1.3), 0.7, 20) + 0.16 * blur(dark, 4)
    return ramp(lead * (1 + 0.22 * s.noise(0.8)), "#f6f6f6 #858585 #2a2a2a")


@named("pen and ink, cross-hatching, line art, etching, ballpoint doodle, manga")
def pen(s: Sheet) -> Array:
    ink = outlines(s.subject, 1.6)
    for angle, level in ((0.8, 0.62), (-0.7, 0.42), (0.1, 0.25)):
        across = s.x * np.sin(angle) - s.y * np.cos(angle) + 1.2 * s.noise(12)
        ink = np.maximum(ink, (np.sin(across * 0.62) > 0.62) * (s.tones < level))
    return ramp(ink, "#f8f8f8 #101010")


@named("charcoal, smudged charcoal drawing, black chalk")
def charcoal(s: Sheet) -> Array:
    dust = blur(s.lines(s.flow(0.05), 50, 6, 2.2 * (1 - s.tones) ** 2), 1.3) + 0.8 * outlines(s.subject, 2.5)
    return ramp((0.55 * dust + 0.6 * blur(1 - s.tones, 5) ** 2) * (1 + 0.3 * s.noise(0.9)), "#e8e8e8 #0c0c0c")


@named("engraving, banknote engraving, copperplate print")
def engraving(s: Sheet) -> Array:
    waves = np.sin((s.y + 0.4 * s.x + 45 * blur(s.tones, 5) + 5 * s.noise(35)) * 0.6)
    return ramp((waves / 2.3 + s.tones - 0.45) * 4 + 0.5 - outlines(s.subject, 1.2), "#1a1712 #efe6d0")


@named("woodcut, linocut print, scratchboard")
def woodcut(s: Sheet) -> Array:
    gouges = s.lines(s.flow(0.04), 56, 4, 5 * s.tones**3) > 0
    return ramp((blur(gouges + 0.0, 1) - 0.3) * 3 + (s.tones > 0.7) - 2 * outlines(s.subject, 2.5), "#111111 #f2ecdd")


@named("stippling, dotwork ink")
def stipple(s: Sheet) -> Array:
    return ramp(2 * s.lines(0, 0, 4, 2 * (1 - s.tones) ** 3 + outlines(s.subject, 1.5)), "#f7f7f7 #111111")


@named("watercolor, watercolour washes, aquarelle, loose wet watercolor on paper")
def watercolor(s: Sheet) -> Array:
    pigment = np.zeros_like(s.subject)
    for level in (0.92, 0.68, 0.5, 0.32):
        subject = s.warp(s.subject, 3.5, 16)
        wet = (subject.mean(axis=-1) + 0.07 * s.clouds(22) < level) * (
            outlines(subject, 1.2) < 0.75 + 0.4 * s.noise(14)
        )
        pooled = wet * (0.75 + 1.3 * (1 - blur(wet + 0.0, 2.5)) + 0.25 * s.clouds(20))
        hue = _vivid(blur(subject, 7), 1.5) + 0.06 * np.stack([s.noise(25) for _ in range(3)], axis=-1)
        pigment += 0.56 * (pooled * (1 + 0.09 * s.noise(1)))[..., None] * (1 - hue).clip(0.03, 1)
    return np.exp(-pigment) * rgb("#fdfbf5")[0]


@named("ink wash, sumi-e, brush and black ink on rice paper")
def ink_wash(s: Sheet) -> Array:
    brushed = blur(s.lines(s.flow(0.02), 44, 5, 0.9 * outlines(s.subject, 2.5) + 2 * (0.3 - s.tones).clip(0)), 1)
    return ramp(watercolor(s).mean(axis=-1) * 1.3 - s.warp(brushed, 1.2, 5), "#121212 #8d8c88 #f3f0e8")


@named("pointillism, painted dots, Seurat, dot painting, divisionism")
def dots(s: Sheet) -> Array:
    return s.brush(0.5 * s.subject + 0.45, _vivid(s.speckled(0.15, 0.11), 1.25) + 0.04, s.flow(0), 0, 9, 2.2)


def _oil(s: Sheet, colours: Array, angles: Array, length: int, width: int, thickness: float) -> Array:
    paint = s.brush(s.subject, colours, angles, length, width, 3)
    bristles = s.lines(angles, length, 2, 1.5)
    return paint * (0.95 + 0.1 * bristles[..., None]) + thickness * relief(blur(paint[..., 1] + 0.22 * bristles, 1.2))


@named("impasto, thick oil paint, palette knife, oil on canvas, acrylic brushwork")
def impasto(s: Sheet) -> Array:
    return _oil(s, _vivid(s.speckled(0.08, 0.03), 1.3), s.flow(0.04), 40, 16, 1.3)


@named("swirling brush strokes, Van Gogh, post-impressionist swirls")
def swirls(s: Sheet) -> Array:
    colours = ramp(s.speckled(0.13, 0)[..., 1], "#0b1238 #1c3a8c #3a6cb8 #8dbbd0 #e9cc3c #fbf0a8")
    return _oil(s, colours, s.flow(0.25), 36, 6, 0.5)


@named("impressionism, dabs of paint, Monet")
def dabs(s: Sheet) -> Array:
    return _oil(s, 0.8 * s.speckled(0.08, 0.06) + 0.17, 0.5 * s.noise(9) - 0.2, 16, 8, 0.5)


@named("crayon, child's wax crayon scribbles, colored pencil, oil pastel")
def crayon(s: Sheet) -> Array:
    wax = s.brush(np.ones(3), _vivid(s.speckled(0.07, 0.04), 2.4), 0.25 * s.noise(30) - 0.9, 60, 4, 3.4 - 2.6 * s.tones)
    return over(over(wax, "#33283a", 0.7 * outlines(s.subject, 2)), "#fffdf6", 0.45 * s.noise(0.9))


@named("chalk on a blackboard, chalkboard drawing")
def chalk(s: Sheet) -> Array:
    dust = 0.7 * s.lines(-0.8, 50, 3, 1.6 * s.tones**3) + outlines(s.subject, 1.8)
    return ramp(dust * (0.8 + 0.3 * s.noise(0.8)) + 0.04 * s.clouds(20) + 0.05, "#1e2925 #f2f2ea")


@named("blueprint, technical drawing, cyanotype plan")
def blueprint(s: Sheet) -> Array:
    grid = (s.x % 36 < 2) | (s.y % 36 < 2)
    return ramp(0.25 * s.tones + 0.16 * grid + 0.8 * outlines(s.subject, 1.3), "#0a2c70 #2a66be #eaf4ff")


@named("mosaic, tiles, tesserae, ceramic mosaic")
def mosaic(s: Sheet) -> Array:
    centre, _, border = s.cells(17, 0.22)
    return over(s.speckled(0.08, 0.025)[centre] + 0.06 * relief(border.clip(0, 6)), "#3b352e", (3.4 - border) / 1.5)


@named("leaded glass, church window, Tiffany glass")
def glass(s: Sheet) -> Array:
    centre, _, border = s.cells(32, 0.55)
    panes = _vivid(s.speckled(0.05, 0.08), 2.4)[centre] * (0.8 + border.clip(0, 16) / 36 + 0.06 * s.noise(2))[..., None]
    return over(panes, "#08080a", (5.5 - border) / 1.5)


@named("halftone, comic, Ben-Day dots, Lichtenstein, newsprint comic strip")
def halftone(s: Sheet) -> Array:
    screen = (np.cos((s.x + s.y) * 0.33) + np.cos((s.x - s.y) * 0.33))[..., None] / 4
    inks = ((_vivid(s.subject, 2.2) - 0.42 + 0.55 * screen) * 12).clip(-0.5, 0.5) + 0.5
    return over(0.9 * inks + 0.07, "#0c0c0c", 1.5 * outlines(s.subject, 2.4))


@named("cartoons, cel shading, anime, flat colours with black outlines")
def cartoon(s: Sheet) -> Array:
    flat = _vivid(s.subject, 1.6) + (np.round(s.tones * 4) / 6 + 0.36 - s.tones)[..., None]
    return over(flat, "#15121a", 1.5 * outlines(s.subject, 1.8))


@named("screen print, Warhol, bold poster, stencil")
def poster(s: Sheet) -> Array:
    inks = rgb("#14101c #e01b6a #1fb4dc #ff7a1c #ffe81f")
    return over(inks[(ranks(s.tones + 0.015 * s.noise(1.2)) * 5).astype(int)], "#14101c", outlines(s.subject, 1.5))


@named("ukiyo-e, Hokusai, woodblock, Hiroshige")
def woodblock(s: Sheet) -> Array:
    bands = np.floor(ranks(s.warp(s.tones, 2.5, 12)) * 5) / 4
    inks = ramp(bands, "#16284a #2d5d86 #8fb0b0 #dcb98a #f1e6c8") + 0.02 * s.noise((0.6, 5))[..., None]
    return over(inks, "#141c30", outlines(bands[..., None], 1.2) * 1.6 + 0.5 * s.lines(s.flow(0.1), 70, 2, 0.12))


@named("pixel art, 8-bit video game, voxels, blocks")
def pixels(s: Sheet) -> Array:
    return np.round(_vivid(s.speckled(0.05, 0), 1.5)[s.y // 16 * 16, s.x // 16 * 16] * 6) / 6


@named("polygons, origami, faceted crystal, geometric shards")
def facets(s: Sheet) -> Array:
    centre, _, _ = s.cells(46, 0.5)
    sector = (np.arctan2(s.y - centre[0], s.x - centre[1]) + s.noise(1)[centre]) // (np.pi / 2.5)
    return s.subject[centre] + 0.09 * np.sin(sector * 2.4 + centre[0])[..., None]


@named("cubism, fractured planes, Braque")
def planes(s: Sheet) -> Array:
    shade = s.tones + 0.03 * s.noise((1, 4))
    for _ in range(s.tones.size // 1000):
        turned = (s.x + 1j * s.y - s.random.uniform(0, s.shape[::-1]) @ [1, 1j]) * np.exp(7j * s.random.random())
        edge = (np.abs(turned.real) < 45) * (turned.imag > 0)
        shade += edge * (s.random.normal(0.04, 0.26) * np.exp(-np.abs(turned.imag) / 16) - 0.35 * (turned.imag < 2.5))
    return 0.75 * ramp(shade, "#17140f #55503f #a37b45 #c9b78d #e8e2cf") + 0.25 * s.subject


@named("neon, glowing tubes, neon signs, laser outlines")
def neon(s: Sheet) -> Array:
    tubes = outlines(s.subject, 1.6)[..., None] * ramp(ranks(s.noise(40)), "#ff1f8e #c02bff #19c8ff #21ffd0")
    return 0.8 * tubes + 1.5 * blur(tubes, 6) + 0.25 * tubes.max(axis=-1)[..., None] + ramp(s.tones, "#020108 #25104a")


@named("flames, burning, blaze, inferno")
def flames(s: Sheet) -> Array:
    tongues = s.warp(0.5 - np.abs(s.noise((26, 7))) + 0.3 * s.noise((12, 2.5)), 5, 18)
    return ramp(ranks(blur(s.tones, (9, 3)) + 0.22 * tongues), "#0a0000 #4a0600 #b82200 #f56a00 #ffb21c #fff3a8")


@named("magma, molten rock, embers")
def magma(s: Sheet) -> Array:
    heat = np.exp(-s.warp(s.cells(38, 0.5)[2], 3, 12) / (1 + 14 * s.tones**2)) * (0.4 + s.tones)
    return ramp(heat, "#171010 #8c1404 #f2500a #ffd23c") + 0.12 * relief(s.clouds(5))


@named("frost, frozen crystals, glacier, icy")
def frost(s: Sheet) -> Array:
    centre, _, border = s.cells(34, 0.6)
    needles = s.lines(3 * s.noise(1)[centre], 30, 2, 1.1 * s.tones**2) + 0.8 * np.exp(-border / 2)
    return ramp(0.65 * s.tones + 0.12 * s.noise(1)[centre] + 0.45 * needles, "#0a2444 #4280b0 #aad4ec #ffffff")


@named("water ripples, caustics, under the sea")
def water(s: Sheet) -> Array:
    light = blur(s.warp(np.exp(-s.cells(36, 0.5)[2] / 3.5), 6, 26), 1.2)
    return ramp(0.72 * blur(s.tones, 2) + 0.55 * light * s.tones, "#021a40 #06609a #1cb2c6 #dcffff")


@named("marble, veined stone, alabaster sculpture")
def marble(s: Sheet) -> Array:
    veins = np.exp(-np.abs(s.clouds(34)) * 9) * (0.6 + 0.3 * s.noise(25))
    return ramp(0.45 + 0.6 * s.tones - 0.4 * veins + 2 * relief(blur(s.tones, 3))[..., 0], "#333438 #a9a8a6 #fbfaf7")


@named("wood grain, wooden, carved timber")
def wood(s: Sheet) -> Array:
    rings = (s.y / 15 + 1.3 * s.noise((22, 70)) + 2 * blur(s.tones, 5)) % 1
    shade = 0.75 * s.tones + 0.24 * rings + 0.05 * s.noise((0.7, 14)) + 2 * relief(blur(s.tones, 2))[..., 0]
    return ramp(shade, "#24120a #6e3e1c #b57a40 #e6c08a")


def _metal(s: Sheet) -> Array:
    return 0.8 * s.tones + 0.1 + 0.2 * np.sin(relief(blur(s.tones, 3) * 55 + 2.2 * s.noise(7))[..., 0] * 3)


@named("golden, gilded metal, polished brass")
def gold(s: Sheet) -> Array:
    return ramp(_metal(s), "#1f1000 #8a5a08 #dca92a #ffe580 #fffbe0")


@named("chrome, liquid metal, silver")
def chrome(s: Sheet) -> Array:
    return ramp(_metal(s), "#07090c #49505a #b9c1ca #ffffff")


@named("rust, corroded iron, grunge")
def rust(s: Sheet) -> Array:
    flakes = s.clouds(7) + 0.4 * s.noise(1)
    return ramp(s.tones + 0.17 * flakes, "#1c100c #58250f #a8501c #a88058 #788c90 #b8c4c4") + 0.13 * relief(flakes)


@named("smoke, mist, soft clouds, fog")
def smoke(s: Sheet) -> Array:
    return ramp(blur(s.warp(s.tones, 5, 22), 2.5) + 0.07 * s.clouds(22), "#3a4049 #a4adb8 #f6f8fa")


@named("galaxy, nebula, stars in outer space")
def nebula(s: Sheet) -> Array:
    stars = s.lines(0, 0, 3, 0.035 * s.tones)
    gas = ramp(blur(s.tones, 3) + 0.11 * s.clouds(18), "#020210 #14124a #5a2490 #c8509c #9fd0ff")
    return gas + (stars + 3 * blur(stars, 3))[..., None]


@named("embroidery, stitched thread, yarn, knitting, tapestry")
def thread(s: Sheet) -> Array:
    centre, _, border = s.cells(15, 0.3)
    angles = s.flow(0.05)[centre]
    strands = np.sin(1.05 * (s.x * np.sin(angles) - s.y * np.cos(angles)))
    return _vivid(s.subject, 1.4)[centre] * (0.72 + 0.24 * strands + border.clip(0, 5) / 14)[..., None]


@named("electronic circuits, digital code, cyber, matrix")
def circuit(s: Sheet) -> Array:
    traces = s.lines(np.pi / 2 * (s.noise(16) > 0), 40, 3, 0.7 * s.tones) + s.lines(0, 0, 8, 0.1 * s.tones)
    return ramp(0.45 * s.tones + 0.55 * traces, "#000a04 #06501f #2fd060 #d8ffc0")


@named("glitch, VHS scanlines, datamosh")
def glitch(s: Sheet) -> Array:
    tear = (14 * s.noise((3, 30))[s.y // 7 * 7, s.x // 90 * 90]).astype(int)
    shifted = [s.tones[s.y, (s.x + tear + shift) % s.shape[1]] for shift in (8, 0, -8)]
    return _vivid(np.stack(shifted, axis=-1), 2) * (1 + 0.16 * np.sin(s.y * 0.9))[..., None]


@named("psychedelic, trippy rainbow swirls, tie-dye, iridescent oil slick")
def psychedelic(s: Sheet) -> Array:
    phase = 15 * blur(s.tones, 4) + 2.6 * s.noise(16)
    return _vivid(s.tones[..., None] + 0.2 * np.sin(phase[..., None] + np.array([0, 2.1, 4.2])), 2.6)


@named("paint splatter, drip painting, Pollock, graffiti spray paint")
def splatter(s: Sheet) -> Array:
    picture = s.subject
    for length, width, cover in ((0, 18, 0.5), (90, 4, 0.4), (110, 2, 0.2), (0, 5, 0.12)):
        picture = s.brush(picture, _vivid(s.speckled(0.25, 0.09), 2), 2 * s.noise(18), length, width, cover)
    return s.warp(picture, 0.9, 5)


@named("foliage, leaves")
def foliage(s: Sheet) -> Array:
    shade = s.tones / 3
    for y, x in np.array(s.random.integers(0, s.shape, (s.tones.size // 170, 2))):
        box = np.s_[max(y - 20, 0) : y + 20, max(x - 20, 0) : x + 20]
        turned = (s.x[box] - x + 1j * (s.y[box] - y)) * np.exp(7j * s.random.random()) / s.random.uniform(12, 20)
        along, across = turned.real, np.abs(turned.imag)
        rim, veins = 0.5 * (1 - along**2) - across, np.sin(16 * (along - across))
        leaf = s.tones[y, x] + s.random.normal(0.05, 0.14) + 0.25 * turned.imag + 0.04 * veins - 0.2 * (across < 0.05)
        shade[box] = np.where(rim > 0, leaf, shade[box] * (0.45 - 3 * rim).clip(0, 1))
    return ramp(shade, "#06140a #1f4d1a #5c962c #cfe27a")


@named("paper cut, collage, layered cardboard")
def paper(s: Sheet) -> Array:
    layers = np.floor(s.warp(s.tones, 1.5, 30) * 6) / 6
    shadow = (np.roll(blur(layers, 3), (4, 3), axis=(0, 1)) - layers).clip(0, 0.2)
    return (s.subject + (layers + 0.2 - s.tones)[..., None]) * (1 - 3 * shadow + 0.012 * s.noise(1))[..., None]


@named("old photograph, film grain, daguerreotype")
def film(s: Sheet) -> Array:
    return ramp(blur(s.tones, 1) + 0.035 * s.noise(1) + 0.03 * s.clouds(30), "#1d130b #80613f #f0e0c0")


@named("smooth gradient, airbrush, plain colour")
def smooth(s: Sheet) -> Array:
    return s.subject
