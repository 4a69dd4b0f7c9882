from datetime import UTC, datetime

import pytest

from keelsight.core.errors import InputError
from keelsight.scene.navigation_file import read_navigation

T = datetime(2026, 3, 14, 21, 30, tzinfo=UTC).timestamp()
HEADER = "time,latitude,longitude,heading"


@pytest.fixture
def read(tmp_path):
    def run(*lines, encoding="utf-8"):
        (tmp_path / "nav.csv").write_bytes("\r\n".join([*lines, ""]).encode(encoding))
        return read_navigation(tmp_path / "nav.csv")

    return run


def assert_usual(place):
    assert (place.latitude, place.longitude) == pytest.approx((53.5, -9.25), abs=1e-9)
    assert place.heading_deg == pytest.approx(10.5)


@pytest.mark.parametrize(
    "time",
    [
        *("2026-03-14T21:30:00Z", "2026-03-14 23:30:00.000+02:00", "2026/03/14 21:30:00 UTC"),
        *("14.03.2026 21:30:00", "14/03/26 21:30", "3/14/2026 9:30:00 PM", "14-Mar-2026 21:30:00"),
        *("20260314T213000Z", "Sat Mar 14 21:30:00 2026", "2026-03-14T16:30:00-0500", "21:30:00"),
        *(f"{T:.0f}", f"{T * 1e3:.0f}", f"{T * 1e9:.0f}", "46095.8958333333"),
    ],
)
def test_spellings_of_time(read, time):
    assert_usual(read(HEADER, f"{time},53.5,-9.25,10.5").at(T))


@pytest.mark.parametrize(
    "lines",
    [
        ("Time;Lat;Lon;Heading", "14.03.2026 21:30:00,0;53,5;-9,25;10,5"),
        ("Survey 7", "", "Date\tUTC\tHDG\tLong\tLat", "2026-03-14\t21:30:00\t10.5\t-9.25\t53.5"),
        ("# gpsTime lat_deg lon_deg heading_deg", f"{T}  53.5  -9.25  10.5"),
        (
            HEADER,
            "s,deg,deg,deg",
            f'{T},"53,5","-9,25","10,5"',
            ",,,",
            "Total,53.5,-9.25,10.5",
            "End",
        ),
        (HEADER, f"{T},53°30'00\"N,009° 15.000' W,10.5°"),
        ("time,lat,NS,lon,EW,heading", f"{T},53.5,N,9.25,W,10.5"),
        ("time,lat,lon,mag heading,true heading", f"{T},53.5,-9.25,14,10.5"),
        ("time,lat,lon,heading (rad)", f"{T},53.5,350.75,0.18325957"),
        (HEADER, f"{T},53.5,-9.25,10.5", f"{T + 1},53.5,-9"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_layouts(read, lines, encoding):
    assert_usual(read(*lines, encoding=encoding).at(T))


def test_north_the_date_line_and_midnight_are_passed_the_short_way(read):
    navigation = read(HEADER, "23:59:59,10,179.9999,358", "00:00:01,10,-179.9997,6")
    place = navigation.at(T + 2.5 * 3600)
    assert (place.longitude, place.heading_deg) == pytest.approx((-179.9999, 2), abs=1e-6)


def test_nothing_is_made_up_in_a_gap_or_outside(read):
    rows = [f"{time},{50 + time / 1e4},9,90" for time in (3, 0, 1, 2, 9, 10, 11, 16, 17)]
    navigation = read(HEADER, *rows, *(f"{time},0,0,90" for time in range(12, 16)), "18,51,9,")
    assert navigation.at(2.5).latitude == pytest.approx(50.00025, abs=1e-9)
    assert navigation.at(9).latitude == 50.0009
    assert [navigation.at(time) for time in (-0.1, 3.1, 8.9, 13, 17.5, 19)] == [None] * 6


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("time,lat,lon,cog", f"{T},1,2,3"), "no heading column"),
        (("time,lat1,lat2,lon,heading",), "several columns could be the latitude"),
        ((HEADER, f"{T},0,0,3"), "no rows with a position"),
        ((HEADER, "03/04/2026 10:00:00,1,2,3"), "line 2.*day or the month first"),
        ((HEADER, "2026-03-14 10:00:00 CET,1,2,3"), "line 2.*known zone"),
        ((HEADER, "14 March 10:00:00,1,2,3"), "no whole date"),
        ((HEADER, "213000.00,1,2,3", "213001.00,1,2,3"), "neither Unix time"),
        ((HEADER, f"{T},1,2,3", f"{T},5330.5,915.2,3"), "line 3: the latitude.*over 90"),
        ((HEADER, f"{T},9.25W,53.5N,3"), "latitude '9.25W' is not an angle"),
        ((HEADER, f"{T},53,5,9,25,10,5"), "decimal commas"),
        ((HEADER, *(f"2026-03-14 21:30,1.{n},2,3" for n in range(9))), "share one time"),
        (("time (UTC+2),lat,lon,heading", "2026-03-14 21:30:00,1,2,3"), "is not UTC"),
        (("time,lat,lon,magnetic heading", f"{T},1,2,3"), "magnetic"),
    ],
)
def test_refusals_name_the_cause(read, lines, cause):
    with pytest.raises(InputError, match=rf"nav\.csv: .*{cause}"):
        read(*lines)
