import json

import pytest

from tests.recordings import Shot, write_aris, write_oculus_capture, write_oculus_log


def test_facts_list_each_change_of_range(cli, tmp_path):
    shots = [Shot(heading_deg=70), Shot(range_max_m=10.01), Shot(range_max_m=25)]
    path = write_oculus_log(tmp_path / "dive.oculus", shots)
    facts = json.loads(cli("sonar", path, "--json").out)
    expected = {"frames": 3, "beams": 256, "samples": 400, "range_min_m": 0, "range_max_m": 25}
    expected |= {"frames_per_s": 10, "start": "2023-11-14T22:13:20+00:00", "heading_deg": 70}
    assert expected.items() <= facts.items()
    assert [setting["first_frame"] for setting in facts["settings"]] == [0, 2]
    assert "from frame 2: 0.00 to 25.00 m" in cli("sonar", path).out


def test_what_a_capture_does_not_say_is_unknown(cli, tmp_path):
    path = write_oculus_capture(tmp_path / "dive.raw", [Shot()] * 2, version=0)
    facts = json.loads(cli("sonar", path, "--json").out)
    assert [facts[name] for name in ("start", "duration_s", "heading_deg")] == [None] * 3
    assert "not recorded" in cli("sonar", path).out


def test_frames_are_saved_with_geometry_and_clouds(cli, tmp_path):
    path = write_aris(tmp_path / "dive.1.aris", [Shot(latitude=54.3, longitude=10.1)] * 3)
    result = cli("sonar", path, "--out", tmp_path / "out", "--every", 2, "--ply")
    assert result.status == 0 and "Saved 2 frames" in result.err
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        f"dive.1_00000{index}.{suffix}" for index in (0, 2) for suffix in ("png", "sonar", "ply")
    }
    stored = json.loads((tmp_path / "out/dive.1_000002.sonar").read_text())
    assert (stored["frame"], stored["time"], stored["latitude"]) == (2, 0.2, 54.3)


def test_a_picture_that_may_have_labels_is_not_replaced_by_another(cli, tmp_path):
    path, out = write_aris(tmp_path / "dive.aris", [Shot()]), tmp_path / "out"
    assert [cli("sonar", path, "--out", out).status for _ in range(2)] == [0, 0]
    before = {file: file.read_bytes() for file in out.iterdir()}
    result = cli("sonar", path, "--out", out, "--view", "polar")
    assert result.status == 1 and "another picture" in result.err
    assert {file: file.read_bytes() for file in out.iterdir()} == before


def test_a_cut_off_recording_is_a_warning(cli, tmp_path):
    path = write_aris(tmp_path / "dive.aris", [Shot()] * 3)
    path.write_bytes(path.read_bytes()[:-5])
    result = cli("sonar", path, "--json")
    assert (result.status, json.loads(result.out)["frames"]) == (0, 2)
    assert "cut off" in result.err


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [([], 1, "No such file"), (["--ply"], 2, "give --out"), (["--out", __file__], 2, "a folder")],
)
def test_mistakes_get_one_line(cli, tmp_path, arguments, status, words):
    result = cli("sonar", tmp_path / "missing.aris", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert words in result.err
