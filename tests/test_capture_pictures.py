"""Photos as pixels."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from conrf.errors import InputError
from conrf.fit.capture.pictures import read_pixels

GREY = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (48, 1))


@pytest.mark.parametrize("file", ["L.png", "I;16.png", "P.png", "CMYK.jpg", "RGB.webp", "RGB.tif", "RGB.heic"])
def test_every_kind_of_file_gives_the_same_pixels(tmp_path, file):
    mode = file.split(".")[0]
    image = Image.fromarray(GREY.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(GREY).convert(mode)
    image.save(tmp_path / file, **({} if "tif" in file else {"quality": 95}))
    pixels = read_pixels(tmp_path / file, 32, 24)
    assert pixels.shape == (24, 32, 4) and pixels.dtype == np.uint8 and (pixels[..., 3] == 255).all()
    assert np.abs(pixels[..., :3] - (GREY[::2, ::2, None] + 2.0)).max() <= 4


def test_alpha_is_straight_and_hidden_colours_do_not_bleed(tmp_path):
    picture = np.zeros((32, 32, 4), np.uint8)
    picture[:, ::2], picture[:, 1::2] = (200, 100, 0, 255), (0, 0, 255, 0)
    Image.fromarray(picture).save(tmp_path / "a.png")
    np.testing.assert_allclose(read_pixels(tmp_path / "a.png", 16, 16)[8, 8], (200, 100, 0, 128), atol=4)


def test_unreadable_files_are_named(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "whole.png")
    whole = (tmp_path / "whole.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 30000, 30000) + whole[24:29]
    huge = whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    for content, cause in [(whole[:60], "truncated"), (b"%PDF-1.4", "not a picture"), (huge, "megapixels")]:
        (tmp_path / "bad.png").write_bytes(content)
        with pytest.raises(InputError, match=rf"bad\.png.*{cause}"):
            read_pixels(tmp_path / "bad.png", 8, 8)
