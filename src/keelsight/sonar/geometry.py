"""Where each pixel of a sonar picture lies in the water.

Bearings are degrees, starboard positive. x points ahead, y to starboard and z down. A *reach* is a
range as a fraction of the picture's greatest, so that all of this works where metres are unknown.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

SonarKind = Literal["sonar-fan", "sonar-polar"]
Pair = tuple[np.ndarray, np.ndarray]

FAN_SIDE = 1024  # the longer side of a fan made from a polar frame


def to_cartesian(
    ranges: ArrayLike, bearings_deg: ArrayLike, elevations_deg: ArrayLike = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x, y and z. A sonar does not record elevation: leaving it at 0 projects onto its plane."""
    bearings, elevations = np.radians(bearings_deg), np.radians(elevations_deg)
    ranges = np.asarray(ranges)
    level = ranges * np.cos(elevations)
    return level * np.cos(bearings), level * np.sin(bearings), ranges * np.sin(elevations)


def to_range_bearing(x: np.ndarray, y: np.ndarray) -> Pair:
    return np.hypot(x, y), np.degrees(np.arctan2(y, x))


@dataclass(frozen=True, kw_only=True)
class Geometry(ABC):
    """``size`` is the picture's width and height, and ``near`` the reach at which echoes begin.

    Port is on the left, unless the picture is ``mirrored``, as an upside-down head makes it.
    """

    kind: ClassVar[SonarKind]

    size: tuple[int, int]
    near: float = 0.0
    range_max_m: float | None = None
    mirrored: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.near < 1 and (self.range_max_m is None or 0 < self.range_max_m < 1e5)):
            raise ValueError("the range must run outward from 0 m or more")
        left, right = self._edges
        if not (-90 <= left <= right - 0.1 and right <= 90):
            raise ValueError("the field of view must lie within 90 degrees of straight ahead")

    @property
    def range_min_m(self) -> float | None:
        return None if self.range_max_m is None else self.near * self.range_max_m

    @property
    def sector(self) -> tuple[float, float]:
        """The bearings of the port and starboard edges."""
        left, right = self._edges
        return (-right, -left) if self.mirrored else (left, right)

    def resized(self, width: int, height: int) -> Self:
        return replace(self, size=(width, height))

    def locate(self, columns: ArrayLike, rows: ArrayLike) -> Pair:
        """Reach and bearing of places in the picture. The first pixel's centre is (0.5, 0.5)."""
        reach, bearing = self._locate(
            np.divide(columns, self.size[0]), np.divide(rows, self.size[1])
        )
        return reach, -bearing if self.mirrored else bearing

    def pixel(self, reach: ArrayLike, bearing: ArrayLike) -> Pair:
        """The inverse of ``locate``."""
        reach, bearing = np.broadcast_arrays(reach, bearing)
        across, down = self._place(reach, -bearing if self.mirrored else bearing)
        return across * self.size[0], down * self.size[1]

    def grid(self) -> Pair:
        """Reach and bearing of every pixel's centre, each (height, width)."""
        columns, rows = (np.arange(side, dtype=np.float32) + 0.5 for side in self.size)
        reach, bearing = np.broadcast_arrays(*self.locate(columns[None], rows[:, None]))
        return reach, bearing

    def covers(self, reach: np.ndarray, bearing: np.ndarray) -> np.ndarray:
        port, starboard = self.sector
        return (reach >= self.near) & (reach <= 1) & (bearing >= port) & (bearing <= starboard)

    def as_kind(self, kind: SonarKind) -> Geometry:
        """The geometry of a picture of that kind which shows the same water, port on the left."""
        if kind == self.kind:
            return self
        make = _fan_of if kind == "sonar-fan" else _polar_of
        return replace(make(self.shape_only()), range_max_m=self.range_max_m)

    def shape_only(self) -> Self:
        """Without metres: a key for tables, which a drifting speed of sound does not change."""
        return replace(self, range_max_m=None, near=round(self.near, 9))

    @property
    @abstractmethod
    def _edges(self) -> tuple[float, float]:
        """The angles of the left and right edges, before any mirroring."""

    @abstractmethod
    def _locate(self, across: np.ndarray, down: np.ndarray) -> Pair:
        """``locate``, from fractions of the picture's width and height."""

    @abstractmethod
    def _place(self, reach: np.ndarray, bearing: np.ndarray) -> Pair:
        """The inverse of ``_locate``."""


@dataclass(frozen=True, kw_only=True)
class Polar(Geometry):
    """Columns are beams, centred on ``bearings``. Rows are ``samples`` ranges, nearest first.

    The first sample is centred on ``near``, and one more after the last would be on reach 1.
    """

    kind = "sonar-polar"

    bearings: tuple[float, ...]
    samples: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.samples >= 1:
            raise ValueError("a beam needs samples")

    @property
    def _edges(self) -> tuple[float, float]:
        angles = _beam_table(self.bearings)[1]
        return float(angles[0]), float(angles[-1])

    def _locate(self, across: np.ndarray, down: np.ndarray) -> Pair:
        reach = self.near + (1 - self.near) * (down - 0.5 / self.samples)
        return np.maximum(reach, 0), np.interp(across, *_beam_table(self.bearings))

    def _place(self, reach: np.ndarray, bearing: np.ndarray) -> Pair:
        places, angles = _beam_table(self.bearings)
        down = (reach - self.near) / (1 - self.near) + 0.5 / self.samples
        return np.interp(bearing, angles, places), down


@dataclass(frozen=True, kw_only=True)
class Fan(Geometry):
    """A view from above, opening upward between the angles in ``edges``.

    ``apex`` and ``radius`` are fractions of the width and of the height.
    """

    kind = "sonar-fan"

    apex: tuple[float, float]
    radius: tuple[float, float]
    edges: tuple[float, float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (math.isfinite(self.apex[0] + self.apex[1]) and self.radius[0] > 0 < self.radius[1]):
            raise ValueError("a fan needs an apex and a radius")

    @classmethod
    def filling(cls, edges: tuple[float, float], near: float, longer_side: int) -> Fan:
        """The fan that touches all four sides of its picture."""
        angles = [*edges, min(max(0.0, edges[0]), edges[1])]
        x, y, _ = to_cartesian(np.array([[near], [1.0]]), angles)
        scale = longer_side / max(np.ptp(x), np.ptp(y))
        # Even sides, which video encoders need.
        width, height = (max(2, 2 * math.ceil(np.ptp(side) * scale / 2 - 1e-6)) for side in (y, x))
        return cls(
            size=(width, height),
            near=near,
            apex=(
                float(0.5 - (y.min() + y.max()) / 2 * scale / width),
                float(x.max() * scale / height),
            ),
            radius=(float(scale / width), float(scale / height)),
            edges=edges,
        )

    @property
    def _edges(self) -> tuple[float, float]:
        return self.edges

    def _locate(self, across: np.ndarray, down: np.ndarray) -> Pair:
        return to_range_bearing(
            (self.apex[1] - down) / self.radius[1], (across - self.apex[0]) / self.radius[0]
        )

    def _place(self, reach: np.ndarray, bearing: np.ndarray) -> Pair:
        x, y, _ = to_cartesian(reach, bearing)
        return self.apex[0] + y * self.radius[0], self.apex[1] - x * self.radius[1]


def even_bearings(field_of_view_deg: float, beams: int) -> tuple[float, ...]:
    """The centres of beams of equal width."""
    return tuple((((np.arange(beams) + 0.5) / beams - 0.5) * field_of_view_deg).tolist())


@lru_cache(64)
def _beam_table(bearings: tuple[float, ...]) -> Pair:
    """Places across a polar picture and their angles: each beam's centre, and the two edges."""
    if len(bearings) < 2 or not (np.diff(bearings) > 0).all():
        raise ValueError("there must be two or more beams, with their bearings in order")
    left, right = 1.5 * bearings[0] - bearings[1] / 2, 1.5 * bearings[-1] - bearings[-2] / 2
    centres = (np.arange(len(bearings)) + 0.5) / len(bearings)
    return np.r_[0, centres, 1], np.r_[round(left, 9), bearings, round(right, 9)]


@lru_cache(64)
def _fan_of(polar: Geometry) -> Geometry:
    return Fan.filling(polar.sector, polar.near, FAN_SIDE)


@lru_cache(64)
def _polar_of(fan: Geometry) -> Geometry:
    port, starboard = fan.sector
    radius = float(np.hypot(*np.subtract(fan.pixel(1, 0), fan.pixel(0, 0))))
    beams = max(2, round(radius * math.radians(starboard - port)))
    samples = max(2, round(radius * (1 - fan.near)))
    bearings = np.add(even_bearings(starboard - port, beams), (port + starboard) / 2)
    return Polar(
        size=(beams, samples), near=fan.near, bearings=tuple(bearings.tolist()), samples=samples
    )
