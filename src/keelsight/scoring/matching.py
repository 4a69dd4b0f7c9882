"""Which detection found which labelled box, for a whole split at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keelsight.core.boxes import areas, intersections
from keelsight.core.detections import Detections
from keelsight.datasets.dataset import Sample

# A detection's outcome is the row of the box that it found, or one of these.
FALSE_ALARM = -1
IGNORED = -2

FOUND_IOU = 0.5
LEAST_IOU = 0.1


@dataclass(frozen=True)
class Labelled:
    """Every labelled box of the split, picture by picture."""

    picture: np.ndarray
    boxes: np.ndarray
    class_ids: np.ndarray
    areas: np.ndarray
    ignored: np.ndarray
    crowd: np.ndarray


@dataclass(frozen=True)
class Detected:
    """Every detection of the split, picture by picture, the most confident first in each."""

    picture: np.ndarray
    boxes: np.ndarray
    class_ids: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Pairs:
    """Detections and boxes that overlap. On a crowd, ``iou`` is the detection's share inside."""

    detection: np.ndarray
    box: np.ndarray
    iou: np.ndarray
    voc_iou: np.ndarray
    same_class: np.ndarray


class Matching:
    """Classes are matched by name. Detections of a class that is not in ``classes`` are dropped."""

    def __init__(
        self, samples: Sequence[Sample], classes: Sequence[str], found: Sequence[Detections]
    ) -> None:
        if len(samples) != len(found):
            raise ValueError(f"{len(found)} results for {len(samples)} pictures")
        self.samples = samples
        self.classes = tuple(classes)
        self.labelled = _labelled(samples)
        self.detected = _detected(found, self.classes)

    @cached_property
    def class_boxes(self) -> np.ndarray:
        """How many boxes of each class there are to find."""
        wanted = self.labelled.class_ids[~self.labelled.ignored]
        return np.bincount(wanted, minlength=len(self.classes))

    @cached_property
    def picture_boxes(self) -> np.ndarray:
        """How many boxes there are to find in each picture."""
        wanted = self.labelled.picture[~self.labelled.ignored]
        return np.bincount(wanted, minlength=len(self.samples))

    @cached_property
    def ranked(self) -> list[np.ndarray]:
        """For each class, the rows of its detections, the most confident first."""
        order = np.lexsort((-self.detected.scores, self.detected.class_ids))
        counts = np.bincount(self.detected.class_ids, minlength=len(self.classes))
        return np.split(order, counts.cumsum()[:-1])

    @cached_property
    def pairs(self) -> Pairs:
        labelled, detected = self.labelled, self.detected
        detection, box = self._near_pairs()
        first, second, crowd = detected.boxes[detection], labelled.boxes[box], labelled.crowd[box]
        return Pairs(
            detection,
            box,
            _overlap(first, second, crowd),
            _overlap(_inclusive(first), _inclusive(second), crowd),
            detected.class_ids[detection] == labelled.class_ids[box],
        )

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Each detection's outcome. Raising a threshold changes none of those that stay."""
        return self.outcomes_at(FOUND_IOU)

    def outcomes_at(self, iou: float) -> np.ndarray:
        """COCO's rule: in order of confidence, each detection takes the best box still free."""
        pairs = self.pairs
        rows = self._best_first[pairs.iou[self._best_first] >= iou]
        ignored = self.labelled.ignored[pairs.box[rows]]
        outcomes = np.full(len(self.detected.scores), FALSE_ALARM)
        outcomes[pairs.detection[rows[ignored]]] = IGNORED
        rows = rows[~ignored]
        detections, boxes = pair_off(pairs.detection[rows], pairs.box[rows])
        outcomes[detections] = boxes
        return outcomes

    @cached_property
    def _best_first(self) -> np.ndarray:
        pairs = self.pairs
        rows = np.flatnonzero(pairs.same_class)
        return rows[np.lexsort((-pairs.box[rows], -pairs.iou[rows], pairs.detection[rows]))]

    def _near_pairs(self) -> np.ndarray:
        detected, labelled = _inclusive(self.detected.boxes), _inclusive(self.labelled.boxes)
        # Boxes whose IoU reaches a value share at least that part of the detection.
        least = LEAST_IOU * areas(self.detected.boxes)[:, None]
        pictures = np.arange(len(self.samples) + 1)
        rows = np.searchsorted(self.detected.picture, pictures).tolist()
        columns = np.searchsorted(self.labelled.picture, pictures).tolist()
        near = [np.zeros((0, 2), int)]
        for top, bottom, left, right in zip(rows, rows[1:], columns, columns[1:], strict=False):
            shared = intersections(detected[top:bottom], labelled[left:right])
            near.append(np.argwhere(shared > least[top:bottom]) + np.array([top, left]))
        return np.concatenate(near).T


def pair_off(detections: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take pairs in the order given, passing over those of which one side is already taken."""
    taken = [np.zeros((2, 0), int)]
    left = np.stack([detections, boxes])
    while left.size:
        # A pair that comes first for both its sides has no rival, so all such go in one round.
        taken.append(left[:, _is_first(left[0]) & _is_first(left[1])])
        left = left[:, ~np.isin(left[0], taken[-1][0]) & ~np.isin(left[1], taken[-1][1])]
    return tuple(np.hstack(taken))


def _is_first(rows: np.ndarray) -> np.ndarray:
    places = np.arange(len(rows))
    first = np.full(rows.max() + 1, len(rows))
    np.minimum.at(first, rows, places)
    return first[rows] == places


def _inclusive(boxes: np.ndarray) -> np.ndarray:
    """The VOC kit counts the pixels at both ends of a side."""
    return boxes + np.array([0, 0, 1, 1])


def _overlap(detected: np.ndarray, labelled: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    low = np.maximum(detected[:, :2], labelled[:, :2])
    sides = np.maximum(np.minimum(detected[:, 2:], labelled[:, 2:]) - low, 0)
    shared = sides[:, 0] * sides[:, 1]
    whole = areas(detected) + np.where(crowd, 0, areas(labelled) - shared)
    return shared / np.maximum(whole, 1e-12)


def _joined(parts: list[np.ndarray], kind: type) -> np.ndarray:
    return np.concatenate([np.zeros(0), *parts], axis=None, dtype=kind, casting="unsafe")


def _labelled(samples: Sequence[Sample]) -> Labelled:
    crowd = _joined([sample.crowd for sample in samples], bool)
    return Labelled(
        np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples]),
        _joined([sample.boxes for sample in samples], float).reshape(-1, 4),
        _joined([sample.class_ids for sample in samples], int),
        _joined(
            [areas(s.boxes) if s.areas is None else s.areas for s in samples],
            float,
        ),
        _joined([sample.ignored for sample in samples], bool) | crowd,
        crowd,
    )


def _detected(found: Sequence[Detections], classes: tuple[str, ...]) -> Detected:
    ids = {name: class_id for class_id, name in enumerate(classes)}
    renumbered = {
        names: np.array([ids.get(name, -1) for name in names], int)
        for names in {one.classes for one in found}
    }
    picture = np.repeat(np.arange(len(found)), [len(one) for one in found])
    boxes = _joined([one.boxes for one in found], float).reshape(-1, 4)
    class_ids = _joined([renumbered[one.classes][one.class_ids] for one in found], int)
    scores = _joined([one.scores for one in found], float)
    rows = np.lexsort((-scores, picture))
    rows = rows[class_ids[rows] >= 0]
    return Detected(picture[rows], boxes[rows], class_ids[rows], scores[rows])
