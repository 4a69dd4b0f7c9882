"""Labels as a format's reader finds them, before they are checked against the pictures."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from keelsight.datasets.notes import LabelError, Level, Note
from keelsight.datasets.tree import Tree

Box = tuple[float, float, float, float]
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u200b\ud800-\udfff\ufeff\ufffe\uffff]")
NO_PICTURE = "label files with no picture, left out"


class Shape(NamedTuple):
    name: str
    box: Box
    place: str
    ignored: bool = False
    crowd: bool = False
    area: float | None = None


@dataclass(slots=True)
class Entry:
    """One picture's labels. ``size`` is the one that the label file states."""

    picture: Path
    label_file: Path | None
    split: str | None
    shapes: list[Shape] = field(default_factory=list)
    size: tuple[int, int] | None = None
    relative: bool = False  # boxes are fractions of the picture's sides
    image_id: int | str | None = None
    embedded: bytes | None = None


@dataclass
class Labels:
    """What a reader fills in. ``classes`` holds those that the files declare, in their order."""

    tree: Tree
    need_pictures: bool
    entries: list[Entry] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    category_ids: dict[str, int] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    accounted: set[Path] = field(default_factory=set)  # pictures that a note already explains

    def repaired(self, file: Path, cause: str, place: str = "") -> None:
        self.notes.append(Note(Level.REPAIR, file, cause, place))

    def counted(self, file: Path, cause: str, place: str = "") -> None:
        self.notes.append(Note(Level.COUNT, file, cause, place))

    @contextmanager
    def reading(self, file: Path, place: str = "") -> Iterator[None]:
        """Note a fault in this part of a file and go on, so that one pass finds them all."""
        try:
            yield
        except LabelError as error:
            self.notes.append(Note(Level.AMBIGUOUS, file, str(error), error.place or place))
        except OSError as error:
            self.notes.append(Note(Level.AMBIGUOUS, file, error.strerror or str(error)))

    def listed_picture(self, file: Path, named: str, split: str | None) -> Path | None:
        """The picture that a file for many pictures names. A missing one is a problem."""
        found = self.tree.find(named, file.parent, split)
        if found is None and not self.need_pictures:
            return file.parent / named
        if found is None:
            self.notes.append(Note(Level.UNUSABLE, file, f"its picture {named} is missing"))
        return found

    def enclosing(self, points: Sequence[float], file: Path, place: str) -> Box:
        """The box round ``x, y, x, y, ...``."""
        if len(points) < 4 or len(points) % 2:
            raise LabelError(f"an outline needs pairs of coordinates, and has {len(points)} values")
        self.counted(file, "outlines and turned boxes read as their enclosing box", place)
        return bounds(points)


def bounds(points: Sequence[float]) -> Box:
    xs, ys = points[::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def turned(box: Box, radians: float) -> list[float]:
    """The corners of a box after a turn about its centre."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    cos, sin = math.cos(radians), math.sin(radians)
    return [
        value
        for dx in (box[0] - x, box[2] - x)
        for dy in (box[1] - y, box[3] - y)
        for value in (x + dx * cos - dy * sin, y + dx * sin + dy * cos)
    ]


def centred(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def class_name(value: object) -> str:
    """A name without stray white space, and in one Unicode form."""
    name = " ".join(str(value).split()) if isinstance(value, str | int | float) else ""
    if not name.isprintable():
        name = _INVISIBLE.sub("", name).strip()
    if not name:
        raise LabelError("a class has no name")
    return unicodedata.normalize("NFC", name)
