"""Messages from the cameras' threads to any number of listeners, as server-sent events."""

import asyncio
import itertools
import json
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable
from functools import partial
from typing import Any

HEARTBEAT_S = 5.0

_Entry = tuple[int, dict[str, Any]]


class Journal:
    """Keeps the last ``length`` messages, and for each topic the one that still stands.

    Listeners have no queues of their own, so a slow one costs no memory and holds nobody up.
    """

    def __init__(self, length: int) -> None:
        self._recent: deque[_Entry] = deque(maxlen=length)
        self._standing: dict[Hashable, _Entry] = {}
        # Counting from the clock keeps ids rising when the server is started again.
        self._ids = itertools.count(time.time_ns() // 1000)
        self._lock = threading.Lock()
        self._wakers: set[Callable[[], object]] = set()
        self._closed = False

    def add(self, message: dict[str, Any], topic: Hashable = None, stands: bool = True) -> None:
        with self._lock:
            self._recent.append(entry := (next(self._ids), message))
            if stands:
                self._standing[topic] = entry
            else:
                self._standing.pop(topic, None)
            self._wake()

    def close(self) -> None:
        """End every stream."""
        with self._lock:
            self._closed = True
            self._wake()

    async def stream(self, after: int | None) -> AsyncIterator[str]:
        """What still stands, or else all that is kept since the id ``after``; then the news."""
        news = asyncio.Event()
        waker = partial(asyncio.get_running_loop().call_soon_threadsafe, news.set)
        with self._lock:
            self._wakers.add(waker)
            newest = self._recent[-1][0] if self._recent else 0
            entries = sorted(self._standing.values()) if after is None else self._since(after)
        try:
            while not self._closed:
                texts = [f"id: {id_}\ndata: {json.dumps(message)}\n\n" for id_, message in entries]
                yield "".join(texts) or ": alive\n\n"
                alarm = asyncio.get_running_loop().call_later(HEARTBEAT_S, news.set)
                await news.wait()
                alarm.cancel()
                news.clear()
                with self._lock:
                    entries = self._since(newest)
                newest = entries[-1][0] if entries else newest
        finally:
            self._wakers.discard(waker)

    def _since(self, after: int) -> list[_Entry]:
        recent = itertools.takewhile(lambda entry: entry[0] > after, reversed(self._recent))
        standing = (entry for entry in self._standing.values() if entry[0] > after)
        return sorted(dict([*recent, *standing]).items())

    def _wake(self) -> None:
        for waker in list(self._wakers):
            waker()
