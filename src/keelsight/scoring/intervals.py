"""How far a figure could move on other pictures of the same kind. All intervals are 95%."""

import math

import numpy as np

from keelsight.core.parallel import ordered_map
from keelsight.scoring.coco import IOUS, RECALLS
from keelsight.scoring.matching import FALSE_ALARM, IGNORED, Matching

_Z = 1.959964
_BLOCK = 500_000  # numbers worked on at a time


def wilson(count: int, total: int) -> list[float] | None:
    """Wilson's interval for a share, which stays honest at 0 of n and for small n."""
    if not total:
        return None
    middle = count + _Z**2 / 2
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
    return [round(abs(end) / (total + _Z**2), 6) for end in (middle - reach, middle + reach)]


def spread_around(value: float, resampled: np.ndarray, least: float = 0) -> list[float] | None:
    """The normal bootstrap interval.

    Percentiles would sit too high: resamples have fewer distinct boxes, which raises rare classes.
    """
    known = resampled[~np.isnan(resampled)]
    if len(known) < 2:
        return None
    reach = _Z * float(known.std(ddof=1))
    return [max(value - reach, least), min(value + reach, 1)]


def resamples(pictures: int) -> np.ndarray:
    """How often each picture is drawn, in each resample. Every model gets the same draws."""
    random = np.random.default_rng(0)
    # 100 resamples fix the width to about 7%, which is plenty once the interval is narrow.
    counts = np.empty((min(max(500_000 // pictures, 100), 500), pictures), np.float32)
    for row in counts:
        row[:] = np.bincount(random.integers(pictures, size=pictures), minlength=pictures)
    return counts


class WeightedAp:
    """COCO's AP with each picture counted any number of times, from one round of matching."""

    def __init__(self, matching: Matching, cap: int) -> None:
        self._matching = matching
        self._outcomes = np.array([matching.outcomes_at(iou) for iou in IOUS], np.int32)
        picture = matching.detected.picture
        self._ranked = [rows[_within_cap(picture[rows], cap)] for rows in matching.ranked]

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """The AP for each row of (rows, pictures) weights. NaN where a row leaves no boxes."""
        labelled = self._matching.labelled

        def class_ap(class_id: int) -> tuple[np.ndarray, np.ndarray]:
            wanted = labelled.picture[(labelled.class_ids == class_id) & ~labelled.ignored]
            boxes = weights[:, wanted].sum(1)
            return self._class_ap(self._ranked[class_id], weights, np.maximum(boxes, 1)), boxes > 0

        each = ordered_map(class_ap, np.flatnonzero(self._matching.class_boxes).tolist())
        total, classes = sum(map(np.array, each), np.zeros((2, len(weights))))
        return total / np.where(classes, classes, np.nan)

    def _class_ap(self, rows: np.ndarray, weights: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        outcomes, picture = self._outcomes[:, rows], self._matching.detected.picture[rows]
        # Most detections are false at every IoU, and matter only through their running count.
        telling = np.flatnonzero((outcomes != FALSE_ALARM).any(0))
        result = np.zeros(len(weights))
        if not len(telling):
            return result
        outcomes, picture = outcomes[:, telling], picture[: telling[-1] + 1]
        starts = np.append(0, telling[:-1] + 1)
        step = max(_BLOCK // len(picture), 1)
        for block in (slice(start, start + step) for start in range(0, len(weights), step)):
            drawn = weights[block].take(picture, axis=1)
            reported = np.add.reduceat(drawn, starts, axis=1).cumsum(1)
            drawn = drawn[:, telling]
            for outcome in outcomes:
                hit, ignored = outcome >= 0, outcome == IGNORED
                counted = reported - (drawn * ignored).cumsum(1) if ignored.any() else reported
                result[block] += _ap(drawn[:, hit].cumsum(1), counted[:, hit], boxes[block])
        return result / len(IOUS)


def _ap(hits: np.ndarray, reported: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each row's 101-point AP, from the running counts at each hit."""
    best = np.maximum.accumulate((hits / np.maximum(reported, 1))[:, ::-1], axis=1)[:, ::-1]
    passed = np.searchsorted(RECALLS, hits / boxes[:, None].astype(float), side="right")
    return np.einsum("ij,ij->i", best, np.diff(passed, axis=1, prepend=0)) / len(RECALLS)


def _within_cap(pictures: np.ndarray, cap: int) -> np.ndarray | slice:
    """Which entries are among the first ``cap`` of their picture."""
    if np.bincount(pictures, minlength=1).max() <= cap:
        return slice(None)
    order = np.argsort(pictures, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(pictures[order], pictures[order])
    return places < cap
