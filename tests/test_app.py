"""The real app in its own process, through gradio_client and through Chromium."""

import glob
import os
import re
import shutil
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from helpers import png_claiming
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from servers import app_process, distance, read_video, shows, wait_for

from conrf import Style
from conrf.app.order import MAX_FRAMES, MAX_SIDE, Order
from conrf.app.worker import Worker
from conrf.io.hub import shipped
from conrf.progress import track

OIL = shipped("examples/styles/oil.jpg")
SMALL = {"frames": 3, "size": 160}
CHROMIUM_FLAGS = "gpu quic background-networking component-update sync"  # each is turned off


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with app_process([shipped("app.py"), "--device", "cpu"], tmp_path_factory.mktemp("app")) as process:
        yield process
    assert not re.search(r'File ".*/conrf/app/', (process.folder / "log").read_text())


def connect(server):
    return Client(server.url, verbose=False, analytics_enabled=False, download_files=server.folder / "downloads")


@pytest.fixture(scope="module")
def client(server):
    client = connect(server)
    yield client
    client.close()


def stylize(client, **form):
    return client.predict(api_name="/stylize", **SMALL | form)


def test_the_server_keeps_to_itself(server):
    listening = {c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"}
    config = httpx.get(f"{server.url}/config").json()
    assert listening == {"127.0.0.1"} and not config["analytics_enabled"] and config["max_file_size"]


def test_the_results_and_the_snippet_match_the_api(client, model, tmp_path, monkeypatch):
    text = 'Été 🔥 <b>it\'s</b> "red"'
    video, still, original, _, snippet, notices = stylize(
        client, text=text, mix_image=handle_file(OIL), mix_amount=0.25, strength=0.9, keep_colours=True
    )
    style = model.style(text=text).mix(model.style(image=OIL), 0.25)
    wanted, plain = (
        model.render("flower", style, strength=0.9, keep_colours=True, **SMALL),
        model.render("flower", **SMALL),
    )
    assert shows(video, wanted, plain) and shows(original, plain, wanted) and not notices
    assert distance(np.asarray(Image.open(still)), wanted[0]) < 10
    monkeypatch.chdir(tmp_path)
    shutil.copy(OIL, tmp_path)
    exec(snippet, {})
    assert np.array_equal(read_video("stylized.mp4"), read_video(video))


def test_a_picture_gives_the_same_style_however_it_was_saved(client, model, tmp_path):
    picture, exif = Image.open(OIL).resize((160, 120)), Image.Exif()
    exif[0x0112] = 6
    clear, grey = np.array(picture.convert("RGBA")), picture.convert("L")
    clear[:, :80] = 0
    Image.fromarray(clear).save(tmp_path / "clear.png")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    picture.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif)
    picture.convert("CMYK").save(tmp_path / "print.jpg")
    for suffix in ("gif", "webp", "avif", "heic"):
        picture.save(tmp_path / f"é a.{suffix}")
    for path in tmp_path.iterdir():
        saved = Style.load(client.predict(image=handle_file(path), api_name="/save_style")[0])
        assert saved.swatches[0].equal(model.style(image=path).swatches[0]), path.name


def test_a_saved_style_loads_again(client, model):
    saved, _ = client.predict(text="fire", api_name="/save_style")
    wanted = model.render("flower", model.style(text="fire"), **SMALL)
    assert shows(stylize(client, saved_style=handle_file(saved))[0], wanted)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.jpg", OIL.read_bytes()[:5000], "truncated"),
        ("paper.jpg", b"%PDF-1.7", "not a picture"),
        ("huge.png", png_claiming(30_000), "million pixels"),
        ("drawing.svg", b"<svg/>", "not a picture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_picture_is_named_without_its_folder(client, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(AppError, match=f"^{name} .*{cause}"):
        stylize(client, image=handle_file(tmp_path / name))


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({}, "Describe a style"),
        ({"text": "  "}, "Describe a style"),
        ({"text": "fire", "image": handle_file(OIL)}, "either a text or an image"),
        ({"text": "a" * 3000}, "at most"),
        ({"text": "fire", "frames": MAX_FRAMES + 1}, "maximum"),
        ({"text": "fire", "size": MAX_SIDE + 2}, "maximum"),
        ({"text": "fire", "scene": str(shipped("checkpoints/scenes/flower.safetensors"))}, "not in the list"),
    ],
)
def test_bad_input_gets_a_sentence(client, form, message):
    with pytest.raises(AppError, match=message):
        stylize(client, **form)


@pytest.mark.parametrize("field", ["image", "mix_image", "saved_style"])
def test_a_file_that_was_not_uploaded_is_not_opened(server, client, tmp_path, field):
    private = shutil.copy(OIL, tmp_path)
    endpoint = f"{server.url}/gradio_api/call/save_style"
    parameters = client.view_api(print_info=False, return_format="dict")["named_endpoints"]["/save_style"]["parameters"]
    form = {each["parameter_name"]: each["parameter_default"] for each in parameters} | {field: {"path": private}}
    form["text"] = "fire" if field == "mix_image" else ""
    event = httpx.post(endpoint, json={"data": [*form.values(), None]}).json()["event_id"]
    assert "event: error" in httpx.get(f"{endpoint}/{event}", timeout=60).text
    assert httpx.get(f"{server.url}/gradio_api/file={private}").status_code == 403


def test_a_url_is_not_fetched(server, client):
    with pytest.raises(AppError, match="not its address"):
        stylize(client, image=handle_file(f"{server.url}/favicon.ico"))


def test_notices_stay_text(client):
    assert "was cut" in stylize(client, text="very " * 100)[-1]
    assert 'like "&lt;b&gt;a bicycle"' in client.predict(select="<b>a bicycle", api_name="/select")[-1]


def test_a_local_export_is_the_apis(client, model, tmp_path):
    splats, _ = client.predict(select="the flower", text="fire", api_name="/export_local")
    model.export("flower", tmp_path / "a.ply", model.style(text="fire"), select="the flower")
    assert Path(splats).read_bytes() == (tmp_path / "a.ply").read_bytes()


def test_a_visitors_capture_is_theirs_alone(server, client, model, tiny_capture, tmp_path):
    owner, archive = connect(server), shutil.make_archive(tmp_path / "tiny", "zip", tiny_capture)
    _, report, scene, _ = owner.predict([handle_file(archive)], "draft", api_name="/fit")
    assert re.search(r"held-out PSNR: [\d.]+ dB$", report) and str(server.folder) not in report
    owner.predict(api_name="/show_own_scene")
    assert shows(stylize(owner, scene="your scene", text="fire")[2], model.render(scene, **SMALL))
    client.predict(api_name="/show_own_scene")
    with pytest.raises(AppError, match="not in the list"):
        stylize(client, scene="your scene", text="fire")
    owner.close()


def test_a_job_that_nobody_listens_to_is_stopped(model):
    def endless(model, send, order):
        while True:
            for _ in track([0], "Sleeping"):
                time.sleep(0.01)

    worker = Worker(model.repository.weights, "cpu")
    worker.model = model
    messages = worker.stream(endless, None)
    assert any(message["progress"][0] == "Sleeping" for message in messages)
    messages.close()
    worker._thread.submit(int).result(timeout=60)


def test_the_largest_order_fits_an_anonymous_visitors_quota(tmp_path):
    form = {"text": "fire", "refine": True, "frames": MAX_FRAMES, "size": MAX_SIDE}
    assert (
        Order.read({"text": "fire"}, tmp_path, tmp_path).gpu_seconds
        < Order.read(form, tmp_path, tmp_path).gpu_seconds
        <= 80
    )


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on the PATH")
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in CHROMIUM_FLAGS.split())]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, server):
    page, faults = browser.new_page(viewport={"width": 1280, "height": 1000}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.route(
        re.compile(rf"^http(?!{server.url[4:]})"), lambda route: (faults.append(route.request.url), route.abort())
    )
    page.goto(server.url)
    yield page
    page.close()
    assert not faults


def set_video(tab, frames, size):
    for label, value in (("Frames", frames), ("Longer side", size)):
        tab.get_by_label(f"number input for {label}").fill(str(value))
        expect(tab.get_by_label(f"range slider for {label}")).to_have_value(str(value))


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    tab = page.locator(f"#{name.lower()}")
    tab.get_by_role("button", name="Video").click()
    expect(tab.get_by_label("number input for Longer side")).to_be_visible()
    page.wait_for_timeout(500)  # Gradio resets an input that is filled as it mounts
    set_video(tab, **SMALL)
    return tab


def played(tab, action, folder):
    """The file of the stylized video that plays after `action`."""
    with tab.page.expect_response(re.compile(r"stylized\.mp4")):
        action()
    expect(tab.locator(".original video")).to_be_visible()
    expect(tab.locator(".status progress")).to_have_count(0)
    video = tab.locator(".stylized video")
    tab.page.wait_for_function("video => video.loop && !video.paused && video.videoWidth", arg=video.element_handle())
    with tab.page.expect_download() as download:
        tab.locator(".stylized a[download]").click()
    download.value.save_as(folder / "played.mp4")
    return folder / "played.mp4"


def test_the_global_tab_in_a_browser(page, server, model, tmp_path):
    tab = open_tab(page, "Global")
    button = tab.get_by_role("button", name="Stylize")
    fire, oil, ice = (
        model.render(scene, model.style(**style), **SMALL)
        for scene, style in (("flower", {"text": "fire"}), ("flower", {"image": OIL}), ("chair", {"text": "ice"}))
    )
    button.click()
    expect(page.locator(".toast-body.error")).to_contain_text("Describe a style")
    assert shows(played(tab, tab.get_by_role("button", name="fire").click, tmp_path), fire, oil)

    tab.locator(".drop input[type=file]").first.set_input_files(OIL)
    expect(tab.get_by_label("Style", exact=True)).to_have_value("")  # the upload has displaced the example
    assert shows(played(tab, button.click, tmp_path), oil, fire)

    set_video(tab, MAX_FRAMES, MAX_SIDE)
    button.click()
    expect(tab.locator(".status progress[value]")).to_be_visible()
    tab.get_by_role("button", name="Cancel").click()
    expect(tab.locator(".block.status")).to_contain_text("Cancelled.")
    wait_for(lambda: not glob.glob(f"{server.folder}/tmp/conrf-*/.conrf-*"))
    kept = glob.glob(f"{server.folder}/tmp/gradio/**/stylized.mp4", recursive=True)
    assert kept
    assert all(len(read_video(path)) < MAX_FRAMES for path in kept)

    set_video(tab, **SMALL)
    page.get_by_role("radio", name="chair").check()
    tab.get_by_label("Style", exact=True).fill("ice")
    expect(tab.locator(".drop img")).to_have_count(0)
    assert shows(played(tab, button.click, tmp_path), ice)


def test_the_local_tab_on_a_phone(page, model, tmp_path):
    page.set_viewport_size({"width": 390, "height": 844})
    tab = open_tab(page, "Local")
    select = tab.get_by_label("Select", exact=True)
    select.fill("a bicycle")
    select.press("Enter")
    expect(tab.locator(".block.status")).to_contain_text('Nothing in this scene looks like "a bicycle".')
    select.fill("the flower")
    with page.expect_response(re.compile(r"selection\.jpg")):
        tab.get_by_role("button", name="Show selection").click()
    expect(tab.locator(".selection img")).to_be_visible()
    expect(tab.locator("video")).to_have_count(0)

    tab.get_by_label("Style", exact=True).fill("blue ice")
    video, ice = played(tab, tab.get_by_role("button", name="Stylize").click, tmp_path), model.style(text="blue ice")
    wanted = model.render("flower", ice, select="the flower", **SMALL)
    others = model.render("flower", ice, **SMALL), model.render("flower", **SMALL)
    assert shows(video, wanted, *others)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
