"""The one loader for style images."""

import contextlib
import os
import warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..errors import InputError

Picture = str | os.PathLike[str] | Image.Image
MOST_PIXELS = 120_000_000  # above a 108-megapixel phone photo

with contextlib.suppress(ImportError):
    from pillow_heif import register_heif_opener

    register_heif_opener()


def load_picture(source: Picture) -> Image.Image:
    """`source` as a viewer shows it: upright 8-bit RGB, with white behind anything transparent."""
    name = "The picture" if isinstance(source, Image.Image) else os.fspath(source)
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            if isinstance(source, Image.Image):
                return _as_shown(source)
            with Image.open(source) as image:
                return _as_shown(image)
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} has more than {MOST_PIXELS // 10**6} million pixels. Scale it down.") from error
    except UnidentifiedImageError as error:
        heic = name.lower().endswith((".heic", ".heif"))
        cure = "For HEIC, install `conrf[heic]`." if heic else "Give a JPEG, PNG, WebP, AVIF, GIF or TIFF."
        raise InputError(f"{name} is not a picture that can be read. {cure}") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def _as_shown(image: Image.Image) -> Image.Image:
    if image.width * image.height > MOST_PIXELS:
        raise Image.DecompressionBombError
    if not image.width * image.height:
        raise ValueError("it has no pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's own conversion clips to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
