"""What ``detect`` shows a person."""

import sys
from collections import Counter
from dataclasses import dataclass, field

from keelsight.cli.tables import print_table
from keelsight.core.detections import Detections
from keelsight.core.text import counted, printable
from keelsight.jobs.detect import Result

_MOST_ROWS = 15


@dataclass
class _Tally:
    frames: int = 0
    boxes: Counter[str] = field(default_factory=Counter)
    seen_in: Counter[str] = field(default_factory=Counter)
    most: Counter[str] = field(default_factory=Counter)

    def add(self, labels: Counter[str]) -> None:
        self.frames += 1
        self.boxes.update(labels)
        self.seen_in.update(labels.keys())
        self.most |= labels


class Summary:
    """Short tables at the end: the objects of a single picture, or else counts."""

    def __init__(self) -> None:
        self._first: Detections | None = None
        self._total = _Tally()
        self._sources: dict[str, _Tally] = {}
        self._unlisted = 0

    def write(self, result: Result) -> None:
        if self._first is None:
            self._first = result.found
        labels, source = Counter(result.found.labels), result.frame.source
        self._total.add(labels)
        if source in self._sources or len(self._sources) < _MOST_ROWS:
            self._sources.setdefault(source, _Tally()).add(labels)
        elif result.frame.index == 0:
            self._unlisted += 1

    def close(self) -> None:
        if self._first is None:
            return
        if self._total.frames == 1:
            self._print_objects(self._first)
        else:
            self._print_counts()
        sys.stdout.flush()

    def _print_objects(self, found: Detections) -> None:
        print(f"{printable(next(iter(self._sources)))}: {counted(len(found), 'object')}")
        rows = []
        for record in found[:_MOST_ROWS].records():
            label, score, box = (record.pop(name) for name in ("class", "score", "box"))
            extras = [record.get(name, "") for name in found.extras]
            rows.append([label, f"{score:.2f}", *(f"{edge:.0f}" for edge in box), *extras])
        print_table(["class", "confidence", "x1", "y1", "x2", "y2", *found.extras], rows)
        if len(found) > _MOST_ROWS:
            print(f"... and {len(found) - _MOST_ROWS:,} more; --json lists them all")

    def _print_counts(self) -> None:
        total = self._total
        rows = []
        for source, tally in self._sources.items():
            found = ", ".join(f"{count} {label}" for label, count in tally.most.most_common())
            rows.append([source, f"{'up to ' * (tally.frames > 1)}{found}" if found else "nothing"])
        print_table(["source", "found"], rows, left=2)
        if self._unlisted:
            print(f"... and {self._unlisted:,} more; --json lists them all")
        print(f"\n{counted(total.frames, 'frame')}, {counted(total.boxes.total(), 'detection')}")
        print_table(
            ["class", "detections", "in frames", "most at once"],
            [
                [label, boxes, total.seen_in[label], total.most[label]]
                for label, boxes in total.boxes.most_common()
            ],
        )
