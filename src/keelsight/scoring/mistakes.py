"""What goes wrong at the thresholds in use: misses, false alarms and their kinds."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from keelsight.scoring.coco import SIZE_LIMITS, SIZES
from keelsight.scoring.intervals import wilson
from keelsight.scoring.matching import FALSE_ALARM, FOUND_IOU, LEAST_IOU, Matching, pair_off


class Mistakes:
    """``hit`` and ``false_alarm`` are masks over the detections, ``missed`` over the boxes."""

    def __init__(self, matching: Matching, thresholds: Sequence[float]) -> None:
        self.matching = matching
        self.thresholds = tuple(map(float, thresholds))
        detected = matching.detected
        self._reported = detected.scores >= np.array(self.thresholds)[detected.class_ids]
        self.hit = self._reported & (matching.outcomes >= 0)
        self.false_alarm = self._reported & (matching.outcomes == FALSE_ALARM)
        self.missed = ~matching.labelled.ignored
        self.missed[matching.outcomes[self.hit]] = False
        raised = detected.class_ids[self.false_alarm]
        self._class_false_alarms = np.bincount(raised, minlength=len(matching.classes))

    def tally(self, class_id: int | None = None) -> dict[str, Any]:
        """Counts and rates of one class, or of all together. A rate of nothing is None."""
        labelled = self.matching.labelled
        rows = slice(None) if class_id is None else labelled.class_ids == class_id
        ignored, missed = labelled.ignored[rows], self.missed[rows]
        size = np.digitize(labelled.areas[rows], SIZE_LIMITS)
        false_alarms = int(
            self._class_false_alarms[slice(None) if class_id is None else class_id].sum()
        )
        misses = _misses(missed[~ignored])
        hits = misses["boxes"] - misses["missed"]
        return {
            "precision": hits / (hits + false_alarms) if hits + false_alarms else None,
            "recall": hits / misses["boxes"] if misses["boxes"] else None,
            **misses,
            "false_alarms": false_alarms,
            "false_alarms_per_image": false_alarms / max(len(self.matching.samples), 1),
            "ignored": int(ignored.sum()),
            "sizes": {
                name: _misses(missed[~ignored & (size == i)]) for i, name in enumerate(SIZES)
            },
        }

    @cached_property
    def confusion(self) -> np.ndarray:
        """Counts by labelled class (rows) and reported class. The last of each is "nothing"."""
        labelled, detected = self.matching.labelled, self.matching.detected
        nothing = len(self.matching.classes)
        detections, boxes = self._confused
        seen_as = np.where(self.missed, nothing, labelled.class_ids)
        seen_as[boxes] = detected.class_ids[detections]
        on_nothing = self.false_alarm.copy()
        on_nothing[detections] = False
        counts = np.zeros((nothing + 1, nothing + 1), int)
        np.add.at(counts, (labelled.class_ids[~labelled.ignored], seen_as[~labelled.ignored]), 1)
        np.add.at(counts[nothing], detected.class_ids[on_nothing], 1)
        return counts

    def kinds(self) -> dict[str, dict[str, int]]:
        """Each false alarm and each miss, counted under the first cause that fits it."""
        pairs = self.matching.pairs
        wanted = ~self.matching.labelled.ignored[pairs.box]
        on, near = wanted & (pairs.iou >= FOUND_IOU), wanted & (pairs.iou >= LEAST_IOU)
        same, false = pairs.same_class, self.false_alarm[pairs.detection]
        quiet_hits = ~self._reported & (self.matching.outcomes >= 0)
        false_alarms = {
            "duplicate": pairs.detection[on & same],
            "wrong_class": pairs.detection[on & ~same],
            "badly_placed": pairs.detection[near & same],
            "wrong_class_and_place": pairs.detection[near & ~same],
        }
        misses = {
            "wrong_class": self._confused[1],
            "low_confidence": self.matching.outcomes[quiet_hits],
            "badly_placed": pairs.box[near & same & false],
        }
        return {
            "false_alarms": _first_cause(self.false_alarm, false_alarms, "background"),
            "misses": _first_cause(self.missed, misses, "unseen"),
        }

    def per_picture(self) -> tuple[np.ndarray, np.ndarray]:
        """How many misses, and how many false alarms, each picture has."""
        matching, count = self.matching, len(self.matching.samples)
        return (
            np.bincount(matching.labelled.picture[self.missed], minlength=count),
            np.bincount(matching.detected.picture[self.false_alarm], minlength=count),
        )

    @cached_property
    def _confused(self) -> tuple[np.ndarray, np.ndarray]:
        """False alarms, and the missed boxes of another class that they lie on."""
        pairs = self.matching.pairs
        wrong = self.false_alarm[pairs.detection] & self.missed[pairs.box]
        rows = np.flatnonzero(wrong & (pairs.iou >= FOUND_IOU))
        rows = rows[np.lexsort((-pairs.iou[rows], pairs.detection[rows]))]
        return pair_off(pairs.detection[rows], pairs.box[rows])


def _misses(missed: np.ndarray) -> dict[str, Any]:
    count, boxes = int(missed.sum()), len(missed)
    return {"boxes": boxes, "missed": count, "miss_rate_interval": wilson(count, boxes)}


def _first_cause(mistaken: np.ndarray, causes: dict[str, np.ndarray], rest: str) -> dict[str, int]:
    left, counts = mistaken.copy(), {}
    for cause, rows in causes.items():
        before = left.sum()
        left[rows] = False
        counts[cause] = int(before - left.sum())
    return {**counts, rest: int(left.sum())}
