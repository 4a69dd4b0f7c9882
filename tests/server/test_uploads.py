import base64
import json
import tempfile
from pathlib import Path

import av
import numpy as np
import pytest
import simplejpeg
from PIL import Image

import keelsight
from tests.cameras import http_server, moving_square
from tests.helpers import blob_picture, write_video
from tests.recordings import Shot, sonar_model, write_aris
from tests.server.serving import eventually, png, serving


@pytest.fixture(scope="module")
def client(detector):
    with serving(detector) as client:
        yield client


@pytest.fixture
def video(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_video(Path("berth.mp4"), [moving_square(index) for index in range(12)])


def send(client, name, content, **params):
    return client.post("/v1/detect/frames", files={"file": (name, content)}, params=params)


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_picture_gets_the_object_that_the_command_prints(client, cli, model, video):
    turned = Image.Exif()
    turned[274] = 6
    Image.fromarray(blob_picture()).save("kaj Å.jpg", exif=turned)
    answer = client.post(
        "/v1/detect", files={"image": ("kaj Å.jpg", Path("kaj Å.jpg").read_bytes())}
    )
    assert answer.json() == json.loads(cli("detect", "kaj Å.jpg", "--model", model, "--json").out)
    assert (answer.json()["width"], len(answer.json()["detections"])) == (96, 1)


@pytest.mark.parametrize("place", ["params", "data"])
def test_conf_counts_in_the_query_or_the_form(client, place):
    def post(conf):
        return client.post("/v1/detect", files={"image": png()}, **{place: {"conf": conf}})

    assert [len(post(conf).json()["detections"]) for conf in ("0.3", "0.95")] == [1, 0]
    assert [post(conf).status_code for conf in ("2", "nan", "high")] == [422] * 3


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "not a picture"), (b"text", "not a picture"), (png()[:99], "cut")]
)
def test_a_bad_picture_is_refused_with_the_cause(client, content, cause):
    answer = client.post("/v1/detect", files={"image": ("a.png", content)})
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith(f"a.png: {cause}")


def test_a_path_or_url_in_a_request_is_never_opened(client, tmp_path):
    blob_picture(path=tmp_path / "secret.png")
    asked = []
    with http_server(lambda request, _: asked.append(request.path)) as url:
        for named in (str(tmp_path / "secret.png"), url):
            as_text = client.post("/v1/detect", files={"image": (None, named)})
            assert as_text.status_code == 422
            assert "send the file itself" in as_text.json()["detail"]
            assert client.post("/v1/detect", files={"image": (named, b"")}).status_code == 422
            assert send(client, named, b"").status_code == 422
    assert not asked


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".flv", ".h264"])
def test_a_video_gets_the_lines_that_the_command_prints(client, cli, model, video, suffix):
    path = write_video(video.with_suffix(suffix), [moving_square(index) for index in range(12)])
    got = lines(send(client, path.name, path.read_bytes()).text)
    assert len(got) == 12
    assert got == lines(cli("detect", path, "--model", model, "--json").out)


def test_each_frame_can_bring_its_picture(client, video):
    last = lines(send(client, video.name, video.read_bytes(), picture=64).text)[-1]
    pixels = simplejpeg.decode_jpeg(base64.b64decode(last["picture"]))
    x, y = np.reshape(last["detections"][0]["box"], (2, 2)).mean(0).astype(int) // 2
    assert pixels.shape == (48, 64, 3)
    assert pixels[y, x, 0] > 200


def test_a_cut_video_keeps_its_good_frames_and_ends_with_the_error(client, cli, model, video):
    pictures = [moving_square(index) for index in range(60)]
    write_video(video, pictures, options={"movflags": "faststart"})
    video.write_bytes(video.read_bytes()[:-600])
    *good, last = lines(send(client, video.name, video.read_bytes()).text)
    assert good == lines(cli("detect", video, "--model", model, "--json").out)
    assert good
    assert last["error"].startswith("berth.mp4: cut off")


def test_an_upload_cannot_make_ffmpeg_open_anything_else(client, video):
    other = write_video(video.with_suffix(".ts"), [moving_square(0)] * 3).resolve()
    concat = f"ffconcat version 1.0\nfile {other.name}\n"
    Path("list.mp4").write_text(concat)
    with av.open("list.mp4") as unguarded:
        assert next(unguarded.decode(video=0))
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n".format
    asked = []
    with http_server(lambda request, _: asked.append(request.path)) as url:
        for text in (concat, playlist(other), playlist(f"{url}.ts")):
            for name in ("list.mp4", "list.m3u8", "list.ffconcat", "list"):
                assert send(client, name, text.encode()).status_code == 422
    assert not asked


def test_too_many_pixels_are_refused(detector, video):
    with serving(detector, picture_pixels=10_000, frame_pixels=10_000) as client:
        for answer in (
            client.post("/v1/detect", files={"image": png()}),
            send(client, "a.png", png()),
            send(client, video.name, video.read_bytes()),
        ):
            assert answer.status_code == 413
            assert "128x96 is over the limit of 10,000 pixels" in answer.json()["detail"]


def test_a_sonar_recording_gets_ranges_and_leaves_no_file(client, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (spool := tmp_path / "spool").mkdir()
    model = sonar_model(tmp_path / "sonar.onnx")
    content = write_aris(Path("dive.aris"), [Shot(((6.0, 5.0, 0.5),))] * 3).read_bytes()
    expected = lines(cli("detect", "dive.aris", "--model", model, "--json").out)
    with serving(keelsight.load(model)) as sonar:
        monkeypatch.setattr(tempfile, "tempdir", str(spool))
        got = lines(send(sonar, "dive.aris", content).text)
        damaged = send(sonar, "dive.aris", content[:100])
    assert got == expected
    assert got[0]["detections"][0]["range_m"] == pytest.approx(6, abs=0.3)
    assert damaged.json()["detail"].startswith("dive.aris: ")
    wrong_model = send(client, "dive.aris", content)
    assert wrong_model.status_code == 422
    assert "sonar" in wrong_model.json()["detail"]
    eventually(lambda: not list(spool.glob("keelsight-*")))


def test_a_client_that_leaves_gives_up_its_place(detector, video):
    content = write_video(video, [moving_square(index) for index in range(400)]).read_bytes()
    with serving(detector, files_at_once=1) as client:
        with client.stream("POST", "/v1/detect/frames", files={"file": ("a.mp4", content)}) as slow:
            assert json.loads(next(slow.iter_lines()))["frame"] == 0
        eventually(lambda: send(client, "a.png", png()).status_code == 200)
