import numpy as np
import pytest

from keelsight.scene.scene_file import parse_scene
from keelsight.scene.survey import Survey

LENS = "camera: {field_of_view_deg: 70}"


def standing_at(feet):
    return np.hstack([feet - (10, 40), feet + np.array([10, 0])])


def measure(text, boxes):
    return Survey(parse_scene(text, [])).measure(boxes, np.arange(len(boxes)), 0.0)


@pytest.mark.parametrize("origin", [(0, 0), (512_345.0, 6_123_456.0)])
def test_positions_are_exact_even_on_a_map_grid(camera, scene_text, origin):
    places = np.array([[0, 20], [-12, 33], [30, 90]])
    text = scene_text(camera(), relabel=lambda place: np.add(place, origin))
    columns = measure(text, standing_at(camera()(places)))
    assert np.column_stack([columns["x_m"], columns["y_m"]]) - origin == pytest.approx(
        places, abs=0.01
    )
    assert "range_m" not in columns


@pytest.mark.parametrize("relabel", [np.array, np.flip], ids=["x east", "x north"])
@pytest.mark.parametrize("lens", [LENS, "camera: {position_m: [3, 3]}"])
def test_range_and_bearing_allow_for_tilt_and_for_the_users_axes(camera, scene_text, relabel, lens):
    project = camera(tilt=30, heading=10, at=(3, 3), height=12)
    angles, ranges = np.array([-20, 0, 25]), np.array([15, 60, 30])
    places = 3 + ranges * np.array(
        [np.sin(np.radians(angles + 10)), np.cos(np.radians(angles + 10))]
    )
    columns = measure(
        scene_text(project, rest=lens, relabel=relabel), standing_at(project(places.T))
    )
    assert columns["bearing_deg"] == pytest.approx(angles, abs=0.05)
    assert columns["range_m"] == pytest.approx(ranges, abs=0.05)


def test_near_or_above_the_horizon_there_is_a_bearing_but_no_position(camera, scene_text):
    feet = camera()([[1000, 2000], [1000, 2000]]) - [(0, 0), (0, 8)]
    columns = measure(scene_text(camera(), rest=LENS), standing_at(feet))
    assert np.isnan([columns[name] for name in ("x_m", "y_m", "range_m", "speed_mps")]).all()
    assert columns["bearing_deg"] == pytest.approx([26.57, 26.57], abs=0.2)


def test_a_field_of_view_alone_gives_bearings():
    feet = np.array([[0, 300], [640, 300], [1280, 300]])
    columns = measure(f"picture: [1280, 720]\n{LENS}", standing_at(feet))
    assert columns == {"bearing_deg": pytest.approx([-35, 0, 35])}


def test_from_overhead_the_centre_counts_and_ahead_is_up(camera, scene_text):
    project = camera(height=50, tilt=90)
    text = scene_text(project, ((-9, -9), (9, -9), (9, 9), (-9, 9)), f"view: overhead\n{LENS}")
    centre = project([10, 10])
    columns = measure(text, np.hstack([centre - 30, centre + 30]))
    assert [columns[name][0] for name in ("x_m", "y_m", "bearing_deg")] == pytest.approx(
        [10, 10, 45], abs=0.05
    )


def test_speed_and_course_come_through_jitter_and_the_parked_never_move(camera, scene_text):
    survey = Survey(parse_scene(scene_text(camera(), rest=LENS), []))
    random, history = np.random.default_rng(0), []
    for time in np.arange(250) / 25:
        feet = camera()([[2 * time - 10, 25], [0, 20], [0, 150]]) + random.normal(0, 1, (3, 2))
        history.append(survey.measure(standing_at(feet), np.array([7, 3, 5]), time))
    speeds = np.array([columns["speed_mps"] for columns in history])
    assert np.isnan(speeds[:5]).all()
    assert speeds[25:, 0] == pytest.approx(2, abs=0.15)
    assert history[-1]["course_deg"][0] == pytest.approx(90, abs=4)
    assert speeds[25:, 1].max() < 0.2
    assert not (speeds[:, 2] > 0.5).any()
