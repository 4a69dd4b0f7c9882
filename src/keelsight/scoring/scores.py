"""All the figures for one model on one split. Each is worked out when it is first asked for."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from keelsight.core.detections import Detections
from keelsight.datasets.dataset import Sample
from keelsight.scoring.coco import COCO_CAP, SIZES, CocoTables, mean
from keelsight.scoring.intervals import WeightedAp, resamples, spread_around
from keelsight.scoring.matching import Matching
from keelsight.scoring.mistakes import Mistakes
from keelsight.scoring.thresholds import DEFAULT_THRESHOLD
from keelsight.scoring.voc import voc_ap

# The fewest and most objects that a picture of each kind has.
CROWDING = {"single": (1, 1), "multiple": (2, 9), "dense": (10, np.inf)}


class Scores:
    """Figures run from 0 to 1. ``ap`` and ``ap50`` are 0 when there are no boxes to find."""

    def __init__(
        self, matching: Matching, thresholds: Sequence[float], voc_iou: float, cap: int
    ) -> None:
        self.matching = matching
        self.classes = matching.classes
        self.thresholds = tuple(map(float, thresholds))
        self.voc_iou = voc_iou
        self.cap = cap

    @property
    def ap(self) -> float:
        return self.coco.figures()["ap"] or 0.0

    @property
    def ap50(self) -> float:
        return self.coco.figures()["ap50"] or 0.0

    @property
    def class_ap(self) -> dict[str, float]:
        """The AP of each class that has boxes."""
        each = self.coco.precision[..., 0].mean((0, 1)).tolist()
        return {name: ap for name, ap in zip(self.classes, each, strict=True) if not np.isnan(ap)}

    @property
    def class_boxes(self) -> dict[str, int]:
        return dict(zip(self.classes, self.matching.class_boxes.tolist(), strict=True))

    @cached_property
    def coco(self) -> CocoTables:
        return CocoTables(self.matching, self.cap)

    @cached_property
    def mistakes(self) -> Mistakes:
        return Mistakes(self.matching, self.thresholds)

    @cached_property
    def resampled_ap(self) -> np.ndarray:
        """The AP of each bootstrap resample of the pictures."""
        return self._weighted_ap(resamples(len(self.matching.samples)))

    @property
    def ap_interval(self) -> list[float] | None:
        return spread_around(self.ap, self.resampled_ap)

    @cached_property
    def crowding(self) -> dict[str, dict[str, Any]]:
        """AP and misses on the pictures with one, a few and many objects."""
        objects, missed = self.matching.picture_boxes, self.mistakes.per_picture()[0]
        groups = np.array([(low <= objects) & (objects <= high) for low, high in CROWDING.values()])
        each = self._weighted_ap(groups.astype(np.float32))
        return {
            name: {
                "images": int(group.sum()),
                "boxes": int(objects[group].sum()),
                "missed": int(missed[group].sum()),
                "ap": mean(ap),
            }
            for name, group, ap in zip(CROWDING, groups, each[:, None], strict=True)
        }

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON. A figure that has no boxes to stand on is None."""
        voc = voc_ap(self.matching, self.voc_iou)
        return {
            **self.coco.figures(),
            "max_detections": self.cap,
            "voc_map": mean(voc[:, 0]),
            "voc_map_11_point": mean(voc[:, 1]),
            "voc_iou": self.voc_iou,
            "images": len(self.matching.samples),
            **self.mistakes.tally(),
            "errors": self.mistakes.kinds(),
            "crowding": self.crowding,
            "classes": {name: self._class_figures(i, voc) for i, name in enumerate(self.classes)},
        }

    def _class_figures(self, class_id: int, voc: np.ndarray) -> dict[str, Any]:
        precision = self.coco.precision[:, :, class_id]
        return {
            "ap": mean(precision[..., 0]),
            "ap50": mean(precision[0, :, 0]),
            "ap75": mean(precision[5, :, 0]),
            **{f"ap_{size}": mean(precision[..., i]) for i, size in enumerate(SIZES, 1)},
            "voc_ap": mean(voc[class_id, :1]),
            "voc_ap_11_point": mean(voc[class_id, 1:]),
            "threshold": self.thresholds[class_id],
            **self.mistakes.tally(class_id),
        }

    @cached_property
    def _weighted_ap(self) -> WeightedAp:
        return WeightedAp(self.matching, self.cap)


def score(
    samples: Sequence[Sample],
    classes: Sequence[str],
    found: Sequence[Detections],
    thresholds: Sequence[float] | None = None,
    *,
    voc_iou: float = 0.5,
    cap: int = COCO_CAP,
) -> Scores:
    """Score ``found``, which has an entry for each sample and keeps low confidences too.

    ``thresholds``, one for each of ``classes``, decide precision, recall and the counts of
    mistakes, never AP. COCO's figures use the best ``cap`` detections of a class in a picture.
    """
    if thresholds is None:
        thresholds = [DEFAULT_THRESHOLD] * len(classes)
    return Scores(Matching(samples, classes, found), thresholds, voc_iou, cap)
