"""``detect --nmea``: targets for a chart plotter, to a file or an address that the user names."""

import logging
import socket
import time
from collections import deque
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from keelsight.core.errors import InputError, UsageError
from keelsight.core.text import counted, printable
from keelsight.jobs.detect import Result
from keelsight.jobs.sequences import PerSequence
from keelsight.scene.contacts import Moment, Sighting
from keelsight.scene.nmea import TARGET_NUMBERS, Targets

log = logging.getLogger("keelsight")

NOT_VESSELS = frozenset(
    {"person", "people", "worker", "vehicle", "car", "truck", "forklift", "crane", "container"}
    | {"buoy", "aircraft", "bird"}
)
_TIMEOUT_S = 1.0
_RETRY_S = 5.0


def target_classes(classes: Sequence[str], asked: Sequence[str]) -> list[str]:
    """Those asked for, or else all that are not plainly something other than a vessel."""
    chosen = list(asked) or [name for name in classes if name.lower() not in NOT_VESSELS]
    if not chosen or not set(chosen) <= set(classes):
        raise UsageError(printable(f"give --nmea-class one of the classes: {', '.join(classes)}"))
    return chosen


class NmeaFeed:
    """``destination`` is a file, ``udp://HOST:PORT`` or ``tcp://HOST:PORT``."""

    def __init__(self, destination: str, classes: Collection[str]) -> None:
        self._destination, self._classes = destination, classes
        self._line = _Socket(destination) if ":/" in destination[2:] else _File(Path(destination))
        numbers = deque([*range(1, TARGET_NUMBERS), 0])
        self._targets = PerSequence(partial(Targets, numbers), self._finish)
        self._sent, self._crowded = 0, False

    def add(self, result: Result, moment: Moment, sightings: list[Sighting]) -> None:
        targets = self._targets[result]
        self._send(targets.update(moment, (s for s in sightings if s.label in self._classes)))
        if targets.crowded_out and not self._crowded:
            self._crowded = True
            log.warning("warning: NMEA has %d target numbers; further targets wait", TARGET_NUMBERS)

    def close(self) -> None:
        try:
            self._targets.close()
        finally:
            self._line.close()
        log.info("%s: %s", counted(self._sent, "NMEA sentence"), printable(self._destination))

    def _finish(self, targets: Targets) -> None:
        self._send(targets.drop())

    def _send(self, sentences: list[str]) -> None:
        self._sent += sum(self._line.send(sentence.encode("ascii")) for sentence in sentences)


class _File:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("wb", buffering=0)

    def send(self, sentence: bytes) -> bool:
        return bool(self._file.write(sentence))

    def close(self) -> None:
        self._file.close()


class _Socket:
    """A plotter that goes away must not end the watch: it is tried again every few seconds."""

    def __init__(self, address: str) -> None:
        self._name = printable(address)
        try:
            url = urlsplit(address)
            self._kind = {"udp": socket.SOCK_DGRAM, "tcp": socket.SOCK_STREAM}[url.scheme]
            if not (url.hostname and url.port) or url.username:
                raise ValueError
            places = socket.getaddrinfo(url.hostname, url.port, type=self._kind)
            # Plotters listen on IPv4, even where a name also has an IPv6 address.
            first = min(places, key=lambda each: each[0] != socket.AF_INET)
            self._family, self._place = first[0], first[4]
            self._socket: socket.socket | None = None
            self._open()
        except (KeyError, ValueError):
            raise UsageError("--nmea takes a file, udp://HOST:PORT or tcp://HOST:PORT") from None
        except OSError as error:
            raise InputError(f"{self._name}: {error.strerror or error}") from None
        self._retry: float | None = None

    def send(self, sentence: bytes) -> bool:
        if self._retry is not None and time.monotonic() < self._retry:
            return False
        try:
            line = self._socket or self._open()
            if self._kind == socket.SOCK_STREAM:
                line.sendall(sentence)
            else:
                line.sendto(sentence, self._place)
        except OSError as error:
            if self._retry is None:
                log.warning("warning: %s: %s; trying again", self._name, error.strerror or error)
            self.close()
            self._retry = time.monotonic() + _RETRY_S
            return False
        if self._retry is not None:
            log.info("%s: connected again", self._name)
        self._retry = None
        return True

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _open(self) -> socket.socket:
        self._socket = line = socket.socket(self._family, self._kind)
        line.settimeout(_TIMEOUT_S)
        if self._kind == socket.SOCK_DGRAM:
            line.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        else:
            line.connect(self._place)
        return line
