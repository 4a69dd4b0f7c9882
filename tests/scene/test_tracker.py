import numpy as np
import pytest

from keelsight.core import boxes as box_ops
from keelsight.core.detections import Detections
from keelsight.scene.tracker import Tracker

RATE = 25


def found(boxes, scores=0.9, class_ids=0):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    scores, class_ids = (np.broadcast_to(column, len(boxes)) for column in (scores, class_ids))
    return Detections(boxes, scores.astype(np.float32), class_ids, ("boat", "person"))


def box(x, y=100, width=40, height=30):
    return [x, y, x + width, y + height]


def follow(frames, thresholds=(0.5, 0.5), rate=RATE):
    tracker = Tracker(thresholds)
    return [tracker.update(frame, index / rate) for index, frame in enumerate(frames)]


def ids(frames, **settings):
    return [tracked.extras["track"].tolist() for tracked in follow(frames, **settings)]


def test_two_objects_keep_their_ids_as_one_passes_behind_the_other():
    frames = [
        found([box(100 + 2 * i)] + [box(400 - 2 * i)] * (abs(300 - 4 * i) > 40)) for i in range(150)
    ]
    assert {tuple(row) for row in ids(frames)} == {(1, 2), (1,)}


@pytest.mark.parametrize(("hidden_s", "last_id"), [(0.5, 1), (2.8, 1), (3.5, 2)])
def test_a_hidden_object_is_waited_for(hidden_s, last_id):
    frames = [found([] if 50 <= i < 50 + hidden_s * RATE else box(3 * i)) for i in range(160)]
    assert ids(frames)[-1] == [last_id]


@pytest.mark.parametrize("count", [1, 2, 12])
def test_ids_survive_a_rolling_pitching_camera(count):
    random = np.random.default_rng(0)
    places = np.column_stack([100 + 90 * np.arange(count), random.uniform(340, 380, count)])
    frames = []
    for time in np.arange(250) / RATE:
        roll = 0.08 * np.sin(2.1 * time) * (places[:, :1] - 640) * (0, 1)
        at = places + roll + np.array([30 * np.sin(1.3 * time), 60 * np.sin(3 * time)])
        frames.append(
            found(np.hstack([at, at + np.array([30, 12])]) + random.normal(0, 0.5, (count, 4)))
        )
    tracked = follow(frames)
    assert {tuple(frame.extras["track"]) for frame in tracked} == {tuple(range(1, count + 1))}
    overlaps = [
        box_ops.iou(a.boxes, b.boxes).diagonal() for a, b in zip(frames, tracked, strict=True)
    ]
    assert np.mean(overlaps) > 0.8


def test_ids_survive_jolts_larger_than_the_objects_even_for_a_hidden_one():
    random = np.random.default_rng(1)
    places = random.uniform(0, 600, (10, 2))
    frames = []
    for index in range(100):
        at = places + random.uniform(-30, 30, 2)
        frames.append(found(np.hstack([at, at + 20])[: 9 if 40 < index < 60 else 10]))
    assert {tuple(row) for row in ids(frames)} == {tuple(range(1, 11)), tuple(range(1, 10))}


@pytest.mark.parametrize("rate", [1, 5, 25])
def test_a_small_object_that_never_overlaps_itself_is_followed(rate):
    frames = [found(box(12 * i, width=8, height=8)) for i in range(30)]
    assert ids(frames, rate=rate) == [[1]] * 30


def test_dropped_frames_are_bridged_by_their_times():
    tracker = Tracker([0.5, 0.5])
    for index in [*range(20), 45, 46, 70]:
        tracked = tracker.update(found([box(8 * index), box(8 * index - 200)]), index / RATE)
        assert tracked.extras["track"].tolist() == [1, 2]


def test_thresholds_follow_the_models():
    frames = [found([box(0), box(200)], scores=0.11, class_ids=[0, 1])] * 5
    assert ids(frames, thresholds=(0.1, 0.6)) == [[1]] * 5


def test_an_object_seen_in_every_third_frame_keeps_one_id():
    assert ids([found(box(i) if i % 3 == 0 else []) for i in range(30)])[::3] == [[1]] * 10


def test_a_weak_detection_continues_a_track_but_starts_none():
    frames = [found([box(0), box(200)], scores=[0.9 if i < 5 else 0.3, 0.3]) for i in range(10)]
    assert ids(frames) == [[1]] * 10


def test_a_wavering_class_is_steadied():
    tracked = follow([found(box(0), class_ids=int(i % 4 == 3)) for i in range(20)])
    assert {(frame.extras["track"][0], frame.labels[0]) for frame in tracked} == {(1, "boat")}


def test_an_object_of_another_class_does_not_inherit_a_track_nearby():
    assert ids([found(box(0))] * 10 + [found(box(20), class_ids=1)])[-1] == [2]


def test_jitter_is_smoothed():
    noise = np.random.default_rng(0).normal(0, 3, (200, 4))
    boxes = np.concatenate([frame.boxes for frame in follow(map(found, box(100) + noise))])
    assert (boxes - box(100)).std() < 0.7 * noise.std()


def test_ids_are_not_used_again_after_forgetting():
    tracker = Tracker([0.5, 0.5])
    tracker.update(found(box(0)))
    tracker.forget()
    assert tracker.update(found(box(0))).records()[0]["track"] == 2
