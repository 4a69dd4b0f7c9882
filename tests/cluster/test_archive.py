"""What is done, skipped and refused. The parts run in this process, so these need no cluster."""

import json
import os
import shutil
import socket
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from filelock import FileLock

from keelsight.jobs import archive, cluster, parts
from keelsight.jobs.archive import run_part
from keelsight.jobs.parquet import SCHEMA
from keelsight.runtime.model_file import read_model
from keelsight.scene.events import Event
from tests.cluster.archives import SCENE, crossing, lines, stamps, stored, write_archive
from tests.helpers import blob_model, blob_picture, write_video
from tests.recordings import Shot, Target, sonar_model, write_aris, write_uatd

CLUSTER = "--cluster", "127.0.0.1:6379", "--out", "out"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blob_model(Path("m.onnx"), size=64)


@pytest.fixture
def detect(cli, monkeypatch):
    """Runs the command, and holds what it leaves against what one process prints."""

    def here(_, job, wanted, *places):
        detector = job.detector()
        return (run_part(job, detector, part, *places) for part in wanted)

    def run(*flags, compare=True):
        flags = "--model", "m.onnx", *flags
        result = cli("detect", *flags, *CLUSTER)
        if compare:
            alone = cli("detect", *flags, "--json")
            assert (result.status, stored(Path("out"))) == (alone.status, lines(alone.out))
        return result

    monkeypatch.setattr(cluster.Cluster, "__call__", here)
    return run


@pytest.fixture
def pictures():
    for name in "abc":
        blob_picture(path=Path("in", f"{name}.bmp"))


@pytest.mark.parametrize("flags", [(), ("--json",), ("--track",), ("--scene", "scene.yaml")])
def test_the_results_are_those_of_one_process(detect, flags):
    write_archive(Path("in"))
    Path("scene.yaml").write_text(SCENE)
    assert detect("in", *flags).status == 0
    rows = stored(Path("out"))
    assert len(rows) == 72
    assert ("--scene" in flags) == any(row.get("events") for row in rows)


def test_parquet_has_a_column_for_each_field_of_an_event():
    columns = {field.name for field in SCHEMA.field("events").type.value_type}
    assert columns == {field.name.replace("label", "class") for field in fields(Event)}


def test_sonar_keeps_its_metres_and_a_changed_geometry_file_is_a_changed_input(detect):
    sonar_model(Path("m.onnx"), size=128)
    write_uatd(Path("in"), [Target(5.0, 10.0, 1.0)], range_m=10.0)
    write_aris(Path("in/dive.aris"), [Shot((Target(6.0, 3.0, 1.0),))] * 2)
    detect("in")
    assert all("range_m" in row["detections"][0] for row in stored(Path("out")))
    [xml] = Path("in").rglob("*.xml")
    xml.write_text(xml.read_text().replace("<range>10", "<range>20"))
    assert "2 parts, 1 finished before" in detect("in").out


@pytest.mark.parametrize(
    "change",
    [("--conf", "0.95"), ("--size", "96"), ("--tiles",), ("--track",), ("--json",)],
)
def test_other_settings_are_other_work_and_lose_nothing(detect, pictures, change):
    detect("in")
    first = stamps(Path("out"))
    result = detect("in", *change)
    assert "0 finished before" in result.out
    assert "_earlier" in result.err
    assert "1 part, 1 finished before" in detect("in").out
    assert stamps(Path("out")) == first


def test_a_model_or_scene_that_changed_under_its_name_is_other_work(detect, pictures):
    Path("scene.yaml").write_text(SCENE)
    detect("in", "--scene", "scene.yaml")
    Path("scene.yaml").write_text(SCENE.replace("[15, 40]", "[15, 50]"))
    assert "0 finished before" in detect("in", "--scene", "scene.yaml").out
    blob_model(Path("m.onnx"), classes=("green", "red"), size=64)
    assert "0 finished before" in detect("in", "--scene", "scene.yaml").out


def test_an_input_replaced_with_its_size_and_time_kept_is_done_again(detect, pictures):
    detect("in")
    before = Path("in/b.bmp").stat()
    blob_picture([("green", (8, 8, 40, 40))], path=Path("in/b.bmp"))
    os.utime("in/b.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "0 finished before" in detect("in").out


def test_a_new_picture_disturbs_only_its_own_part():
    files = [Path(f"{number}.jpg") for number in range(3000)]
    before, after = (parts.cut(some, False) for some in (files[:5] + files[6:], files))
    assert [file for group in after for file in group] == files
    assert len(after) > 10
    assert [files[5] in group for group in after if group not in before] == [True]


def test_bad_inputs_are_named_on_every_run_and_their_parts_are_not_done_again(detect, pictures):
    Path("in/bad.jpg").write_text("no picture")
    Path("in/empty.mp4").touch()
    first = detect("in", "absent.png")
    before, again = stamps(Path("out")), detect("in", "absent.png")
    assert (again.status, again.err) == (1, first.err)
    assert all(name in again.err for name in ("in/bad.jpg", "in/empty.mp4", "absent.png"))
    assert stamps(Path("out")) == before


def test_a_fault_that_passes_is_not_kept(detect, pictures, monkeypatch):
    monkeypatch.setattr(archive, "file_state", lambda file, _: file)  # as if the disk were at fault
    Path("in/b.bmp").write_text("no picture")
    assert detect("in").status == 1
    shutil.copy("in/a.bmp", "in/b.bmp")
    assert detect("in").status == 0
    assert "1 finished before" in detect("in").out


def test_files_that_do_not_fit_the_scene_are_named_and_the_rest_go_on(detect, pictures):
    Path("scene.yaml").write_text(SCENE)
    blob_picture(size=(64, 96), path=Path("in/b.bmp"))
    write_video(Path("in/a.mp4"), [pixels[:, :64] for pixels in crossing(3)])
    result = detect("in", "--scene", "scene.yaml", compare=False)
    assert result.status == 1
    assert [line.split(": ")[1] for line in result.err.splitlines()] == ["in/a.mp4", "in/b.bmp"]
    assert [row["source"] for row in stored(Path("out"))] == ["in/a.bmp", "in/c.bmp"]


def test_a_name_that_is_not_utf8_fits_in_parquet(detect):
    blob_picture(path=Path("in", os.fsdecode(b"\xe5.png")))
    assert detect("in", compare=False).status == 0
    assert stored(Path("out"))[0]["source"] == r"in/\xe5.png"


def test_two_runs_cannot_share_a_folder(detect, pictures):
    with FileLock("out/.lock"):
        result = detect("in", compare=False)
    assert (result.status, stamps(Path("out"))) == (2, {})


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--contacts", "c.csv"), "--contacts"),
        (("--min-frames", "9"), "their options"),
        (("0",), "not cameras"),
        (("--conf", "2"), "between 0 and 1"),
        (("--engine", "steam"), "no such engine"),
        (("--fov", "90"), "sonar model"),
    ],
)
def test_what_makes_no_sense_is_refused_before_anything_is_written(detect, pictures, flags, cause):
    result = detect("in", *flags, compare=False)
    assert (result.status, Path("out").exists()) == (2, False)
    assert cause in result.err


@pytest.mark.parametrize("address", ["local", "auto", "", "ray://127.0.0.1:10001", "127.0.0.1"])
def test_only_a_host_and_port_is_an_address(detect, cli, address):
    result = cli("detect", "in", "--out", "out", "--cluster", address)
    assert (result.status, "HOST:PORT" in result.err) == (2, True)


def test_a_folder_for_the_results_is_needed(detect, cli):
    assert "give --out" in cli("detect", "in", *CLUSTER[:2]).err


def test_a_cluster_that_does_not_answer_is_one_line(cli, pictures):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        result = cli("detect", "in", "--model", "m.onnx", "--out", "out", "--cluster", address)
    assert result.status == 1
    assert result.err.startswith(f"error: {address}: no cluster answers")


@pytest.mark.parametrize(
    ("settings", "cause"), [({}, "cannot see unmounted"), ({"release": "0.0"}, "not 0.0")]
)
def test_a_worker_that_is_not_fit_says_why(settings, cause):
    job = archive.Job(read_model("m.onnx"), "onnxruntime", **settings)
    row, out = {"item": json.dumps({"name": "part", "files": []})}, Path("unmounted")
    answer = cluster._work(row, job, job.digest(), parts.PartFolder(out), out, out)
    assert cause in json.loads(answer["item"])[2]


def test_without_ray_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "keelsight.cli.cluster", raising=False)
    result = cli("detect", "in", *CLUSTER)
    assert (result.status, "keelsight[cluster]" in result.err) == (2, True)
