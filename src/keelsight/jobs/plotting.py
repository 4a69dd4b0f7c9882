"""Putting each tracked object on the chart, for the contact list and the NMEA feed."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from keelsight.core import boxes as box_ops
from keelsight.core.errors import UsageError
from keelsight.core.text import counted, printable
from keelsight.jobs.detect import Result
from keelsight.scene.contacts import Moment, Sighting
from keelsight.scene.navigation import EARTH, Mounting, Navigation
from keelsight.scene.scene import Place

if TYPE_CHECKING:
    from keelsight.sonar.ping import Ping

log = logging.getLogger("keelsight")

_CLEAR_SIDE = 64  # pixels: a smaller object makes a poorer thumbnail


class Plot(Protocol):
    def add(self, result: Result, moment: Moment, sightings: list[Sighting]) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Platform:
    """What carries the sensor. ``navigation`` outranks a fixed ``place`` and a ping's own fix.

    ``start`` is the Unix time of the first frame. ``clock_offset_s`` is added to any clock.
    """

    navigation: Navigation | None = None
    place: Place | None = None
    mounting: Mounting = Mounting()  # noqa: RUF009 (it is frozen)
    start: float | None = None
    clock_offset_s: float = 0.0


class Plotting:
    """An output that comes after tracking, and feeds ``plots``."""

    def __init__(self, platform: Platform, plots: Sequence[Plot]) -> None:
        self._platform, self._plots = platform, plots
        self._frames = 0
        self._unplaced: Counter[str] = Counter()
        self._first_unplaced = 0.0

    def write(self, result: Result) -> None:
        frame, self._frames = result.frame, self._frames + 1
        ping: Ping | None = getattr(frame, "ping", None)
        utc = result.status.utc if result.status else ping.unix_time if ping else None
        if self._platform.start is not None and frame.time is not None:
            utc = self._platform.start + frame.time
        if utc is not None:
            utc += self._platform.clock_offset_s
        moment = Moment(self._frames, frame.source, frame.index, frame.time, utc)
        sensor = self._sensor(moment, ping)
        sightings = _sightings(result, sensor, ping) if len(result.found) else []
        if sensor and any(seen.position is None for seen in sightings):
            self._unplaced["range"] += 1
        for plot in self._plots:
            plot.add(result, moment, sightings)

    def close(self) -> None:
        with ExitStack() as finish:
            for plot in self._plots:
                finish.callback(plot.close)
        if count := self._unplaced["range"]:
            log.warning(
                "note: objects in %s have no range, and so no position", counted(count, "frame")
            )
        if (count := self._unplaced["fix"]) and (navigation := self._platform.navigation):
            log.warning(
                "warning: %s: no fix for %s of %s, the first at %s; it runs from %s to %s",
                printable(navigation.source),
                f"{count:,}",
                counted(self._frames, "frame"),
                *map(navigation.spell, (self._first_unplaced, *navigation.span)),
            )

    def _sensor(self, moment: Moment, ping: Ping | None) -> Place | None:
        platform, navigation = self._platform, self._platform.navigation
        if navigation is None:
            if platform.place or ping is None:
                return platform.place
            if ping.latitude is None or ping.longitude is None or ping.heading_deg is None:
                return None
            return platform.mounting.sensor(Place(ping.latitude, ping.longitude, ping.heading_deg))
        if moment.time is None:
            raise UsageError(f"{moment.source}: has no times by which to join --navigation")
        time = moment.utc
        if navigation.clock == "elapsed":
            time = moment.time + platform.clock_offset_s
        if time is None:
            raise UsageError(f"{moment.source}: does not say when it began; give --start TIME")
        if vessel := navigation.at(time):
            return platform.mounting.sensor(vessel)
        if not self._unplaced["fix"]:
            self._first_unplaced = time
        self._unplaced["fix"] += 1
        return None


def _sightings(result: Result, sensor: Place | None, ping: Ping | None) -> list[Sighting]:
    found = result.found
    unknown = np.full(len(found), np.nan)
    ranges, bearings, widths, lengths = (
        found.extras.get(name, unknown)
        for name in ("range_m", "bearing_deg", "width_m", "length_m")
    )
    if ping is not None and ping.pitch_deg:
        # A tilted head measures along a slope, and the chart is level.
        angles = np.radians(bearings)
        level = ranges * (np.cos(angles) * np.cos(np.radians(ping.pitch_deg)) + 1j * np.sin(angles))
        ranges, bearings = np.abs(level), np.angle(level, deg=True)
    whole = ((found.boxes[:, :2] > 1) & (found.boxes[:, 2:] + 1 < result.frame.size)).all(axis=1)
    clear = np.minimum(box_ops.areas(found.boxes) / _CLEAR_SIDE**2, 1) ** 0.125
    views = found.scores * clear * np.where(whole, 1, 0.5)
    true_bearings = (bearings + sensor.heading_deg) % 360 if sensor else unknown
    columns = found.scores, views, found.boxes, ranges, bearings, np.minimum(widths, lengths)
    sightings = []
    for row, (track, label) in enumerate(zip(found.extras["track"], found.labels, strict=True)):
        position, bearing = None, float(true_bearings[row])
        if sensor and np.isfinite(bearing + ranges[row]):
            longitude, latitude, _ = EARTH.fwd(
                sensor.longitude, sensor.latitude, bearing, float(ranges[row])
            )
            position = latitude, longitude
        score, view, box, range_m, bearing_deg, size_m = (each[row].tolist() for each in columns)
        sightings.append(
            Sighting(
                int(track), label, score, view, box, range_m, bearing_deg, size_m, bearing, position
            )
        )
    return sightings
