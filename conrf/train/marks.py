"""Drawing tools for the procedural media. Pictures are float arrays [H, W, 3] in 0..1; fields are [H, W]."""

import numpy as np
from PIL import Image, ImageColor, ImageDraw
from scipy import ndimage
from scipy.spatial import KDTree

from ..style.pixels import LUMA

Array = np.ndarray


def rgb(names: str) -> Array:
    """Colours [N, 3] from CSS names or hex codes, separated by spaces."""
    return np.array([ImageColor.getrgb(name) for name in names.split()]) / 255


def ramp(field: Array, colours: str | Array) -> Array:
    """A picture that runs through `colours` as `field` goes from 0 to 1."""
    stops = rgb(colours) if isinstance(colours, str) else colours
    return np.stack([np.interp(field, np.linspace(0, 1, len(stops)), channel) for channel in stops.T], axis=-1)


def over(picture: Array, colour: str, opacity: Array) -> Array:
    return picture + (rgb(colour)[0] - picture) * opacity.clip(0, 1)[..., None]


def blur(array: Array, sigma: float | tuple[float, float]) -> Array:
    return ndimage.gaussian_filter(array, sigma, axes=(0, 1), truncate=3)


def ranks(field: Array) -> Array:
    """`field` with its values spread evenly over 0..1."""
    return field.argsort(axis=None).argsort().reshape(field.shape) / field.size


def outlines(picture: Array, width: float) -> Array:
    """Near 1 along the picture's edges."""
    slope = ndimage.gaussian_gradient_magnitude(picture, width, axes=(0, 1)).sum(axis=-1) * width
    return (slope * 9 - 0.45).clip(0, 1)


def relief(height: Array) -> Array:
    """The shading [H, W, 1], around 0, of a surface lit from the top left."""
    return np.add(*np.gradient(height))[..., None]


def pebbles(size: int, random: np.random.Generator) -> Array:
    """Overlapping shaded shapes of every size: a subject with all tones, and edges in all directions."""
    y, x = np.mgrid[:size, :size]
    picture = np.full((size, size, 3), 0.5)
    for radius in size * np.geomspace(0.6, 0.07, 44):
        turned = (x - random.uniform(0, size) + 1j * (y - random.uniform(0, size))) * np.exp(7j * random.random())
        power = random.choice([1.2, 2, 2, 5])
        inside = (
            np.abs(turned.real) ** power + np.abs(turned.imag * random.choice([1, 1.5, 2.5, 5])) ** power
            < radius**power
        )
        colour = random.uniform(0.12, 0.9) + random.normal(0.25, 1, 2) @ [[0.14, 0.01, -0.14], [-0.06, 0.04, -0.03]]
        picture[inside] = colour + 0.22 * turned.real[inside, None] / radius
    tones = picture @ LUMA
    return (picture + 0.7 * (0.1 + 0.82 * ranks(tones) - tones)[..., None]).clip(0, 1)


class Sheet:
    """A subject to be drawn, and random marks of its size."""

    def __init__(self, subject: Array, random: np.random.Generator) -> None:
        self.subject, self.random, self.shape = subject, random, subject.shape[:2]
        self.tones: Array = subject @ LUMA
        self.y: Array = np.indices(self.shape)[0]
        self.x: Array = np.indices(self.shape)[1]

    def noise(self, sigma: float | tuple[float, float]) -> Array:
        """A smooth random field of deviation 1."""
        spectrum = ndimage.fourier_gaussian(np.fft.fft2(self.random.normal(size=self.shape)), sigma)
        field = np.fft.ifft2(spectrum).real
        return (field - field.mean()) / field.std()

    def clouds(self, sigma: float) -> Array:
        """Noise with detail at every scale below `sigma`."""
        return np.sum([self.noise(sigma / 2**octave) * 0.55**octave for octave in range(5)], axis=0) / 1.2

    def warp(self, array: Array, amount: float, sigma: float) -> Array:
        """`array` with its pixels pushed around by about `amount`."""
        y, x = (np.rint(axis + amount * self.clouds(sigma)).astype(int) for axis in (self.y, self.x))
        return array[y.clip(0, self.shape[0] - 1), x.clip(0, self.shape[1] - 1)]

    def flow(self, swirl: float) -> Array:
        """Angles that follow the subject's edges, and eddies of strength `swirl` between them."""
        dy, dx = np.gradient(blur(self.tones, 4) + swirl * self.noise(28))
        return np.angle(blur((dx + 1j * dy) ** 2, 5)) / 2 + np.pi / 2

    def cells(self, spacing: float, jitter: float) -> tuple[tuple[Array, Array], Array, Array]:
        """Voronoi cells: an index that gives each pixel its centre's value, and the distances to centre and border."""
        centres = (
            np.mgrid[0 : self.shape[0] + spacing : spacing, 0 : self.shape[1] + spacing : spacing].reshape(2, -1).T
        )
        centres = centres + self.random.uniform(-jitter, jitter, centres.shape) * spacing
        distances, nearest = KDTree(centres).query(np.stack([self.y, self.x], axis=-1), k=2)
        y, x = np.moveaxis(centres.clip(0, np.array(self.shape) - 1).astype(int)[nearest[..., 0]], -1, 0)
        return (y, x), distances[..., 0], distances[..., 1] - distances[..., 0]

    def speckled(self, tone: float, hue: float) -> Array:
        """The subject with every pixel's tone and hue varied at random: colours for separate marks."""
        return (
            self.subject + self.random.normal(0, tone, (*self.shape, 1)) + self.random.normal(0, hue, (*self.shape, 3))
        )

    def brush(
        self, ground: Array, colours: Array, angles: Array, length: int, width: int, cover: Array | float
    ) -> Array:
        """Strokes along `angles` on `ground`, each in the colour at its start; `cover` is how many overlap a pixel."""
        canvas = Image.fromarray((np.broadcast_to(ground, (*self.shape, 3)).clip(0, 1) * 255).astype(np.uint8))
        pen, limit = ImageDraw.Draw(canvas), np.array(self.shape) - 1
        starts = self.random.permutation(np.argwhere(self.random.random(self.shape) < cover / (length + width) / width))
        stride, turn = (
            self.random.uniform(0.5, 1.5, (len(starts), 1)) * length / 6,
            self.random.normal(0, 0.1, len(starts)),
        )
        halves = []
        for sign in (-1, 1):
            path, heading = [starts.astype(float)], sign * np.exp(1j * angles[tuple(starts.T)])
            for _ in range(3):
                ahead = np.exp(1j * (angles[tuple(path[-1].astype(int).clip(0, limit).T)] + turn))
                heading = np.where((ahead * heading.conj()).real < 0, -ahead, ahead)
                path.append(path[-1] + stride * np.stack([heading.imag, heading.real], axis=1))
            halves.append(path)
        paths = np.stack([*halves[0][:0:-1], *halves[1]], axis=1)[..., ::-1]
        fills = (np.broadcast_to(colours, (*self.shape, 3))[tuple(starts.T)].clip(0, 1) * 255).astype(int)
        for points, fill in zip(paths.tolist(), map(tuple, fills.tolist()), strict=True):
            pen.line([tuple(point) for point in points], fill, width)
            for point in points[:: 1 if width > 3 else len(points)]:
                pen.circle(point, (width - 1) / 2, fill)
        return np.asarray(canvas) / 255

    def lines(self, angles: Array | float, length: int, width: int, cover: Array | float) -> Array:
        """The opacity of pen or pencil lines of varied pressure."""
        pressure = self.random.uniform(0.45, 1, (*self.shape, 1))
        return self.brush(np.zeros(3), pressure, np.broadcast_to(angles, self.shape), length, width, cover)[..., 0]
