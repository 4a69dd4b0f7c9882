"""Choosing the confidence at which each class is reported."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from keelsight.core.detections import Detections
from keelsight.core.errors import UsageError
from keelsight.core.text import counted, printable
from keelsight.datasets.dataset import Sample
from keelsight.scoring.matching import FALSE_ALARM, Matching

log = logging.getLogger("keelsight")

DEFAULT_THRESHOLD = 0.25
FEW_BOXES = 10
_CANDIDATES = np.arange(2, 96) / 100


def choose_thresholds(
    samples: Sequence[Sample],
    classes: Sequence[str],
    found: Sequence[Detections],
    recall: float | None = None,
) -> tuple[float, ...]:
    """A threshold for each class: that of the best F1, or the highest that reaches ``recall``.

    ``found`` must hold the detections of low confidence too. A recall out of reach is logged.
    """
    matching = Matching(samples, classes, found)
    if recall is None:
        return best_f1_thresholds(matching)
    thresholds, notes = recall_thresholds(matching, recall)
    for note in notes:
        log.warning("warning: %s", printable(note))
    return thresholds


def best_f1_thresholds(matching: Matching) -> tuple[float, ...]:
    """Each class borrows ``FEW_BOXES`` average boxes, so that a rare one follows the others."""
    scores, outcomes, boxes = matching.detected.scores, matching.outcomes, matching.class_boxes
    hits, false_alarms = (
        np.array([_passing(scores[rows[kind[rows]]]) for rows in matching.ranked])
        for kind in (outcomes >= 0, outcomes == FALSE_ALARM)
    )
    if not hits.any():
        return (DEFAULT_THRESHOLD,) * len(matching.classes)
    # A class with no boxes has only false alarms, which would argue for never reporting it.
    false_alarms[boxes == 0] = 0
    hits, false_alarms = (n + n.sum(0) * FEW_BOXES / boxes.sum() for n in (hits, false_alarms))
    f1 = 2 * hits / (hits + false_alarms + boxes[:, None] + FEW_BOXES)
    return tuple(_peak(curve) for curve in f1)


def recall_thresholds(matching: Matching, recall: float) -> tuple[tuple[float, ...], list[str]]:
    """The thresholds, and a sentence on each class that cannot be shown to reach ``recall``."""
    check_recall(recall)
    thresholds, notes = list(best_f1_thresholds(matching)), []
    for class_id, rows in enumerate(matching.ranked):
        name, boxes = matching.classes[class_id], int(matching.class_boxes[class_id])
        scores, outcomes = matching.detected.scores[rows], matching.outcomes[rows]
        hits = scores[outcomes >= 0]
        needed = max(math.ceil(round(recall * boxes, 9)), 1)
        if len(hits):
            reaching = math.floor(hits[:needed][-1] * 1e4) / 1e4
            # A handful of confident hits is no reason to raise a threshold.
            few = boxes < FEW_BOXES
            thresholds[class_id] = min(reaching, thresholds[class_id]) if few else reaching
        if not boxes:
            notes.append(f"Class {name} has no boxes here, so its recall is unknown")
        elif len(hits) < needed:
            false_alarms = (scores[outcomes == FALSE_ALARM] >= thresholds[class_id]).sum()
            notes.append(
                f"Class {name} cannot reach a recall of {recall:g}: at best {len(hits)} of its "
                f"{boxes} boxes are found, with {counted(int(false_alarms), 'false alarm')}, "
                f"at a threshold of {thresholds[class_id]:g}"
            )
    return tuple(thresholds), notes


def check_recall(recall: float) -> None:
    if not 0 < recall <= 1:
        raise UsageError(f"recall must be above 0 and at most 1, such as 0.95, not {recall:g}")


def _passing(falling_scores: np.ndarray) -> np.ndarray:
    return np.searchsorted(-falling_scores, -_CANDIDATES, side="right")


def _peak(f1: np.ndarray) -> float:
    """The middle of the curve's top, smoothed: a narrow spike does not carry to new pictures."""
    smooth = np.convolve(np.pad(f1, 2, mode="edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
    top = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return float(_CANDIDATES[top[len(top) // 2]])
