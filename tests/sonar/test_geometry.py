from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keelsight.core.boxes import iou
from keelsight.sonar.conversion import convert_boxes, convert_picture, measure
from keelsight.sonar.geometry import Fan, Polar, even_bearings, to_cartesian, to_range_bearing
from keelsight.sonar.ping import Ping
from tests.recordings import oculus_bearings

fractions = st.floats(0.02, 0.98)


@st.composite
def polars(draw):
    beams, samples = draw(st.integers(48, 256)), draw(st.integers(100, 600))
    bearings = oculus_bearings(beams, draw(st.floats(14, 140))) + draw(st.floats(-3, 3))
    return Polar(
        size=(beams, samples),
        bearings=tuple(bearings),
        samples=samples,
        near=draw(st.floats(0, 0.6)),
        range_max_m=draw(st.floats(1, 200)),
        mirrored=draw(st.booleans()),
    )


def test_x_is_ahead_y_to_starboard_and_z_down():
    assert to_cartesian(2.0, 30) == pytest.approx((3**0.5, 1, 0))
    assert to_cartesian(2.0, -90, 30) == pytest.approx((0, -(3**0.5), 1))


@given(st.floats(0.1, 500), st.floats(-89, 89), st.floats(-20, 20))
def test_elevation_changes_neither_range_nor_bearing(metres, bearing, elevation):
    x, y, z = to_cartesian(metres, bearing, elevation)
    assert np.linalg.norm([x, y, z]) == pytest.approx(metres)
    assert to_range_bearing(x, y)[1] == pytest.approx(bearing)
    assert to_range_bearing(*to_cartesian(metres, bearing)[:2]) == pytest.approx((metres, bearing))


def test_a_pixel_centre_has_its_own_beam_and_range():
    polar = Polar(size=(3, 4), bearings=(-10, 0, 30), samples=4, near=0.2)
    reach, bearing = polar.grid()
    assert reach[:, 0] == pytest.approx([0.2, 0.4, 0.6, 0.8])
    assert bearing[0] == pytest.approx([-10, 0, 30], abs=1e-5)
    assert polar.sector == (-15, 45)
    assert replace(polar, mirrored=True).sector == (-45, 15)


@given(polars(), fractions, fractions)
def test_a_place_survives_the_trip_to_a_fan_and_back(polar, across, down):
    place = across * polar.size[0], down * polar.size[1]
    fan = polar.as_kind("sonar-fan")
    on_fan = fan.pixel(*polar.locate(*place))
    assert 0 <= on_fan[0] <= fan.size[0] and 0 <= on_fan[1] <= fan.size[1]
    assert polar.pixel(*fan.locate(*on_fan)) == pytest.approx(place, abs=1e-6)


@settings(max_examples=8)
@given(polars())
def test_a_picture_survives_the_trip_to_a_fan_and_back(polar):
    reach, bearing = polar.grid()
    sweep = bearing / np.ptp(polar.sector)
    pixels = (128 + 60 * np.sin(reach * 20) + 60 * np.sin(sweep * 10)).astype(np.uint8)
    fan = polar.as_kind("sonar-fan")
    back = convert_picture(convert_picture(pixels, polar, fan), fan, polar)
    inner = np.s_[polar.samples // 4 : -3, 3:-3]  # beams crowd together at the apex
    assert np.abs(back[inner].astype(int) - pixels[inner]).max() <= 5


@given(polars(), st.floats(0.3, 0.9), st.floats(0.25, 0.75), st.floats(4, 10))
def test_a_round_object_keeps_its_box_and_its_metres(polar, down, across, radius):
    fan = polar.as_kind("sonar-fan")
    centre = np.array(fan.pixel(*polar.locate(across * polar.size[0], down * polar.size[1])))
    box = np.r_[centre - radius, centre + radius][None]
    moved = convert_boxes(box, fan, polar)
    assert iou(convert_boxes(moved, polar, fan), box)[0, 0] > 0.9
    on_fan, on_polar = measure(box, fan), measure(moved, polar)
    diameter = 2 * radius * polar.range_max_m / (fan.radius[1] * fan.size[1])
    for name in ("width_m", "length_m"):
        assert [on_fan[name][0], on_polar[name][0]] == pytest.approx([diameter] * 2, rel=0.02)
    for name in ("range_m", "x_m", "y_m"):
        assert on_polar[name] == pytest.approx(on_fan[name], abs=diameter / 20)


def test_width_is_across_the_line_of_sight_and_length_along_it():
    polar = Polar(size=(120, 100), bearings=even_bearings(120, 120), samples=100, range_max_m=20)
    found = measure(np.array([[104, 45.5, 106, 55.5]]), polar)
    expected = {"range_m": 10, "bearing_deg": 45, "x_m": 7.071, "y_m": 7.071}
    expected |= {"width_m": 0.349, "length_m": 2}
    assert {name: column[0] for name, column in found.items()} == pytest.approx(expected, abs=0.01)


def test_without_a_range_there_are_bearings_and_no_metres():
    fan = Fan.filling((-45, 45), 0, 200)
    assert measure(np.array([[40.0, 31, 60, 51]]), fan) == {
        "bearing_deg": pytest.approx([-26.5], abs=0.2)
    }
    assert measure(np.zeros((0, 4)), replace(fan, range_max_m=5))["width_m"].shape == (0,)


@pytest.mark.parametrize("row", range(1000, 1008))
def test_a_small_fan_steps_over_no_sample(row):
    echoes = np.zeros((2000, 48), np.uint8)
    echoes[row] = 255
    ping = Ping.from_beams(echoes, range_max_m=20, fov_deg=30)
    fan = ping.geometry.as_kind("sonar-fan").resized(130, 250)
    assert convert_picture(echoes, ping.geometry, fan)[:, 65].sum() == pytest.approx(32, abs=4)
