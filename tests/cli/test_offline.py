"""Telemetry is sent from native code and child processes, so these watch the system calls."""

import shutil
import socket
import subprocess
import sys

import pytest

from keelsight.runtime.engines import installed_engines
from tests.helpers import blob_model, blob_picture, write_video

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")

DETECT = """
import sys
from keelsight.cli.main import main
for engine in sys.argv[1:]:
    try:
        main(["detect", "in", "--model", "m.onnx", "--out", "out", "--engine", engine])
    except SystemExit:
        pass
print("heavy:", [name for name in ("torch", "onnx", "openvino_telemetry") if name in sys.modules])
"""


def traced(folder, *arguments):
    """Run Python with no opt-out in its environment and every new socket refused."""
    (folder / "home").mkdir()
    watch = ["-f", "--seccomp-bpf", "-e", "trace=socket", "-e", "inject=socket:error=EACCES"]
    process = subprocess.run(
        [shutil.which("strace"), *watch, "-o", "calls", sys.executable, *arguments],
        cwd=folder,
        env={"HOME": str(folder / "home"), "KEELSIGHT_CACHE": str(folder / "cache")},
        capture_output=True,
        text=True,
        timeout=120,
    )
    return process, (folder / "calls").read_text()


def test_the_watch_sees_a_socket(tmp_path):
    _, calls = traced(tmp_path, "-c", "import socket; socket.socket()")
    assert "AF_INET" in calls


def test_detection_opens_no_connection_and_leaves_nothing_at_home(tmp_path):
    blob_model(tmp_path / "m.onnx")
    blob_picture(path=tmp_path / "in" / "a.jpg")
    write_video(tmp_path / "in" / "b.mp4", [blob_picture()] * 3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = f"http://127.0.0.1:{server.getsockname()[1]}/part.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{link}\n#EXT-X-ENDLIST\n"
        (tmp_path / "in" / "playlist.mp4").write_text(playlist)
        process, calls = traced(tmp_path, "-c", DETECT, *installed_engines())
    assert process.stdout.count("4 frames, 4 detections") == len(installed_engines())
    assert "heavy: []" in process.stdout
    assert "AF_INET" not in calls
    assert not list((tmp_path / "home").iterdir())
