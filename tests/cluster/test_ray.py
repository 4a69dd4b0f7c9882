"""The command on a real Ray, whose every process is watched for addresses beyond loopback."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.cluster.archives import SCENE, crossing, lines, stamps, stored, write_archive
from tests.helpers import blob_model, write_video

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray's clusters need Linux")


@pytest.fixture(scope="module")
def ray():
    # Ray's sockets need a shorter path than pytest gives.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        environment = os.environ | {"HOME": home, "RAY_TMPDIR": home}
        environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        watch = [
            "strace",
            "-fqqA",
            "--seccomp-bpf",
            "-e",
            "trace=bind,connect",
            "-e",
            "signal=none",
        ]
        watch = [*watch, "-o", f"{home}/calls"] if shutil.which("strace") else []

        def python(*arguments, **options):
            command = [*watch, sys.executable, *map(str, arguments)]
            return subprocess.Popen(
                command, env=environment, stdout=subprocess.PIPE, text=True, **options
            )

        script = Path(__file__).with_name("local_ray.py")
        with python(script, stdin=subprocess.PIPE, cwd=home) as cluster:
            address = cluster.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")

            def detect(*arguments):
                command = "-m", "keelsight", "detect", *arguments, "--cluster", address
                return python(*command, stderr=subprocess.PIPE)

            owner = psutil.Process(cluster.pid)
            yield SimpleNamespace(detect=detect, owner=owner, calls=Path(home, "calls"))
            started = owner.children(recursive=True)
            cluster.stdin.close()
            for left in psutil.wait_procs(started, timeout=15)[1]:
                left.kill()


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blob_model(Path("m.onnx"), size=64)


def finish(process):
    try:
        out, err = process.communicate(timeout=150)
    finally:
        process.kill()
    return SimpleNamespace(status=process.returncode, out=out, err=err)


def test_the_workers_give_what_one_process_does_and_name_a_bad_input(ray, cli):
    write_archive(Path("in"))
    Path("in/port/3.png").write_text("no picture")
    Path("scene.yaml").write_text(SCENE)
    flags = "in", "--model", "m.onnx", "--scene", "scene.yaml"
    alone = cli("detect", *flags, "--json")

    result = finish(ray.detect(*flags, "--out", "out"))
    assert (result.status, result.err) == (1, alone.err)
    assert "in/port/3.png" in result.err
    assert result.out.startswith("14 files in 4 parts, 0 finished before, 1 error")
    assert stored(Path("out")) == lines(alone.out)


def test_a_killed_worker_loses_and_repeats_nothing_and_a_rerun_does_nothing(ray, cli):
    write_video(Path("a.mp4"), crossing(400))
    shutil.copy("a.mp4", "b.mp4")
    flags, out = ("a.mp4", "b.mp4", "--model", "m.onnx", "--track", "--json"), Path("out")
    expected = lines(cli("detect", *flags).out)

    process = ray.detect(*flags, "--out", out)
    worker, draft = _worker_in_mid_part(ray.owner, out, process)
    Path("m.onnx").rename("away.onnx")  # the next worker must get the model as bytes
    worker.kill()
    worker.wait(30)
    assert 0 < len(draft.read_text().splitlines()) < 400
    result = finish(process)
    assert result.status == 0, result.err
    assert result.out.startswith("2 files in 2 parts, 0 finished before, 0 errors")
    assert stored(out) == expected
    assert not draft.parent.exists()

    Path("away.onnx").rename("m.onnx")
    before = stamps(out)
    assert "2 parts, 2 finished before" in finish(ray.detect(*flags, "--out", out)).out
    assert stamps(out) == before


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_nothing_was_bound_or_sent_beyond_loopback(ray):
    calls = [line for line in ray.calls.read_text().splitlines() if "AF_INET" in line]
    assert any("bind(" in call for call in calls)
    loopback = re.compile(r'"(127\.0\.0\.1|::ffff:127\.0\.0\.1|::1)"')
    assert [call for call in calls if not loopback.search(call) or "htons(53)" in call] == []


def _worker_in_mid_part(owner, out, process):
    deadline = time.monotonic() + 150
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)
        with suppress(FileNotFoundError):
            drafts = [path for path in out.absolute().glob(".*/.*partial") if path.stat().st_size]
            for worker in owner.children(recursive=True) if drafts else ():
                with suppress(psutil.Error):
                    for file in worker.open_files():
                        if Path(file.path) in drafts:
                            return worker, Path(file.path)
    pytest.fail(f"no worker was seen at work: {finish(process).err}")
