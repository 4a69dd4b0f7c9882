"""Telling recording formats apart, and reading any of them a ping at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from keelsight.core.errors import InputError
from keelsight.sonar import aris, oculus
from keelsight.sonar.ping import Ping
from keelsight.sonar.records import RecordFile

_Reader = Callable[[Path, RecordFile], Iterator[Ping]]
_READERS: dict[bytes, _Reader] = {
    aris.SIGNATURE: aris.read_aris,
    oculus.LOG_MARKER: oculus.read_log,
    oculus.MESSAGE_MARKER: oculus.read_capture,
}
_OTHER_FORMATS = {
    ".ddf": "DIDSON",
    ".ecd": "Tritech Gemini",
    ".glf": "Tritech Gemini",
    ".jsf": "EdgeTech JSF",
    ".s7k": "Teledyne 7k",
    ".sl2": "Lowrance",
    ".sl3": "Lowrance",
    ".son": "BlueView and Humminbird",
    ".xtf": "XTF",
}
_SUFFIXES = frozenset({".aris", ".oculus", *_OTHER_FORMATS})
_CAPTURE_SUFFIXES = frozenset({".raw", ".bin", ".dat", ".log", ""})


def is_recording(path: Path) -> bool:
    """Whether this is a sonar's file, even one that ``read_pings`` will refuse by name."""
    if path.suffix.lower() not in _CAPTURE_SUFFIXES:
        return path.suffix.lower() in _SUFFIXES
    start = b""
    with suppress(OSError):
        if path.is_file():  # opening a pipe would wait
            with path.open("rb") as file:
                start = file.read(16)
    return start.startswith(tuple(_READERS)) and b"\0" in start  # text can begin "SO" too


def read_pings(path: Path | str, *, upside_down: bool = False) -> Iterator[Ping]:
    """Every whole ping of an ARIS or Oculus recording, with ``time`` counted from the first."""
    path = Path(path)
    try:
        with path.open("rb") as opened:
            file = RecordFile(opened)
            start = None
            for ping in _reader(path, file.peek(0, 16))(path, file):
                if ping.time is not None:
                    start = ping.time if start is None else start
                    ping = replace(ping, time=round(ping.time - start, 6))
                yield ping.upside_down() if upside_down else ping
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def _reader(path: Path, start: bytes) -> _Reader:
    for marker, reader in _READERS.items():
        if start.startswith(marker):
            return reader
    suffix = path.suffix.lower()
    if len(start) < 4:
        raise InputError("cut off before its first frame" if start else "the file is empty")
    if start.startswith(b"DDF"):
        raise InputError(f"DIDSON recordings (DDF version {start[3]}) cannot be read, only ARIS")
    if suffix == ".oculus":
        which = "SQLite" if start.startswith(b"SQLite") else "or a damaged one"
        raise InputError(
            f"the newer Oculus log format ({which}) cannot be read, only version 1 logs"
        )
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{_OTHER_FORMATS[suffix]} files cannot be read, only ARIS and Oculus")
    raise InputError("not an ARIS or Oculus recording")
