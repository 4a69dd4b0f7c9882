import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keelsight.sonar.outline import fit_fan


def fan_picture(opening=60, near=0.0, radius=300, background=0, margin=20):
    """A speckled fan, drawn without the code under test, and its apex."""
    half = np.radians(opening / 2)
    width, height = 2 * round(radius * np.sin(half) + margin), radius + 2 * margin
    apex = width / 2, radius + margin
    rows, columns = np.mgrid[:height, :width] + 0.5
    reach = np.hypot(columns - apex[0], rows - apex[1]) / radius
    inside = (abs(np.arctan2(columns - apex[0], apex[1] - rows)) < half) & (reach < 1)
    speckle = np.random.default_rng(0).rayleigh(40, inside.shape).clip(0, 255)
    return np.where(inside & (reach > near), speckle, background).astype(np.uint8), apex


def assert_fits(fan, opening, apex, radius=300):
    assert fan.edges == pytest.approx((-opening / 2, opening / 2), abs=0.6)
    assert np.multiply(fan.apex, fan.size) == pytest.approx(apex, abs=0.025 * radius)
    assert fan.locate(apex[0], apex[1] - radius / 2)[0] == pytest.approx(0.5, abs=0.015)


@settings(max_examples=25)
@given(st.floats(25, 150), st.floats(0, 0.4), st.sampled_from([0, 255]), st.booleans())
def test_apex_and_opening_come_from_the_outline(opening, near, background, as_jpeg):
    pixels, apex = fan_picture(opening, near, background=background)
    if as_jpeg:
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 92])[1], 0)
    assert_fits(fit_fan(pixels), opening, apex)


def test_shadows_captions_and_false_colour_do_not_move_the_fit():
    pixels, apex = fan_picture(70, radius=1000)
    cv2.fillPoly(pixels, [np.array([[500, 0], [640, 0], [600, 500], [570, 500]])], 0)
    cv2.putText(pixels, "12:00:03", (20, 900), 0, 1, 255, 2)
    amber = (pixels[..., None] * [1, 0.6, 0.1]).astype(np.uint8)
    assert_fits(fit_fan(amber), 70, apex, 1000)


def test_a_fan_cut_by_the_sides_of_its_picture():
    pixels, apex = fan_picture(120)
    assert_fits(fit_fan(pixels[:, 70:-70]), 120, (apex[0] - 70, apex[1]))


def test_a_stretched_fan_gives_its_true_opening():
    pixels, _ = fan_picture(30, 0.2, radius=600)
    assert fit_fan(cv2.resize(pixels, (640, 640))).edges == pytest.approx((-15, 15), abs=0.6)


@pytest.mark.parametrize(
    "corners",
    [
        [(0, 0), (400, 0), (400, 300), (0, 300)],
        [(0, 40), (400, 40), (400, 260), (0, 260)],
        [(60, 30), (340, 30), (340, 270), (60, 270)],
        [(30, 20), (370, 20), (200, 290)],
        [(30, 20), (370, 20), (260, 280), (140, 280)],
        [(200, 10), (390, 150), (200, 290), (10, 150)],
        cv2.ellipse2Poly((200, 150), (140, 140), 0, 0, 360, 3),
        [(0, 0)],
    ],
    ids=["full", "letterbox", "border", "triangle", "keystone", "turned", "fisheye", "black"],
)
def test_other_outlines_are_no_fan(corners):
    mask = cv2.fillPoly(np.zeros((300, 400), np.uint8), [np.array(corners)], 1)
    assert fit_fan(mask * np.random.default_rng(0).integers(30, 255, mask.shape, "u1")) is None


def test_real_aris_3000_fans_open_by_30_degrees(shared):
    paths = sorted((shared / "data/debris/train").glob("*.jpg"))[::15]
    openings = [np.ptp(fit_fan(cv2.imread(str(path), 0)).edges) for path in paths]
    assert openings == pytest.approx([30] * len(paths), abs=0.8)
