"""Picture files as pixels."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from ...errors import InputError
from ...io.pictures import MOST_PIXELS  # importing this also lets Pillow open HEIC

HEIC_SUFFIXES = (".heic", ".heif")
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".tif", ".tiff", ".bmp", *HEIC_SUFFIXES)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The picture, not yet decoded. Any failure inside the block is reported with the file's name."""
    if path.suffix.lower() in HEIC_SUFFIXES and not find_spec("pillow_heif"):
        raise InputError(f'{path.name} is a HEIC photo. Run `pip install "conrf[heic]"` to read it.')
    Image.init()
    # Named formats only: Pillow would hand PostScript, whatever the file is called, to another program.
    formats: list[str] = [name for name in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF", "HEIF") if name in Image.OPEN]
    too_large = f"{path.name} has more than {MOST_PIXELS // 10**6} megapixels. Reduce the photos."
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=formats) as image,
        ):
            if image.width * image.height > MOST_PIXELS:
                raise InputError(too_large)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path.name} is not a picture in a format that ConRF reads.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read the photo {path.name}: {error}.") from error


def quarter_turns(image: Image.Image) -> int:
    """How many quarter turns anticlockwise stand the stored pixels upright, by their EXIF tag."""
    if image.format == "TIFF":  # Pillow turns these itself
        return 0
    exif = Image.Image.getexif(image)  # a PNG's own method decodes the whole picture first
    return {8: 1, 3: 2, 6: 3}.get(exif.get(ExifTags.Base.Orientation, 1), 0)


def read_pixels(path: Path, width: int, height: int) -> np.ndarray:
    """The stored pixels, with no EXIF rotation, as straight RGBA: uint8 [height, width, 4]."""
    with opened(path) as image:
        image.draft(None, (2 * width, 2 * height))  # a JPEG decodes straight to a smaller size
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        return np.array(image.resize((width, height), Image.Resampling.LANCZOS).convert("RGBA"))


def fitted(width: int, height: int, longer_side: int) -> tuple[int, int]:
    """This size, reduced if need be to `longer_side`."""
    scale = min(1.0, longer_side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))
