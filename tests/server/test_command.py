import signal
import socket
import subprocess
import sys
from contextlib import closing

import httpx
import psutil
import pytest

from tests.cameras import http_server, mjpeg
from tests.server.serving import SCENE, Deck, messages, png

CAMERA = "rtsp://viewer:hunter2@127.0.0.1/deck"


def test_it_listens_on_loopback_and_stops_cleanly_with_a_stream_open(model, tmp_path):
    (scene := tmp_path / "deck.yaml").write_text(SCENE)
    with http_server(mjpeg(Deck(inside=True))) as url:
        url = url.replace("//", "//viewer:hunter2@")
        command = [sys.executable, "-m", "keelsight", "serve", "--model", model, "--port", "0"]
        command += ["--camera", url, "--scene", "-", "--camera", url, "--scene", scene]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as server:
            try:
                base = server.stdout.readline().strip()
                client = httpx.Client(base_url=base, timeout=30, trust_env=False)
                assert client.post("/v1/detect", files={"image": png()}).json()["detections"]
                lines = psutil.Process(server.pid).net_connections()
                assert {line.laddr.ip for line in lines if line.status == "LISTEN"} == {"127.0.0.1"}
                with closing(client), client.stream("GET", "/v1/events") as stream:
                    events = messages(stream)
                    assert next(each for each in events if each["type"] == "rule")["camera"] == 2
                    server.send_signal(signal.SIGINT)
                    list(events)  # a stream that was cut, and not ended, would raise
                _, err = server.communicate(timeout=20)
            finally:
                server.kill()
    assert server.returncode == 0
    assert "Traceback" not in err
    assert "hunter2" not in err


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        ([CAMERA], "put --camera before"),
        (["--camera", "viewer:hunter2@127.0.0.1/deck"], "takes a stream's URL"),
        (["--camera", CAMERA, "--scene", CAMERA], "takes a file"),
        (["--camera", CAMERA, "--camera", CAMERA, "--scene", "a.yaml"], "one --scene for each"),
        (["--scene", "a.yaml"], "one --scene for each"),
    ],
)
def test_a_wrong_call_gets_one_line_and_no_password(cli, model, arguments, advice):
    ran = cli("serve", "--model", model, *arguments)
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert advice in ran.err
    assert "hunter2" not in ran.err


def test_a_port_in_use_is_named(cli, model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = cli("serve", "--model", model, "--port", taken.getsockname()[1])
    assert ran.status == 2
    assert "already in use" in ran.err


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "keelsight.server.running")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "keelsight[serve]" in cli("serve").err
