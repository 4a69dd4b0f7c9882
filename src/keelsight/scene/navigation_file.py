"""Reading a navigation CSV. docs/contacts.md describes what it may hold."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keelsight.core.errors import InputError
from keelsight.core.text import printable
from keelsight.scene.navigation import Navigation
from keelsight.scene.spellings import RowError, is_missing, parse_angle, parse_times

MAX_BYTES = 100_000_000
_TITLE_LINES = 50
_WORDS = {
    "latitude": {"lat", "latitude"},
    "longitude": {"lon", "long", "lng", "longitude"},
    "heading": {"heading", "hdg", "hdt", "head", "gyro"},
    "time": {"time", "timestamp", "datetime", "utc", "epoch", "unix", "unixtime", "t", "seconds"},
    "date": {"date"},
}
# Words that set a column aside, if another of its kind lacks them.
_LESSER = {
    "local",
    "mag",
    "magnetic",
    "elapsed",
    "ref",
    "dir",
    "hemisphere",
    "zone",
    "error",
    "std",
}
_ANGLES = {"latitude": ("NS", 90), "longitude": ("EW", 360), "heading": ("T", 360)}


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    columns: dict[str, int]


def read_navigation(path: Path) -> Navigation:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"over the limit of {MAX_BYTES // 10**6} MB for a navigation file")
        # All that is read is ASCII, so the encoding of remarks and degree signs does not matter.
        return _parse(content.decode("utf-8-sig", "replace").splitlines(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, csv.Error) as error:
        raise InputError(printable(f"{path}: {error}")) from None


def _parse(lines: list[str], source: str) -> Navigation:
    header = _find_header(lines)
    units = {kind: _words(header.names[column]) for kind, column in header.columns.items()}
    numbers, stamps, angles = [], [], []
    for number, cells in _rows(lines, header):
        numbers.append(number)
        stamps.append(" ".join(cells[kind] for kind in ("date", "time") if kind in cells))
        for kind, rules in _ANGLES.items():
            try:
                angles.append(parse_angle(cells[kind], *rules))
            except ValueError as error:
                raise ValueError(f"line {number}: the {kind} {cells[kind]!r:.40} {error}") from None
    values = np.reshape(angles, (-1, 3))
    values[(values[:, :2] == 0).all(axis=1), :2] = np.nan  # a receiver with no fix
    if np.isnan(values[:, :2]).any(axis=1).all() or np.isnan(values[:, 2]).all():
        raise ValueError("no rows with a position and a heading")
    for column, kind in enumerate(_ANGLES):
        if units[kind] & {"rad", "radians"}:
            values[:, column] = np.degrees(values[:, column])
        if units[kind] & {"south", "west"} and not units[kind] & {"north", "east"}:
            values[:, column] = -np.abs(values[:, column])
    try:
        times, clock = parse_times(stamps)
    except RowError as error:
        row = error.row
        raise ValueError(f"line {numbers[row]}: the time {stamps[row]!r:.50} {error}") from None

    time_name = header.names[header.columns["time"]]
    zoned = re.search(r":\d\d[\d.,:]*\s*(Z|UTC|GMT|[+-]\d)", stamps[0]) or ":" not in stamps[0]
    if not zoned and re.search(r"local|(utc|gmt)\s*[+-]0*[1-9]", time_name, re.IGNORECASE):
        raise ValueError(f"{time_name!r} is not UTC; call it time, and give --clock-offset")
    if units["heading"] & {"mag", "magnetic"}:
        raise ValueError(
            "its heading is magnetic; call it heading, and add the variation to --mount"
        )
    if clock == "elapsed" and units["time"] & {"ms", "millis", "milliseconds"}:
        times = times / 1000
    rows = np.column_stack([times, values])
    fixes = np.unique(rows[~np.isnan(values[:, :2]).any(axis=1), :3], axis=0)
    if len(np.unique(fixes[:, 0])) <= 0.6 * len(fixes):
        raise ValueError(
            "many positions share one time; save the times with their seconds and fractions"
        )
    return Navigation(source, rows, clock)


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _find_header(lines: list[str]) -> _Header:
    best = _Header(0, "", [], {})
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        if "\0" in line:
            raise ValueError("not UTF-8 text; save it as CSV UTF-8")
        for delimiter in ",;\t| ":
            cells = csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True)
            names = [name.strip() for name in next(cells, [])]
            header = _Header(number, delimiter, names, _columns(names))
            if _count(header) > _count(best) and (
                delimiter != " " or not re.search("[,;\t]", line)
            ):
                best = header
        if _count(best) == 4:
            break
    for kind in ("time", *_ANGLES):
        if kind not in best.columns:
            raise ValueError(
                f"no {kind} column; its header must name time, latitude, longitude and heading"
            )
        if best.columns[kind] < 0:
            raise ValueError(f"line {best.line}: several columns could be the {kind}; keep one")
    return best


def _count(header: _Header) -> int:
    return len(header.columns.keys() - {"date"})


def _columns(names: list[str]) -> dict[str, int]:
    """Each kind's column, or -1 where two have an equal claim."""
    claims: dict[str, list[tuple[tuple[bool, bool], int]]] = {}
    for column, name in enumerate(names):
        words = _words(name)
        kind = next((kind for kind, own in _WORDS.items() if words & own), None)
        if "date" in words and not words & {"time", "timestamp"}:
            kind = "date"
        if kind:
            rank = bool(words & _LESSER), not words <= _WORDS[kind] | {"deg", "true", "s"}
            claims.setdefault(kind, []).append((rank, column))
    columns = {}
    for kind, ranked in claims.items():
        first, *others = sorted(ranked)
        columns[kind] = -1 if others and others[0][0] == first[0] else first[1]
    if "date" in columns and "time" not in columns:
        columns["time"] = columns.pop("date")
    return {kind: column for kind, column in columns.items() if kind != "date" or column >= 0}


def _rows(lines: list[str], header: _Header) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the cells of each row that holds readings."""
    reader = csv.reader(lines[header.line :], delimiter=header.delimiter, skipinitialspace=True)
    width = len(header.names)
    for row in reader:
        number = header.line + reader.line_num
        if not row or row[0].startswith("#"):
            continue
        if any(cell.strip() for cell in row[width:]):
            raise ValueError(
                f"line {number}: {len(row)} values for {width} columns; "
                "with decimal commas, separate the columns by semicolons"
            )
        if len(row) < width and number == len(lines):
            return  # the logger stopped in mid-line, perhaps in mid-number
        row = [cell.strip().lstrip("'") for cell in row] + [""] * (width + 1 - len(row))
        cells = {kind: row[column] for kind, column in header.columns.items()}
        if not re.search(r"\d", "".join(cells[kind] for kind in _ANGLES)):
            continue  # units, the header again, or nothing
        if not re.search(r"\d", cells["time"]):
            continue  # such as a row of totals
        if "date" in cells and not re.match(r"\d\d?:", cells["time"]):
            del cells["date"]  # the time is whole by itself
        for kind in ("latitude", "longitude"):
            beside = row[header.columns[kind] + 1].upper()
            if beside in tuple(_ANGLES[kind][0]) and not is_missing(cells[kind]):
                cells[kind] += beside
        yield number, cells
