"""What was found on the way through a data set, so that nothing is changed or lost in silence."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from keelsight.core.text import printable


class Level(Enum):
    AMBIGUOUS = "ambiguous"  # labels with no single reading: the set is refused
    UNUSABLE = "unusable"  # a missing or damaged picture: the rest of the set is used
    REPAIR = "repair"  # a fault with one sensible reading
    COUNT = "count"  # no fault, but worth knowing


@dataclass(frozen=True, slots=True)
class Note:
    """``place`` is where in the file, such as ``line 3``."""

    level: Level
    file: Path
    cause: str
    place: str = ""

    @property
    def is_problem(self) -> bool:
        return self.level in (Level.AMBIGUOUS, Level.UNUSABLE)

    @property
    def where(self) -> str:
        return f"{self.file}, {self.place}" if self.place else str(self.file)

    def __str__(self) -> str:
        return printable(f"{self.where}: {self.cause}")


class LabelError(Exception):
    """Labels that have no single reading. Readers turn it into a note on the file."""

    def __init__(self, cause: str, place: str = "") -> None:
        super().__init__(cause)
        self.place = place


def unusable(picture: Path, error: Exception) -> Note:
    return Note(Level.UNUSABLE, picture, str(error).removeprefix(f"{picture}: "))


def by_cause(notes: Iterable[Note], level: Level) -> dict[str, list[Note]]:
    groups: dict[str, list[Note]] = {}
    for note in notes:
        if note.level is level:
            groups.setdefault(note.cause, []).append(note)
    return groups


def summary(notes: Iterable[Note], level: Level) -> list[str]:
    """A line for each cause, with its count and its first example."""
    return [
        printable(f"{cause}: {len(group):,} ({'first: ' * (len(group) > 1)}{group[0].where})")
        for cause, group in by_cause(notes, level).items()
    ]
