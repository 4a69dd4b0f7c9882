"""A scene's rules, turned into events that begin and end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np

from keelsight.core.detections import Detections
from keelsight.scene.scene import NearRule, Scene, ZoneRule

BEGIN_AFTER_S = 0.3
END_AFTER_S = 1.0
_FEWEST_SIGHTINGS = 2
# An event that has begun holds a little past its limit, so that hovering there is one event.
_ZONE_MARGIN = 0.01  # of the picture's height
_DISTANCE_MARGIN = 1.15
_SPEED_MARGIN = 0.5

_Key = tuple[str, int, int | None]  # the rule, the track and the other track


@dataclass(frozen=True)
class Event:
    """``id`` pairs an end with its beginning. ``since`` is when the rule was first met.

    An end's ``reason`` is ``cleared`` if that was seen, ``lost`` if a track vanished.
    """

    id: int
    state: Literal["begin", "end"]
    rule: str
    track: int
    label: str
    time: float | None
    since: float | None
    zone: str | None = None
    other_track: int | None = None
    other_label: str | None = None
    distance_m: float | None = None
    reason: Literal["cleared", "lost"] | None = None

    def ended(self, time: float | None, reason: Literal["cleared", "lost"]) -> Event:
        return replace(self, state="end", time=time, distance_m=None, reason=reason)

    def record(self) -> dict[str, Any]:
        """Ready for JSON. What does not apply is left out."""
        return {
            name.replace("label", "class"): round(value, 3) if isinstance(value, float) else value
            for name, value in vars(self).items()
            if value is not None
        }

    @property
    def who(self) -> str:
        other = "" if self.other_track is None else f" and {self.other_label} #{self.other_track}"
        return f"{self.label} #{self.track}{other}"

    def __str__(self) -> str:
        if self.state == "end":
            return f"{self.rule} ends: {self.who}, {self.reason}"
        apart = "" if self.distance_m is None else f", {self.distance_m:.1f} m apart"
        return f"{self.rule} begins: {self.who}{apart}"


@dataclass
class _Case:
    """One rule met by one track or pair. It is an event once it has an id."""

    event: Event
    sightings: int = 0
    clear_since: float | None = None


class Referee:
    """Applies a scene's rules to one camera's tracks, frame after frame. ``ids`` count from 1."""

    def __init__(self, scene: Scene, ids: Iterator[int]) -> None:
        self._scene = scene
        self._cases: dict[_Key, _Case] = {}
        self._ids = ids

    @property
    def active(self) -> tuple[Event, ...]:
        """The beginnings of the events that have not ended."""
        return tuple(case.event for case in self._cases.values() if case.event.id)

    def update(
        self,
        found: Detections,
        boxes: np.ndarray,
        followed: set[int],
        time: float | None,
        trusted: bool = True,
    ) -> list[Event]:
        """The events that begin or end now.

        ``boxes`` are those of ``found`` in the scene's pixels, and ``followed`` includes the hidden
        tracks. Nothing ends on a picture that is not ``trusted``.
        """
        met, changes = set(), []
        for event in self._met(found, self._scene.footprints(boxes), time):
            key = event.rule, event.track, event.other_track
            met.add(key)
            case = self._cases.setdefault(key, _Case(event))
            case.sightings += 1
            case.clear_since = None
            lasted = _passed(case.event.since, time, BEGIN_AFTER_S)
            if (
                not case.event.id
                and lasted
                and (time is None or case.sightings >= _FEWEST_SIGHTINGS)
            ):
                case.event = replace(event, id=next(self._ids), since=case.event.since)
                changes.append(case.event)

        in_view = set(found.extras["track"].tolist())
        for key, case in list(self._cases.items()):
            if key in met or (case.event.id and not trusted):
                continue
            tracks = {track for track in key[1:] if track is not None}
            if tracks <= followed and not tracks <= in_view:
                continue  # Hidden is not clear.
            if case.clear_since is None:
                case.clear_since = time
            lost = not tracks <= followed
            if not case.event.id:
                del self._cases[key]
            elif lost or _passed(case.clear_since, time, END_AFTER_S):
                del self._cases[key]
                changes.append(case.event.ended(time, "lost" if lost else "cleared"))
        return changes

    def _met(self, found: Detections, prints: np.ndarray, time: float | None) -> Iterator[Event]:
        tracks, labels = found.extras["track"].tolist(), found.labels
        for rule in self._scene.rules:
            rows = [row for row, label in enumerate(labels) if label in rule.classes]
            if isinstance(rule, ZoneRule):
                for row in self._inside(rule, rows, tracks, prints):
                    yield Event(
                        0, "begin", rule.name, tracks[row], labels[row], time, time, rule.zone
                    )
                continue
            for row, other, distance in self._near(rule, rows, found, prints, time):
                yield Event(
                    *(0, "begin", rule.name, tracks[row], labels[row], time, time),
                    other_track=tracks[other],
                    other_label=labels[other],
                    distance_m=distance,
                )

    def _inside(
        self, rule: ZoneRule, rows: list[int], tracks: list[int], prints: np.ndarray
    ) -> Iterator[int]:
        outline = self._scene.zones[rule.zone].astype(np.float32)
        margin = _ZONE_MARGIN * self._scene.picture[1]
        for row, foot in zip(rows, prints[rows].mean(1).tolist(), strict=True):
            depth = cv2.pointPolygonTest(outline, foot, measureDist=True)
            if depth >= (-margin if (rule.name, tracks[row], None) in self._cases else 0):
                yield row

    def _near(
        self,
        rule: NearRule,
        rows: list[int],
        found: Detections,
        prints: np.ndarray,
        time: float | None,
    ) -> Iterator[tuple[int, int, float]]:
        assert self._scene.plane is not None
        tracks, labels, speeds = (
            found.extras["track"].tolist(),
            found.labels,
            found.extras["speed_mps"],
        )
        others = [row for row, label in enumerate(labels) if label in rule.others]
        if not rows or not others:
            return
        corners = self._scene.plane.locate(prints.reshape(-1, 2)).reshape(-1, 4, 2)
        limit = rule.within_m * _DISTANCE_MARGIN
        for first, second, distance in _close_pairs(corners[rows], corners[others], limit):
            row, other = rows[first], others[second]
            case = self._cases.get((rule.name, tracks[row], tracks[other]))
            if row == other or (rule.name, tracks[other], tracks[row]) in self._cases:
                continue  # Two that are each near the other are one event.
            if case and case.event.id:
                # A speed that has become uncertain, as in a turn, is no proof of a stop.
                met = not speeds[other] < rule.moving_mps * _SPEED_MARGIN
            else:
                # Still pictures cannot show that something stands still.
                moving = time is None or not rule.moving_mps or speeds[other] >= rule.moving_mps
                met = moving and (case is not None or distance <= rule.within_m)
            if met:
                yield row, other, distance


def _passed(since: float | None, time: float | None, seconds: float) -> bool:
    """Pictures without times cannot wait for anything."""
    return time is None or since is None or time - since >= seconds


def _close_pairs(
    first: np.ndarray, second: np.ndarray, limit: float
) -> Iterator[tuple[int, int, float]]:
    """The rows of convex footprints within ``limit`` of each other, and their distance."""
    first, second = (points[..., 0] + 1j * points[..., 1] for points in (first, second))
    # Circles around the footprints rule most pairs out cheaply.
    radii = [np.abs(corners - corners[:, :1]).max(1) for corners in (first, second)]
    least = np.abs(first[:, :1] - second[:, 0]) - radii[0][:, None] - radii[1]
    rows, columns = np.nonzero(least <= limit)
    first, second = first[rows], second[columns]
    gaps = np.minimum(_corner_gaps(first, second), _corner_gaps(second, first))
    close = gaps <= limit
    return zip(rows[close].tolist(), columns[close].tolist(), gaps[close].tolist(), strict=True)


def _corner_gaps(corners: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    # As complex numbers, dividing by an edge gives the distances along it and across it.
    edges = (np.roll(outlines, -1, axis=1) - outlines + 1e-9)[:, None]
    relative = (corners[:, :, None] - outlines[:, None]) / edges
    gaps = np.abs((relative - relative.real.clip(0, 1)) * edges).min(2)
    inside = (relative.imag > 0).all(2) | (relative.imag < 0).all(2)
    return np.where(inside, 0, gaps).min(1)
