"""Walking a file of records in bounded memory, and finding the way again after damage."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from keelsight.core.errors import InputError, UsageError
from keelsight.sonar.ping import Ping

log = logging.getLogger("keelsight")

MAX_RECORD_BYTES = 64 << 20
_SEARCH_BYTES = 1 << 16


class DamagedError(InputError):
    """A record that contradicts itself. The rest of the file may be sound."""


class CutOffError(DamagedError):
    """A record that runs past the end of the file."""


class RecordFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)

    def read(self, offset: int, count: int) -> bytes:
        """Exactly that many bytes. The count is checked before any memory is taken."""
        if count > MAX_RECORD_BYTES:
            raise DamagedError(f"a record claims {count:,} bytes")
        data = self.peek(offset, count) if offset + count <= self.size else b""
        if len(data) < count:
            raise CutOffError("cut off")
        return data

    def peek(self, offset: int, count: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(count)

    def expect(self, marker: bytes, offset: int) -> None:
        """Confirm a doubtful length, which would step over good pings, by the marker after it."""
        if not marker.startswith(self.peek(offset, len(marker))):
            raise DamagedError("a record is not as long as it claims")

    def find(self, marker: bytes, offset: int) -> int:
        """Where the marker next stands, or the file's size."""
        for start in range(offset, self.size, _SEARCH_BYTES):
            found = self.peek(start, _SEARCH_BYTES + len(marker)).find(marker)
            if found >= 0:
                return start + found
        return self.size


def walk(
    path: Path,
    file: RecordFile,
    offset: int,
    read_record: Callable[[int], tuple[int, Ping | None]],
    marker: bytes,
    marker_at: int = 0,
) -> Iterator[Ping]:
    """Every whole ping from ``offset`` on, and one warning for whatever had to be left out.

    ``read_record`` gives the length of the record at an offset, and its ping if it holds one. Each
    record has ``marker`` at ``marker_at``.
    """
    pings, lost = 0, 0
    first_fault: tuple[int, Exception] | None = None
    while offset < file.size:
        try:
            length, ping = read_record(offset)
        except (InputError, UsageError) as error:
            if not pings and not first_fault and type(error) is InputError:
                raise  # a variant that is not read; later on, the same signs mean damage
            first_fault = first_fault or (offset, error)
            found = file.find(marker, offset + marker_at + 1)
            length, ping = (found - marker_at if found < file.size else found) - offset, None
            lost += length
        offset += length
        if ping is not None:
            pings += 1
            yield ping
    if not pings:
        raise InputError(
            "holds no whole sonar frame" + (f" ({first_fault[1]})" if first_fault else "")
        )
    if first_fault:
        at, fault = first_fault
        only_the_end = isinstance(fault, CutOffError) and at + lost == file.size
        cause = "cut off" if only_the_end else f"damaged at byte {at:,} ({fault})"
        log.warning("%s: %s; read %d whole frames, left out %d bytes", path, cause, pings, lost)


def plausible(value: float, low: float, high: float) -> float | None:
    """The reading, or None: sensors that are not fitted leave garbage."""
    return value if low <= value <= high else None


def attitude(heading: float, pitch: float, roll: float) -> dict[str, float | None]:
    """A ping's attitude fields. Three exact zeros mean that there is no compass."""
    if heading == pitch == roll == 0:
        return {}
    angles = {"heading_deg": heading, "pitch_deg": pitch, "roll_deg": roll}
    return {name: plausible(angle, -360, 360) for name, angle in angles.items()}


def wall_clock(seconds: float) -> float | None:
    return plausible(seconds, 1, 2**33)
