"""Labels and detections with no pictures behind them."""

from pathlib import Path

import numpy as np

from keelsight.core.detections import Detections
from keelsight.datasets.dataset import Sample

CLASSES = ("boat", "buoy", "person")


def square(place, side=40):
    """The square at one of a row of places, far enough apart never to overlap."""
    return [place * 200, 0, place * 200 + side, side]


def sample(boxes=(), class_ids=None, ignored=(), crowd=(), path="a.jpg"):
    """``ignored`` and ``crowd`` list rows."""
    rows = np.arange(len(boxes))
    return Sample(
        Path(path),
        640,
        480,
        np.array(boxes, np.float32).reshape(-1, 4),
        np.zeros(len(rows), int) if class_ids is None else np.array(class_ids, int),
        np.isin(rows, [*ignored, *crowd]),
        np.isin(rows, crowd),
    )


def found(boxes=(), scores=None, class_ids=None, classes=CLASSES):
    return Detections(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.full(len(boxes), 0.9) if scores is None else np.array(scores, float),
        np.zeros(len(boxes), int) if class_ids is None else np.array(class_ids, int),
        classes,
    )


def random_scenes(seed, pictures=30, difficult=False):
    """Crowded boxes with crowds, duplicates, wrong classes and tied scores."""
    random = np.random.default_rng(seed)
    samples, results = [], []
    for count in random.integers(0, 14, pictures):
        corners = random.uniform(0, 200, (count, 2))
        sides = random.uniform(8, 130, (count, 1)) * random.uniform(0.8, 1.2, (count, 2))
        boxes, class_ids = np.hstack([corners, corners + sides]), random.integers(0, 3, count)
        luck = random.random(count)
        ignored = np.flatnonzero(luck > 0.85) if difficult else ()
        samples.append(sample(boxes, class_ids, ignored, np.flatnonzero(luck < 0.08)))
        rows = np.repeat(np.arange(count), random.integers(0, 4, count))
        moved = boxes[rows] + random.normal(0, 0.08, (len(rows), 4)) * np.tile(sides[rows], 2)
        named = (class_ids[rows] + (random.random(len(rows)) < 0.2)) % 3
        results.append(found(moved, random.integers(1, 50, len(rows)) / 50, named))
    return samples, results
