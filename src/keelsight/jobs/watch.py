"""Keeping watch: detect, track, place and apply the rules, for one camera or recording."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from keelsight.core import boxes as box_ops
from keelsight.jobs.detect import Result, live_results
from keelsight.jobs.sequences import PerSequence
from keelsight.media.frame import Frame
from keelsight.report.overlay import draw_scene
from keelsight.runtime.detector import Detector
from keelsight.scene.events import Referee
from keelsight.scene.scene import Scene
from keelsight.scene.survey import Survey
from keelsight.scene.tracker import Tracker

if TYPE_CHECKING:
    from keelsight.media.live import Cameras, CameraStatus


_LONGEST_GAP_S = 5.0  # after a longer outage, what stands in the same place may be another object


class Watch:
    """The state of one view. ``scene`` may be replaced at any time, from any thread.

    ``detector`` is the given one with its thresholds lowered for tracking. Frames that it has
    already been run on go to ``step``; ``see`` and ``follow`` run it themselves.
    """

    def __init__(self, detector: Detector, scene: Scene | None = None) -> None:
        self._tracker = Tracker(detector.thresholds)
        self.detector = detector.with_settings(conf=self._tracker.weak_thresholds)
        self.scene = scene
        self._applied: tuple[Scene, Survey, Referee] | None = None
        self._event_ids = itertools.count(1)
        self._time = 0.0

    def see(self, frame: Frame) -> Result:
        result = Result(frame, self.detector(frame), status=getattr(frame, "status", None))
        self.step(result)
        return result

    def follow(self, camera: Cameras) -> Iterator[Result | CameraStatus]:
        """A result for each frame taken from one camera, and its status while it is offline."""
        for item in live_results(self.detector, camera):
            if isinstance(item, Result):
                self.step(item)
            yield item

    def step(self, result: Result) -> None:
        """Add tracks, measurements and events. A frame of another shape than the scene raises."""
        frame, scene = result.frame, self.scene
        scale = np.tile(scene.scale_from(frame.size, frame.source), 2) if scene else None
        if result.status is not None:
            if result.status.time - self._time > _LONGEST_GAP_S:
                self._tracker.forget()
            self._time = result.status.time
        found = self._tracker.update(result.found, frame.time)
        result.found = found = replace(found, boxes=box_ops.clip(found.boxes, *frame.size))

        if self._applied and self._applied[0] is not scene:
            result.events = [event.ended(frame.time, "lost") for event in self._applied[2].active]
            self._applied = None
        if scene is None:
            return
        self._applied = self._applied or (scene, Survey(scene), Referee(scene, self._event_ids))
        _, survey, referee = self._applied
        boxes = found.boxes * scale
        found = found.with_columns(**survey.measure(boxes, found.extras["track"], frame.time))
        result.found = found
        if scene.rules:
            events = referee.update(found, boxes, self._tracker.ids, frame.time, not result.fault)
            result.events = (result.events or []) + events
            result.fields["active"] = [event.id for event in referee.active]
        result.overlays.append(partial(draw_scene, scene=scene, found=found, active=referee.active))


class Watches:
    """The step that gives each sequence of a run its own ``Watch``. Run it after ``detector``."""

    def __init__(self, detector: Detector, scene: Scene | None = None) -> None:
        self.detector, self.scene = Watch(detector).detector, scene
        self._watches = PerSequence(partial(Watch, detector, scene))

    def __call__(self, result: Result) -> None:
        self._watches[result].step(result)
