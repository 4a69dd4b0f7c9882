"""COCO's twelve figures, by hotcoco."""

import hotcoco
import numpy as np

from keelsight.core.boxes import to_xywh
from keelsight.scoring.matching import Matching

COCO_CAP = 100
IOUS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
SIZES = ("small", "medium", "large")
SIZE_LIMITS = (32**2, 96**2)


class CocoTables:
    """``precision`` is (IoU, recall, class, size) and ``recall`` is (IoU, class, size, cap).

    Size 0 is all sizes; the caps are 1, 10 and ``cap``. NaN stands where there are no boxes.
    """

    def __init__(self, matching: Matching, cap: int) -> None:
        truth = _truth(matching)
        detected = matching.detected
        results = np.column_stack(
            [detected.picture, _rectangles(detected.boxes), detected.scores, detected.class_ids]
        )
        run = hotcoco.COCOeval(truth, truth.load_res(results), "bbox")
        run.params.max_dets = [1, 10, cap]
        run.evaluate()
        run.accumulate()
        assert run.eval is not None
        precision, recall = run.eval["precision"][..., -1], run.eval["recall"]
        self.precision: np.ndarray = np.where(precision < 0, np.nan, precision)
        self.recall: np.ndarray = np.where(recall < 0, np.nan, recall)

    def figures(self) -> dict[str, float | None]:
        """The twelve, in pycocotools' order."""
        precision, recall = self.precision, self.recall
        tables = {
            "ap": precision[..., 0],
            "ap50": precision[0, ..., 0],
            "ap75": precision[5, ..., 0],
            **{f"ap_{size}": precision[..., i] for i, size in enumerate(SIZES, 1)},
            "ar1": recall[..., 0, 0],
            "ar10": recall[..., 0, 1],
            "ar": recall[..., 0, 2],
            **{f"ar_{size}": recall[..., i, 2] for i, size in enumerate(SIZES, 1)},
        }
        return {name: mean(table) for name, table in tables.items()}


def mean(values: np.ndarray) -> float | None:
    """The mean of the values that are known, or None if none is."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None


def _rectangles(boxes: np.ndarray) -> np.ndarray:
    """Rounding gives back a COCO file's own widths, and so settles an IoU of just 0.5 alike."""
    return to_xywh(boxes).round(10)


def _truth(matching: Matching) -> hotcoco.COCO:
    labelled = matching.labelled
    # COCO has no "difficult". It does ignore a box whose area is outside every size range, but
    # lets it excuse one detection only: so such a box is repeated for each detection on it.
    difficult = labelled.ignored & ~labelled.crowd
    copies = np.ones(len(difficult), int)
    if difficult.any():
        pairs = matching.pairs
        met = pairs.box[pairs.same_class & (pairs.iou >= IOUS[0])]
        copies[difficult] = np.bincount(met, minlength=len(copies))[difficult]
    rows = np.repeat(np.arange(len(copies)), copies)
    return hotcoco.COCO.from_arrays(
        [{"id": i, "width": s.width, "height": s.height} for i, s in enumerate(matching.samples)],
        [{"id": i, "name": name} for i, name in enumerate(matching.classes)],
        labelled.picture[rows],
        labelled.class_ids[rows],
        _rectangles(labelled.boxes[rows]),
        area=np.where(difficult, 1e12, labelled.areas)[rows],
        iscrowd=labelled.crowd[rows],
    )
