"""Labelled pictures, whichever format they came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keelsight.media.images import ImageFrame

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, eq=False, slots=True)
class Sample:
    """One picture and its boxes, in pixels of the picture as displayed.

    ``ignored`` boxes (VOC's difficult, COCO's crowd) count neither as found nor as missed.
    ``crowd`` marks those among them that cover a group. With no boxes, it is a background picture.
    """

    path: Path
    width: int
    height: int
    boxes: np.ndarray
    class_ids: np.ndarray
    ignored: np.ndarray
    crowd: np.ndarray

    def frame(self) -> ImageFrame:
        return ImageFrame(self.path)


@dataclass(frozen=True)
class Dataset:
    """``splits`` maps the names in ``SPLITS`` to samples. An unsplit set is all ``train``."""

    root: Path
    classes: tuple[str, ...]
    splits: Mapping[str, tuple[Sample, ...]]
