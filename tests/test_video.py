import resource
import subprocess
import sys
import tracemalloc

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence
from servers import distance, read_video

from conrf import InputError, Notice
from conrf.highlight import highlight
from conrf.video import write_frames

COLOURS = np.uint8([[230, 30, 20], [20, 200, 40], [30, 40, 220], [128, 128, 128], [255, 255, 255], [0, 0, 0]])


def flat(width=48, height=32, colours=COLOURS):
    return np.broadcast_to(colours[:, None, None], (len(colours), height, width, 3))


def noise(count, width=96, height=64):
    random = np.random.default_rng(0)
    return (random.integers(256, size=(height, width, 3), dtype=np.uint8) for _ in range(count))


@pytest.mark.parametrize(("asked", "made"), [((504, 378),) * 2, ((333, 251), (332, 250)), ((3840, 2160),) * 2])
def test_an_mp4_has_the_size_and_the_format_that_browsers_play(tmp_path, asked, made):
    [path] = write_frames(tmp_path / "a.mp4", flat(*asked)[:2], fps=24)
    details = next(imageio_ffmpeg.read_frames(str(path)))
    assert (details["size"], details["codec"], details["fps"]) == (made, "h264", 24)
    assert details["pix_fmt"].startswith("yuv420p") and "bt709" in details["pix_fmt"]
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.webp", "a.mov", "a.webm", "-é %d: $x.MP4"])
def test_every_frame_keeps_its_colour(tmp_path, name):
    write_frames(tmp_path / name, flat())
    if name.lower().endswith(("mp4", "mov", "webm")):
        found = read_video(tmp_path / name)
    else:
        with Image.open(tmp_path / name) as image:
            assert image.info["loop"] == 0
            found = np.stack([frame.convert("RGB") for frame in ImageSequence.Iterator(image)])
    assert np.abs(found.astype(int) - flat()).max() <= 4
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_an_orbit_loops_without_a_jump(model, tmp_path):
    frames = read_video(write_frames(tmp_path / "a.mp4", model.stream("flower", frames=30, size=96))[0])
    steps = [distance(a, b) for a, b in zip(frames, np.roll(frames, -1, 0), strict=True)]
    assert 0 < steps[-1] < 1.2 * max(steps[:-1])


def test_pictures_are_a_still_or_numbered_frames(tmp_path):
    assert write_frames(tmp_path / "still.png", flat()[:1]) == [tmp_path / "still.png"]
    paths = write_frames(tmp_path / "a.png", flat())
    assert [path.name for path in paths] == [f"a-000{i}.png" for i in range(6)]
    assert np.array_equal([Image.open(path) for path in paths], flat())
    with pytest.warns(Notice, match="a-0003.png"):
        write_frames(tmp_path / "a.png", flat()[:3])


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.webp", "a.png"])
def test_an_interruption_leaves_the_earlier_files_whole(tmp_path, name):
    def interrupted():
        yield from noise(4)
        raise KeyboardInterrupt

    before = {path: path.read_bytes() for path in write_frames(tmp_path / name, flat())}
    with pytest.raises(KeyboardInterrupt):
        write_frames(tmp_path / name, interrupted())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.gif", "a.png"])
def test_running_out_of_room_leaves_the_earlier_file_whole(tmp_path, name):
    (tmp_path / name).write_bytes(b"earlier")
    code = (
        "import sys, numpy as np; from conrf.video import write_frames; "
        "write_frames(sys.argv[1], np.random.default_rng(0).integers(256, size=(1, 400, 400, 3), dtype=np.uint8))"
    )
    done = subprocess.run(
        [sys.executable, "-B", "-c", code, tmp_path / name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert f"InputError: Cannot write {tmp_path / name}" in done.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_long_video_is_not_held_in_memory(tmp_path):
    tracemalloc.start()
    write_frames(tmp_path / "a.mp4", noise(400))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 96 * 64 * 3 and len(read_video(tmp_path / "a.mp4")) == 400


@pytest.mark.parametrize(
    ("name", "frames", "fps", "message"),
    [
        ("a.avi", flat(), 30, "must end in"),
        ("missing/a.mp4", flat(), 30, "Cannot write in the folder"),
        ("a.mp4", [], 30, "no frames"),
        ("a.mp4", flat() / 255, 30, "uint8"),
        ("a.mp4", [flat()[0], flat(64)[0]], 30, "one size"),
        ("a.mp4", np.zeros((2, 8, 8, 4), np.uint8), 30, "no transparency"),
        ("a.jpg", np.zeros((1, 8, 8, 4), np.uint8), 30, "no transparency"),
        ("a.gif", flat(), 60, "from 1 to 50"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, name, frames, fps, message):
    with pytest.raises(InputError, match=message):
        write_frames(tmp_path / name, frames, fps)
    assert not any(tmp_path.iterdir())


def test_a_highlight_keeps_the_selection_and_dims_the_rest():
    mask = np.zeros((32, 48), np.float32)
    mask[:, :20] = 1
    shown = highlight(flat()[0], mask)
    assert (shown[:, :18] == COLOURS[0]).all() and shown[:, 22:].max() < 60 and shown[0, 20, 1] > 200


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.mov", "a.webm"])
def test_transparency_is_kept_and_leaves_no_trail(tmp_path, name):
    frames = np.zeros((3, 32, 48, 4), np.uint8)
    for number, frame in enumerate(frames):
        frame[:, 16 * number : 16 * number + 16] = (*COLOURS[number], 255 - 60 * number)
    paths = write_frames(tmp_path / name, frames)
    if name in ("a.png", "a.webp"):
        found = np.stack([own.convert("RGBA") for path in paths for own in ImageSequence.Iterator(Image.open(path))])
    else:
        decoder = ["-c:v", "libvpx-vp9"] if name == "a.webm" else []  # ffmpeg's own ignores the alpha
        _, *read = imageio_ffmpeg.read_frames(str(paths[0]), "rgba", bits_per_pixel=32, input_params=decoder)
        found = np.frombuffer(b"".join(read), np.uint8).reshape(-1, 32, 48, 4)
    assert distance(found[..., 3], frames[..., 3]) < 1.5
    assert np.abs(found[range(3), 16, [8, 24, 40], :3] - COLOURS[:3].astype(int)).max() <= 6
