"""From detections to an ``Evaluation``, by the user's rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from keelsight.core.detections import Detections
from keelsight.core.errors import UsageError
from keelsight.core.suppression import Suppression
from keelsight.core.text import counted
from keelsight.datasets.dataset import Dataset
from keelsight.datasets.reading import Renames
from keelsight.scoring import caveats
from keelsight.scoring.coco import COCO_CAP
from keelsight.scoring.evaluation import WHOLE_SET, Evaluation, ModelFacts
from keelsight.scoring.matching import LEAST_IOU
from keelsight.scoring.scores import score
from keelsight.scoring.thresholds import DEFAULT_THRESHOLD, check_recall, recall_thresholds


@dataclass(frozen=True)
class Rules:
    """How to score. ``conf`` replaces the thresholds; ``cap`` is COCO's detection cap."""

    conf: float | None = None
    recall: float | None = None
    voc_iou: float = 0.5
    cap: int = COCO_CAP
    renames: Renames = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.conf is not None and not 0 <= self.conf <= 1:
            raise UsageError(f"conf must be between 0 and 1, not {self.conf:g}")
        if self.recall is not None:
            check_recall(self.recall)
        if not LEAST_IOU <= self.voc_iou <= 1:
            raise UsageError(f"the VOC IoU must be between {LEAST_IOU} and 1, not {self.voc_iou:g}")
        if self.cap <= 10:
            raise UsageError(f"the detection cap must be over 10, not {self.cap}")


def renamed(names: Sequence[str], dataset: Dataset, rules: Rules) -> list[str]:
    """A model's names for its classes, after ``--class``. Those that the labels have stay."""
    return [name if name in dataset.classes else rules.renames.get(name) or name for name in names]


def judge(
    name: str,
    dataset: Dataset,
    split: str,
    found: Sequence[Detections],
    thresholds: Sequence[float],
    rules: Rules,
    model: ModelFacts | None = None,
    unreadable: int = 0,
) -> Evaluation:
    """``found`` has an entry for each picture of the split; ``thresholds`` go by its classes."""
    samples, names = dataset.splits[split], renamed(found[0].classes, dataset, rules)
    classes = tuple(dict.fromkeys(names))
    class_ids = np.array([classes.index(each) for each in names], int)
    ids = [sample.image_id for sample in samples if isinstance(sample.image_id, int)]
    if len(ids) == len(samples):
        # pycocotools ranks equal scores by image id.
        order = np.argsort(ids, kind="stable")
        samples, found = tuple(samples[i] for i in order), [found[i] for i in order]
    found = [replace(one, class_ids=class_ids[one.class_ids], classes=classes) for one in found]
    if model and len(classes) < len(names):
        # Classes that are merged would otherwise each report the same object.
        suppression = Suppression(iou=model.info.suppression.iou)
        found = [suppression.apply(one, np.zeros(len(classes))) for one in found]
    lowest = dict(sorted(zip(names, thresholds, strict=True), reverse=True))
    in_use = [
        lowest.get(each, DEFAULT_THRESHOLD) if rules.conf is None else rules.conf
        for each in dataset.classes
    ]
    scores = score(samples, dataset.classes, found, in_use, voc_iou=rules.voc_iou, cap=rules.cap)

    matching, notes = scores.matching, []
    if model:
        notes += caveats.seen_before(model, len(samples), rules.conf is None, split == WHOLE_SET)
    if unusable := unreadable + sum(note.is_problem for note in dataset.notes):
        notes.append(
            f"Left out of the data set, as missing or damaged: {counted(unusable, 'picture')}"
        )
    if not matching.class_boxes.any():
        notes.append("These pictures have no objects to find, so only false alarms can be counted")
    dropped = {old for old, new in rules.renames.items() if not new} - set(dataset.classes)
    reported = [each for each in classes if each not in dropped]
    notes += caveats.unmatched_classes(matching, reported, model is not None)
    notes += caveats.over_cap(matching, rules.cap, model.max_detections if model else None)
    if rules.recall is not None:
        notes += recall_thresholds(matching, rules.recall)[1]
    root = dataset.root
    data = root.parent.name if root.name.lower() == "annotations" else root.name
    return Evaluation(name, data, split, scores, tuple(notes), model, rules.recall, unusable)
