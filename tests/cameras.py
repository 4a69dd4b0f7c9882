"""Cameras on this computer's loopback: a real RTSP server, and an MJPEG one over HTTP."""

import itertools
import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest
import simplejpeg

from tests.helpers import blob_picture

RATE = 25


def moving_square(index, size=(128, 96)):
    left = 10 + abs(index % 120 - 60)
    return blob_picture([("red", (left, 30, left + 24, 54))], size)


@contextmanager
def _background(work):
    """Run ``work(stop)`` on a thread for the length of the block."""
    stop = threading.Event()
    thread = threading.Thread(target=work, args=[stop], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(5)


def _in_real_time(pictures, stop):
    start = time.monotonic()
    for index in itertools.count():
        if stop.wait(max(start + index / RATE - time.monotonic(), 0)):
            return
        yield index, pictures(index)


class RtspCamera:
    """mediamtx, with nothing on but RTSP over TCP on 127.0.0.1. Viewers need ``password``."""

    def __init__(self, folder, password="hunter2"):
        self._program = shutil.which("mediamtx")
        if self._program is None:
            pytest.skip("needs the mediamtx stream server on PATH (conda-forge has it)")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"rtsp://viewer:{password}@127.0.0.1:{self.port}/deck"
        self._settings = folder / "mediamtx.yml"
        others = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")
        settings = dict.fromkeys(others, False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "viewer", "pass": password, "permissions": [{"action": "read"}]},
            ],
            "paths": {"deck": {}},
        }
        self._settings.write_text(json.dumps(settings))

    @contextmanager
    def running(self, pictures=moving_square):
        """Serve ``pictures(index)`` as H.264 until the block ends, when the server is killed."""
        with subprocess.Popen(
            [self._program, self._settings], cwd=self._settings.parent, stdout=subprocess.PIPE
        ) as server:
            try:
                assert any(b"listener opened" in line for line in server.stdout)
                with _background(lambda stop: self._publish(pictures, stop)):
                    assert any(b"is publishing" in line for line in server.stdout)
                    yield
                    server.kill()
            finally:
                server.kill()

    def _publish(self, pictures, stop):
        url = f"rtsp://127.0.0.1:{self.port}/deck"
        options = {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(url, "w", "rtsp", options=options) as container:
            settings = {"preset": "ultrafast", "tune": "zerolatency", "g": "10"}
            stream = container.add_stream("libx264", RATE, settings)
            stream.codec_context.height, stream.codec_context.width = pictures(0).shape[:2]
            for index, pixels in _in_real_time(pictures, stop):
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts = index
                container.mux(stream.encode(frame))


@contextmanager
def http_server(answer):
    """Yield the URL of a server that calls ``answer(request, stop)`` for each GET."""
    stop = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                answer(self, stop)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/video"
        finally:
            stop.set()
            server.shutdown()


def mjpeg(pictures=moving_square):
    """An answer for ``http_server``. The line stays open, but silent, once a picture is None."""

    def answer(request, stop):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        for _, pixels in _in_real_time(pictures, stop):
            if pixels is not None:
                jpeg = simplejpeg.encode_jpeg(pixels, 95)
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                request.wfile.write(head.encode() + jpeg + b"\r\n")

    return answer


def whole_file(path):
    """An answer for ``http_server``."""

    def answer(request, _):
        request.send_response(200)
        request.send_header("Content-Length", path.stat().st_size)
        request.end_headers()
        request.wfile.write(path.read_bytes())

    return answer
