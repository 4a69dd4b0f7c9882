import json
import signal
import subprocess
import sys
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

from keelsight.jobs.detect import Result
from keelsight.jobs.watch import Watch
from keelsight.media import live
from keelsight.media.frame import ArrayFrame
from keelsight.media.live import Cameras, CameraStatus
from keelsight.media.video import read_video
from keelsight.runtime.detector import load
from keelsight.scene.scene_file import parse_scene
from tests.cameras import RtspCamera, http_server, mjpeg, moving_square, whole_file
from tests.helpers import blob_model, blob_picture, write_video

CLASSES = ("person", "vehicle")
# Drawn on a picture twice the size of the frames, which have four pixels to the metre.
SCENE = """
picture: [256, 192]
plane:
  - {pixel: [0, 0], metres: [0, 0]}
  - {pixel: [240, 0], metres: [30, 0]}
  - {pixel: [240, 160], metres: [30, 20]}
  - {pixel: [0, 160], metres: [0, 20]}
zones:
  lane: [[60, 60], [140, 60], [140, 150], [60, 150]]
rules:
  - {name: in the lane, class: person, enters: lane}
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return blob_model(tmp_path_factory.mktemp("model") / "model.onnx", CLASSES)


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "deck.yaml").write_text(SCENE)
    return tmp_path / "deck.yaml"


def walker(index):
    return blob_picture(
        [("red", (2 * index, 30, 2 * index + 12, 50)), ("green", (96, 70, 120, 86))]
    )


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "deck.mp4", [walker(index) for index in range(55)])


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_video_with_a_scene(cli, model, video, scene):
    run = cli("detect", video, "--model", model, "--scene", scene, "--json")
    frames = lines(run.out)
    people = [row for frame in frames for row in frame["detections"] if row["class"] == "person"]
    assert (run.status, len(people), len({row["track"] for row in people})) == (0, 55, 1)
    assert [people[30][name] for name in ("x_m", "y_m", "speed_mps")] == pytest.approx(
        [16.5, 12.5, 5], abs=0.2
    )
    events = [event for frame in frames for event in frame["events"]]
    assert [(event["state"], event["time"]) for event in events] == [
        ("begin", pytest.approx(1.55, abs=0.16)),
        ("end", pytest.approx(4.35, abs=0.16)),
    ]
    assert [frames[index]["active"] for index in (0, 25, 54)] == [[], [1], []]


def test_a_person_reads_events_and_gets_drawings_and_tracks(cli, model, video, scene, tmp_path):
    run = cli("detect", video, "--model", model, "--scene", scene, "--out", tmp_path / "out")
    assert "in the lane begins: person #" in run.out and "1 event, 0 still open" in run.out
    rows = np.loadtxt(tmp_path / "out" / "deck.mot.txt", delimiter=",")
    assert rows.shape == (110, 10) and set(rows[:, 1]) == {1, 2}
    first = rows[rows[:, 0] == 1]
    assert first[first[:, 2].argmax(), 2:6] == pytest.approx([96, 70, 24, 16], abs=1)
    edges = [frame.image[75, 64] for frame in read_video(tmp_path / "out" / "deck.mp4")]
    assert edges[0][1] > 150 and edges[25][1] < 100  # the zone's outline turns from white to red


def test_each_video_and_each_folder_is_a_sequence(cli, model, video, tmp_path):
    for index in range(1, 12):
        blob_picture(
            [("red", (4 * index, 8, 4 * index + 20, 28))], path=tmp_path / f"a/{index}.png"
        )
    sources = [video, tmp_path / "a", "--out", tmp_path / "out"]
    frames = lines(cli("detect", *sources, "--model", model, "--track", "--json").out)
    assert [[row["track"] for row in frame["detections"]] for frame in frames[55:]] == [[1]] * 11
    assert "events" not in frames[0]
    rows = np.loadtxt(tmp_path / "out" / "1.mot.txt", delimiter=",")
    assert rows[:, 0].tolist() == list(range(1, 12))


def test_a_scene_that_does_not_fit_is_refused(cli, model, video, scene):
    scene.write_text(SCENE.replace("256, 192", "320, 180"))
    run = cli("detect", video, "--model", model, "--scene", scene)
    assert run.status == 1 and "128x96 picture is not the shape of the 320x180" in run.err
    with http_server(mjpeg()) as url:
        run = cli("detect", url, f"{url}2", "--model", model, "--scene", scene)
    assert run.status == 2 and "a scene describes one camera" in run.err


def test_replacing_the_scene_ends_its_events_and_keeps_the_tracks(model):
    watch = Watch(load(model), parse_scene(SCENE, CLASSES))
    (begin,) = watch.see(ArrayFrame(walker(20))).events
    watch.scene = parse_scene(SCENE.replace("in the lane", "new rule"), CLASSES)
    events = watch.see(ArrayFrame(walker(20))).events
    assert [(e.id, e.state, e.track) for e in events] == [
        (1, "end", begin.track),
        (2, "begin", begin.track),
    ]


def test_a_camera_gone_dark_is_no_empty_scene_and_no_all_clear(model):
    watch, dark = Watch(load(model), parse_scene(SCENE, CLASSES)), []

    def pictures(_):
        return walker(20) * np.uint8(not dark)

    with http_server(mjpeg(pictures)) as url, closing(watch.follow(Cameras([url]))) as results:
        dark.append(next(result for result in results if result.events))
        *_, last = islice((result for result in results if result.fault), 40)
    record = last.record()
    assert (record["camera"]["state"], record["camera"]["reason"]) == ("degraded", "dark")
    assert "detections" not in record and record["active"] == [1]
    assert last.drawn()[48, -1].tolist() == [255, 170, 0]


def test_tracks_do_not_outlive_a_long_outage(model):
    watch, ids = Watch(load(model)), []
    for time in (0.0, 1.0, 60.0):
        frame = ArrayFrame(moving_square(0), time=time)
        status = CameraStatus("camera", "online", None, 0, time, 0)
        watch.step(result := Result(frame, watch.detector(frame), status=status))
        ids += result.found.extras["track"].tolist()
    assert ids == [1, 1, 2]


def test_a_camera_that_never_answers_fails_the_command(cli, model, monkeypatch):
    monkeypatch.setattr(live, "FIRST_PICTURE_S", 1.2)
    with http_server(lambda request, _: request.send_error(401)) as url:
        run = cli("detect", url.replace("//", "//admin:hunter2@"), "--model", model)
    assert run.status == 1 and "OFFLINE: the user name or password was refused" in run.err
    assert "offline" in run.out and "nothing" not in run.out
    assert "hunter2" not in run.out + run.err


def test_a_person_is_not_told_that_a_dark_camera_found_nothing(cli, model, tmp_path):
    video = write_video(tmp_path / "night.mkv", [np.zeros((96, 128, 3), np.uint8)] * 5)
    with http_server(whole_file(video)) as url:
        run = cli("detect", url, "--model", model)
    assert "DEGRADED: dark" in run.err and "nothing" not in run.out
    assert run.out.split()[-5:] == ["degraded", "0", "5", "0", "0"]


def test_a_url_without_its_scheme_keeps_its_password(cli, model):
    run = cli("detect", "admin:hunter2@127.0.0.1/deck", "--model", model)
    assert run.status == 1 and "***@127.0.0.1/deck: no such file" in run.err


def test_the_command_on_a_real_stream_server(model, tmp_path):
    camera = RtspCamera(tmp_path)
    command = [sys.executable, "-c", "from keelsight.cli.main import main; main()", "detect"]
    command += [camera.url, "--model", model, "--track", "--json", "--out", tmp_path / "out"]
    seen = []

    def read_until(state, count=1):
        while [line["camera"]["state"] for line in seen[-count:]] != [state] * count:
            seen.append(json.loads(process.stdout.readline()))

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            with camera.running():
                read_until("online", 10)
            read_until("offline")
            with camera.running():
                read_until("online", 3)
                process.send_signal(signal.SIGINT)
                _, errors = process.communicate(timeout=20)
        finally:
            process.kill()
    assert all(("detections" in line) == (line["camera"]["state"] == "online") for line in seen)
    assert seen[-1]["detections"][0]["track"] >= 1
    saved = sorted((tmp_path / "out").iterdir())
    assert [path.suffix for path in saved] == [".txt", ".mp4"]
    assert len(list(read_video(saved[1]))) >= 13
    assert "hunter2" not in f"{seen} {errors} {saved}" and b"Traceback" not in errors
