"""Times and angles as loggers and spreadsheets write them. Each raises ``ValueError`` with why."""

import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from keelsight.scene.navigation import DAY_S, Clock

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_MISSING = frozenset({"", "-", "--", "nan", "na", "n/a", "#n/a", "null", "none", "?"})
_SEXAGESIMAL = re.compile(
    r"([NSEW+-]?)\s*(\d+(?:[.,]\d+)?)(?:[^\w.,-]+(\d+(?:[.,]\d+)?))?(?:[^\w.,-]+(\d+(?:[.,]\d+)?))?"
    r"[^\w.,-]*([NSEWT]?)"
)
_STAMP = re.compile(
    r"(?P<date>.*?)[\sT_,]*(?<![\d:])(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?\s*(?P<half>[AP]M)?\s*(?:Z|UTC|GMT)?\s*"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?P<year> \d{4})?",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d\d|\d{4})")
_UNIX_S = (6e8, 4.2e9)
_SPREADSHEET_DAYS = (33_000, 73_000)
_SPREADSHEET_1970 = 25_569
_LATEST_ELAPSED_START_S = 600
_ISO = "write times as 2026-03-14 09:30:00"


class RowError(ValueError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def parse_angle(text: str, hemispheres: str, limit: float) -> float:
    """Degrees, perhaps with minutes, seconds and one of the two ``hemispheres``. NaN if missing."""
    if is_missing(text):
        return math.nan
    if not text.isascii():
        text = text.replace("\N{MINUS SIGN}", "-").replace("\N{MASCULINE ORDINAL INDICATOR}", " ")
        text = unicodedata.normalize("NFKC", text)
    if _NUMBER.fullmatch(text):
        value = _number(text)
    else:
        match = _SEXAGESIMAL.fullmatch(text.upper().replace("DEG", " "))
        mark = match[1] + match[5] if match else "?"
        if match is None or mark not in ("", "+", "-", *hemispheres):
            raise ValueError("is not an angle")
        parts = [_number(part) for part in match.group(2, 3, 4) if part]
        if max(parts[1:], default=0) >= 60 or any(part % 1 for part in parts[:-1]):
            raise ValueError("is not degrees, minutes and seconds")
        value = sum(part / 60**place for place, part in enumerate(parts))
        value *= -1 if mark in ("-", "S", "W") else 1
    if abs(value) > limit:
        raise ValueError(f"is over {limit:g} degrees")
    return value


def parse_times(texts: Sequence[str]) -> tuple[np.ndarray, Clock]:
    """Seconds, and what they count from. Times that name no zone are UTC."""
    if _NUMBER.fullmatch(texts[0]):
        for row, text in enumerate(texts):
            if not _NUMBER.fullmatch(text):
                raise RowError(row, "is not a number, as the first time is")
        return _counted_times(np.array([_number(text) for text in texts]))
    dates, seconds = zip(*(_stamp(row, text) for row, text in enumerate(texts)), strict=True)
    if not any(dates):
        return np.unwrap(seconds, period=DAY_S), "day"
    midnights = _midnights(dates)
    return np.add(seconds, [midnights[date] for date in dates]), "unix"


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _counted_times(values: np.ndarray) -> tuple[np.ndarray, Clock]:
    for unit in (1, 1e3, 1e6, 1e9):
        if _UNIX_S[0] < values[0] / unit < _UNIX_S[1]:
            strays = np.flatnonzero((values / unit < _UNIX_S[0]) | (values / unit > _UNIX_S[1]))
            if len(strays):
                raise RowError(int(strays[0]), "is not a Unix time, as the first is")
            return values / unit, "unix"
    if (
        _SPREADSHEET_DAYS[0] < values[0] < _SPREADSHEET_DAYS[1]
        and np.ptp(values) < len(values) / 500
    ):
        return ((values - _SPREADSHEET_1970) * DAY_S).round(3), "unix"
    if abs(values.min()) <= _LATEST_ELAPSED_START_S:
        return values, "elapsed"
    raise RowError(0, f"is neither Unix time nor seconds from the recording's start; {_ISO}")


def _stamp(row: int, text: str) -> tuple[str, float]:
    """The date as it is written, and the seconds from that date's midnight in UTC."""
    text = re.sub(r"^(\d{8})[T_ ](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4", text)
    match = _STAMP.fullmatch(text)
    if match is None or int(match["hour"]) > 24:
        raise RowError(row, f"is not a time with a known zone; {_ISO}")
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    zone = int(match["hours"] or 0) * 60 + int(match["minutes"] or 0)
    minutes = hour * 60 + int(match["minute"]) + (zone if match["sign"] == "-" else -zone)
    return match["date"] + (match["year"] or ""), minutes * 60 + _number(match["second"] or "0")


def _midnights(dates: Sequence[str]) -> dict[str, float]:
    from dateutil import parser

    short = {date: match for date in dict.fromkeys(dates) if (match := _YEAR_LAST.fullmatch(date))}
    day_first = any(int(each[1]) > 12 or each[2] == "." for each in short.values())
    if not day_first and not any(int(each[3]) > 12 for each in short.values()):
        for date, each in short.items():
            if int(each[1]) != int(each[3]):
                raise RowError(dates.index(date), f"may have the day or the month first; {_ISO}")
    midnights = {}
    for date in dict.fromkeys(dates):
        try:
            # Any part that the text lacks would come from the default, and so differ.
            (day,) = {
                parser.parse(date, default=default, dayfirst=day_first and date in short)
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
            }
        except (ValueError, OverflowError):
            raise RowError(dates.index(date), f"has no whole date; {_ISO}") from None
        midnights[date] = day.replace(tzinfo=UTC).timestamp()
    return midnights
