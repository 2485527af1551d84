"""The one loader for pictures: styles, a capture's photos, and masks. What it returns is 8-bit sRGB."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps
from PIL.TiffImagePlugin import SAMPLEFORMAT, TiffImageFile

from ..errors import InputError
from .files import PathLike, protect

Picture = PathLike | Image.Image
MOST_PIXELS = 120_000_000  # above a 108-megapixel phone photo
# Named formats only: Pillow would hand PostScript, whatever the file is called, to Ghostscript.
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF"]
HEIC_SUFFIXES = (".heic", ".heif")
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".tif", ".tiff", ".bmp", *HEIC_SUFFIXES)  # of photos
WHITES = (1, 2**8 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)  # the scales on which deep pictures are stored
SIGNED_TIFF, RGB_TIFF = (2,), 2  # values of its tags for sample format and for colour space
OVERSHOOT = 4  # how far the highlights of a float picture may lie above its white

with suppress(ImportError):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    FORMATS.append("HEIF")


def load_picture(source: Picture) -> Image.Image:
    """`source` as a viewer shows it: upright RGB, with white behind anything transparent."""
    with opened(source) as image:
        image = _in_srgb(_eight_bit(ImageOps.exif_transpose(image), image), image)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB")


def read_pixels(path: PathLike, width: int, height: int) -> np.ndarray:
    """The stored pixels, with no EXIF rotation, resized, as straight RGBA: uint8 [height, width, 4]."""
    with opened(path) as image:
        image.draft(None, (2 * width, 2 * height))  # a JPEG decodes straight to a smaller size
        resized = _eight_bit(image, image).resize((width, height), Image.Resampling.LANCZOS)
        return np.array(_in_srgb(resized, image).convert("RGBA"))


def quarter_turns(image: Image.Image) -> int:
    """How many quarter turns anticlockwise stand the stored pixels upright, by their EXIF tag."""
    if image.format == "TIFF":  # Pillow turns these itself
        return 0
    exif = Image.Image.getexif(image)  # a PNG's own method decodes the whole picture first
    return {8: 1, 3: 2, 6: 3}.get(exif.get(ExifTags.Base.Orientation, 1), 0)


@contextmanager
def opened(source: Picture) -> Iterator[Image.Image]:
    """The picture, not yet decoded. A failure in the block is reported with its name. No output may replace it."""
    path = getattr(source, "filename", "") if isinstance(source, Image.Image) else os.fspath(source)
    name = path or "The picture"
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            nullcontext(source) if isinstance(source, Image.Image) else _open(path) as image,
        ):
            if image.format == "EPS":
                raise Image.UnidentifiedImageError
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if not image.width * image.height:
                raise ValueError("it has no pixels")
            protect(path)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} has more than {MOST_PIXELS // 10**6} million pixels. Scale it down.") from error
    except Image.UnidentifiedImageError as error:
        cure = "Give a JPEG, PNG, WebP, AVIF, GIF, BMP or TIFF."
        if name.lower().endswith(HEIC_SUFFIXES):
            cure = 'For HEIC, run `pip install "conrf[heic]"`.'
        raise InputError(f"{name} is not a picture that can be read. {cure}") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def _open(path: str) -> Image.Image:
    try:
        return Image.open(path, formats=FORMATS)
    except Image.UnidentifiedImageError:
        if not path.lower().endswith((".tif", ".tiff")):
            raise
    from tifffile import TiffFile  # Pillow has no mode for colour of floats, or of 32 bits

    with TiffFile(path) as file:
        page = file.pages.first if file.pages else None
        if not page or page.photometric != RGB_TIFF or page.axes not in ("YXS", "SYX") or page.samplesperpixel > 4:
            raise Image.UnidentifiedImageError
        if page.imagewidth * page.imagelength > MOST_PIXELS:
            raise Image.DecompressionBombError
        image = Image.fromarray(_scaled(np.moveaxis(page.asarray(), page.axes.index("S"), -1)))
        image.info["icc_profile"] = page.iccprofile
    return image


def _scaled(levels: np.ndarray) -> np.ndarray:
    """uint8, from the scale that `levels` are on. With over 16 bits, or floats, only their peak tells which that is."""
    is_float = levels.dtype.kind == "f"
    whites = WHITES if is_float or levels.itemsize > 2 else [2**16 - 1]
    levels = np.nan_to_num(levels.astype(np.float32), posinf=0).clip(0)
    peak = levels.max() / (OVERSHOOT if is_float else 1)
    white = next((white for white in whites if peak <= white), peak)
    return (levels * (255 / white) + 0.5).clip(0, 255).astype(np.uint8)


def _eight_bit(image: Image.Image, original: Image.Image) -> Image.Image:
    """As L, LA, RGB, RGBA or CMYK. Pillow's own conversion clips deep grey to white, and floats to black."""
    if image.mode.startswith(("I", "F")):
        unsigned = isinstance(original, TiffImageFile) and original.tag_v2.get(SAMPLEFORMAT) != SIGNED_TIFF
        levels = np.asarray(image)  # in mode I, Pillow reads unsigned samples as signed
        return Image.fromarray(_scaled(levels.view(np.uint32) if image.mode == "I" and unsigned else levels))
    mode = "L" if image.mode in ("1", "L", "LA") else "CMYK" if image.mode == "CMYK" else "RGB"
    mode += "A" * image.has_transparency_data
    return image if image.mode == mode else image.convert(mode)


def _in_srgb(image: Image.Image, original: Image.Image) -> Image.Image:
    """As RGB or RGBA, through the colour profile of `original`. Like a viewer, this ignores a broken profile."""
    colours = image.convert(image.mode.removesuffix("A"))
    if profile := original.info.get("icc_profile"):
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            colours = ImageCms.profileToProfile(colours, io.BytesIO(profile), srgb, outputMode="RGB") or colours
    colours = colours.convert("RGB")
    colours.info = {}
    if image.mode.endswith("A"):
        colours.putalpha(image.getchannel("A"))
    return colours
