"""Labelled pictures, whichever format they came from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from keelsight.datasets.notes import Note
from keelsight.media.images import ImageFrame

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, eq=False, slots=True)
class Sample:
    """One picture and its boxes, in pixels of the picture as displayed.

    ``ignored`` boxes (VOC's difficult, COCO's crowd) count neither as found nor as missed.
    ``crowd`` marks those among them that cover a group. With no boxes, it is a background picture.
    ``image_id`` and ``areas`` are a COCO file's own. ``embedded`` holds a picture that exists only
    inside its label file.
    """

    path: Path
    width: int
    height: int
    boxes: np.ndarray
    class_ids: np.ndarray
    ignored: np.ndarray
    crowd: np.ndarray
    image_id: int | str | None = None
    areas: np.ndarray | None = None
    label_file: Path | None = None
    embedded: bytes | None = field(default=None, repr=False)

    def frame(self) -> ImageFrame:
        return ImageFrame(self.embedded or self.path, str(self.path))

    def read_bytes(self) -> bytes:
        """The picture file's content."""
        return self.embedded or self.path.read_bytes()


@dataclass(frozen=True)
class Dataset:
    """``splits`` maps the names in ``SPLITS`` to samples. An unsplit set is all ``train``.

    ``category_ids`` maps class names to a COCO file's ids. ``notes`` is what reading it found.
    """

    root: Path
    classes: tuple[str, ...]
    splits: Mapping[str, tuple[Sample, ...]]
    category_ids: Mapping[str, int] = field(default_factory=dict)
    format: str = "coco"
    notes: tuple[Note, ...] = field(default=(), repr=False)

    @property
    def samples(self) -> list[Sample]:
        """The pictures of every split."""
        return [sample for samples in self.splits.values() for sample in samples]

    def without(self, notes: Sequence[Note]) -> Dataset:
        """The set less the pictures that these notes name, and with the notes."""
        gone = {note.file for note in notes}
        kept = {
            split: tuple(sample for sample in samples if sample.path not in gone)
            for split, samples in self.splits.items()
        }
        splits = {split: samples for split, samples in kept.items() if samples}
        return replace(self, splits=splits, notes=(*self.notes, *notes))
