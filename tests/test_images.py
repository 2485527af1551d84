import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from conrf.errors import InputError
from conrf.io.pictures import load_picture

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


def png_claiming(side):
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("paper.jpg", b"%PDF-1.7\n", "not a picture"),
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
