from itertools import count

import numpy as np
import pytest

from keelsight.core.detections import Detections
from keelsight.scene.events import Referee
from keelsight.scene.scene_file import parse_scene
from keelsight.scene.survey import Survey

CLASSES = ("person", "vehicle")
# Ten pixels to the metre.
SCENE = """
picture: [1000, 1000]
plane:
  - {pixel: [0, 0], metres: [0, 0]}
  - {pixel: [1000, 0], metres: [100, 0]}
  - {pixel: [1000, 1000], metres: [100, 100]}
  - {pixel: [0, 1000], metres: [0, 100]}
zones:
  pad: [[500, 0], [700, 0], [700, 200], [500, 200]]
rules:
  - {class: person, enters: pad}
  - {name: too close, class: person, within_m: 3, of: vehicle}
"""


def person(x, y=100, track=1):
    return track, 0, [x - 3, y - 18, x + 3, y]


def vehicle(x, y=500, track=2):
    return track, 1, [x - 50, y - 100, x + 50, y]


def play(objects_at, seconds, text=SCENE, followed=lambda _: {1, 2}, trusted=lambda _: True):
    scene = parse_scene(text, CLASSES)
    survey, referee, events = Survey(scene), Referee(scene, count(1)), []
    for time in (np.arange(seconds * 20) / 20).tolist() or [None]:
        tracks, class_ids, boxes = (
            np.array([row[i] for row in objects_at(time)]) for i in range(3)
        )
        boxes = boxes.reshape(-1, 4).astype(float)
        found = Detections(boxes, np.ones(len(boxes)), class_ids, CLASSES, {"track": tracks})
        found = found.with_columns(**survey.measure(boxes, tracks, time))
        events += referee.update(found, boxes, followed(time), time, trusted(time))
    return events


def test_crossing_a_zone_is_one_event():
    begin, end = play(lambda t: [person(400 + 50 * t), vehicle(600, 100 + 90)], 10)
    assert begin.record() == {
        **{"id": 1, "state": "begin", "rule": "person in pad", "track": 1, "class": "person"},
        **{"time": pytest.approx(2.3, abs=0.06), "since": 2.0, "zone": "pad"},
    }
    assert (end.id, end.state, end.reason) == (1, "end", "cleared")
    assert end.time == pytest.approx(7.25, abs=0.1)


def test_hovering_on_the_edge_does_not_flicker():
    random = np.random.default_rng(0)
    events = play(lambda t: [person(500 + 6 * np.sin(t) + random.normal(0, 2))], 30)
    assert [event.state for event in events] == ["begin"]


def test_a_blip_is_no_event_however_long_its_track_lingers():
    assert play(lambda t: [person(600)] * (1 <= t < 1.15), 4) == []


def test_an_object_seen_only_now_and_then_still_raises_one():
    assert len(play(lambda t: [person(600)] * (round(t * 20) % 3 == 0), 4)) == 1


def test_a_hidden_person_is_not_clear_and_a_vanished_one_is_lost():
    events = play(lambda t: [person(600)] * (t < 1), 5, followed=lambda t: {1} if t < 4 else set())
    assert (events[1].time, events[1].reason) == (4, "lost")


def test_nothing_ends_while_the_camera_cannot_see():
    events = play(
        lambda t: [person(600)] * (t < 1),
        9,
        followed=lambda t: {1} if t < 4 else set(),
        trusted=lambda t: not 1 <= t < 8,
    )
    assert (events[1].time, events[1].reason) == (8, "lost")


def test_distance_is_to_the_nearest_part_of_a_moving_vehicle():
    begin, end = play(lambda t: [person(300, 500), vehicle(100 + 40 * t)], 10)
    assert (begin.rule, begin.track, begin.other_track) == ("too close", 1, 2)
    assert begin.since == pytest.approx(3.0, abs=0.06)  # its end is 5 m from its middle
    assert begin.distance_m == pytest.approx(1.7, abs=0.3)
    assert str(end) == "too close ends: person #1 and vehicle #2, cleared"


def test_a_parked_vehicle_counts_only_if_the_rule_says_so():
    def beside(_):
        return [person(300, 510), vehicle(300)]

    assert play(beside, 3) == []
    assert len(play(beside, 3, SCENE.replace("of: vehicle", "of: vehicle, moving_mps: 0"))) == 1


def test_the_event_ends_when_the_vehicle_stops():
    events = play(lambda t: [person(300, 510), vehicle(280 + 20 * min(t, 2))], 6)
    assert [event.reason for event in events] == [None, "cleared"]


def test_from_overhead_under_a_wing_is_no_distance():
    (begin,) = play(
        lambda t: [person(300, 455), vehicle(290 + 10 * t)], 2, SCENE + "view: overhead"
    )
    assert begin.distance_m == 0


def test_two_of_one_class_make_one_event():
    text = SCENE.replace("class: person, within", "class: vehicle, within")
    assert len(play(lambda t: [vehicle(20 * t, 500, 1), vehicle(20 * t, 520)], 3, text)) == 1


def test_a_still_picture_raises_its_events_at_once():
    events = play(lambda _: [person(600), vehicle(600, 110)], 0)
    assert [event.rule for event in events] == ["person in pad", "too close"]
