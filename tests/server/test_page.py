"""The page, in a real browser."""

import json
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import keelsight
from keelsight.scene.scene_file import read_scene
from keelsight.server.access import Access
from tests.cameras import http_server, mjpeg, moving_square
from tests.helpers import blob_model, blob_picture, write_video
from tests.recordings import Shot, sonar_model, write_aris
from tests.server.serving import SCENE, TOKEN, Deck, eventually, png, serving

MARKUP = '<img src=x onerror="alert(1)">'
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
COUNT_PIXELS = """(canvas, wanted) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4) {
    count += wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 6);
  }
  return count;
}"""
FIRST_CLASS_COLOUR, ALARM_COLOUR = [255, 196, 0], [255, 59, 69]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium on PATH (apt install chromium)")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS)


@contextmanager
def visiting(browser, client):
    """The page must raise no error, make no picture of a name, and ask only its own server."""
    with browser.new_context(viewport={"width": 1200, "height": 760}) as context:
        page, errors, asked = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(str(client.base_url))
        yield page
        assert page.locator("img").count() == 1
        assert not errors
        assert all(url.startswith(str(client.base_url)) for url in asked)


def downloaded(page, button, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def on_screen(page, pixel):
    box = page.locator("#scene-canvas").bounding_box()
    return box["x"] + pixel[0] / 128 * box["width"], box["y"] + pixel[1] / 96 * box["height"]


def click_pixels(page, pixels):
    for pixel in pixels:
        page.mouse.click(*on_screen(page, pixel))


def test_a_picture_and_a_video_are_shown_and_the_slider_filters(browser, tmp_path):
    detector = keelsight.load(blob_model(tmp_path / "m.onnx", (MARKUP, "green")))
    pixels = blob_picture([("red", (16, 16, 48, 48))])
    pixels[60:84, 70:100] = (0, 180, 0)

    video = write_video(tmp_path / "b.mkv", [moving_square(index) for index in range(8)])
    with serving(detector) as client, visiting(browser, client) as page:
        expect(page.locator("#drop")).to_be_visible()

        page.evaluate(
            """([name, bytes]) => {
              const dataTransfer = new DataTransfer();
              dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
              dispatchEvent(new DragEvent("drop", { dataTransfer }));
            }""",
            ["<img src=x>.png", list(png(pixels))],
        )
        expect(page.locator("#found .name")).to_have_text([MARKUP, "green"])
        expect(page.locator("#file-name")).to_have_text("<img src=x>.png")
        canvas = page.locator("#file-canvas")
        eventually(lambda: canvas.evaluate(COUNT_PIXELS, FIRST_CLASS_COLOUR) > 200)
        page.get_by_label("Threshold").fill("0.8")
        expect(page.locator("#found .name")).to_have_text([MARKUP])
        saved = json.loads(downloaded(page, "Download JSON", tmp_path).read_text())
        assert [each["class"] for each in saved["detections"]] == [MARKUP]
        page.get_by_label("Threshold").fill("0.95")
        eventually(lambda: canvas.evaluate(COUNT_PIXELS, FIRST_CLASS_COLOUR) == 0)

        page.locator("#file").set_input_files(video)
        expect(page.locator("#progress")).to_have_text("8 frames")
        page.get_by_role("button", name="Play").click()
        expect(page.locator("#frame-time")).to_have_text("0.70 s · frame 7")

        (tmp_path / "c.jpg").write_text("no picture")
        page.locator("#file").set_input_files(tmp_path / "c.jpg")
        expect(page.locator("#file-problem")).to_contain_text("c.jpg: not a picture")
        expect(canvas).to_be_hidden()


def test_behind_a_token_a_sonar_recording_shows_range_and_bearing(browser, tmp_path):
    detector = keelsight.load(sonar_model(tmp_path / "sonar.onnx"))
    dive = write_aris(tmp_path / "dive.aris", [Shot(((6.0, 5.0, 0.5),))] * 2)
    with serving(detector, access=Access(token=TOKEN)) as client, visiting(browser, client) as page:
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#token-refused")).to_be_visible()
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#drop")).to_be_visible()
        page.locator("#file").set_input_files(dive)
        expect(page.locator("#found li")).to_contain_text("m · 5° right")
        page.get_by_role("link", name="API", exact=True).click()
        expect(page.locator("#routes")).to_contain_text("POST /v1/detect")


def test_the_watch_shows_alarms_a_lost_camera_and_a_lost_server(browser, detector):
    deck, scene = Deck(), SCENE.replace("lane", f"'{MARKUP}'")
    with (
        http_server(mjpeg(deck)) as url,
        serving(detector, [(url, scene)]) as client,
        visiting(browser, client) as page,
    ):
        banner, canvas = page.locator("#banner"), page.locator(".camera canvas")
        expect(banner).to_have_text("1 camera live · no open events")
        eventually(lambda: canvas.evaluate(COUNT_PIXELS, FIRST_CLASS_COLOUR) > 200)
        deck.inside = True
        expect(banner).to_contain_text(f"ALARM on camera 1: red in {MARKUP}")
        expect(page.locator("#events .open")).to_contain_text(MARKUP)
        eventually(lambda: canvas.evaluate(COUNT_PIXELS, ALARM_COLOUR) > 200)
        deck.inside = False
        expect(page.locator("#events .cleared")).to_contain_text("Cleared at")
        deck.unplugged = True
        expect(page.locator(".notice strong")).to_have_text("OFFLINE")
        expect(canvas).to_be_hidden()
        expect(page).to_have_title("Camera 1 OFFLINE · keelsight")
        deck.unplugged = False
        expect(canvas).to_be_visible()
        client.server.should_exit = True
        expect(banner).to_contain_text("NO CONTACT")
        expect(canvas).to_be_hidden()


def test_a_scene_is_drawn_by_clicking_then_downloaded_and_applied(browser, detector, tmp_path):
    given = SCENE + "camera: {field_of_view_deg: 070, latitude: 1, longitude: 0, heading_deg: 0}\n"
    corners, marks = (
        [(8, 20), (56, 20), (56, 80), (8, 80)],
        [(10, 90), (118, 90), (98, 30), (30, 30)],
    )
    with (
        http_server(mjpeg(Deck())) as url,
        serving(detector, [(url, given)]) as client,
        visiting(browser, client) as page,
    ):
        page.get_by_role("button", name="Edit scene").click()
        expect(page.get_by_label("Zone name")).to_have_value("lane")
        click_pixels(page, [*corners, corners[0]])
        page.mouse.down()  # on the first corner, where the last click was
        page.mouse.move(*on_screen(page, (4, 14)))
        page.mouse.up()
        corners[0] = (4, 14)
        page.get_by_label("Zone name").last.fill('no: "Å" #1')
        page.get_by_role("button", name="Mark plane points").click()
        click_pixels(page, marks)
        expect(page.locator("#verdict")).to_contain_text("point 1 needs its place")
        for number, place in enumerate([(0, 0), (10, 0), (20, 0), (0, 20)], 1):
            for axis, value in zip("xy", place, strict=True):
                page.get_by_label(f"Point {number} {axis}").fill(str(value))
        expect(page.locator("#verdict")).to_contain_text("lie along one line")
        expect(page.locator("#save-scene")).to_be_disabled()
        page.get_by_label("Point 3 x").fill("10")
        page.get_by_label("Point 3 y").fill("20")
        page.get_by_role("button", name="Distance rule").click()

        path = downloaded(page, "Download scene file", tmp_path)
        scene = read_scene(path, detector.info.classes)
        assert list(scene.zones) == ["lane", 'no: "Å" #1']
        assert np.abs(scene.zones['no: "Å" #1'] - corners).max() <= 1
        assert scene.plane.locate(np.array([marks[2]]))[0] == pytest.approx((10, 20), abs=0.5)
        assert (len(scene.rules), scene.place.latitude, scene.place.heading_deg) == (3, 1, 0)

        page.get_by_role("button", name="Apply to camera").click()
        expect(page.locator("#banner")).to_contain_text('in no: "Å" #1')
        assert client.get("/v1/cameras/1/scene").content == path.read_bytes()

        page.locator("#zones").get_by_role("button", name="Remove").last.click()
        expect(page.get_by_label("Rule name")).to_have_count(2)
        (tmp_path / "saved.yaml").write_text(path.read_text("utf-8"), "utf-16", newline="\r\n")
        page.locator("#scene-upload").set_input_files(tmp_path / "saved.yaml")
        expect(page.get_by_label("Rule name")).to_have_count(3)
        again = downloaded(page, "Download scene file", tmp_path / "again")
        assert again.read_bytes() == path.read_bytes()
