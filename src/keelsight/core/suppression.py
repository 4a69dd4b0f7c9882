"""Reducing a network's overlapping candidates to one box per object."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from keelsight.core import boxes as box_ops
from keelsight.core.detections import Detections


@dataclass(frozen=True)
class Suppression:
    """How boxes of one class give way to a better one.

    ``hard`` drops a box that overlaps by more than ``iou``.
    """

    kind: Literal["hard"] = "hard"
    iou: float = 0.6

    def lowest_score(self, thresholds: np.ndarray) -> float:
        """Candidates under this score cannot change the result."""
        return max(float(thresholds.min()), 1e-6)

    def apply(self, candidates: Detections, thresholds: np.ndarray) -> Detections:
        """The survivors that reach their class's threshold, best first."""
        found = candidates[candidates.scores >= thresholds[candidates.class_ids]]
        if len(found) < 2:
            return found
        rectangles = box_ops.to_xywh(found.boxes).astype(np.float64)
        kept = cv2.dnn.NMSBoxesBatched(
            rectangles, found.scores, found.class_ids.astype(np.int32), 0, self.iou
        )
        return found[np.asarray(kept, int)]
