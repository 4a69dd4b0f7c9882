"""What to know about a data set before training on it or trusting its scores."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keelsight.core.boxes import areas
from keelsight.core.text import printable
from keelsight.datasets.dataset import SPLITS, Dataset, Sample
from keelsight.datasets.likeness import Survey, survey
from keelsight.datasets.notes import Level, Note, by_cause

DEFAULT_SIZE = 640
SMALLEST_SIDE = 8  # pixels at the network's input: one cell of the finest grid


class Leak(NamedTuple):
    """A held-out picture and its closest near twin in an earlier split."""

    sample: Sample
    split: str
    twin: Sample
    twin_split: str
    likeness: float


@dataclass(frozen=True)
class Check:
    """``dataset`` is the checked set less its ``damaged`` pictures. Leaks come closest first."""

    dataset: Dataset
    size: int
    damaged: list[Note]
    leaks: list[Leak]

    @property
    def problems(self) -> list[Note]:
        return [note for note in self.dataset.notes if note.is_problem]

    @property
    def leaked_images(self) -> int:
        """How many val and test pictures have a near twin in train."""
        return sum(leak.twin_split == "train" for leak in self.leaks)

    def class_counts(self) -> dict[str, dict[str, int]]:
        """The boxes that count, by class and split."""
        counts = {
            split: Counter(id for each in samples for id in each.class_ids[~each.ignored].tolist())
            for split, samples in self.dataset.splits.items()
        }
        return {
            name: {split: counts[split][id] for split in counts}
            for id, name in enumerate(self.dataset.classes)
        }

    def class_sizes(self) -> dict[str, dict[str, Any]]:
        """By class, the side of a square as large as the box, and how many are too small."""
        samples = self.dataset.samples
        if not samples:
            return {}
        counted = ~np.concatenate([each.ignored for each in samples])
        class_ids = np.concatenate([each.class_ids for each in samples])
        sides = np.sqrt(areas(np.concatenate([each.boxes for each in samples])))
        longest = [max(each.width, each.height) for each in samples]
        at_input = sides * self.size / np.repeat(longest, [len(each.boxes) for each in samples])
        return {
            name: {
                "side_px": np.percentile(sides[own], [5, 50, 95]).round(1).tolist(),
                "small": int((sides[own] < 32).sum()),
                "medium": int(((sides[own] >= 32) & (sides[own] < 96)).sum()),
                "large": int((sides[own] >= 96).sum()),
                "too_small": int((at_input[own] < SMALLEST_SIDE).sum()),
            }
            for id, name in enumerate(self.dataset.classes)
            if (own := counted & (class_ids == id)).any()
        }

    def warnings(self) -> list[str]:
        """What this check found beyond the notes that opening the set has already logged."""
        lines = [f"cannot be used: {note}" for note in self.damaged]
        return [printable(line) for line in lines] + self.advice()

    def advice(self) -> list[str]:
        """What is readable, but would spoil a model or its scores."""
        lines = []
        for split, other in dict.fromkeys((leak.split, leak.twin_split) for leak in self.leaks):
            own = [leak for leak in self.leaks if (leak.split, leak.twin_split) == (split, other)]
            lines.append(
                f"{len(own):,} of {len(self.dataset.splits[split]):,} {split} pictures have a near"
                f" twin in {other}, such as {own[0].sample.path.name} and {own[0].twin.path.name},"
                " which flatters the scores; `keelsight split` keeps each scene on one side"
            )
        counts = self.class_counts()
        for split in self.dataset.splits:
            absent = [name for name, row in counts.items() if not row[split] and any(row.values())]
            if absent:
                lines.append(f"{split} has no boxes of: {', '.join(absent)}")
        if unused := [name for name, row in counts.items() if not any(row.values())]:
            lines.append(f"no picture has boxes of: {', '.join(unused)}")
        spellings: dict[str, str] = {}
        for name in counts:
            first = spellings.setdefault(
                "".join(filter(str.isalnum, name.casefold())) or name, name
            )
            if first != name:
                lines.append(f'"{name}" looks like "{first}"; --class "{name}={first}" merges them')
        too_small = sum(row["too_small"] for row in self.class_sizes().values())
        total = sum(sum(row.values()) for row in counts.values())
        if 10 * too_small > total:
            lines.append(
                f"{too_small:,} of {total:,} boxes are under {SMALLEST_SIDE} px when the picture is"
                f" scaled to {self.size} px; a larger --size helps"
            )
        return [printable(line) for line in lines]

    def as_dict(self) -> dict[str, Any]:
        dataset, sizes = self.dataset, self.class_sizes()
        return {
            "format": dataset.format,
            **_totals(dataset.samples),
            "splits": {split: _totals(list(samples)) for split, samples in dataset.splits.items()},
            "classes": {
                name: {"boxes": counts, **sizes.get(name, {})}
                for name, counts in self.class_counts().items()
            },
            "size": self.size,
            "too_small": sum(row["too_small"] for row in sizes.values()),
            "problems": [
                {"file": str(note.file), "place": note.place, "cause": note.cause}
                for note in self.problems
            ],
            "repairs": _grouped(dataset, Level.REPAIR),
            "notes": _grouped(dataset, Level.COUNT),
            "warnings": self.advice(),
            "leaked_images": self.leaked_images,
            "leaks": [
                {**leak._asdict(), "sample": str(leak.sample.path), "twin": str(leak.twin.path)}
                for leak in self.leaks
            ],
        }


def check_dataset(dataset: Dataset, size: int | None = None) -> Check:
    """Decode every picture and compare the splits. ``size`` is the network's longer side."""
    seen = survey(dataset.samples)
    usable = dataset.without(seen.damaged)
    return Check(usable, size or DEFAULT_SIZE, seen.damaged, _leaks(usable, seen))


def _leaks(dataset: Dataset, seen: Survey) -> list[Leak]:
    row_of = {sample: row for row, sample in enumerate(seen.samples)}
    rows = {
        split: np.array([row_of[sample] for sample in dataset.splits.get(split, ())], np.int64)
        for split in SPLITS
    }
    leaks = []
    for split, other in (("val", "train"), ("test", "train"), ("test", "val")):
        for row, twin, likeness in zip(
            rows[split], *seen.nearest(rows[split], rows[other]), strict=True
        ):
            if twin >= 0:
                rounded = round(float(likeness), 3)
                leaks.append(Leak(seen.samples[row], split, seen.samples[twin], other, rounded))
    return sorted(leaks, key=lambda leak: -leak.likeness)


def _totals(samples: list[Sample]) -> dict[str, int]:
    return {
        "images": len(samples),
        "boxes": sum(len(sample.boxes) for sample in samples),
        "ignored_boxes": sum(int(np.count_nonzero(sample.ignored)) for sample in samples),
        "background_images": sum(not len(sample.boxes) for sample in samples),
    }


def _grouped(dataset: Dataset, level: Level) -> list[dict[str, Any]]:
    return [
        {"cause": cause, "count": len(notes), "where": [note.where for note in notes]}
        for cause, notes in by_cause(dataset.notes, level).items()
    ]
