"""Time ``keelsight serve``: pictures posted to it, and four 720p cameras at 25 frames a second.

    python benchmarks/serving.py VIDEO [--model M] [--size N] [--seconds 15] [--memory 50000]

VIDEO supplies the pictures. The load and the RTSP server (mediamtx, on PATH) run on this computer,
and take their share of its cores. ``--memory FRAMES`` measures memory over that many instead.
"""

import argparse
import itertools
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import av
import numpy as np
import psutil
import simplejpeg

import keelsight
from keelsight.media.video import read_video

CAMERAS, RATE, SIZE = 4, 25, (1280, 720)
# Only the first frame of the loop is a key frame, so a result's number tells which one was sent.
# A delay longer than the loop, 2 s, is therefore read as a shorter one.
LOOP = 50
SCENE = """
picture: [1280, 720]
plane:
  - {{pixel: [284, 564], metres: [0, 0]}}
  - {{pixel: [996, 564], metres: [10, 0]}}
  - {{pixel: [779, 258], metres: [10, 20]}}
  - {{pixel: [501, 258], metres: [0, 20]}}
camera: {{field_of_view_deg: 70}}
zones:
  lane: [[0, 720], [640, 720], [640, 200], [0, 200]]
rules:
  - {{class: {classes}, enters: lane}}
  - {{class: {classes}, within_m: 5, of: {classes}}}
"""


@contextmanager
def running(*command: object, **options: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def server(options: list[object]) -> Iterator[tuple[int, psutil.Process]]:
    with running(sys.executable, "-m", "keelsight", "serve", "--port", 0, *options) as process:
        yield urlsplit(process.stdout.readline().strip()).port, psutil.Process(process.pid)


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def spread(seconds: list[float]) -> str:
    median, high, worst = np.percentile(seconds, [50, 99, 100]) * 1000
    return f"median {median:.1f} ms, 99th percentile {high:.1f} ms, worst {worst:.1f} ms"


def post(line: HTTPConnection, picture: bytes) -> list[dict]:
    head = b'--cut\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=cut"}
    line.request("POST", "/v1/detect", head + picture + b"\r\n--cut--\r\n", headers)
    return json.load(line.getresponse())["detections"]


def time_requests(options: list[object], pictures: list[np.ndarray], seconds: float) -> None:
    jpegs = [simplejpeg.encode_jpeg(pixels, 90, colorsubsampling="420") for pixels in pictures]

    def client(end: float) -> list[float]:
        waits = []
        with closing(HTTPConnection("127.0.0.1", port)) as line:
            while (began := time.monotonic()) < end:
                post(line, jpegs[len(waits) % len(jpegs)])
                waits.append(time.monotonic() - began)
        return waits

    print(f"POST /v1/detect, 720p JPEGs of {np.mean(list(map(len, jpegs))) / 1000:.0f} kB")
    with server(options) as (port, process), ThreadPoolExecutor(8) as pool:
        client(time.monotonic() + 1)
        for clients, length in ((1, seconds / 3), (8, 2 * seconds / 3)):
            began, cpu = time.monotonic(), cpu_seconds(process)
            waits = list(itertools.chain(*pool.map(client, [began + length] * clients)))
            rate = len(waits) / (time.monotonic() - began)
            cost = (cpu_seconds(process) - cpu) / len(waits) * 1000
            print(
                f"  {clients} at once: {rate:.0f} a second, {cost:.1f} ms of CPU; {spread(waits)}"
            )


def encode(pictures: list[np.ndarray], path: Path) -> None:
    """As a camera would, and beforehand, since a camera's encoder costs this computer nothing."""
    settings = {"preset": "veryfast", "tune": "zerolatency", "x264-params": "scenecut=0"}
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, settings, bit_rate=3_000_000)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        for pixels in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def send_at_once(port: int) -> None:
    """FFmpeg's publisher leaves Nagle's algorithm on, which holds one frame in twenty back."""
    for line in psutil.Process().net_connections("tcp"):
        if line.raddr and line.raddr.port == port:
            with socket.fromfd(line.fd, line.family, line.type) as copy:
                copy.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


@contextmanager
def rtsp_camera(clip: Path, rate: float) -> Iterator[tuple[str, list[float]]]:
    """Yield the URL, and when each frame of the loop was last sent."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    unused = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")
    settings = {"rtspAddress": address, "rtspTransports": ["tcp"], "paths": {"deck": {}}}
    (file := clip.with_name("mediamtx.yml")).write_text(
        json.dumps(settings | dict.fromkeys(unused, False) | {"writeQueueSize": 8192})
    )
    url, sent, stop = f"rtsp://{address}/deck", [0.0] * LOOP, threading.Event()

    def publish() -> None:
        over_tcp = {"rtsp_transport": "tcp"}
        with av.open(clip) as source, av.open(url, "w", "rtsp", options=over_tcp) as out:
            stream, start = out.add_stream_from_template(source.streams[0]), time.monotonic()
            contents = [bytes(packet) for packet in source.demux() if packet.size]
            for index, content in enumerate(itertools.cycle(contents)):
                if stop.wait(max(start + index / rate - time.monotonic(), 0)):
                    return
                packet = av.Packet(content)
                packet.stream, packet.time_base = stream, source.streams[0].time_base
                packet.pts = packet.dts = round(index / rate / packet.time_base)
                packet.is_keyframe = index % LOOP == 0
                sent[index % LOOP] = time.monotonic()
                out.mux(packet)

    with running("mediamtx", file, cwd=file.parent) as relay:
        assert any(b"listener opened" in line for line in relay.stdout)
        (publisher := threading.Thread(target=publish)).start()
        try:
            assert any(b"is publishing" in line for line in relay.stdout)
            send_at_once(int(address.rpartition(":")[2]))
            yield url, sent
        finally:
            stop.set()
            publisher.join()


def results(port: int, camera: int) -> Iterator[dict]:
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as line:
        line.request("GET", f"/v1/cameras/{camera}/results")
        for text in line.getresponse():
            if text.startswith(b"data: ") and "frame" in (result := json.loads(text[6:])):
                yield result


def time_cameras(port: int, process: psutil.Process, sent: list[float], seconds: float) -> None:
    def follow(camera: int) -> list[tuple[int, float, int, float]]:
        rows = []
        for result in results(port, camera):
            if (now := time.monotonic()) > start + seconds:
                break
            if now > start:
                delay = now - sent[result["frame"] % LOOP]
                since_decoded = time.time() - datetime.fromisoformat(result["utc"]).timestamp()
                rows.append((result["frame"], delay, len(result["detections"]), since_decoded))
        return rows

    start = time.monotonic() + 6  # to connect, and to catch up with what came meanwhile
    with ThreadPoolExecutor(CAMERAS) as pool:
        following = pool.map(follow, range(1, CAMERAS + 1))
        time.sleep(start - time.monotonic())
        cpu = cpu_seconds(process)
        cameras = [np.array(rows) for rows in following]
    rows = np.concatenate(cameras)
    dropped = sum(np.ptp(each[:, 0]) + 1 for each in cameras) - len(rows)
    print(f"{CAMERAS} RTSP cameras, 720p H.264 at {RATE} frames a second, with tracks and rules")
    print(f"  results a second: {', '.join(f'{len(each) / seconds:.1f}' for each in cameras)}")
    print(f"  {dropped:.0f} frames dropped; {rows[:, 2].mean():.1f} objects in a frame")
    print(f"  from a frame's decoding to its result's receipt: {spread(rows[:, 3])}")
    # This one includes 40 ms of waiting: FFmpeg ends a frame only when the next one begins.
    print(f"  from its sending: {spread(rows[:, 1])}")
    print(f"  the server used {(cpu_seconds(process) - cpu) / seconds:.2f} cores")


def watch_memory(port: int, process: psutil.Process, frames: int) -> None:
    """With a listener on each camera, and a look at its picture now and then, as the page takes."""
    counter = itertools.count(1)

    def follow(camera: int) -> None:
        for _ in results(port, camera):
            if (count := next(counter)) > frames:
                return
            if count % 25 == 0:
                with closing(HTTPConnection("127.0.0.1", port)) as line:
                    line.request("GET", f"/v1/cameras/{camera}?picture=640")
                    line.getresponse().read()
            if count % (frames // 20) == 0:
                print(f"{count:>7,} frames: {process.memory_info().rss / 1e6:.1f} MB", flush=True)

    with ThreadPoolExecutor(CAMERAS) as pool:
        list(pool.map(follow, range(1, CAMERAS + 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", type=Path)
    parser.add_argument("--model", default="ships")
    parser.add_argument("--size", type=int)
    parser.add_argument("--conf", type=float)
    parser.add_argument("--seconds", type=float, default=15, help="for each of the two timings")
    parser.add_argument("--memory", type=int, metavar="FRAMES")
    parser.add_argument("--width", type=int, default=SIZE[0], help="of the frames, for --memory")
    parser.add_argument("--rate", type=float, default=RATE, help="of each camera, for --memory")
    given = parser.parse_args()
    options: list[object] = ["--model", given.model]
    options += [f"--{name}={vars(given)[name]}" for name in ("size", "conf") if vars(given)[name]]
    size, rate = (
        ((given.width, given.width * 9 // 16), given.rate) if given.memory else (SIZE, RATE)
    )
    frames = [frame.scaled(*size) for frame in itertools.islice(read_video(given.video), LOOP)]
    pictures = [np.ascontiguousarray(frames[index % len(frames)]) for index in range(LOOP)]

    if not given.memory:
        time_requests(options, pictures, given.seconds)
    with tempfile.TemporaryDirectory() as folder:
        clip, scene = Path(folder, "clip.mp4"), Path(folder, "scene.yaml")
        encode(pictures, clip)
        scene.write_text(SCENE.format(classes=json.dumps(keelsight.load(given.model).info.classes)))
        with (
            rtsp_camera(clip, rate) as (url, sent),
            server(options + ["--camera", url, "--scene", scene] * CAMERAS) as (port, process),
        ):
            if given.memory:
                watch_memory(port, process, given.memory)
            else:
                time_cameras(port, process, sent, given.seconds)


if __name__ == "__main__":
    main()
