"""What ``detect`` shows a person of tracks, events and cameras."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from keelsight.cli.progress import Progress
from keelsight.cli.summary import Summary
from keelsight.cli.tables import print_table
from keelsight.core.errors import UsageError
from keelsight.core.text import counted, printable
from keelsight.jobs.detect import Result
from keelsight.media.addresses import is_live
from keelsight.media.sources import Source
from keelsight.runtime.detector import Detector

if TYPE_CHECKING:
    from keelsight.jobs.watch import Watches
    from keelsight.media.live import CameraStatus


def start_watches(detector: Detector, scene: Path | None, inputs: Sequence[Source]) -> Watches:
    from keelsight.jobs.watch import Watches
    from keelsight.scene.scene_file import read_scene

    if scene is None:
        return Watches(detector)
    if sum(map(is_live, inputs)) > 1:
        raise UsageError(f"{scene}: a scene describes one camera; run one command for each")
    return Watches(detector, read_scene(scene, detector.info.classes))


class WatchLog:
    """Events as they happen; at the end, the summary and how each camera fared."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._summary = Summary()
        self._events: Counter[str] | None = None
        self._cameras: dict[str, Counter[str]] = {}
        self._latest: dict[str, CameraStatus] = {}

    def write(self, result: Result) -> None:
        if not result.blind:
            self._summary.write(result)
        if result.status is not None:
            self.note(result.status)
        if result.events is None:
            return
        self._events = self._events or Counter()
        for event in result.events:
            self._events[event.state] += 1
            self._progress.clear()
            print(printable(f"{result.frame.source}  {_when(result)}{event}"), flush=True)

    def note(self, status: CameraStatus) -> None:
        counts = self._cameras.setdefault(status.source, Counter())
        before = self._latest.get(status.source)
        if status.state != "offline" or before is None or before.state != "offline":
            counts[status.state] += 1
        self._latest[status.source] = status

    def close(self) -> None:
        self._summary.close()
        if self._events is not None:
            still_open = self._events["begin"] - self._events["end"]
            print(f"\n{counted(self._events['begin'], 'event')}, {still_open} still open")
        if self._cameras:
            print()
            print_table(
                ["camera", "last state", "good frames", "degraded", "dropped", "outages"],
                [
                    [
                        name,
                        last.state,
                        counts["online"],
                        counts["degraded"],
                        last.dropped,
                        counts["offline"],
                    ]
                    for (name, counts), last in zip(
                        self._cameras.items(), self._latest.values(), strict=True
                    )
                ],
                left=2,
            )
        sys.stdout.flush()


def _when(result: Result) -> str:
    if result.status is not None:
        return f"{datetime.fromtimestamp(result.status.utc):%Y-%m-%d %H:%M:%S}  "
    return "" if result.frame.time is None else f"{result.frame.time:.1f} s  "
