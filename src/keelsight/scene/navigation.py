"""Where a vessel was at a given moment, and where that puts what its sensor saw."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from pyproj import Geod

from keelsight.scene.scene import Place

EARTH = Geod(ellps="WGS84")
DAY_S = 86_400

# What times count from: 1970, the midnight before the first row, or the recording's start.
Clock = Literal["unix", "day", "elapsed"]

_GAP_IN_STEPS = 2.5
_GAP_S = (2.0, 30.0)


class _Readings:
    """Angles in degrees, shape (n, k), that are interpolated the short way and not across gaps."""

    def __init__(self, times: np.ndarray, angles: np.ndarray) -> None:
        known = ~np.isnan(angles).any(axis=1)
        self._times, firsts = np.unique(times[known], return_index=True)
        self._angles = np.unwrap(angles[known][firsts], period=360, axis=0)
        steps = np.sort(np.diff(self._times))
        usual = steps[(len(steps) - 1) // 2] if len(steps) else 0
        self._longest = np.clip(_GAP_IN_STEPS * usual, *_GAP_S)

    def at(self, time: float) -> np.ndarray | None:
        after = int(self._times.searchsorted(time - 1e-3))
        if after == len(self._times):
            return None
        if self._times[after] <= time + 1e-3:
            return self._angles[after]
        step = self._times[after] - self._times[after - 1]
        if after == 0 or step > self._longest:
            return None
        share = (self._times[after] - time) / step
        return self._angles[after] * (1 - share) + self._angles[after - 1] * share


class Navigation:
    """``rows`` are time, latitude, longitude and true heading, with NaN for what is missing."""

    def __init__(self, source: str, rows: np.ndarray, clock: Clock) -> None:
        self.source, self.clock = source, clock
        self.span = float(rows[:, 0].min()), float(rows[:, 0].max())
        self._places = _Readings(rows[:, 0], rows[:, 1:3])
        self._headings = _Readings(rows[:, 0], rows[:, 3:])

    def at(self, time: float) -> Place | None:
        """``time`` is Unix time, unless the clock is ``elapsed``. None in a gap or outside."""
        if self.clock == "day":
            time = self.span[0] + (time - self.span[0] + 1e-3) % DAY_S - 1e-3
        place, heading = self._places.at(time), self._headings.at(time)
        if place is None or heading is None:
            return None
        return Place(float(place[0]), float((place[1] + 180) % 360 - 180), float(heading[0] % 360))

    def spell(self, time: float) -> str:
        """A time on this file's clock, for a message."""
        if self.clock == "elapsed":
            return f"{time:g} s"
        form = "%Y-%m-%d %H:%M:%S UTC" if self.clock == "unix" else "%H:%M:%S UTC"
        return datetime.fromtimestamp(time, UTC).strftime(form)


@dataclass(frozen=True)
class Mounting:
    """Where a sensor points, clockwise from the bow, and where it sits from the antenna."""

    angle_deg: float = 0.0
    forward_m: float = 0.0
    starboard_m: float = 0.0

    def sensor(self, vessel: Place) -> Place:
        side = np.degrees(np.arctan2(self.starboard_m, self.forward_m))
        longitude, latitude, _ = EARTH.fwd(
            vessel.longitude,
            vessel.latitude,
            vessel.heading_deg + side,
            np.hypot(self.forward_m, self.starboard_m),
        )
        return Place(latitude, longitude, (vessel.heading_deg + self.angle_deg) % 360)
