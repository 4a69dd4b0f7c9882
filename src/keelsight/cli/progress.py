"""What standard error shows while a command works: a count of frames, and the bad inputs."""

import logging
import sys
import time

from keelsight.core.errors import InputError
from keelsight.core.text import printable

log = logging.getLogger("keelsight")


class Progress:
    """A running count of frames on the terminal's last line."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._frames = 0
        self._start = self._updated = 0.0
        self._width = 0
        self.errors = 0

    def write(self, _: object) -> None:
        now = time.monotonic()
        if not self._frames:
            self._start = self._updated = now
        elif self._shown and now - self._updated > 0.25:
            line = f"{self._frames:,} frames, {self._frames / (now - self._start):.0f} a second"
            print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
            self._updated, self._width = now, max(len(line), self._width)
        self._frames += 1

    def report(self, error: InputError) -> None:
        self.errors += 1
        self.clear()
        log.error("error: %s", printable(str(error)))

    def clear(self) -> None:
        if self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)
            self._width = 0

    def close(self) -> None:
        self.clear()
