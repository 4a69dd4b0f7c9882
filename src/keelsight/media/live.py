"""Live cameras: always the newest frame, and never silence about one that cannot see."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from av.video.reformatter import VideoReformatter

from keelsight.core.errors import InputError, UsageError
from keelsight.core.text import iso_time, printable
from keelsight.media import connection
from keelsight.media.addresses import SCHEMES, public_name, scheme
from keelsight.media.health import SAMPLE_SIZE, Health
from keelsight.media.video import VideoFrame

log = logging.getLogger("keelsight")

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 8.0
FIRST_PICTURE_S = 10.0
MOST_DELAY_S = 2.0
_CLOCK_DRIFT = 0.01
_STEADY_S = 10.0  # a connection that lasted this long starts the back-off afresh


@dataclass(frozen=True)
class CameraStatus:
    """``time`` is in seconds since the watch began, ``utc`` the same moment as a Unix time.

    ``dropped`` counts the frames so far that a newer one replaced before they were taken.
    """

    source: str
    state: Literal["online", "degraded", "offline"]
    reason: str | None
    dropped: int
    time: float
    utc: float

    def fields(self) -> dict[str, Any]:
        """What a live source adds to a JSON line."""
        reason = {"reason": self.reason} if self.reason else {}
        return {
            "utc": iso_time(self.utc),
            "camera": {"state": self.state, **reason, "dropped": self.dropped},
        }

    def record(self) -> dict[str, Any]:
        """The JSON line of a camera with no picture. It has no ``detections``, not even none."""
        return {"source": self.source, "time": self.time, **self.fields()}


class LiveFrame(VideoFrame):
    """``index`` counts dropped frames too. ``arrived`` is ``time.monotonic()`` when decoded."""

    status: CameraStatus
    time: float

    def __init__(self, decoded: VideoFrame, index: int, seconds: float) -> None:
        vars(self).update(vars(decoded), index=index, time=round(seconds, 3))
        self.arrived = time.monotonic()

    def grey_sample(self, scaler: VideoReformatter) -> np.ndarray:
        sample = scaler.reformat(
            self._picture,
            *SAMPLE_SIZE,
            "gray",
            src_color_range=self._picture.color_range,
            interpolation="POINT",
            threads=1,
        )
        return sample.to_ndarray()


class Cameras:
    """Iterate for each camera's newest frame in turn, or its status when it is offline.

    Lost cameras are tried again until ``close``, which any thread may call. Unless ``patient``, one
    that has never shown a picture is given up, with an ``InputError`` in the place of a frame.
    """

    def __init__(self, addresses: Sequence[str], patient: bool = True) -> None:
        self._news = threading.Condition()
        self._closed = threading.Event()
        self._feeds = [_Feed(address, patient, self._news, self._closed) for address in addresses]
        names = [feed.name for feed in self._feeds]
        for place, feed in enumerate(self._feeds):
            if earlier := names[:place].count(feed.name):
                feed.name += f" ({earlier + 1})"  # they differ only in their secrets
        self.names = [feed.name for feed in self._feeds]

    def __iter__(self) -> Iterator[LiveFrame | CameraStatus | InputError]:
        feeds = list(self._feeds)
        for feed in feeds:
            feed.start()
        try:
            while feeds and not self._closed.is_set():
                with self._news:
                    self._news.wait_for(lambda: any(feed.has_news() for feed in feeds), 0.25)
                for feed in list(feeds):
                    ended = feed.ended
                    if item := feed.take():
                        yield item
                    elif ended:
                        feeds.remove(feed)
        finally:
            self.close()
            deadline = time.monotonic() + 1
            for feed in self._feeds:
                feed.join(max(deadline - time.monotonic(), 0))

    def close(self) -> None:
        self._closed.set()
        with self._news:
            self._news.notify_all()


class _Feed(threading.Thread):
    """Decodes one camera without pause, so that nothing queues up in FFmpeg or the network."""

    def __init__(
        self, address: str, patient: bool, news: threading.Condition, closed: threading.Event
    ) -> None:
        super().__init__(name=public_name(address), daemon=True)
        if scheme(address) not in (None, *SCHEMES):
            raise UsageError(f"{self.name}: a stream's URL begins with {', '.join(SCHEMES)}")
        self._address, self._patient, self._news, self._closed = address, patient, news, closed
        self._began = self._heard = time.monotonic()
        self._frame: LiveFrame | None = None
        self._notice: CameraStatus | InputError | None = None
        self._count = self._dropped = 0
        self._seconds = 0.0
        self._cause: str | None = None  # why the last connection ended, until a picture comes
        self._reported: tuple[str, str | None] | None = None
        self._health, self._scaler = Health(), VideoReformatter()
        self.ended = False

    def has_news(self) -> bool:
        return bool(self._frame or self._notice or self.ended)

    def take(self) -> LiveFrame | CameraStatus | InputError | None:
        with self._news:
            item: LiveFrame | CameraStatus | InputError | None = self._frame or self._notice
            self._frame, self._notice = None, self._notice if self._frame else None
            self._news.notify_all()
        if item is None and time.monotonic() - self._heard > connection.SILENCE_S:
            # The line may be open, and even carry sound, with no picture on it.
            item = self._offline(self._cause or f"no picture for {connection.SILENCE_S:.0f} s")
        if isinstance(item, LiveFrame):
            fault = self._health.fault(item.grey_sample(self._scaler), item.time)
            utc = time.time() - (time.monotonic() - item.arrived)
            state: Literal["degraded", "online"] = "degraded" if fault else "online"
            item.status = CameraStatus(self.name, state, fault, self._dropped, item.time, utc)
            self._report(item.status)
        elif isinstance(item, CameraStatus):
            self._report(item)
        return item

    def run(self) -> None:
        self._began = self._heard = time.monotonic()
        pause = FIRST_RETRY_S
        while not self._closed.is_set():
            tried = time.monotonic()
            try:
                with connection.connect(self._address, self.name) as line:
                    if line.finite:
                        return self._play(line)
                    cause = self._follow(line)
            except Exception as error:  # whatever it is, the camera must not fall silent
                cause = connection.cause_of(error)
            now = time.monotonic()
            if not (self._count or self._patient) and now + pause - self._began > FIRST_PICTURE_S:
                return self._tell(InputError(f"{self.name}: {cause}"), last=True)
            self._cause = cause
            self._tell(self._offline(cause))
            pause = FIRST_RETRY_S if self._count and now - tried > _STEADY_S else pause
            self._closed.wait(pause)
            pause = min(2 * pause, LONGEST_RETRY_S)

    def _follow(self, line: connection.Connection) -> str:
        """Offer each frame until the connection is of no more use, and say why."""
        offset = least_transit = prompt_at = math.inf
        for decoded in line.frames:
            now, stamp = time.monotonic() - self._began, decoded.time or 0.0
            if line.bursty and 0 < stamp + offset - now < 1:
                # Or nearly all of the burst would be dropped.
                self._closed.wait(0.9 * (stamp + offset - now))
                now = time.monotonic() - self._began
            # A queue behind a slow decoder holds old pictures; only a new connection empties it.
            transit = now * (1 - _CLOCK_DRIFT) - stamp
            least_transit = min(least_transit, transit)
            if not line.timed or line.bursty or transit - least_transit < MOST_DELAY_S:
                prompt_at = now
            elif now - prompt_at > connection.SILENCE_S:
                return "its pictures come too late: this computer or the network is too slow"
            else:
                self._count, self._dropped = self._count + 1, self._dropped + 1
                continue
            # The camera's clock spaces the frames; ours keeps it from running ahead or far behind.
            if not line.timed or not now - 1 < stamp + offset < now:
                offset = now - stamp
            self._seconds = max(stamp + offset, self._seconds + 0.001)
            self._offer(decoded, self._seconds)
            if self._closed.is_set():
                break
        return "the stream ended or broke off"

    def _play(self, line: connection.Connection) -> None:
        """A URL with an end is a file: every frame counts, and it is read once."""
        failure = None
        try:
            for decoded in line.frames:
                with self._news:
                    self._news.wait_for(lambda: self._frame is None or self._closed.is_set())
                if self._closed.is_set():
                    break
                self._offer(decoded, decoded.time or 0.0)
        except InputError as error:
            failure = InputError(str(error))
        self._tell(failure, last=True)

    def _offer(self, decoded: VideoFrame, seconds: float) -> None:
        with self._news:
            self._dropped += self._frame is not None
            self._frame, self._notice = LiveFrame(decoded, self._count, seconds), None
            self._count, self._cause = self._count + 1, None
            self._heard = time.monotonic()
            self._news.notify_all()

    def _tell(self, notice: CameraStatus | InputError | None, last: bool = False) -> None:
        with self._news:
            self._notice, self.ended = notice, last
            self._news.notify_all()

    def _offline(self, cause: str) -> CameraStatus:
        self._heard = time.monotonic()
        seconds = round(self._heard - self._began, 3)
        return CameraStatus(self.name, "offline", cause, self._dropped, seconds, time.time())

    def _report(self, status: CameraStatus) -> None:
        if (status.state, status.reason) != self._reported:
            self._reported = status.state, status.reason
            level = logging.INFO if status.state == "online" else logging.WARNING
            words = f"{status.state.upper()}: {status.reason}" if status.reason else status.state
            log.log(level, "%s is %s", printable(self.name), words)
