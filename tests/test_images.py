import struct

import numpy as np
import pytest
import tifffile
from helpers import png_claiming
from PIL import Image, ImageOps

from conrf.errors import InputError
from conrf.io.pictures import load_picture, read_pixels

RAMP = np.linspace(0, 255, 48).astype(np.uint8)
COLOURED = Image.fromarray(np.stack(np.broadcast_arrays(RAMP, RAMP[:32, None], 255 - RAMP), axis=-1))
GREY = COLOURED.convert("L")


def distance(found, wanted):
    assert found.mode == "RGB" and found.size == wanted.size
    return np.abs(np.asarray(found, float) - np.asarray(wanted.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "RGB"), ("a.gif", "P"), ("a.jpg", "CMYK"), ("a.webp", "RGB"), ("a.avif", "RGB"), ("é b.HEIC", "RGB")],
)
def test_every_format_gives_the_same_picture(tmp_path, name, mode):
    if name.endswith("HEIC"):
        pytest.importorskip("pillow_heif")
    (COLOURED.quantize() if mode == "P" else COLOURED.convert(mode)).save(tmp_path / name, quality=95)
    assert distance(load_picture(tmp_path / name), COLOURED) < 4


def test_grey_of_8_and_16_bits(tmp_path):
    Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert distance(load_picture(tmp_path / "deep.png"), GREY) == distance(load_picture(GREY), GREY) == 0


def test_what_is_transparent_shows_white():
    pixels = np.array(COLOURED.convert("RGBA"))
    pixels[:, :10] = 0
    found = np.asarray(load_picture(Image.fromarray(pixels)))
    assert (found[:, :10] == 255).all() and (found[:, 10:] == pixels[:, 10:, :3]).all()


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    COLOURED.rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif, quality=98)
    with Image.open(tmp_path / "a.jpg") as opened:
        for source in (tmp_path / "a.jpg", opened, ImageOps.exif_transpose(opened)):
            assert distance(load_picture(source), COLOURED) < 3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("paper.jpg", b"%PDF-1.7\n", "not a picture"),
        ("junk.tif", b"junk" * 9, "not a TIFF"),
        ("cut.tif", b"II*\0\x08\0\0\0\x09", ""),
        ("empty.png", b"", "not a picture"),
        ("phone.heic", b"unknown", r"conrf\[heic\]"),
        ("huge.png", png_claiming(30000), "million pixels"),
        ("large.png", png_claiming(12000), "million pixels"),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load_picture(tmp_path / name)


def test_truncated_and_missing_files(tmp_path):
    path = tmp_path / "cut.jpg"
    with pytest.raises(InputError, match=r"cut\.jpg.*No such file"):
        load_picture(path)
    COLOURED.resize((400, 300)).save(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"cut\.jpg.*truncated"):
        load_picture(path)


def xyz(values):
    return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))


def profile_of(tags, kinds):
    """`kinds` are the device's class, its colour space, and the space that it connects to."""
    white = xyz((0.9642, 1, 0.8249))
    tags = {b"wtpt": white} | tags
    table, data, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, tag in tags.items():
        table, data = table + name + struct.pack(">II", start + len(data), len(tag)), data + tag
    header = struct.pack(">I4xI12s12x4s28x12s", start + len(data), 2 << 24, kinds, b"acsp", white[8:])
    return header.ljust(128, b"\0") + table + data


def icc_profile(primaries, gamma):
    """A matrix profile from the primaries' XYZ under D50, or a grey one."""
    curve, tags = b"curv\0\0\0\0" + struct.pack(">IHxx", 1, round(gamma * 256)), {}
    for channel, values in zip((b"r", b"g", b"b"), primaries, strict=False):
        tags |= {channel + b"XYZ": xyz(values), channel + b"TRC": curve}
    return profile_of(tags, b"mntrRGB XYZ ") if tags else profile_of({b"kTRC": curve}, b"mntrGRAYXYZ ")


def encoded(linear):
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


SRGB = (0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)
DISPLAY_P3 = (0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)
ADOBE_RGB = (0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)


@pytest.mark.parametrize("primaries", [DISPLAY_P3, ADOBE_RGB])
@pytest.mark.parametrize(("name", "alpha"), [("a.png", (128,)), ("a.jpg", ()), ("a.tif", ()), ("a.webp", ())])
def test_a_colour_profile_is_converted_to_srgb(tmp_path, primaries, name, alpha):
    colour = 200, 90, 60
    wanted = encoded((np.array(colour) / 255) ** 2.2 @ np.array(primaries) @ np.linalg.inv(SRGB))
    picture = Image.new("RGBA" if alpha else "RGB", (16, 16), (*colour, *alpha))
    picture.save(tmp_path / name, icc_profile=icc_profile(primaries, 2.2), lossless=True)
    found = read_pixels(tmp_path / name, 8, 8)[4, 4]
    assert np.abs(wanted - colour).max() > 12 and np.abs(found - (*wanted, *(alpha or [255]))).max() < 4
    assert alpha or np.abs(np.asarray(load_picture(load_picture(tmp_path / name))) - wanted).max() < 4


def test_a_cmyk_profile_is_converted(tmp_path):
    """In this printer, cyan is a grey of lightness 50, black is black, and the other inks are clear."""
    ramp, corners = bytes(range(256)), bytes([255, 128, 128, 0, 128, 128] * 4 + [128, 128, 128, 0, 128, 128] * 4)
    table = b"mft1\0\0\0\0\4\3\2\0" + (np.eye(3) * 65536).astype(">i4").tobytes() + ramp * 4 + corners + ramp * 3
    profile = profile_of({b"A2B0": table}, b"prtrCMYKLab ")
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "a.jpg", icc_profile=profile)
    assert np.abs(np.asarray(load_picture(tmp_path / "a.jpg")) - 119.0).max() <= 3


def test_a_grey_profile_is_converted_and_a_broken_one_ignored(tmp_path):
    for profile, wanted in ((icc_profile((), 1), encoded(np.array(100 / 255))), (b"broken", 100)):
        Image.new("L", (4, 4), 100).save(tmp_path / "a.png", icc_profile=profile)
        assert np.abs(np.asarray(load_picture(tmp_path / "a.png")) - float(wanted)).max() <= 1


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("f4", 1), ("f4", 255), ("u2", 65535), (">u2", 65535), ("i4", 65535), ("i4", 2**31 - 1), ("u4", 2**32 - 1)],
)
def test_deep_grey_tiffs(tmp_path, dtype, white):
    tifffile.imwrite(tmp_path / "a.tif", (np.asarray(GREY) / 255 * white).astype(dtype))
    assert distance(load_picture(tmp_path / "a.tif"), GREY) == 0
    assert np.array_equal(read_pixels(tmp_path / "a.tif", *GREY.size)[..., 0], GREY)


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("f4", 1), ("f2", 1), ("u4", 2**32 - 1)])
def test_deep_colour_tiffs(tmp_path, dtype, white):
    tifffile.imwrite(tmp_path / "a.tif", (np.asarray(COLOURED) / 255 * white).astype(dtype), photometric="rgb")
    assert distance(load_picture(tmp_path / "a.tif"), COLOURED) < 1


def test_postscript_is_never_opened(tmp_path):
    COLOURED.save(tmp_path / "a.jpg", "EPS")
    with Image.open(tmp_path / "a.jpg") as undecoded:
        for source in (tmp_path / "a.jpg", undecoded):
            with pytest.raises(InputError, match="not a picture"):
                load_picture(source)
