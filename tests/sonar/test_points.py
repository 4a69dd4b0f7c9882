import numpy as np
import pytest

from keelsight.sonar.geometry import Fan, Polar
from keelsight.sonar.points import point_cloud, point_map, write_ply

POLAR = Polar(size=(3, 2), bearings=(-30, 0, 30), samples=2, near=0.5, range_max_m=8)
ECHOES = np.array([[90, 10, 20], [20, 5, 200]], np.uint8)


def test_only_samples_above_the_median_get_their_coordinates():
    expected = np.zeros((2, 3, 3))
    expected[0, 0] = 0.5 * 3**0.5 / 2, -0.25, 0
    expected[1, 2] = 0.75 * 3**0.5 / 2, 0.375, 0
    found = point_map(np.dstack([ECHOES] * 3), POLAR)
    assert found.dtype == np.float32
    assert found == pytest.approx(expected, abs=1e-6)


def test_the_median_of_a_fan_leaves_out_the_black_around_it():
    fan = Fan.filling((-15, 15), 0, 200)
    inside = fan.covers(*fan.grid())
    pixels = np.random.default_rng(0).integers(50, 250, inside.shape, "u1") * inside
    kept = point_map(pixels, fan).any(axis=2)
    assert (kept == (pixels > np.median(pixels[inside]))).all()


def test_a_mirrored_picture_has_the_mirrored_map_with_y_negated():
    fan = Fan.filling((-40, 40), 0.1, 200)
    pixels = np.random.default_rng(0).integers(0, 255, (60, 80), "u1")
    mirrored = point_map(pixels, fan)[:, ::-1] * [1, -1, 1]
    assert point_map(pixels[:, ::-1].copy(), fan) == pytest.approx(mirrored, abs=1e-6)


def test_a_cloud_is_saved_as_ply_in_metres(tmp_path):
    write_ply(tmp_path / "a.ply", point_cloud(ECHOES, POLAR))
    header, body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n")
    assert header.startswith(b"ply\nformat binary_little_endian 1.0\n")
    assert b"element vertex 2\n" in header and header.count(b"property float") == 4
    assert np.frombuffer(body, "<f4") == pytest.approx(
        [3.4641, -2, 0, 90, 5.1962, 3, 0, 200], abs=1e-3
    )
