"""From a recording to the chart. The truth is worked out on a map grid, not along geodesics."""

import cmath
import csv
import json
import math
import socket
from datetime import UTC, datetime

import numpy as np
import pynmea2
import pytest
from PIL import Image
from pyproj import Proj

from tests.helpers import blob_model, blob_picture, write_video
from tests.recordings import START, Shot, Target, sonar_model, write_aris, write_oculus_log

GRID = Proj(proj="tmerc", lat_0=-33.85, lon_0=151.25, ellps="WGS84")
# Places are complex: metres north, plus j times metres east.
OBJECTS = [3 + 6j, 6 + 4j, 6.8 + 4.3j, 11 + 7.5j, 14 + 5j]


def on_earth(place):
    return GRID(place.imag, place.real, inverse=True)[::-1]


def on_grid(latitude, longitude):
    east, north = GRID(float(longitude), float(latitude))
    return complex(north, east)


def northward(time):
    """The antenna's place, and a heading that swings through north."""
    return 2 * time - 2 + 0j, 6 * math.sin(time)


def southward(time):
    return 19 - 2 * (time - 60) + 11.5j, 180 + 6 * math.sin(time)


def shots(course, times, mount=90, offset=0j, objects=OBJECTS, fixed=False):
    for time in times:
        antenna, heading = course(time)
        head = antenna + offset * cmath.rect(1, math.radians(heading))
        targets = []
        for place in objects:
            seen = (place - head) * cmath.rect(1, -math.radians(heading + mount))
            seen = complex(seen.real / math.cos(math.radians(10)), seen.imag)  # the head's tilt
            targets.append(Target(abs(seen), math.degrees(cmath.phase(seen))))
        fix = on_earth(head) if fixed else (0, 0)
        yield Shot(tuple(targets), 10.0, START + time, (heading + mount) % 360, *fix)


def write_navigation(path, *legs):
    lines = ["Date;Time;Lat;Lon;Heading"]
    for course, times in legs:
        for time in times:
            place, heading = course(time)
            stamp = datetime.fromtimestamp(START + time, UTC).strftime("%d.%m.%Y;%H:%M:%S")
            numbers = (
                f"{each:.8f}".replace(".", ",") for each in (*on_earth(place), heading % 360)
            )
            lines.append(";".join([stamp, *numbers]))
    path.write_text("\n".join(lines))
    return path


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def misses(rows, objects=OBJECTS):
    assert len(rows) == len(objects)
    places = np.array([on_grid(row["latitude"], row["longitude"]) for row in rows])
    return np.abs(places[:, None] - objects).min(axis=0)


@pytest.fixture(scope="module")
def sonar(tmp_path_factory):
    return sonar_model(tmp_path_factory.mktemp("model") / "sonar.onnx", size=192)


def test_a_survey_of_two_lines_gives_one_contact_for_each_object(cli, sonar, tmp_path):
    times, offset = np.arange(0, 10, 0.2), -1.5 + 0.5j
    lines = (
        write_aris(tmp_path / "1.aris", shots(northward, times, offset=offset)),
        write_oculus_log(tmp_path / "2.oculus", shots(southward, times + 60, offset=offset)),
    )
    legs = (northward, range(11)), (southward, range(60, 71))
    run = cli(
        *("detect", *lines, "--model", sonar, "--contacts", tmp_path / "found.csv", "--mount", 90),
        *("--navigation", write_navigation(tmp_path / "nav.csv", *legs), "--offset", -1.5, 0.5),
    )
    assert run.status == 0
    rows = read_rows(tmp_path / "found.csv")
    assert misses(rows).max() < 0.15
    for row in rows:
        assert (row["first_source"], row["last_source"]) == tuple(map(str, lines))
        assert row["first_utc"] < "2023-11-14T22:13:30" < "2023-11-14T22:14:20" < row["last_utc"]
        assert (row["class"], round(float(row["confidence"]), 1)) == ("target", 0.9)
        thumbnail = np.asarray(Image.open(tmp_path / row["thumbnail"]).convert("L"))
        assert thumbnail[len(thumbnail) // 2, thumbnail.shape[1] // 2] > 200 > thumbnail[0, 0]


@pytest.mark.parametrize("fixed", [True, False])
def test_a_recording_s_own_fix_is_used_unless_it_is_0_0(cli, sonar, tmp_path, fixed):
    dive = write_aris(tmp_path / "a.aris", shots(northward, np.arange(1, 3, 0.2), fixed=fixed))
    cli("detect", dive, "--model", sonar, "--contacts", tmp_path / "found.geojson")
    (feature,) = json.loads((tmp_path / "found.geojson").read_text())["features"]
    if fixed:
        assert abs(on_grid(*feature["geometry"]["coordinates"][::-1]) - OBJECTS[0]) < 0.3
    else:
        assert feature["geometry"] is feature["properties"]["latitude"] is None
        assert feature["properties"]["range_m"] == pytest.approx(6, abs=0.3)


def test_an_object_seen_only_in_a_gap_has_no_position(cli, sonar, tmp_path):
    objects = [OBJECTS[0], OBJECTS[4]]
    dive = write_aris(tmp_path / "a.aris", shots(northward, np.arange(1, 9, 0.2), objects=objects))
    navigation = write_navigation(tmp_path / "nav.csv", (northward, [0, 1, 2, 3, 4, 12, 13]))
    flags = "--navigation", navigation, "--mount", 90, "--contacts", tmp_path / "found.csv"
    run = cli("detect", dive, "--model", sonar, *flags)
    placed, lost = read_rows(tmp_path / "found.csv")
    assert misses([placed], objects[:1]).max() < 0.3
    assert lost["latitude"] == lost["longitude"] == ""
    assert "no fix for 24 of 40 frames" in run.err

    cli("detect", dive, "--model", sonar, *flags, "--clock-offset", 3600)
    assert [row["latitude"] for row in read_rows(tmp_path / "found.csv")] == ["", ""]


@pytest.fixture
def quay(tmp_path):
    """From above, a metre to the pixel, facing east: a ferry goes south at 10 m/s."""
    pictures = [
        blob_picture([("red", (20 + n, 20, 36 + n, 36)), ("green", (100, 70, 110, 80))])
        for n in range(31)
    ]
    pictures[5][60:70, 10:20] = (255, 0, 0)
    corners = [{"pixel": [x, y], "metres": [x, 96 - y]} for x in (0, 128) for y in (0, 96)]
    camera = {"position_m": [64, 0], "latitude": -33.85, "longitude": 151.25, "heading_deg": 90}
    scene = {"picture": [128, 96], "view": "overhead", "plane": corners, "camera": camera}
    (tmp_path / "scene.yaml").write_text(json.dumps(scene))
    model = blob_model(tmp_path / "m.onnx", ("=färja,*$", "person"))
    video = write_video(tmp_path / "quay.mp4", pictures)
    return "detect", video, "--model", model, "--scene", tmp_path / "scene.yaml"


def test_a_fixed_camera_lists_where_each_object_was_last(cli, quay, tmp_path):
    run = cli(*quay, "--contacts", tmp_path / "found.csv")
    rows = {row["class"]: row for row in read_rows(tmp_path / "found.csv")}
    assert misses(list(rows.values()), [6 + 68j, -41 + 21j]).max() < 1
    ferry = rows["'=färja,*$"]
    assert (ferry["first_time"], ferry["last_time"], ferry["position_time"]) == (
        "0.0",
        "3.0",
        "3.0",
    )
    assert ferry["first_utc"] == ""
    assert "Left out 1 track" in run.err
    cli(*quay, "--contacts", tmp_path / "found.csv", "--min-frames", 1)
    assert len(read_rows(tmp_path / "found.csv")) == 3


def parsed(content):
    lines = content.decode("ascii").splitlines(keepends=True)
    assert all(line.endswith("\r\n") and len(line) <= 82 for line in lines)
    return [pynmea2.parse(line, check=True) for line in lines]


def test_nmea_gives_vessels_each_second_and_then_lost(cli, quay, tmp_path):
    cli(*quay, "--nmea", tmp_path / "out.nmea", "--start", "2026-03-14T23:59:59Z")
    sentences = parsed((tmp_path / "out.nmea").read_bytes())
    assert [each.sentence_type for each in sentences] == ["TTM", "TLL"] * 4
    assert [each.status for each in sentences[::2]] == ["T", "T", "T", "L"]
    assert sentences[0].speed is None
    ttm, tll = sentences[4:6]
    place = 14 + 68j
    assert abs(on_grid(tll.latitude, tll.longitude) - place) < 1
    assert float(ttm.distance) * 1852 == pytest.approx(abs(place), abs=1)
    assert float(ttm.bearing) == pytest.approx(math.degrees(cmath.phase(place)), abs=1)
    assert (float(ttm.speed), float(ttm.cog)) == pytest.approx((19.4, 180), abs=1)
    assert (ttm.brg_ref, ttm.dist_unit, ttm.name, ttm.target_number) == ("T", "N", "farja", 1)
    assert str(tll.timestamp).startswith("00:00:01.2")


def test_from_a_moving_vessel_a_moored_target_lies_still(cli, sonar, tmp_path):
    times = np.arange(1, 4, 0.2)
    dive = write_oculus_log(tmp_path / "a.oculus", shots(northward, times, objects=OBJECTS[:1]))
    navigation = write_navigation(tmp_path / "nav.csv", (northward, range(5)))
    command = "detect", dive, "--model", sonar, "--nmea", tmp_path / "out.nmea"
    cli(*command, "--navigation", navigation, "--mount", 90)
    assert float(parsed((tmp_path / "out.nmea").read_bytes())[-2].speed) < 0.3
    cli(*command)
    sentences = parsed((tmp_path / "out.nmea").read_bytes())
    assert {(each.sentence_type, each.brg_ref) for each in sentences} == {("TTM", "R")}


@pytest.mark.parametrize("scheme", ["udp", "tcp"])
def test_nmea_to_an_address(cli, quay, scheme):
    with socket.socket(
        type=socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM
    ) as plotter:
        plotter.bind(("127.0.0.1", 0))
        plotter.settimeout(5)
        if scheme == "tcp":
            plotter.listen()
        address = f"{scheme}://127.0.0.1:{plotter.getsockname()[1]}"
        assert cli(*quay, "--nmea", address, "--nmea-class", "person").status == 0
        if scheme == "udp":
            content = b"".join(plotter.recv(100) for _ in range(8))
        else:
            with plotter.accept()[0] as line, line.makefile("rb") as file:
                content = file.read()
    assert [each.name for each in parsed(content)[::2]] == ["person"] * 4


def test_a_plotter_that_hangs_up_is_called_again(monkeypatch, caplog):
    from keelsight.jobs import nmea

    monkeypatch.setattr(nmea, "_RETRY_S", 0)
    with socket.create_server(("127.0.0.1", 0)) as plotter:
        plotter.settimeout(5)
        line = nmea._Socket(f"tcp://127.0.0.1:{plotter.getsockname()[1]}")
        plotter.accept()[0].close()
        assert not all(line.send(b"lost\r\n") for _ in range(100))
        assert line.send(b"found\r\n")
        with plotter.accept()[0] as second:
            assert second.recv(100) == b"found\r\n"
        line.close()
    assert "trying again" in caplog.text


def test_wrong_calls_say_why_and_destroy_nothing(cli, quay, tmp_path):
    navigation = write_navigation(tmp_path / "nav.csv", (northward, range(5)))
    before, found = navigation.read_text(), tmp_path / "found.csv"
    for arguments, cause in [
        ((*quay, "--contacts", tmp_path / "a.xlsx"), ".csv or .geojson"),
        ((*quay, "--navigation", navigation), "--contacts or --nmea"),
        ((*quay, "--navigation", navigation, "--contacts", navigation), "already uses"),
        ((*quay, "--navigation", navigation, "--contacts", found), "give --start"),
        ((*quay, "--contacts", found, "--start", "09:30"), "a date and a time"),
        ((*quay, "--contacts", found, "--mount", 5), "places the camera"),
        ((*quay[:4], "--nmea", tmp_path / "a.nmea"), "need a range"),
        ((*quay, "--nmea", "udp://"), "udp://HOST:PORT"),
        ((*quay, "--nmea", tmp_path / "a.nmea", "--nmea-class", "ship"), "one of the classes"),
    ]:
        run = cli(*arguments)
        assert (run.status, cause in run.err) == (2, True), run.err
    assert navigation.read_text() == before
    assert not found.exists()
