"""Figures as people read them, the same in the terminal and in the report."""

from collections.abc import Sequence

UNKNOWN = "-"


def points(value: float | None, sign: str = "") -> str:
    """A figure from 0 to 1, out of 100."""
    return UNKNOWN if value is None else f"{100 * value:{sign}.1f}"


def percent(value: float | None) -> str:
    """Whole percents, except near the ends, where 0% or 100% would claim too much."""
    if value is None:
        return UNKNOWN
    edge = min(value, 1 - value)
    return f"{value:.{2 if 0 < edge < 0.001 else 1 if 0 < edge < 0.01 else 0}%}"


def points_interval(interval: Sequence[float] | None, sign: str = "") -> str:
    return " to ".join(points(end, sign) for end in interval) if interval else UNKNOWN


def percent_interval(interval: Sequence[float] | None) -> str:
    return " to ".join(map(percent, interval)) if interval else UNKNOWN


def rate(value: float) -> str:
    """Two decimals, or as many as it takes to show that it is not zero."""
    return f"{value:.2f}" if value >= 0.01 or not value else f"{value:.1g}"


def threshold(value: float) -> str:
    return f"{value:.2f}" if round(value, 2) == value else f"{value:g}"


def speed(per_second: float) -> str:
    return f"{per_second:.{0 if per_second >= 100 else 1 if per_second >= 1 else 2}f}"
