"""Anchor sizes by k-means on 1 - IoU, averaged over the runs that agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keelsight.core.boxes import sides
from keelsight.core.errors import InputError
from keelsight.datasets.dataset import Sample

# YOLOv3's own, clustered on COCO.
COCO_ANCHORS = np.array(
    [
        (10, 13),
        (16, 30),
        (33, 23),
        (30, 61),
        (62, 45),
        (59, 119),
        (116, 90),
        (156, 198),
        (373, 326),
    ],
    float,
)
RUNS = 10
_MOST_SPREAD = 0.1
_MOST_BOXES = 20_000
_MOST_STEPS = 300


@dataclass(frozen=True)
class Anchors:
    """``sizes`` are widths and heights, smallest first, so the last go to the coarsest grid.

    ``spread`` is how far the kept runs' sides differ from their average, as a fraction.
    """

    sizes: np.ndarray
    runs_kept: int
    spread: float


def input_sides(samples: Sequence[Sample], size: int) -> np.ndarray:
    """Each counted box's width and height when its picture's longer side is ``size``."""
    sizes = np.array([(sample.width, sample.height) for sample in samples]).reshape(-1, 2)
    return object_sides(samples, sizes * size / sizes.max(1, keepdims=True))


def object_sides(samples: Sequence[Sample], sizes: np.ndarray) -> np.ndarray:
    """The same, were each picture scaled to its row of ``sizes``."""
    scaled = [
        sides(sample.boxes[~sample.ignored]) * size / (sample.width, sample.height)
        for sample, size in zip(samples, sizes, strict=True)
    ]
    return np.concatenate([np.empty((0, 2)), *scaled])


def shape_iou(boxes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The IoU of each pair of widths and heights, were they centred on one point."""
    shared = np.minimum(boxes[:, :1], anchors[:, 0]) * np.minimum(boxes[:, 1:], anchors[:, 1])
    return shared / (boxes[:, :1] * boxes[:, 1:] + anchors.prod(axis=1) - shared)


def mean_iou(boxes: np.ndarray, anchors: np.ndarray) -> float:
    """How well the best anchor fits a box, on average."""
    return float(shape_iou(boxes, anchors).max(axis=1).mean())


def stable_anchors(boxes: np.ndarray, count: int = 9, seed: int = 0) -> Anchors:
    """Cluster widths and heights ten times, drop the outlying runs and average the rest."""
    from scipy.optimize import linear_sum_assignment

    rng = np.random.default_rng(seed)
    if len(boxes) > _MOST_BOXES:
        boxes = rng.choice(boxes, _MOST_BOXES, replace=False)
    distinct = len(np.unique(boxes.round(2), axis=0))
    if distinct < count:
        raise InputError(f"{count} anchors need as many box sizes, and the set has {distinct}")
    runs = [_cluster(boxes, count, rng) for _ in range(RUNS)]
    # Runs find the same clusters in different orders: pair each run's with the best run's.
    best = max(runs, key=lambda run: mean_iou(boxes, run))
    paired = np.array([run[linear_sum_assignment(-shape_iou(best, run))[1]] for run in runs])
    distances = np.sqrt((np.log(paired / best) ** 2).mean(axis=(1, 2)))
    kept = paired[np.argsort(distances)]
    while (spread := float(np.sqrt(np.log(kept).var(axis=0).mean()))) >= _MOST_SPREAD:
        kept = kept[:-1]
    sizes = kept.mean(axis=0)
    return Anchors(sizes[np.argsort(sizes.prod(axis=1))], len(kept), spread)


def _cluster(boxes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """One run, started as k-means++ is: each new centre likely far from those before it."""
    centres = boxes[rng.integers(len(boxes), size=1)]
    while len(centres) < count:
        weights = (1 - shape_iou(boxes, centres).max(axis=1)) ** 2
        centres = np.vstack([centres, boxes[rng.choice(len(boxes), p=weights / weights.sum())]])
    nearest = np.full(len(boxes), -1)
    for _ in range(_MOST_STEPS):
        before, nearest = nearest, shape_iou(boxes, centres).argmax(axis=1)
        if (before == nearest).all():
            break
        members = np.bincount(nearest, minlength=count)[:, None]
        sums = np.stack([np.bincount(nearest, side, count) for side in boxes.T], axis=1)
        centres = np.where(members > 0, sums / np.maximum(members, 1), centres)
    return centres
