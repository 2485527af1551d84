"""The real app in its own process, through gradio_client and through Chromium."""

import os
import re
import shutil
import signal
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from helpers import png_claiming
from PIL import Image
from playwright.sync_api import expect
from servers import SMALL, app_process, connect, distance, holding, quick_app, read_video, shows, wait_for
from viewer import chromium

from conrf import Selection, Style
from conrf.app.order import LIMITS
from conrf.io.hub import shipped

OIL = shipped("examples/styles/oil.jpg")
# The page opens on flower. The log tells whether Pillow was ever left to guess the format of an upload.
BEFORE = """
import conrf.app.scenes, conrf.app.server, PIL.Image
conrf.app.scenes.ORDER, conrf.app.server.SWEEP_EVERY, usual = ("flower",), 0.2, PIL.Image.open
def checked(file, mode="r", formats=None):
    if formats is None and "conrf-" in str(file):
        print("Pillow guessed the format of", file)
    return usual(file, mode, formats)
PIL.Image.open = checked
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    arguments = quick_app(shipped("app.py"), "--device", "cpu", before=BEFORE)
    with app_process(arguments, tmp_path_factory.mktemp("app")) as process:
        yield process
    assert not re.search(r'File ".*/conrf/app/|Pillow guessed', (process.folder / "log").read_text())


@pytest.fixture(scope="module")
def client(server):
    client = connect(server)
    yield client
    client.close()


@pytest.fixture(scope="module")
def archive(tiny_capture, tmp_path_factory):
    return Path(shutil.make_archive(tmp_path_factory.mktemp("zip") / "tiny", "zip", tiny_capture))


@pytest.fixture(scope="module")
def fitted(server, archive):
    """A client that has fitted a capture, and what it got."""
    owner = connect(server)
    yield owner, owner.predict([handle_file(archive)], "draft", api_name="/fit")
    owner.close()


def stored(server, pattern="*"):
    return {path for path in (server.folder / "tmp").glob(f"conrf-*/*/{pattern}") if path.is_file()}


def stylize(client, **form):
    return client.predict(api_name="/stylize", **SMALL | form)


def test_the_server_keeps_to_itself(server):
    listening = {c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"}
    config = httpx.get(f"{server.url}/config").json()
    assert listening == {"127.0.0.1"} and not config["analytics_enabled"] and config["max_file_size"]


def test_the_endpoints_keep_their_parameters_and_defaults(client):
    endpoints = client.view_api(print_info=False, return_format="dict")["named_endpoints"]
    scene, style, select = (
        {"scene": "flower"},
        {"text": "", "image": None},
        {"select": "", "exclude": "", "threshold": 0},
    )
    brush = {"strength": 1, "stroke_size": 1, "keep_colours": False, "refine": False, "mix_text": "", "mix_image": None}
    brush |= {"mix_amount": 0.5, "saved_style": None}
    looks = {
        "": scene | style | brush,
        "_local": scene | select | style | {"rest_text": "", "rest_image": None} | brush,
    }
    wanted = {"/select": scene | select, "/fit": {"files": None, "quality": "standard"}, "/show_own_scene": {}}
    for suffix, look in looks.items():
        wanted |= {f"/export{suffix}": look, f"/save_style{suffix}": look}
        wanted[f"/stylize{suffix}"] = look | {"frames": 60, "size": 504}
    assert endpoints.keys() == wanted.keys()
    for name, parameters in wanted.items():
        found = [(each["parameter_name"], each["parameter_default"]) for each in endpoints[name]["parameters"]]
        assert found == list(parameters.items()), name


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


def test_a_saved_style_keeps_what_it_can_and_names_the_rest(client, model):
    brush = {"keep_colours": True, "strength": 0.8, "stroke_size": 2}
    saved, notices = client.predict(text="fire", **brush, api_name="/save_style_local")  # with no selection
    assert "set strength to 0.8 and stroke size to 2" in notices
    kept, lost = (
        model.render("flower", model.style(text="fire"), keep_colours=keep, **SMALL) for keep in (True, False)
    )
    assert shows(stylize(client, saved_style=handle_file(saved))[0], kept, lost)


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
        ({"text": "fire", "strength": 2}, "Strength must be a number from 0 to 1"),
        ({"text": "a" * 3000}, "at most"),
        ({"text": "fire", "frames": LIMITS["frames"][1] + 1}, "Frames must be a number from 2 to 120"),
        ({"text": "fire", "size": LIMITS["size"][1] + 2}, "Size must be a number from 128 to 1008"),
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
    answer = httpx.get(f"{endpoint}/{event}", timeout=240).text
    if field == "saved_style":  # Gradio itself checks a file input for the mark, but not an image input
        assert "event: error" in answer and "'meta' field must be" in (server.folder / "log").read_text()
    else:
        assert "event: error" in answer and "That file was not uploaded" in answer
    assert httpx.get(f"{server.url}/gradio_api/file={private}").status_code == 403


def test_a_url_is_not_fetched(server, client):
    with pytest.raises(AppError, match="not its address"):
        stylize(client, image=handle_file(f"{server.url}/favicon.ico"))


def test_notices_stay_text(client):
    assert "was cut" in stylize(client, text="very " * 100)[-1]
    assert 'like "&lt;b&gt;a bicycle"' in client.predict(select="<b>a bicycle", api_name="/select")[-1]


def test_an_export_is_the_apis(model, fitted, tmp_path):
    owner, (*_, scene, _) = fitted
    owner.predict(api_name="/show_own_scene")
    splats, _ = owner.predict(scene="your scene", text="fire", strength=0.5, api_name="/export")
    model.export(scene, tmp_path / "a.ply", model.style(text="fire"), strength=0.5)
    assert Path(splats).read_bytes() == (tmp_path / "a.ply").read_bytes()


def test_a_visitors_capture_is_theirs_alone(server, client, model, fitted):
    owner, (_, report, scene, _) = fitted
    assert re.search(r"held-out PSNR: [\d.]+ dB$", report) and str(server.folder) not in report
    owner.predict(api_name="/show_own_scene")
    assert shows(stylize(owner, scene="your scene", text="fire")[2], model.render(scene, **SMALL))
    client.predict(api_name="/show_own_scene")
    with pytest.raises(AppError, match='There is no "your scene"'):
        stylize(client, scene="your scene", text="fire")


def test_a_render_waits_for_no_fit_or_refinement_and_a_call_can_be_cancelled(server, client, archive):
    with holding(server, "fit") as fitting, holding(server, "refinement") as refining:
        slow = [
            client.submit([handle_file(archive)], api_name="/fit"),
            client.submit(image=handle_file(OIL), refine=True, **SMALL, api_name="/stylize"),
        ]
        wait_for(lambda: fitting() and refining() and all(call.outputs() for call in slow))
        assert len(read_video(stylize(client, text="ice")[0])) == SMALL["frames"]
        assert all(call.cancel() for call in slow)
        wait_for(lambda: not fitting() and not refining())


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=240_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, server):
    """Opens the app as a new visitor, in a window of this size."""
    pages, faults = [], []

    def visit(width=1366, height=650):
        pages.append(page := browser.new_page(viewport={"width": width, "height": height}))
        page.set_default_timeout(240_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.route(
            re.compile(rf"^http(?!{server.url[4:]})"), lambda route: (faults.append(route.request), route.abort())
        )
        page.goto(server.url)
        expect(page.locator("#global .original > *").first).to_be_visible()
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def press(place, name):
    place.get_by_role("button", name=re.compile(rf"^{re.escape(name)}\W*$")).click()


def fetched(page, link, folder):
    with page.expect_download() as download:
        link.click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def played(tab, action, folder, label="Instant look"):
    """The file of the stylized video that plays once the work of `action` is done."""
    video, page = tab.locator(".stylized video"), tab.page
    earlier = video.get_attribute("src") if video.count() else ""
    action()
    expect(video).not_to_have_attribute("src", earlier)
    expect(page.locator("#status progress")).to_have_count(0)
    expect(tab.locator(".stylized")).to_have_text(label)
    page.wait_for_function("video => video.loop && !video.paused && video.videoWidth", arg=video.element_handle())
    return fetched(page, tab.get_by_role("link", name="stylized.mp4"), folder)


def test_the_page_opens_on_an_example_and_refines_while_one_watches(visit, server, model, tmp_path):
    page, other = visit(), visit()
    tab, status = page.locator("#global"), page.locator("#status")
    expect(tab.locator(".stylized video")).to_be_visible()
    with holding(server, "refinement") as refining:
        press(tab, "swirls picture")
        expect(tab.get_by_role("img", name="Refining…")).to_be_visible()
        expect(tab.get_by_label("Instant look")).to_be_visible()
        expect(status.get_by_role("progressbar")).to_be_in_viewport()
        instant = fetched(page, tab.get_by_role("link", name="stylized.mp4"), tmp_path / "instant")

        press(other, "glass picture")
        expect(other.locator("#status")).to_contain_text("Waiting to refine, with 1 ahead of you")
        other.get_by_role("tab", name="Local").click()  # Cancel is for whatever runs
        press(other, "Cancel")
        expect(other.locator("#status")).to_contain_text("Cancelled.")

        page.context.set_offline(True)
        expect(status).to_contain_text("no connection")
        page.context.set_offline(False)
        expect(status).to_contain_text("Holding")
        page.reload()
        expect(tab.get_by_role("img", name="Refining…")).to_be_visible()
        expect(tab.locator(".drop img")).to_be_visible()
        assert refining()
    expect(tab.locator(".stylized")).to_have_text("Refined")
    refined = read_video(fetched(page, tab.get_by_role("link", name="stylized.mp4"), tmp_path))
    assert shows(instant, model.render("flower", model.style(image=OIL.with_stem("swirls")), **SMALL), refined)
    expect(other.locator("#status")).to_contain_text("Cancelled.")  # the word stays

    with holding(server, "refinement") as refining:
        press(tab, "Another variation")
        wait_for(refining)
        expect(tab.locator("[data-slot='global.original']")).to_have_text("Refining…")
        tab.get_by_label("Refine after").uncheck()
        played(tab, lambda: press(tab, "fire"), tmp_path)  # a new request takes its place
        wait_for(lambda: not refining())


def test_what_is_shown_is_what_is_used(visit, model, tmp_path):
    page = visit()
    tab, status = page.locator("#global"), page.locator("#status")
    text, second = tab.get_by_label("Style", exact=True), tab.get_by_label("Second style", exact=True)
    fire, oil = model.style(text="fire"), model.style(image=OIL)
    videos = {name: model.render("flower", style, **SMALL) for name, style in {"fire": fire, "oil": oil}.items()}
    videos |= {"mix": model.render("flower", oil.mix(fire, 0.5), **SMALL)}
    videos |= {"twice": model.render("flower", oil.mix(fire, 0.5).mix(fire, 0.5), **SMALL)}

    def check(action, name):
        assert shows(played(tab, action, tmp_path), videos[name], *(v for n, v in videos.items() if n != name))

    tab.get_by_label("Refine after").uncheck()
    text.fill("")
    text.press("Enter")
    expect(status).to_contain_text("Describe a style")
    text.fill("ice")
    tab.locator(".drop input[type=file]").first.set_input_files(OIL)
    expect(text).to_have_value("")
    press(tab, "Mix in a second style")
    second.fill("fire")
    check(lambda: second.press("Enter"), "mix")

    press(tab, "Save or load a style")
    press(tab, "Save this style")
    saved = fetched(page, link := tab.get_by_role("link", name="style.safetensors"), tmp_path)
    tab.locator(".block:has-text('Load a saved style') input[type=file]").last.set_input_files(saved)
    expect(second).to_have_value("")
    check(lambda: press(tab, "Stylize"), "mix")
    expect(link).to_have_count(0)  # it was of the earlier form

    second.fill("ice")
    check(lambda: press(tab, "fire"), "fire")
    second.fill("ice")
    press(tab, "Mix in a second style")  # which closes it
    text.fill("never sent")
    page.wait_for_function("JSON.parse(sessionStorage.conrf).form['global.text'] === 'never sent'")
    page.reload()
    expect(text).to_have_value("never sent")
    expect(tab.locator(".stylized video")).to_be_visible()
    press(tab, "Mix in a second style")
    expect(second).to_have_value("")


def test_the_local_tab_on_a_phone(visit, model, tmp_path):
    page = visit(390, 844)
    page.get_by_role("tab", name="Local").click()
    tab, status = page.locator("#local"), page.locator("#status")
    select, preview = tab.get_by_label("Select", exact=True), tab.get_by_role("img", name="The selection")

    def refreshes(action):
        earlier = preview.get_attribute("src")
        action()
        expect(preview).to_have_attribute("src", re.compile(rf"^(?!{re.escape(earlier)}).*selection.jpg"))

    select.fill("a bicycle")
    select.press("Enter")
    expect(status.get_by_text('Nothing in this scene looks like "a bicycle"')).to_be_in_viewport()
    select.fill("the flower")
    refreshes(lambda: press(tab, "Show selection"))
    press(tab, "Adjust the selection")
    refreshes(lambda: tab.get_by_label("number input for Threshold").fill("0.1"))
    select.fill("")
    box = preview.bounding_box()
    refreshes(lambda: preview.click(position={"x": 0.5 * box["width"], "y": 0.5 * box["height"]}))
    tab.get_by_label("takes away").check()
    refreshes(lambda: preview.click(position={"x": 0.1 * box["width"], "y": 0.2 * box["height"]}))
    clicks = page.evaluate("JSON.parse(sessionStorage.conrf).clicks")
    assert np.allclose(clicks, [(0.5, 0.5, True), (0.1, 0.2, False)], atol=0.01)

    tab.get_by_label("Refine after").uncheck()
    press(tab, "A style for everything else")
    tab.get_by_label("Rest", exact=True).fill("blue ice")
    video = played(tab, lambda: tab.get_by_label("Rest", exact=True).press("Enter"), tmp_path)
    ice, part = model.style(text="blue ice"), Selection(clicks=clicks)
    wanted = model.render("flower", select=part, rest=ice, **SMALL)
    assert shows(video, wanted, model.render("flower", ice, **SMALL), model.render("flower", **SMALL))
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.get_by_role("radio", name="chair").check()
    expect(tab.locator("video, .picker i, .links a")).to_have_count(0)


def test_a_visitors_own_scene(visit, server, model, archive, fitted, tmp_path):
    page, scene = visit(), Path(fitted[1][2])
    page.get_by_role("tab", name="Your capture").click()
    tab, status, own = page.locator("#capture"), page.locator("#status"), page.get_by_role("radio", name="your scene")
    report = tab.locator("[data-slot=fit]")

    def upload(*files):
        if (clear := tab.get_by_label("Clear")).count():
            clear.click()
        tab.locator("input[type=file]").set_input_files(files)
        expect(tab.locator(".file-preview .file")).to_have_count(len(files))

    upload(scene)  # it needs no Fit
    expect(own).to_be_checked()
    expect(page.locator("#scenes label").last).to_have_css("background-image", re.compile("scene.jpg"))

    (cut := tmp_path / "cut.zip").write_bytes(archive.read_bytes()[:2000])
    model.style(text="fire").save(style := tmp_path / "fire.safetensors")
    for files, cure in (
        ([cut], "Make the zip again"),
        ([archive, cut], "Remove the others"),
        ([style], "A saved style"),
    ):
        upload(*files)
        press(tab, "Fit")
        expect(report).to_contain_text(cure)
        expect(report.locator("img")).to_have_count(0)

    upload(archive)
    with holding(server, "fit") as fitting:
        tab.get_by_role("button", name="Fit", exact=True).dblclick()
        wait_for(fitting)
        page.reload()
        press(status, "Cancel the fit")
        expect(status).to_contain_text("Cancelled.")
        assert not fitting()
    expect(own).to_be_checked()

    tab = page.locator("#global")
    tab.get_by_label("Refine after").uncheck()
    played(tab, lambda: press(tab, "fire"), tmp_path)
    press(tab, "HD video")
    hd = fetched(page, tab.get_by_role("link", name="stylized-hd.mp4"), tmp_path)
    assert read_video(hd).shape == (SMALL["frames"], 1080, 1920, 3)
    page.route("https://cdn.jsdelivr.net/**", lambda route: route.abort())
    press(tab, "3D view")
    expect(tab.frame_locator("iframe").get_by_role("status")).to_contain_text("needs an internet connection")
    played(tab, lambda: press(tab, "a mosaic"), tmp_path)
    expect(tab.locator("iframe, a[download$='.html'], a[download$='hd.mp4']")).to_have_count(0)

    shown, [stale] = tab.locator(".stylized video").get_attribute("src"), stored(server, "stylized-hd.mp4")
    for folder in (server.folder / "tmp").glob("conrf-*/*"):
        os.utime(folder, (0, 0))
    wait_for(lambda: httpx.get(f"{server.url}/gradio_api/file={stale}").status_code == 403)
    assert httpx.get(f"{server.url}/{shown}").status_code == 200
    page.get_by_role("tab", name="Your capture").click()
    assert fetched(page, page.get_by_role("link", name="to keep it"), tmp_path).read_bytes() == scene.read_bytes()


def test_nothing_is_left_after_a_stop_with_a_page_open(visit, server):
    page = visit()
    page.locator("#global .drop input[type=file]").first.set_input_files(OIL)
    with holding(server, "refinement") as refining:
        expect(page.locator("#global .drop img")).to_be_visible()
        press(page, "Another variation")
        wait_for(refining)
        assert stored(server, "oil.jpg") and stored(server, "stylized.mp4")
        server.send_signal(signal.SIGINT)
        server.wait(240)
    assert not [path for path in (server.folder / "tmp").rglob("*") if path.is_file()]
