import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from servers import distance, read_video, shows, wait_for

from conrf import ConRF, InputError, Selection, Style
from conrf.cli import commands, main
from conrf.io.hub import shipped

OIL = shipped("examples/styles/oil.jpg")
SMALL = {"frames": 1, "size": 96}


@pytest.fixture
def conrf(model, tmp_path, monkeypatch, capsys):
    """Runs the command in this process and an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    load = commands._model
    monkeypatch.setattr(commands, "_model", lambda args: load(args) if args.weights or args.device else model)

    def run(line, *more):
        return main([*line.split(), *map(str, more)]), *capsys.readouterr()

    return run


def still(conrf, line, *more):
    assert conrf(f"render flower --frames 1 --size 96 -o still.png {line}", *more) == (0, "still.png\n", "")
    return np.asarray(Image.open("still.png"))[None]


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "conrf", "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and "render" in done.stdout
    assert not re.search(r"\b(torch|numpy|numba|gradio)\b", done.stderr)


def test_an_output_is_named_after_what_it_shows_and_replaces_nothing(conrf, model):
    for name in ("flower-blue-ice.mp4", "flower-blue-ice-2.mp4"):
        assert conrf("render flower --frames 3 --size 97x65 --text", "../Blue <ice>") == (0, f"{name}\n", "")
    assert shows(name, model.render("flower", model.style(text="../Blue <ice>"), frames=3, size=(97, 65)))


def test_the_controls_reach_the_model(conrf, model):
    found = still(
        conrf, "--strength .8 --stroke-size 2 --keep-colors --mix-text ice --mix-amount .3 --via clip --image", OIL
    )
    style = model.style(image=OIL, via="clip").mix(model.style(text="ice"), 0.3)
    assert np.array_equal(found, model.render("flower", style, strength=0.8, stroke_size=2, keep_colours=True, **SMALL))


def test_a_selection_and_a_saved_style(conrf, model):
    found = still(
        conrf,
        "--text fire --save-style s.safetensors --select flower --exclude leaf --threshold -0.2 --rest-image",
        OIL,
    )
    options = {"select": "flower", "exclude": "leaf", "threshold": -0.2, "rest": model.style(image=OIL)}
    assert np.array_equal(found, model.render("flower", Style.load("s.safetensors"), **options, **SMALL))
    assert np.array_equal(still(conrf, "--style s.safetensors"), still(conrf, "--text fire"))


def test_a_picture_gives_the_same_style_however_it_was_saved(conrf):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(OIL).rotate(90, expand=True).save("turned.png", exif=exif)
    assert np.array_equal(still(conrf, "--image turned.png"), still(conrf, "--image", OIL))


@pytest.mark.parametrize(
    ("size", "colour"), [((6000, 4000), None), ((2000, 100), None), ((40, 40), None), ((99, 99), "red")]
)
def test_odd_pictures_leave_the_scene_readable(conrf, model, size, colour):
    (Image.new("RGB", size, colour) if colour else Image.open(OIL).resize(size)).save("odd.jpg")
    styled, plain = (
        frames.mean(-1).ravel() for frames in (still(conrf, "--image odd.jpg"), model.render("flower", **SMALL))
    )
    assert styled.std() > 5 and np.corrcoef(styled, plain)[0, 1] > 0.4


def test_a_view_and_a_path(conrf, model):
    photo = next(iter(model.open("flower").viewpoints))
    assert conrf("render flower --size 64 --view", photo)[:2] == (0, "flower.png\n")
    assert np.array_equal(Image.open("flower.png"), model.render("flower", view=photo, size=64)[0])
    poses = model.orbit("flower", 3)
    Path("path.json").write_text(json.dumps({"frames": [{"transform_matrix": pose.tolist()} for pose in poses]}))
    assert conrf("render flower --size 64 --path path.json -o a.png")[:2] == (0, "a-0000.png ... a-0002.png\n")
    assert distance(np.asarray(Image.open("a-0002.png")), model.render("flower", frames=3, size=64)[2]) < 1


def test_a_painting_is_saved_and_used_again(conrf):
    first = still(conrf, "--save-painting p.safetensors --strength 0.7 --strokes 0.5 --image", OIL)
    assert np.array_equal(still(conrf, "--painting p.safetensors"), first)
    assert conrf("export flower --painting p.safetensors") == (0, "flower-p.ply\n", "")


def test_moves_dissolves_and_backgrounds_reach_the_model(conrf, model):
    line = "render chair --frames 3 --size 64 --move swing --amount 2 --fov 50 --background transparent -o a.png"
    assert conrf(line, "--dissolve", "0,1", "--to-image", OIL)[0] == 0
    options = {"move": "swing", "amount": 2, "fov": 50, "background": "transparent", "dissolve": (0, 1)}
    wanted = model.render("chair", dissolve_to=model.style(image=OIL), frames=3, size=64, **options)
    assert np.array_equal([Image.open(f"a-000{i}.png") for i in range(3)], wanted)
    assert conrf("render chair --frames 2 --size 64 --background transparent")[1] == "chair.mov\n"


def test_clicks_reach_the_model(conrf, model):
    assert conrf("mask flower --click .55,.5 --click-away .5,.4 --frames 1 --size 96 --matte -o a.png")[0] == 0
    wanted = model.mask("flower", Selection(clicks=((0.55, 0.5, True), (0.5, 0.4, False))), **SMALL)[0]
    assert wanted.any() and distance(np.asarray(Image.open("a.png"))[..., 0], 255 * wanted) < 0.5


def test_a_mask_of_any_length_is_streamed(conrf, model, monkeypatch):
    monkeypatch.setattr("conrf.model.MAX_ARRAY_BYTES", 1)
    assert conrf("mask flower flower --frames 2 --size 64 --matte")[0] == 0
    with pytest.raises(InputError, match="stream_mask"):
        model.mask("flower", "flower", frames=2, size=64)


@pytest.mark.parametrize(
    "line",
    [
        "render flower --image w-0001.jpg -o w.jpg --frames 3",
        "render flower --text fire --to-image w-0001.jpg -o w-0001.jpg --frames 1",
        "render s.safetensors --text fire --save-style s.safetensors",
        "render flower --text fire --save-style s.safetensors",
        "render flower --text fire --save-painting s.safetensors",
    ],
)
def test_no_output_replaces_an_input_or_a_file_of_another_kind(conrf, tmp_path, line):
    shutil.copy(OIL, "w-0001.jpg")
    shutil.copy(Path(__file__).parent / "formats/scene-1.safetensors", "s.safetensors")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, errors = conrf(line)
    assert status == 2 and "Cannot write" in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_mask_and_export(conrf, model):
    assert conrf("mask flower flower --frames 1 --size 96 --matte -o matte.png")[0] == 0
    assert distance(np.asarray(Image.open("matte.png"))[..., 0], 255 * model.mask("flower", "flower", **SMALL)[0]) < 1
    assert conrf("mask flower flower --frames 2 --size 96")[1] == "flower-mask-flower.mp4\n"
    assert read_video("flower-mask-flower.mp4").mean() < model.render("flower", **SMALL).mean()
    assert conrf("export flower --text fire --select flower") == (0, "flower-fire.ply\n", "")
    model.export("flower", "api.ply", model.style(text="fire"), select="flower")
    assert Path("flower-fire.ply").read_bytes() == Path("api.ply").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        (["--text", "ÉTÉ 🔥 <b>bold</b> " * 40], "The text was cut"),
        (["--text", "fire", "--select", "a bicycle"], 'Nothing in this scene looks like "a bicycle".'),
        ([], "With no style"),
    ],
)
def test_a_notice_is_one_plain_sentence(conrf, arguments, sentence):
    status, _, errors = conrf("render flower --frames 1 --size 64", *arguments)
    assert status == 0 and errors.startswith(f"conrf: {sentence}") and errors.count("\n") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("render flower --colour red", "Unrecognized arguments"),
        ("render flower --text=", "text is empty"),
        ("render flower --text fire --image a.jpg", "either a text or an image"),
        ("render flower --image missing.jpg", "missing.jpg cannot be read"),
        ("render flower --image paper.jpg", "paper.jpg is not a picture"),
        ("render flower --image paper.jpg -o paper.jpg", "one of the inputs"),
        ("render flower --style paper.jpg", "not a safetensors file"),
        ("render flower --mix-text ice", "two styles"),
        ("render flower --select flower", "needs a style"),
        ("render flower --text fire --rest-text ice", "need a selection"),
        ("render flowers --text fire", "no scene flowers"),
        ("render paper.jpg --text fire", "paper.jpg is truncated or"),
        ("render flower --text fire --size big", "such as 504"),
        ("render flower --text fire --frames 0", "Frames must be"),
        ("render flower --text fire --strength nan", "Strength must be"),
        ("render flower --weights ./missing", "no folder ./missing"),
        ("render flower --device abacus", "abacus"),
        ("render flower --text fire --painting a.safetensors", "either --painting"),
        ("render flower --text fire --click 3", "two numbers"),
        ("render flower --text fire --on a.jpg", "--on says"),
        ("render chair --background transparent -o a.mp4", "no transparency"),
        ("mask flower", "text is empty"),
        ("fit missing", "no folder, zip or video"),
        ("train . -o new --set speed=1", "no training setting 'speed'"),
        ("train . -o new --set mapper_steps=many", "takes a number"),
        ("publish conrf", "not a Hub id"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(conrf, tmp_path, line, message):
    Path("paper.jpg").write_bytes(b"%PDF-1.7 and so on")
    status, output, errors = conrf(line)
    assert (status, output, errors.count("\n")) == (2, "", 1) and message in errors
    assert [path.name for path in tmp_path.iterdir()] == ["paper.jpg"]


@pytest.mark.parametrize(
    "line",
    ["render flower -o no/a.mp4", "render flower -o a.txt", "export flower -o a.obj", "fit photos -o no/a.safetensors"],
)
def test_an_output_is_checked_before_the_model_is_loaded(conrf, monkeypatch, line):
    monkeypatch.setattr(commands, "_model", pytest.fail)
    status, _, errors = conrf(line)
    assert status == 2 and "Cannot write" in errors


def test_fit_passes_its_options_and_prints_the_report(conrf, monkeypatch):
    monkeypatch.setattr(ConRF, "fit", lambda _, *paths, **options: f"{paths[0]} {paths[1]} {options}")
    output = conrf("fit Garden/ --quality draft --megabytes 5")[1]
    assert output == "Garden/ garden.safetensors {'quality': 'draft', 'megabytes': 5.0}\n"


def test_ctrl_c_exits_quietly_and_keeps_the_earlier_file(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"earlier")
    command = [sys.executable, "-m", "conrf", "render", "flower", "--text", "fire", "--frames", "9999", "-o", "a.mp4"]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on its deafness
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, before)
        wait_for(lambda: any(tmp_path.glob(".conrf-*/*.mp4")) or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("conrf: Interrupted.\n", 130)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]
