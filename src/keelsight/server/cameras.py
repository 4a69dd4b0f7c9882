"""A camera under watch: its thread, and what it last saw."""

from __future__ import annotations

import logging
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any

from keelsight.core.errors import InputError
from keelsight.core.text import iso_time, printable
from keelsight.jobs.detect import Result
from keelsight.jobs.watch import Watch
from keelsight.media.live import Cameras, CameraStatus, LiveFrame
from keelsight.runtime.detector import Detector
from keelsight.server.journal import Journal
from keelsight.server.previews import preview
from keelsight.server.scenes import SceneFile

log = logging.getLogger("keelsight")

_RESULTS_KEPT = 50
_STALE_S = 10.0
_CONNECTING = "connecting"


@dataclass(frozen=True)
class _Sight:
    """Replaced whole, so that a reader never pairs one frame's picture with another's boxes."""

    state: str
    reason: str | None
    since: str
    active: dict[int, dict[str, Any]]
    frame: LiveFrame | None = None
    record: dict[str, Any] | None = None
    previews: dict[int, str] = field(default_factory=dict)

    def checked(self) -> _Sight:
        """A thread that is stuck cannot say so itself."""
        if self.frame and time.monotonic() - self.frame.arrived > _STALE_S:
            since = iso_time(self.frame.status.utc)
            return _Sight("offline", "no new result", since, self.active)
        return self


class Camera(threading.Thread):
    """Changes of state and rules' events go to ``events``, and every frame to ``results``."""

    def __init__(
        self,
        number: int,
        address: str,
        detector: Detector,
        scene: SceneFile | None,
        events: Journal,
    ) -> None:
        self._line = Cameras([address])
        super().__init__(name=self._line.names[0], daemon=True)
        self.number = number
        self.results = Journal(_RESULTS_KEPT)
        self.scene = scene
        self._watch = Watch(detector)
        self._events = events
        self._drawing = threading.Lock()
        self._closing = False
        self._sight = _Sight("", None, "", {})
        self._status = CameraStatus(self.name, "offline", _CONNECTING, 0, 0.0, time.time())
        self._go_offline(self._status)

    @property
    def state(self) -> str:
        return self._sight.checked().state

    def set_scene(self, scene: SceneFile) -> None:
        """It applies from the next frame. One drawn on a picture of another shape raises."""
        frame = self._sight.frame
        if frame and (misfit := scene.misfit(frame)):
            raise misfit
        self.scene = scene
        log.info("%s has a new scene, until the server stops", printable(self.name))

    def view(self, side: int = 0) -> dict[str, Any]:
        sight, scene = self._sight.checked(), self.scene
        view = {
            **self._identity(),
            "state": sight.state,
            "reason": sight.reason,
            "since": sight.since,
            "age_s": sight.frame and round(time.monotonic() - sight.frame.arrived, 3),
            "result": sight.record,
            "active": list(sight.active.values()),
            "scene": scene and scene.outline,
        }
        if side and sight.frame:
            with self._drawing:
                if side not in sight.previews:
                    sight.previews.clear()
                    sight.previews[side] = preview(sight.frame, side)
                view["picture"] = sight.previews[side]
        return view

    def run(self) -> None:
        cause = "its video has ended"
        try:
            for item in self._line:
                if isinstance(item, LiveFrame):
                    self._see(item)
                elif isinstance(item, CameraStatus):
                    self._go_offline(item)
                else:
                    cause = self._cause_of(item)
        except Exception as error:
            cause = self._cause_of(error)
        if not self._closing:
            log.warning("%s is OFFLINE: %s", printable(self.name), printable(cause))
            self._go_offline(replace(self._status, state="offline", reason=cause, utc=time.time()))

    def close(self) -> None:
        self._closing = True
        self._line.close()
        self.results.close()

    def _see(self, frame: LiveFrame) -> None:
        scene, self._status = self.scene, frame.status
        self._watch.scene = scene.scene if scene else None
        if scene and (misfit := scene.misfit(frame)):
            self._watch.scene = None
            self._note_fault(frame, "degraded", f"its rules are off: {self._cause_of(misfit)}")
        try:
            result = self._watch.see(frame)
        except Exception as error:  # whatever it is, the last good result must not stay on show
            self._note_fault(frame, "offline", self._cause_of(error))
            return self._go_offline(frame.status)
        record = result.record()
        self._pass_on_events(result, record["utc"])
        self._show(frame.status.state, frame.status.reason, frame, record)
        self.results.add(record)

    def _note_fault(self, frame: LiveFrame, state: Any, reason: str) -> None:
        frame.status = replace(frame.status, state=state, reason=reason)
        if reason != self._sight.reason:
            log.warning("%s is %s: %s", printable(self.name), state.upper(), printable(reason))

    def _go_offline(self, status: CameraStatus) -> None:
        self._show("offline", status.reason)
        self.results.add(status.record())

    def _pass_on_events(self, result: Result, utc: str) -> None:
        for event in result.events or ():
            message = {"type": "rule", **self._identity(), "utc": utc, **event.record()}
            begins = event.state == "begin"
            active = {**self._sight.active, event.id: message}
            if not begins:
                del active[event.id]
            self._sight = replace(self._sight, active=active)
            self._events.add(message, (self.number, event.id), stands=begins)

    def _show(
        self,
        state: str,
        reason: str | None,
        frame: LiveFrame | None = None,
        record: dict[str, Any] | None = None,
    ) -> None:
        before, now = self._sight, iso_time(time.time())
        since = before.since if state == before.state else now
        self._sight = _Sight(state, reason, since, before.active, frame, record)
        still_offline = state == before.state == "offline" and before.reason != _CONNECTING
        if (state, reason) != (before.state, before.reason) and not still_offline:
            change = {"utc": now, "state": state, "reason": reason}
            self._events.add({"type": "camera", **self._identity(), **change}, self.number)

    def _identity(self) -> dict[str, Any]:
        return {"camera": self.number, "source": self.name}

    def _cause_of(self, error: Exception) -> str:
        """Only our own messages are known to be free of the camera's password."""
        if isinstance(error, InputError):
            return str(error).removeprefix(f"{self.name}: ")
        return f"its pictures cannot be processed ({type(error).__name__})"
