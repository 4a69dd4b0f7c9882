"""From sightings in single frames to one contact for each object."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from pyproj import Transformer

Position = tuple[float, float]  # latitude and longitude

_BETTER_VIEW = 1.03  # cutting a thumbnail costs a full picture, so a new one must be worth it
_FORGOTTEN_S = 10.0  # longer than the tracker waits


class Moment(NamedTuple):
    """``order`` counts a run's frames. ``time`` is seconds in the source, ``utc`` Unix time."""

    order: int
    source: str
    frame: int
    time: float | None
    utc: float | None


@dataclass(frozen=True)
class Sighting:
    """One tracked object in one frame. What is not known is NaN or None.

    ``bearing_deg`` is from where the sensor points. ``view`` rates the frame as a thumbnail.
    ``size_m`` is the object's shorter side, which only a sonar measures.
    """

    track: int
    label: str
    score: float
    view: float
    box: Sequence[float]
    range_m: float = math.nan
    bearing_deg: float = math.nan
    size_m: float = math.nan
    true_bearing_deg: float = math.nan
    position: Position | None = None


@dataclass(eq=False)
class Contact:
    """A sonar's contact lies still, at the mean of its positions. A camera's is at its last."""

    first: Moment
    last: Moment
    best: tuple[Moment, Sighting, bytes]
    frames: int = 0
    confidence: float = 0.0
    votes: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    latest: tuple[Moment, Position] | None = None
    # Of earth-centred positions: their count, mean, and summed squared distance from the mean.
    fixes: int = 0
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))
    scatter: float = 0.0

    @property
    def label(self) -> str:
        return Counter(self.votes).most_common(1)[0][0]

    @property
    def position(self) -> Position | None:
        if not self.fixes:
            return self.latest[1] if self.latest else None
        x, y, z = self.centre
        longitude, latitude, _ = _to_metres().transform(x, y, zz=z, direction="INVERSE")
        return latitude, longitude

    @property
    def spread_m(self) -> float | None:
        return math.sqrt(self.scatter / self.fixes) if self.fixes else None

    def add(self, moment: Moment, seen: Sighting) -> None:
        self.last, self.frames = moment, self.frames + 1
        self.confidence = max(self.confidence, seen.score)
        self.votes[seen.label] += seen.score
        if seen.position is not None:
            self.latest = moment, seen.position
            if not math.isnan(seen.size_m):
                self._pool(1, _in_metres(seen.position), 0.0)

    def absorb(self, other: Contact) -> None:
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.best = max(self.best, other.best, key=lambda best: best[1].view)
        self.frames += other.frames
        self.confidence = max(self.confidence, other.confidence)
        for label, votes in other.votes.items():
            self.votes[label] += votes
        self._pool(other.fixes, other.centre, other.scatter)

    def _pool(self, count: int, centre: np.ndarray, scatter: float) -> None:
        step, share = centre - self.centre, count / (self.fixes + count)
        self.scatter += scatter + float(step @ step) * self.fixes * share
        self.centre = self.centre + step * share
        self.fixes += count


class TrackLog:
    """The contacts of one sequence. Tracks of under ``min_frames`` are counted as ``blips``."""

    def __init__(self, min_frames: int, join_m: float) -> None:
        self.min_frames, self._join_m = min_frames, join_m
        self._open: dict[int, Contact] = {}
        self._frames = 0
        self.contacts: list[Contact] = []
        self.blips = 0

    def update(
        self, moment: Moment, sightings: Iterable[Sighting], cut: Callable[[Sighting], bytes]
    ) -> None:
        """``cut`` makes a sighting's thumbnail."""
        self._frames += 1
        for seen in sightings:
            if seen.track in self._open and self._has_jumped(self._open[seen.track], moment, seen):
                self._retire(seen.track)
            contact = self._open.get(seen.track)
            if contact is None:
                contact = Contact(moment, moment, (moment, seen, cut(seen)))
                self._open[seen.track] = contact
            elif seen.view > _BETTER_VIEW * contact.best[1].view:
                contact.best = moment, seen, cut(seen)
            contact.add(moment, seen)
        for track, contact in list(self._open.items()):
            if (moment.time or 0) - (contact.last.time or 0) > _FORGOTTEN_S:
                self._retire(track)

    def close(self) -> None:
        for track in list(self._open):
            self._retire(track)

    def _has_jumped(self, contact: Contact, moment: Moment, seen: Sighting) -> bool:
        """The tracker sees only pixels, and may hand a lost object's id to the next one there."""
        if not (contact.fixes and contact.latest and seen.position):
            return False
        if contact.last.order == moment.order - 1:
            return False
        distance = math.dist(_in_metres(contact.latest[1]), _in_metres(seen.position))
        return distance > max(self._join_m, 2 * seen.size_m)

    def _retire(self, track: int) -> None:
        contact = self._open.pop(track)
        if contact.frames >= min(self.min_frames, self._frames):
            self.contacts.append(contact)
        else:
            self.blips += 1


def join_contacts(contacts: Sequence[Contact], within_m: float) -> list[Contact]:
    """Make one of the sonar contacts that are one object seen again, in order of first sight.

    Two that were in view together stay two, unless they lie on top of each other.
    """
    placed = sorted((each for each in contacts if each.fixes), key=lambda each: -each.fixes)
    centres = np.empty((len(placed), 3))
    kept: list[Contact] = []
    spells: list[list[tuple[int, int]]] = []
    for contact in placed:
        first, last = contact.first.order, contact.last.order
        distances = np.linalg.norm(centres[: len(kept)] - contact.centre, axis=1)
        for row in sorted(np.flatnonzero(distances < within_m), key=lambda row: distances[row]):
            together = any(start <= last and first <= end for start, end in spells[row])
            size = min(contact.best[1].size_m, kept[row].best[1].size_m)
            if not together or distances[row] < size / 2:
                kept[row].absorb(contact)
                spells[row].append((first, last))
                break
        else:
            centres[len(kept)] = contact.centre
            kept.append(contact)
            spells.append([(first, last)])
    kept += [each for each in contacts if not each.fixes]
    return sorted(kept, key=lambda each: (each.first.order, each.best[1].track))


@cache
def _to_metres() -> Transformer:
    return Transformer.from_pipeline("+proj=cart +ellps=WGS84")


def _in_metres(position: Position) -> np.ndarray:
    return np.array(_to_metres().transform(position[1], position[0], 0))
