"""Tracked objects as a radar's targets, in NMEA 0183 TTM and TLL sentences."""

import cmath
import math
import re
import unicodedata
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import xor

import numpy as np

from keelsight.scene.contacts import Moment, Sighting
from keelsight.scene.navigation import DAY_S, EARTH

TARGET_NUMBERS = 100
_MILE_M = 1852
_LONGEST_SENTENCE = 82
_LONGEST_NAME = 20
_CONFIRMING_FRAMES = 3
_REPORT_EVERY_S = 1.0
_LOST_AFTER_S = 3.0
_MOTION_WINDOW_S = 5.0
_SHORTEST_MOTION_S = 0.9


@dataclass
class _Target:
    recent: deque[tuple[float, Sighting]] = field(default_factory=deque)
    frames: int = 0
    utc: float | None = None
    number: int | None = None
    reported: float = -math.inf


class Targets:
    """The targets of one sequence. Those that run side by side share their free ``numbers``."""

    def __init__(self, numbers: deque[int]) -> None:
        self._numbers = numbers
        self._targets: dict[int, _Target] = {}
        self.crowded_out = False

    def update(self, moment: Moment, sightings: Iterable[Sighting]) -> list[str]:
        """The sentences that are due. A plotter cannot show a target that has no range."""
        if moment.time is None:
            return []
        due = []
        ranged = (each for each in sightings if not math.isnan(each.range_m + each.bearing_deg))
        for seen in sorted(ranged, key=lambda each: each.range_m):
            target = self._targets.setdefault(seen.track, _Target())
            target.frames, target.utc = target.frames + 1, moment.utc
            target.recent.append((moment.time, seen))
            while target.recent[0][0] < moment.time - _MOTION_WINDOW_S:
                target.recent.popleft()
            early = moment.time - target.reported < _REPORT_EVERY_S - 1e-6
            if target.frames < _CONFIRMING_FRAMES or early:
                continue
            if target.number is None and not self._numbers:
                self.crowded_out = True
                continue
            if target.number is None:
                target.number = self._numbers.popleft()
            target.reported = moment.time
            due += _sentences(target, "T")
        return due + self.drop(moment.time)

    def drop(self, time: float = math.inf) -> list[str]:
        """Report as lost what has not been seen for a while before ``time``."""
        due = []
        for track, target in list(self._targets.items()):
            if time - target.recent[-1][0] > _LOST_AFTER_S:
                del self._targets[track]
                if target.number is not None:
                    due += _sentences(target, "L")
                    self._numbers.append(target.number)
        return due


def _sentences(target: _Target, status: str) -> list[str]:
    """TLL comes last: a plotter places a TTM from its own ship, which may not be the sensor's."""
    seen = target.recent[-1][1]
    number, utc = f"{target.number:02d}", _clock(target.utc)
    reference = "R" if seen.position is None else "T"
    bearing = seen.bearing_deg if seen.position is None else seen.true_bearing_deg
    speed = course = ""
    if (velocity := _velocity(target.recent)) is not None:
        speed = f"{abs(velocity) * 3600 / _MILE_M:.1f}"
        course = _degrees(math.degrees(cmath.phase(velocity)))
    # A distance of 0 means a cancelled target.
    distance = f"{max(seen.range_m / _MILE_M, 1e-4):.4f}"
    head = ["RATTM", number, distance, _degrees(bearing), reference, speed, course, reference]
    lines = [_sentence([*head, "", "", "N"], seen, [status, "", utc, "A"])]
    if seen.position is not None:
        place = [*_minutes(seen.position[0], 2, "NS"), *_minutes(seen.position[1], 3, "EW")]
        lines.append(_sentence(["RATLL", number, *place], seen, [utc, status, ""]))
    return lines


def _velocity(recent: deque[tuple[float, Sighting]]) -> complex | None:
    """Metres a second, as north + east j over the ground, or else as ahead + starboard j."""
    end = recent[-1][1].position
    times, places = [], []
    for time, seen in recent:
        if end is None:
            angle, distance = seen.bearing_deg, seen.range_m
        elif seen.position is None:
            continue
        else:
            angle, _, distance = EARTH.inv(*end[::-1], *seen.position[::-1])
        times.append(time - recent[-1][0])
        places.append(cmath.rect(distance, math.radians(angle)))
    return complex(np.polyfit(times, places, 1)[0]) if -times[0] >= _SHORTEST_MOTION_S else None


def _sentence(before: list[str], seen: Sighting, after: list[str]) -> str:
    """The target's name goes between the two, in the room and the letters that NMEA allows."""
    room = _LONGEST_SENTENCE - len(",".join([*before, "", *after])) - len("$*00\r\n")
    letters = re.sub(r"[^A-Za-z0-9 _.-]", "", unicodedata.normalize("NFKD", seen.label))
    name = letters.strip()[: max(min(room, _LONGEST_NAME), 0)]
    body = ",".join([*before, name, *after])
    return f"${body}*{reduce(xor, body.encode()):02X}\r\n"


def _degrees(angle: float) -> str:
    return f"{round(angle * 10) % 3600 / 10:.1f}"


def _minutes(angle: float, digits: int, hemispheres: str) -> tuple[str, str]:
    degrees, rest = divmod(round(abs(angle) * 600_000), 600_000)
    return f"{degrees:0{digits}d}{rest / 10_000:07.4f}", hemispheres[int(angle < 0)]


def _clock(utc: float | None) -> str:
    if utc is None:
        return ""
    minutes, hundredths = divmod(round(utc * 100) % (DAY_S * 100), 6000)
    return f"{minutes // 60:02d}{minutes % 60:02d}{hundredths / 100:05.2f}"
