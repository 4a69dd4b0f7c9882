from dataclasses import replace

import numpy as np
import pytest

from keelsight.core.boxes import iou
from keelsight.core.detections import Detections
from keelsight.core.suppression import Suppression


def crowd(seed, count=120):
    """Clusters of jittered boxes in three classes; rounding makes some scores tie."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 150, (15, 2))[random.integers(15, size=count)]
    corners += random.normal(0, 4, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(15, 50, (count, 2))])
    scores = random.uniform(0.01, 1, count).round(2)
    class_ids = random.integers(3, size=count)
    return Detections(boxes.astype(np.float32), scores.astype(np.float32), class_ids, tuple("abc"))


def one_at_a_time(found, rule, thresholds):
    """The published loop. Thresholds are applied only at the end."""
    overlaps, kept = iou(found.boxes, found.boxes), []
    for class_id, threshold in enumerate(thresholds):
        waiting = {i: float(found.scores[i]) for i in np.flatnonzero(found.class_ids == class_id)}
        sigma = rule.sigma + rule.omega * sum(s >= rule.count_floor for s in waiting.values())
        while waiting:
            best = max(waiting, key=waiting.get)
            if (score := waiting.pop(best)) >= threshold:
                kept.append((best, score))
            for row in list(waiting):
                if rule.kind == "soft":
                    waiting[row] *= np.exp(-float(overlaps[best, row] ** 2) / sigma)
                elif overlaps[best, row] > rule.iou:
                    del waiting[row]
    return {tuple(found.boxes[row]): score for row, score in kept}


@pytest.mark.parametrize(
    "rule",
    [Suppression(), Suppression("soft", sigma=0.3), Suppression("soft", sigma=0.1, omega=0.02)],
)
@pytest.mark.parametrize("thresholds", [(0.001, 0.001, 0.001), (0.5, 0.1, 0.3)])
def test_matches_the_plain_loop(rule, thresholds):
    thresholds = np.array(thresholds, np.float32)
    for seed in range(8):
        found = rule.apply(crowd(seed), thresholds)
        got = dict(zip(map(tuple, found.boxes), found.scores.tolist(), strict=True))
        assert got == pytest.approx(one_at_a_time(crowd(seed), rule, thresholds), rel=1e-5)
        assert (np.diff(found.scores) <= 0).all()


@pytest.mark.parametrize("kind", ["hard", "soft"])
@pytest.mark.parametrize("threshold", [0.001, 0.6])
def test_voting_moves_each_survivor_to_the_mean_of_its_candidates(kind, threshold):
    found, thresholds = crowd(0), np.full(3, threshold, np.float32)
    plain, voted = (Suppression(kind, vote=vote).apply(found, thresholds) for vote in (False, True))
    wanted = []
    for box, class_id in zip(plain.boxes, plain.class_ids, strict=True):
        overlap = iou(box[None], found.boxes)[0] * (found.class_ids == class_id)
        heard = (overlap > 0.5) & (found.scores >= found.scores[overlap.argmax()] / 2)
        weights = heard * found.scores * np.exp(-((1 - overlap) ** 2) / 0.05)
        wanted.append(np.average(found.boxes, 0, weights))
    moved = replace(plain, boxes=np.array(wanted, np.float32))
    assert np.abs(moved.boxes - plain.boxes).max() > 0.5
    distinct = Suppression(iou=0.7).apply(moved, thresholds)
    assert voted.scores.tolist() == distinct.scores.tolist()
    assert voted.boxes == pytest.approx(distinct.boxes, abs=0.01)


def test_a_box_short_of_its_quorum_gives_way_to_one_that_many_agree_on():
    boxes = np.array([[100, 0, 150, 50], *[[0, 0, 50, 50]] * 9], np.float32)
    scores = np.array([0.9, *[0.6] * 9], np.float32)
    found, rule = Detections(boxes, scores, np.zeros(10, int), ("a",)), Suppression(vote=True)
    assert rule.apply(found, np.zeros(1)).scores == pytest.approx([0.9, 0.6])
    rule = replace(rule, quorum=8)
    assert rule.apply(found, np.zeros(1)).scores == pytest.approx([0.6, 0.45])
    assert rule.apply(found, np.full(1, 0.5)).boxes.tolist() == [[0, 0, 50, 50]]
    assert rule.apply(found[:1], np.zeros(1)).scores == pytest.approx([0.45])


@pytest.mark.parametrize("kind", ["hard", "soft"])
def test_with_a_quorum_a_threshold_only_cuts_the_list_short(kind):
    rule = Suppression(kind, vote=True, quorum=8)
    for seed in range(8):
        everything, best = (rule.apply(crowd(seed), np.full(3, floor)) for floor in (0, 0.4))
        assert 0 < len(best) < len(everything)
        assert best.records() == everything[everything.scores >= 0.4].records()


def test_a_low_threshold_does_not_bring_back_the_voters_as_doubles():
    boxes = np.array([[0, 0, 50, 50], [1, 1, 51, 52], [2, 0, 50, 48]], np.float32)
    found = Detections(boxes, np.array([0.9, 0.8, 0.8], np.float32), np.zeros(3, int), ("a",))
    assert len(Suppression("soft").apply(found, np.zeros(1))) == 3
    assert len(Suppression("soft", vote=True).apply(found, np.zeros(1))) == 1


@pytest.mark.parametrize("vote", [False, True])
def test_a_lone_candidate_needs_its_whole_threshold(vote):
    lone = crowd(0)[:1]
    assert len(Suppression(vote=vote).apply(lone, np.full(3, lone.scores[0]))) == 1
    assert len(Suppression(vote=vote).apply(lone, np.full(3, 1.2 * lone.scores[0]))) == 0


@pytest.mark.parametrize(
    "rule", [Suppression("soft", sigma=0.1, omega=0.05), Suppression("soft", vote=True)]
)
def test_candidates_under_the_lowest_score_change_nothing(rule):
    thresholds = np.full(3, 0.5)
    everything = crowd(1)
    needed = everything[everything.scores >= rule.lowest_score(thresholds)]
    assert len(needed) < len(everything)
    assert rule.apply(needed, thresholds).records() == rule.apply(everything, thresholds).records()


@pytest.mark.parametrize(
    "settings", [{"kind": "fuzzy"}, {"sigma": 0}, {"omega": -1}, {"iou": 2}, {"quorum": -1}]
)
def test_bad_constants_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings)).replace("kind", "fuzzy")):
        Suppression(**settings)
