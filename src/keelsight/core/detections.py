"""What was found in one frame."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """Columns of equal length, one row per object. Index it with a mask to filter.

    ``boxes`` is (n, 4), ``[x1, y1, x2, y2]`` in pixels of the picture as displayed.
    ``class_ids`` index ``classes``. ``extras`` holds the columns that later steps add, such as
    ``track`` or ``range_m``; NaN there means unknown.
    """

    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    classes: tuple[str, ...]
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def empty(cls, classes: Sequence[str]) -> Detections:
        return cls(
            np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, int), tuple(classes)
        )

    @property
    def labels(self) -> list[str]:
        """Each row's class name."""
        return [self.classes[class_id] for class_id in self.class_ids.tolist()]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: int | slice | Sequence[int] | np.ndarray) -> Detections:
        kept = np.atleast_1d(np.arange(len(self))[rows])
        extras = {name: column[kept] for name, column in self.extras.items()}
        return Detections(
            self.boxes[kept], self.scores[kept], self.class_ids[kept], self.classes, extras
        )

    def with_columns(self, **columns: np.ndarray) -> Detections:
        return replace(self, extras={**self.extras, **columns})

    def records(self) -> list[dict[str, Any]]:
        """One JSON-ready object per row. Unknown values are left out."""
        scores = self.scores.astype(float).round(4).tolist()
        boxes = self.boxes.astype(float).round(2).tolist()
        rows = [
            {"class": label, "score": score, "box": box}
            for label, score, box in zip(self.labels, scores, boxes, strict=True)
        ]
        for name, column in self.extras.items():
            for row, value in zip(rows, column.tolist(), strict=True):
                if not isinstance(value, float):
                    row[name] = value
                elif math.isfinite(value):
                    row[name] = round(value, 4)
        return rows
