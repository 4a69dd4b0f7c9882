import csv
import struct
import tracemalloc
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keelsight.core.errors import InputError, UsageError
from keelsight.sonar.aris import beam_bearings
from keelsight.sonar.conversion import convert_picture
from keelsight.sonar.oculus import parse_message
from keelsight.sonar.ping import Ping
from keelsight.sonar.recordings import is_recording, read_pings
from tests import recordings
from tests.recordings import START, WRITERS, Shot, Target

SHOT = Shot((Target(6, 9),), heading_deg=40, latitude=54.3, longitude=10.1)


def brightest(ping):
    rows, columns = np.nonzero(ping.echoes > 150)
    geometry = ping.geometry.resized(*ping.echoes.shape[::-1])
    reach, bearing = geometry.locate(columns.mean() + 0.5, rows.mean() + 0.5)
    return reach * geometry.range_max_m, bearing


def patched(data, offset, layout, value):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, value)
    return bytes(data)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """For each format: a path to write to, the bytes of four pings, and where each ping ends."""
    folder, made = tmp_path_factory.mktemp("small"), {}
    for name, write in WRITERS.items():
        files = [write(folder / name, [SHOT] * n, samples=8).read_bytes() for n in range(1, 5)]
        made[name] = folder / name, files[-1], [len(file) for file in files]
    return made


def test_the_makers_aris_sample(shared):
    pings = list(read_pings(shared / "data/sonar-raw/sample.aris"))
    sums = [8735309, 8796114, 8800152, 8794289, 8791888, 8763677]
    assert [ping.echoes.sum() for ping in pings] == sums
    first, geometry = pings[0], pings[0].geometry
    assert (first.echoes.shape, first.sonar) == ((2000, 48), "ARIS 1200 with telephoto lens")
    assert (geometry.range_min_m, geometry.range_max_m) == pytest.approx((3.29762, 23.40069))
    assert (first.latitude, first.heading_deg) == (None, pytest.approx(49.6))


def test_aris_beams_follow_the_makers_tables(shared):
    with (shared / "data/sonar-raw/aris_beam_centres.csv").open() as file:
        for lens, rows in groupby(csv.DictReader(file), lambda row: row["lens"]):
            table = [-float(row["centre_deg"]) for row in rows][::-1]
            assert beam_bearings(len(table), "Telephoto" in lens) == pytest.approx(table, abs=0.05)


def test_a_real_oculus_capture(shared):
    pings = list(read_pings(shared / "data/sonar-raw/three_pings_8bit.raw"))
    assert [ping.echoes.sum() for ping in pings] == [10052524, 10101513, 10008409]
    geometry = pings[0].geometry
    assert (pings[0].echoes.shape, pings[0].time) == ((703, 256), None)
    assert geometry.range_max_m == pytest.approx(1.99806)
    assert geometry.bearings[:2] + geometry.bearings[-1:] == (-30, -29.74, 30)


@pytest.mark.parametrize("upside_down", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_each_ping_has_its_own_range_time_and_heading(tmp_path, name, upside_down):
    shots = [SHOT, Shot((Target(15, -7, 1),), range_max_m=20, time=START + 2.5)]
    path = WRITERS[name](tmp_path / name, shots, upside_down=upside_down)
    first, second = read_pings(path, upside_down=upside_down)
    assert brightest(first) == pytest.approx((6, 9), abs=0.1)
    assert brightest(second) == pytest.approx((15, -7), abs=0.1)
    assert (first.time, second.time, first.heading_deg) == (0, 2.5, 40)
    assert second.unix_time == (None if name == "dive.raw" else START + 2.5)
    assert (first.latitude, second.latitude) == (54.3 if name == "dive.aris" else None, None)
    assert is_recording(path)


@pytest.mark.parametrize("version", [0, 1, 2])
@pytest.mark.parametrize("sample_bytes", [1, 2, 3, 4])
@pytest.mark.parametrize("row_gain", [False, True])
def test_every_oculus_layout_gives_the_same_echoes(version, sample_bytes, row_gain):
    message = recordings.oculus_message(
        SHOT, 0, version, samples=50, sample_bytes=sample_bytes, row_gain=row_gain
    )
    expected = recordings.echoes(SHOT.targets, np.arange(50) / 5, recordings.oculus_bearings())
    assert (parse_message(message).echoes == expected).all()


def test_aris_frames_may_change_their_size(tmp_path):
    path = recordings.write_aris(tmp_path / "a.aris", [SHOT])
    path.write_bytes(path.read_bytes() + 2 * recordings.aris_frame(SHOT, samples=300))
    assert [len(ping.echoes) for ping in read_pings(path)] == [400, 300, 300]


@pytest.mark.parametrize("name", WRITERS)
@given(cut=st.floats(0, 1))
def test_a_file_cut_anywhere_gives_its_whole_frames(small, name, cut):
    path, data, ends = small[name]
    length = round(cut * len(data))
    path.write_bytes(data[:length])
    if length < ends[0]:
        with pytest.raises(InputError, match=name):
            list(read_pings(path))
    else:
        assert len(list(read_pings(path))) == sum(end <= length for end in ends)


@pytest.mark.parametrize("name", WRITERS)
def test_whatever_is_left_out_gets_one_warning(small, name, caplog):
    path, data, ends = small[name]
    for content, count, words in [
        (data, 4, None),
        (data[:-100], 3, "cut off; read 3 whole frames"),
        (data + bytes(200_000), 4, "left out 200000 bytes"),
        (data[: ends[0]] + bytes(64) + data[ends[0] + 64 :], 3, f"damaged at byte {ends[0]:,}"),
    ]:
        caplog.clear()
        path.write_bytes(content)
        assert len(list(read_pings(path))) == count
        assert [words in message for message in caplog.messages] == ([True] if words else [])


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=120)
@given(data=st.data())
def test_damage_to_one_header_spares_the_other_frames(small, name, data):
    path, content, ends = small[name]
    sound = [ping.echoes.tobytes() for ping in read_pings(_written(path, content))]
    damaged = bytearray(content)
    fields = st.integers(0, 260) | st.sampled_from([*range(436, 488), 516])
    for offset, value in data.draw(st.lists(st.tuples(fields, st.integers(0, 255)), max_size=6)):
        damaged[ends[0] + offset] = value
    pings = list(read_pings(_written(path, damaged)))
    assert {sound[0], *sound[2:]} <= {ping.echoes.tobytes() for ping in pings}
    for ping in pings[1:2]:
        fan = ping.geometry.as_kind("sonar-fan").resized(32, 32)
        assert convert_picture(ping.echoes, ping.geometry, fan).shape == (32, 32)


@pytest.mark.parametrize("name", WRITERS)
@given(st.lists(st.tuples(st.integers(0, 1600), st.binary(max_size=8), st.integers(0, 8))))
def test_any_damage_gives_frames_or_one_line(small, name, edits):
    path, content, _ = small[name]
    damaged = bytearray(content)
    for offset, new, replaced in edits:
        damaged[offset : offset + replaced] = new
    try:
        assert 1 <= len(list(read_pings(_written(path, damaged)))) <= 4
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)


@pytest.mark.parametrize(
    ("name", "offset", "value"),
    [
        ("dive.aris", 468, 2**32 - 1),
        ("dive.aris", 468, 16_000),
        ("dive.raw", 10, 2**32 - 1),
        ("dive.raw", 10, 60_000_000),
        ("dive.raw", 170, 2**32 - 1),
        ("dive.raw", 10, 5000),
        ("dive.oculus", 32, 60_000_000),
        ("dive.oculus", 32, 5000),
    ],
)
def test_a_false_size_takes_no_memory_and_no_other_frame(small, name, offset, value):
    path, content, ends = small[name]
    path.write_bytes(patched(content, ends[0] + offset, "<I", value))
    tracemalloc.start()
    times = [ping.time for ping in read_pings(path)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert times == [0, 0.2, 0.3] and peak < 500_000


MESSAGE = recordings.oculus_message(SHOT, samples=8)
LOG = recordings.oculus_log_header()
ARIS = b"DDF\x05".ljust(1024, b"\0") + recordings.aris_frame(SHOT, samples=8)
REFUSED = [
    ("a.aris", b"", "empty"),
    ("a.aris", ARIS[:1024], "no whole sonar frame"),
    ("a.aris", b"DDF\x03" + ARIS[4:], "DIDSON"),
    ("a.aris", patched(ARIS, 1024 + 516, "<I", 0), "not reordered"),
    ("a.aris", patched(ARIS, 1024 + 436, "<I", 13), "ping mode 13"),
    ("a.aris", b"\x89PNG\r\n\x1a\n", "not an ARIS or Oculus"),
    ("a.raw", patched(MESSAGE, 8, "<H", 3), "version 3"),
    ("a.raw", patched(MESSAGE, 6, "<H", 0x22), "full ping results"),
    ("a.oculus", recordings.oculus_log_header(encryption=1), "encrypted"),
    ("a.oculus", LOG + recordings.oculus_log_item(MESSAGE, compression=1), "compressed"),
    ("a.oculus", b"SQLite format 3\0", "newer Oculus log"),
    ("a.glf", b"PK\x03\x04", "Tritech"),
]


@pytest.mark.parametrize(("name", "content", "words"), REFUSED, ids=[row[2] for row in REFUSED])
def test_what_is_not_read_is_refused_by_name(tmp_path, name, content, words):
    with pytest.raises(InputError, match=f"{name}: .*{words}"):
        list(read_pings(_written(tmp_path / name, content)))


def test_text_is_no_capture(tmp_path):
    assert not is_recording(_written(tmp_path / "notes.log", b"SONAR switched on at noon"))


def test_a_live_ping_takes_either_beam_order_and_any_depth():
    echoes = np.array([[0, 51, 255]] * 2, np.uint8)
    for values, bearings in [
        (echoes[:, ::-1], [20, 0, -10]),
        (echoes.astype(np.uint16) * 257, [-10, 0, 20]),
        (echoes / 255, [-10, 0, 20]),
    ]:
        ping = Ping.from_beams(values, range_max_m=5, bearings_deg=bearings)
        assert (ping.echoes == echoes).all() and ping.geometry.bearings == (-10, 0, 20)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"fov_deg": None}, "either"),
        ({"fov_deg": 360}, "field of view"),
        ({"fov_deg": None, "bearings_deg": [1, 2]}, "2 bearings for 3 beams"),
        ({"fov_deg": None, "bearings_deg": [1, 3, 2]}, "in order"),
        ({"range_min_m": 6}, "outward"),
        ({"range_max_m": float("nan")}, "outward"),
        ({"echoes": np.full((4, 3), 80.0)}, "from 0 to 1"),
        ({"echoes": np.zeros(9, "u1")}, "samples, beams"),
    ],
)
def test_a_wrong_live_ping_is_refused(changes, words):
    given = {"echoes": np.zeros((4, 3), "u1"), "range_max_m": 5, "fov_deg": 30} | changes
    with pytest.raises(UsageError, match=words):
        Ping.from_beams(**given)


def _written(path, content):
    path.write_bytes(content)
    return path
