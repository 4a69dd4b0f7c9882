import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from keelsight.media.video import read_video
from tests.helpers import blob_model, blob_picture, write_video

RED = {"class": "red", "score": 0.9, "box": [16, 16, 48, 48]}
COMMAND = [sys.executable, "-c", "from keelsight.cli.main import main; main()", "detect"]


@pytest.fixture
def detect(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blob_model(tmp_path / "m.onnx")
    return lambda *arguments: cli("detect", *arguments, "--model", "m.onnx")


@pytest.fixture
def running(tmp_path):
    """``detect`` as a process, stalled part of the way through a video by its unread output."""
    write_video(tmp_path / "long.mp4", [blob_picture()] * 1500)
    blob_model(tmp_path / "m.onnx")
    arguments = ["long.mp4", "--model", "m.onnx", "--json", "--out", "out"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, text=True, **pipes) as process:
        yield process
        process.kill()


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def files(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def test_json_has_a_line_for_each_frame_in_input_order(detect, tmp_path):
    blob_picture(path=tmp_path / "z.png")
    write_video(tmp_path / "a.mp4", [blob_picture([])] * 2)
    result = detect("z.png", "a.mp4", "--json")
    size = {"width": 128, "height": 96}
    assert (result.status, result.err) == (0, "")
    assert lines(result.out) == [
        {"source": "z.png", "frame": 0, "time": None, **size, "detections": [RED]},
        {"source": "a.mp4", "frame": 0, "time": 0, **size, "detections": []},
        {"source": "a.mp4", "frame": 1, "time": 0.1, **size, "detections": []},
    ]


def test_a_person_gets_objects_for_one_picture_and_counts_for_many(detect, tmp_path):
    for index in range(40):
        blob_picture(path=tmp_path / "in" / f"[red]\x1b{index}.png")
    many = detect("in").out
    assert "[red]\\x1b0.png" in many and "40 frames, 40 detections" in many
    assert len(many.splitlines()) < 25
    one = detect(tmp_path / "in" / "[red]\x1b0.png").out
    assert one.splitlines()[-1].split() == ["red", "0.90", "16", "16", "48", "48"]


def test_bad_inputs_get_a_line_each_and_the_rest_go_on(detect, tmp_path):
    for name in "abd":
        blob_picture(path=tmp_path / "in" / f"{name}.jpg")
    cut = tmp_path / "in" / "b.jpg"
    cut.write_bytes(cut.read_bytes()[:-200])
    (tmp_path / "in" / "c.jpg").write_text("<html>")
    (tmp_path / "empty").mkdir()
    result = detect("gone.jpg", "in", "empty", "--json")
    assert result.status == 1
    assert [line["source"] for line in lines(result.out)] == ["in/a.jpg", "in/d.jpg"]
    named = [line.split(": ")[1] for line in result.err.splitlines()]
    assert named == ["gone.jpg", "in/b.jpg", "in/c.jpg", "empty"]


@pytest.mark.parametrize("wrong", [("--conf", "25"), ("--size", "1"), ("--out", "m.onnx")])
def test_a_wrong_call_exits_with_2(detect, wrong):
    result = detect("a.jpg", *wrong)
    assert (result.status, len(result.err.splitlines())) == (2, 1)


def test_a_drawn_picture_is_upright_and_holds_no_position_or_path(detect, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (54.0, 10.0, 0.0)
    Image.fromarray(blob_picture()).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert detect(tmp_path / "a.jpg", "--out", "out").status == 0
    with Image.open(tmp_path / "out" / "a.jpg") as drawn:
        assert drawn.size == (96, 128) and not drawn.getexif()
        changed = np.abs(np.asarray(drawn).astype(int) - np.rot90(blob_picture(), -1)).max(2) > 100
    assert changed[46:50, 50:78].any(0).all() and not changed[60:].any()
    assert tmp_path.name.encode() not in (tmp_path / "out" / "a.jpg").read_bytes()


def test_a_drawn_video_keeps_every_frame_its_time_and_its_colours(detect, tmp_path):
    picture = blob_picture([("green", (16, 16, 80, 80))], (127, 95))
    times = [0, 0.1, 0.5, 0.6]

    def allow_odd_sides(stream):
        stream.codec_context.pix_fmt = "yuv444p"

    write_video(tmp_path / "a.mkv", [picture] * 4, times=times, prepare=allow_odd_sides)
    assert detect("a.mkv", "--out", "out").status == 0
    frames = list(read_video(tmp_path / "out" / "a.mp4"))
    assert [frame.time for frame in frames] == times
    np.testing.assert_allclose(frames[-1].image[50, 50], picture[50, 50], atol=8)


def test_inputs_with_one_name_each_keep_their_result_on_every_run(detect, tmp_path):
    for name in ("in/port/a.jpg", "in/port/a.bmp", "in/starboard/a.jpg"):
        blob_picture(path=tmp_path / name)
    write_video(tmp_path / "in" / "a.mp4", [blob_picture()])
    for _ in range(2):
        assert detect(".", "--out", "out").status == 0
        assert files(tmp_path / "out") == ["a.mp4", "port/a-2.jpg", "port/a.jpg", "starboard/a.jpg"]


@pytest.mark.parametrize("out", ["in", "link", "other"])
def test_out_replaces_no_input_and_no_other_file(detect, tmp_path, out):
    for folder in ("in", "other"):
        blob_picture(path=tmp_path / folder / "a.png")
        write_video(tmp_path / folder / "b.mp4", [blob_picture()])
    (tmp_path / "link").symlink_to("in")
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    assert detect("in", "--out", out).status == 0
    assert files(tmp_path / out) == ["a-2.png", "a.png", "b-2.mp4", "b.mp4"]
    assert all(path.read_bytes() == content for path, content in before.items())


def test_tiles_can_be_asked_for(detect, tmp_path):
    blob_picture([("red", (400, 402, 406, 408))], (1024, 512), tmp_path / "a.png")
    found = [lines(detect("a.png", "--json", *flag).out)[0] for flag in ([], ["--tiles"])]
    assert [len(line["detections"]) for line in found] == [0, 1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_whole_lines_and_a_playable_video(running, tmp_path, number):
    first = running.stdout.readline()
    running.send_signal(number)
    printed = lines(first + running.stdout.read())
    assert running.wait() == 130 and "Traceback" not in running.stderr.read()
    assert len(list(read_video(tmp_path / "out" / "long.mp4"))) == len(printed) < 1500


def test_a_closed_pipe_ends_it_quietly(running):
    running.stdout.readline()
    running.stdout.close()
    assert running.wait() == 141
    assert all(line.startswith("Drawn") for line in running.stderr)


def test_demo_finds_boats_and_says_where_the_result_is(cli, tmp_path):
    result = cli("demo", "--out", tmp_path)
    drawn = tmp_path / "result" / "generated-scene.jpg"
    assert result.status == 0 and "sailboat" in result.out and str(drawn) in result.out
    assert drawn.is_file()
