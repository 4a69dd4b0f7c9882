"""The geometry of line charts. The template turns it into SVG, so their text stays text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Point = tuple[float, float]


@dataclass(frozen=True)
class Line:
    """``colour`` numbers a colour of the page. ``marks`` are points to show as dots."""

    name: str
    colour: int
    points: Sequence[Point]
    marks: Sequence[Point] = ()


class Chart:
    """Both axes start at 0 and end on a round number, at or past ``limits`` or the data."""

    left, top = 36, 8

    def __init__(
        self,
        lines: Sequence[Line],
        axes: tuple[str, str],
        size: tuple[int, int],
        limits: Point | None = None,
    ) -> None:
        self.lines, self.axes = lines, axes
        self.width, self.height = size
        self.right, self.bottom = self.width - 14, self.height - 34
        points = [(0, 0), *(point for line in lines for point in line.points)]
        x_most, y_most = limits or np.max(points, axis=0)
        self.x_ticks, self.y_ticks = ticks(x_most), ticks(y_most)

    def x(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * value / self.x_ticks[-1], 1)

    def y(self, value: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * value / self.y_ticks[-1], 1)

    def path(self, line: Line) -> str:
        return " ".join(f"{self.x(x):g},{self.y(y):g}" for x, y in line.points)


def ticks(most: float) -> list[float]:
    """Up to seven round values, from 0 to at least ``most``."""
    most = most if most > 0 else 1
    power = 10.0 ** math.floor(math.log10(most / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 6 >= most)
    return [step * i for i in range(math.ceil(most / step - 1e-9) + 1)]
