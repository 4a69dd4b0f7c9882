import base64
import logging
import time
from contextlib import closing
from itertools import islice, pairwise

import av
import pytest

from keelsight.core.errors import InputError, UsageError
from keelsight.media import connection, live
from keelsight.media.addresses import ffmpeg_url, is_live, public_name
from keelsight.media.live import Cameras, CameraStatus, LiveFrame
from tests.cameras import RATE, RtspCamera, http_server, mjpeg, moving_square, whole_file
from tests.helpers import write_video


def watching(*addresses, **settings):
    return closing(iter(Cameras(addresses, **settings)))


def next_of(kind, items):
    deadline = time.monotonic() + 20
    for item in items:
        assert time.monotonic() < deadline, f"no {kind.__name__} came; the last was {item}"
        if isinstance(item, kind):
            return item
    raise AssertionError("the camera ended")


def test_an_rtsp_camera_is_lost_and_found_again(tmp_path, caplog):
    caplog.set_level(logging.INFO, "keelsight")
    camera = RtspCamera(tmp_path, password="p@ss#1")
    with watching(camera.url) as items:
        with camera.running():
            before = next_of(LiveFrame, items)
        lost = next_of(CameraStatus, items)
        with camera.running():
            after = next_of(LiveFrame, items)
    assert (before.size, before.image[40, :, 0].max() > 200) == ((128, 96), True)
    assert (lost.state, "detections" in lost.record()) == ("offline", False)
    assert before.time < lost.time < after.time and before.index < after.index
    assert after.source == f"rtsp://***@127.0.0.1:{camera.port}/deck"
    assert "OFFLINE" in caplog.text and caplog.messages[-1].endswith("is online")


def test_a_refused_password_shows_nowhere_even_with_ffmpegs_log_on(tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    camera = RtspCamera(tmp_path)
    av.logging.set_level(av.logging.TRACE)
    try:
        with camera.running(), watching(camera.url.replace("hunter2", "hunter3")) as items:
            status = next(items)
    finally:
        av.logging.set_level(None)
    assert status.reason == "the user name or password was refused"
    shown = f"{status} {caplog.text} {capfd.readouterr()}"
    assert "hunter3" not in shown and base64.b64encode(b"viewer:hunter3").decode() not in shown


def test_a_slow_reader_gets_the_newest_frame_and_a_count_of_the_rest():
    frames = []
    with http_server(mjpeg()) as url, watching(url) as items:
        for frame in islice(items, 4):
            frames.append(frame)
            time.sleep(0.3)
    last = frames[-1]
    assert last.status.dropped == last.index - 3 > 10
    assert last.time - frames[1].time == pytest.approx(
        (last.index - frames[1].index) / RATE, abs=0.25
    )


def test_a_silent_line_is_offline(monkeypatch):
    monkeypatch.setattr(connection, "SILENCE_S", 0.7)
    answer = mjpeg(lambda index: moving_square(index) if index < 10 else None)
    with http_server(answer) as url, watching(url) as items:
        next_of(LiveFrame, items)
        assert next_of(CameraStatus, items).state == "offline"
        next_of(LiveFrame, items)


def test_pictures_that_fall_behind_are_withheld_and_the_line_is_renewed(monkeypatch):
    monkeypatch.setattr(connection, "SILENCE_S", 0.5)
    monkeypatch.setattr(live, "MOST_DELAY_S", 0.3)
    real_open = av.open
    card = "testsrc=size=160x120:rate=25,format=yuyv422,realtime=speed=0.25"
    monkeypatch.setattr(av, "open", lambda *_, **__: real_open(card, format="lavfi"))
    monkeypatch.setattr(connection, "_UNTIMED_CODECS", ())
    shown = []
    with watching("rtsp://127.0.0.1/card") as items:
        for item in islice(items, 20):
            if isinstance(item, LiveFrame):
                shown.append(item.index)
            elif "too late" in item.reason:
                break
        assert "too late" in item.reason
        assert max(shown) <= 3
        next_of(LiveFrame, items)


def test_tries_back_off_and_a_camera_never_seen_is_given_up(monkeypatch):
    monkeypatch.setattr(live, "FIRST_RETRY_S", 0.1)
    monkeypatch.setattr(live, "FIRST_PICTURE_S", 1.4)
    with http_server(lambda request, _: request.send_error(404)) as url:
        *statuses, error = Cameras([f"{url}?pwd=hunter2"], patient=False)
    gaps = [later.time - earlier.time for earlier, later in pairwise(statuses)]
    assert len(gaps) >= 2 and all(gap >= 0.099 * 2**n for n, gap in enumerate(gaps))
    assert isinstance(error, InputError) and error.__context__ is None
    assert str(error) == f"{url}?pwd=***: the server has no stream at that path"


def test_a_dead_camera_does_not_hold_up_a_live_one():
    with (
        http_server(lambda _, stop: stop.wait()) as dead,
        http_server(mjpeg()) as sound,
    ):
        items = iter(Cameras([dead, sound]))
        assert {frame.source for frame in islice(items, 10)} == {sound}


def test_a_url_of_a_file_is_read_once_and_whole(tmp_path):
    pictures = [moving_square(index) for index in range(30)]
    with http_server(whole_file(write_video(tmp_path / "a.mkv", pictures))) as url:
        frames = list(Cameras([url]))
    assert [(frame.index, frame.time) for frame in frames] == [(n, n / 10) for n in range(30)]


def test_a_camera_number_opens_that_device(monkeypatch):
    opened, real_open = [], av.open

    def test_card(name, format, **_):
        opened.append((name, format))
        return real_open("testsrc=size=160x120,format=yuyv422,realtime", format="lavfi")

    monkeypatch.setattr(av, "open", test_card)
    monkeypatch.setattr(connection.sys, "platform", "linux")
    with watching("2") as items:
        frame = next(items)
    assert opened == [("/dev/video2", "v4l2")]
    assert (frame.source, frame.size, frame.status.state) == ("camera 2", (160, 120), "online")


def test_a_number_that_names_a_folder_is_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1").mkdir()
    names = ["0", "1", "RTSP://a/b", r"C:\a.mp4", "C://a.mp4", "20240101"]
    assert [name for name in names if is_live(name)] == ["0", "RTSP://a/b"]


def test_a_mistyped_scheme_is_refused_without_its_password():
    with pytest.raises(UsageError, match=r"^rtps://\*\*\*@cam/1: a stream's URL begins with rtsp"):
        Cameras(["rtps://admin:hunter2@cam/1"])


@pytest.mark.parametrize(
    ("address", "shown", "opened"),
    [
        ("rtsp://cam:554/live?channel=2", "rtsp://cam:554/live?channel=2", None),
        ("rtsp://u:a%40b@cam/1", "rtsp://***@cam/1", None),
        ("RTSP://u:a@b/c#d?5%@cam/1", "rtsp://***@cam/1", "rtsp://u:a%40b%2Fc%23d%3F5%25@cam/1"),
        ("rtsp:/u:secret@[::1]:554/1", "rtsp://***@[::1]:554/1", "rtsp://u:secret@[::1]:554/1"),
        ("http://cam/v?user=u&Password=a&b", "http://cam/v?user=u&Password=***", None),
        ("http://cam:81/v?loginpas=a@b", "http://***", None),
        ("http://u:p@cam/v?token=a@b", "http://***", None),
        (
            "rtsp://cam/user=u_password=a_channel=1",
            "rtsp://cam/user=u_password=***_channel=1",
            None,
        ),
    ],
)
def test_addresses(address, shown, opened):
    assert (public_name(address), ffmpeg_url(address)) == (shown, opened or address)
