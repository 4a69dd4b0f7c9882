"""What ``detect`` shows a person."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from keelsight.core.detections import Detections
from keelsight.core.text import counted, printable
from keelsight.jobs.detect import Result

_MOST_ROWS = 15


class Progress:
    """A running count of frames on the terminal's last line."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._frames = 0
        self._start = self._updated = 0.0
        self._width = 0

    def write(self, result: Result) -> None:
        now = time.monotonic()
        if not self._frames:
            self._start = self._updated = now
        elif self._shown and now - self._updated > 0.25:
            line = f"{self._frames:,} frames, {self._frames / (now - self._start):.0f} a second"
            print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
            self._updated, self._width = now, max(len(line), self._width)
        self._frames += 1

    def clear(self) -> None:
        if self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)
            self._width = 0

    def close(self) -> None:
        self.clear()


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
                [label, f"{boxes:,}", f"{total.seen_in[label]:,}", total.most[label]]
                for label, boxes in total.boxes.most_common()
            ],
        )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Columns after the first ``left`` are aligned to the right. No rows print nothing."""
    from rich.cells import cell_len

    lines = [header, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines if len(lines) > 1 else []:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + gap if place < left else gap + cell
            for place, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        ]
        print("  ".join(cells).rstrip())
