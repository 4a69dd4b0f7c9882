import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from keelsight.core.boxes import to_xywh
from keelsight.scoring.intervals import resamples, wilson
from keelsight.scoring.scores import score
from tests.scoring.scenes import CLASSES, found, random_scenes, sample, square


def pycocotools_figures(samples, results):
    boxes = [
        {"image_id": i, "category_id": c, "bbox": b, "area": b[2] * b[3], "iscrowd": crowd}
        for i, s in enumerate(samples)
        for b, c, crowd in zip(to_xywh(s.boxes).tolist(), s.class_ids, s.crowd, strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(len(samples))],
        "categories": [{"id": i} for i in range(len(CLASSES))],
        "annotations": [{"id": i, **box} for i, box in enumerate(boxes, 1)],
    }
    truth.createIndex()
    rows = [
        {"image_id": i, "category_id": c, "bbox": b, "score": s}
        for i, r in enumerate(results)
        for b, c, s in zip(to_xywh(r.boxes).tolist(), r.class_ids, r.scores, strict=True)
    ]
    run = COCOeval(truth, truth.loadRes(rows), "bbox")
    run.evaluate()
    run.accumulate()
    run.summarize()
    return run.stats


@pytest.mark.parametrize("seed", range(4))
def test_the_twelve_figures_are_pycocotools(seed):
    samples, results = random_scenes(seed)
    figures = score(samples, CLASSES, results).coco.figures()
    assert list(figures.values()) == pytest.approx(pycocotools_figures(samples, results), abs=1e-9)


@pytest.mark.parametrize(("seed", "cap"), [(0, 100), (1, 100), (2, 3)])
def test_a_resample_scores_as_the_pictures_that_it_draws(seed, cap):
    samples, results = random_scenes(seed, difficult=True)
    # Tied scores would rank the copies of a picture in another order.
    random = np.random.default_rng(seed)
    results = [found(r.boxes, random.random(len(r)), r.class_ids) for r in results]
    resampled = score(samples, CLASSES, results, cap=cap).resampled_ap
    for ap, counts in zip(resampled[:3], resamples(len(samples)), strict=False):
        rows = np.repeat(np.arange(len(samples)), counts.astype(int))
        drawn = score([samples[i] for i in rows], CLASSES, [results[i] for i in rows], cap=cap)
        assert ap == pytest.approx(drawn.ap, abs=1e-6)


def test_the_interval_holds_the_ap_and_narrows_with_more_pictures():
    widths = []
    for pictures in (15, 150):
        samples, results = random_scenes(0, pictures)
        scores = score(samples, CLASSES, results)
        low, high = scores.ap_interval
        assert low < scores.ap < high
        widths.append(high - low)
    assert widths[1] < widths[0] / 2


def test_crowding_is_the_ap_of_those_pictures_alone():
    samples, results = random_scenes(5, 60, difficult=True)
    crowding = score(samples, CLASSES, results).crowding
    for name, counts in {"single": [1], "multiple": range(2, 10), "dense": range(10, 99)}.items():
        rows = [i for i, s in enumerate(samples) if (~s.ignored).sum() in counts]
        alone = score([samples[i] for i in rows], CLASSES, [results[i] for i in rows])
        assert crowding[name]["images"] == len(rows) > 0
        assert crowding[name]["ap"] == pytest.approx(alone.ap, abs=1e-6)


@pytest.mark.parametrize("times", [0, 1, 3])
@pytest.mark.parametrize("kind", ["ignored", "crowd"])
def test_an_ignored_box_counts_neither_way(kind, times):
    labels = sample([square(0), square(1)], **{kind: [1]})
    result = found([square(0)] + [square(1)] * times, [0.5] + [0.9] * times)
    figures = score([labels], CLASSES, [result]).as_dict()
    assert [figures[k] for k in ("ap", "voc_map", "precision", "recall")] == pytest.approx([1] * 4)
    assert (figures["boxes"], figures["ignored"]) == (1, 1)


@pytest.mark.parametrize(("kind", "precision"), [("crowd", 1), ("ignored", 0.5)])
def test_only_a_crowd_excuses_a_small_detection_inside_it(kind, precision):
    labels = sample([square(0), square(1, side=150)], **{kind: [1]})
    figures = score([labels], CLASSES, [found([square(0), square(1)], [0.5, 0.9])]).as_dict()
    assert [figures[k] for k in ("ap", "voc_map", "precision")] == pytest.approx([precision] * 3)


def test_classes_are_matched_by_name():
    labels = sample([square(0), square(1)], [0, 1])
    result = found([square(0), square(1), square(2)], None, [2, 0, 1], ("buoy", "gull", "boat"))
    scores = score([labels], CLASSES, [result])
    assert scores.class_ap == pytest.approx({"boat": 1, "buoy": 1})
    assert scores.class_boxes == {"boat": 1, "buoy": 1, "person": 0}
    assert scores.as_dict()["false_alarms"] == 0


@pytest.mark.parametrize("labels", [sample(), sample([square(0)])])
@pytest.mark.parametrize("result", [found(), found([square(1)])])
def test_nothing_found_or_nothing_to_find_gives_plain_json(labels, result):
    scores = score([labels], CLASSES, [result])
    figures = json.loads(json.dumps(scores.as_dict(), allow_nan=False))
    assert scores.ap == 0
    assert figures["classes"]["buoy"]["ap"] is None
    assert scores.ap_interval == ([0, 0] if len(labels.boxes) else None)


def test_thresholds_move_recall_but_not_ap():
    samples, results = random_scenes(1)
    low, high = (score(samples, CLASSES, results, [t] * 3).as_dict() for t in (0.1, 0.8))
    assert (low["ap"], low["voc_map"]) == (high["ap"], high["voc_map"])
    assert low["recall"] > high["recall"]


def test_the_cap_limits_cocos_figures_only():
    boxes = [square(i) for i in range(200)]
    capped, whole = (score([sample(boxes)], CLASSES, [found(boxes)], cap=c) for c in (100, 200))
    assert (capped.ap, whole.ap) == pytest.approx((51 / 101, 1))
    assert capped.as_dict()["recall"] == capped.as_dict()["voc_map"] == 1


def test_voc_gives_its_published_figures(shared):
    samples, results = [], []
    for truth in sorted((shared / "data/scoring/voc7/gts").iterdir()):
        boxes = np.loadtxt(truth, usecols=range(1, 5), ndmin=2)
        rows = np.loadtxt(truth.parents[1] / "dets" / truth.name, usecols=range(1, 6), ndmin=2)
        samples.append(sample(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])))
        results.append(found(np.hstack([rows[:, 1:3], rows[:, 1:3] + rows[:, 3:]]), rows[:, 0]))
    figures = score(samples, CLASSES, results, voc_iou=0.3).as_dict()
    assert figures["voc_map"] == pytest.approx(0.245687, abs=1e-6)
    assert figures["voc_map_11_point"] == pytest.approx(0.268398, abs=1e-6)


def test_voc_by_a_worked_example():
    # Hit, false, hit, of four boxes. The second hit has IoU 31 * 31 / (41 * 41) = 0.57.
    labels = sample([square(i) for i in range(4)])
    result = found([square(0), square(9), square(1, side=30)], [0.9, 0.8, 0.7])
    loose, strict = (score([labels], CLASSES, [result], voc_iou=i).as_dict() for i in (0.57, 0.7))
    assert loose["voc_map"] == pytest.approx((1 + 2 / 3) / 4)
    assert loose["voc_map_11_point"] == pytest.approx((3 + 3 * 2 / 3) / 11)
    assert strict["voc_map"] == pytest.approx(1 / 4)


@pytest.mark.parametrize(("count", "total"), [(0, 10), (3, 17), (250, 250)])
def test_wilsons_interval_is_scipys(count, total):
    from scipy.stats import binomtest

    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert wilson(count, total) == pytest.approx(list(expected), abs=1e-6)
