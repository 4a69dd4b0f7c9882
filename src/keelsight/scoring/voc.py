"""PASCAL VOC's average precision, by the rules of its development kit."""

import numpy as np

from keelsight.scoring.matching import FALSE_ALARM, IGNORED, Matching


def voc_ap(matching: Matching, iou: float) -> np.ndarray:
    """Each class's AP by every point and by 11 points, shape (classes, 2). NaN without boxes."""
    outcomes = _outcomes(matching, iou)
    result = np.full((len(matching.classes), 2), np.nan)
    for class_id in np.flatnonzero(matching.class_boxes):
        ranked = outcomes[matching.ranked[class_id]]
        places = np.flatnonzero(ranked[ranked != IGNORED] >= 0) + 1
        boxes = matching.class_boxes[class_id]
        # best[k] is the highest precision at k + 1 hits or more.
        precision = np.append(np.arange(1, len(places) + 1) / places, 0)
        best = np.maximum.accumulate(precision[::-1])[::-1]
        hits_needed = -(-np.arange(11) * boxes // 10)
        result[class_id] = best.sum() / boxes, best[(hits_needed - 1).clip(0, len(places))].mean()
    return result


def _outcomes(matching: Matching, iou: float) -> np.ndarray:
    """Unlike in COCO, a detection has one try: if its closest box is taken, it is false."""
    pairs, labelled = matching.pairs, matching.labelled
    rows = np.flatnonzero(pairs.same_class & (pairs.voc_iou >= iou))
    # A crowd overlaps all that is inside it, so it comes after any single box.
    crowd = labelled.crowd[pairs.box[rows]]
    rows = rows[np.lexsort((-pairs.voc_iou[rows], crowd, pairs.detection[rows]))]
    detections, closest = np.unique(pairs.detection[rows], return_index=True)
    boxes = pairs.box[rows[closest]]
    first = np.unique(boxes, return_index=True)[1]
    outcomes = np.full(len(matching.detected.scores), FALSE_ALARM)
    outcomes[detections[first]] = boxes[first]
    outcomes[detections[labelled.ignored[boxes]]] = IGNORED
    return outcomes
