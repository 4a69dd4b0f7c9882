"""Reducing a network's overlapping candidates to one box per object."""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from keelsight.core import boxes as box_ops
from keelsight.core.detections import Detections

_NO_SCORE = 1e-6


@dataclass(frozen=True)
class Suppression:
    """How boxes of one class give way to a better one.

    ``hard`` drops a box that overlaps by more than ``iou``. ``soft`` is Gaussian Soft-NMS, which
    multiplies its score by ``exp(-IoU² / (sigma + omega * N))``. N counts the class's candidates
    that reach ``count_floor``, whatever the thresholds are; ``omega=0`` gives a fixed sigma.
    """

    kind: Literal["hard", "soft"] = "hard"
    iou: float = 0.6
    sigma: float = 0.5
    omega: float = 0.0
    count_floor: float = 0.25

    def __post_init__(self) -> None:
        if self.kind not in ("hard", "soft"):
            raise ValueError(f"suppression is hard or soft, not {self.kind}")
        if not (0 <= self.iou <= 1 and 0 <= self.count_floor <= 1):
            raise ValueError("iou and count_floor must be between 0 and 1")
        if not (self.sigma > 0 and self.omega >= 0):
            raise ValueError("sigma must be above 0, and omega at least 0")

    @property
    def most_candidates(self) -> int:
        """The work is quadratic, and an untrained network proposes every cell for every class."""
        return 10_000 if self.kind == "hard" else 4_000

    def lowest_score(self, thresholds: np.ndarray) -> float:
        """Candidates under this score cannot change the result."""
        counted_from = self.count_floor if self.kind == "soft" and self.omega else 1
        return max(min(float(thresholds.min()), counted_from), _NO_SCORE)

    def apply(self, candidates: Detections, thresholds: np.ndarray) -> Detections:
        """The survivors that reach their class's threshold, best first."""
        found = candidates[candidates.scores >= thresholds[candidates.class_ids]]
        if len(found) < 2:
            return found
        if self.kind == "hard":
            rectangles = box_ops.to_xywh(found.boxes).astype(np.float64)
            class_ids = found.class_ids.astype(np.int32)
            rows = cv2.dnn.NMSBoxesBatched(rectangles, found.scores, class_ids, 0, self.iou)  # type: ignore[arg-type]
            return found[np.asarray(rows, int)]
        counted = candidates.class_ids[candidates.scores >= self.count_floor]
        sigmas = self.sigma + self.omega * np.bincount(counted, minlength=len(thresholds))
        floors = np.maximum(thresholds, _NO_SCORE)[found.class_ids]
        scores = _soften(found, sigmas[found.class_ids], floors)
        kept = np.flatnonzero(scores >= floors)
        found = replace(found, scores=scores.astype(np.float32))
        return found[kept[np.argsort(-scores[kept], kind="stable")]]


def _soften(found: Detections, sigmas: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Scores after Gaussian Soft-NMS; those that end under their floor are not followed further.

    The published loop settles one box at a time. But a box that beats all its unsettled
    neighbours can fall no further, so each round here settles every such box, to the same result.
    """
    first, second = box_ops.overlapping_pairs(found.boxes, found.class_ids)
    first, second = np.minimum(first, second), np.maximum(first, second)  # ties go to earlier rows
    overlap = box_ops.paired_iou(found.boxes.take(first, 0), found.boxes.take(second, 0))
    decay = np.exp(overlap * overlap / -sigmas[first])
    scores = found.scores.astype(np.float64)
    while len(first):
        loser = np.where(scores.take(first) >= scores.take(second), second, first)
        unsettled = np.zeros(len(scores), bool)
        unsettled[loser] = True
        acting = np.flatnonzero(~unsettled.take(first + second - loser))
        np.multiply.at(scores, loser.take(acting), decay.take(acting))
        unsettled &= scores >= floors
        remaining = np.flatnonzero(unsettled.take(first) & unsettled.take(second))
        first, second, decay = (column.take(remaining) for column in (first, second, decay))
    return scores
