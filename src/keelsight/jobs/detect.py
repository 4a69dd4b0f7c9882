"""The detection job: each result passes through steps, such as tracking, to the outputs."""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TextIO

import numpy as np

from keelsight.core.detections import Detections
from keelsight.core.errors import InputError
from keelsight.core.interruptions import Interruptions
from keelsight.media.addresses import is_live
from keelsight.media.frame import Frame
from keelsight.media.sources import OnError, Source
from keelsight.report.drawing import draw_detections
from keelsight.report.fan import draw_on_fan
from keelsight.report.overlay import draw_warning
from keelsight.runtime.detector import Detector

if TYPE_CHECKING:
    from keelsight.media.live import Cameras, CameraStatus
    from keelsight.scene.events import Event


@dataclass
class Result:
    """One frame on its way to the outputs.

    A step may replace ``found``, add ``fields`` to the frame's JSON, and add ``overlays``, which
    draw in place on the picture. ``events`` is None where no rules apply, and ``status`` where the
    frame is no camera's.
    """

    frame: Frame
    found: Detections
    fields: dict[str, Any] = field(default_factory=dict)
    overlays: list[Callable[[np.ndarray], None]] = field(default_factory=list)
    events: list[Event] | None = None
    status: CameraStatus | None = None

    @property
    def fault(self) -> str | None:
        """Why the camera's picture cannot be trusted."""
        return self.status.reason if self.status else None

    @property
    def blind(self) -> bool:
        """Nothing was found by a camera that cannot see, which is not an empty scene."""
        return bool(self.fault) and not self.found

    def record(self) -> dict[str, Any]:
        width, height = self.frame.size
        record = {
            "source": self.frame.source,
            "frame": self.frame.index,
            "time": self.frame.time,
            "width": width,
            "height": height,
            "detections": self.found.records(),
            **({} if self.events is None else {"events": [each.record() for each in self.events]}),
            **self.fields,
            **(self.status.fields() if self.status else {}),
        }
        if self.blind:
            del record["detections"]
        return record

    def drawn(self) -> np.ndarray:
        pixels, geometry = self.frame.image, self.frame.geometry
        image = pixels.copy() if geometry else draw_detections(pixels, self.found)
        for overlay in self.overlays:
            overlay(image)
        if geometry:
            image = draw_on_fan(image, geometry, self.found)
        if self.fault:
            draw_warning(image, f"CAMERA DEGRADED: {self.fault}")
        return image


Step = Callable[[Result], None]


class Output(Protocol):
    def write(self, result: Result) -> None: ...

    def close(self) -> None: ...


class JsonLines:
    """A line for each frame, passed on at once so that a reader can follow a live source."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, result: Result | CameraStatus) -> None:
        self._file.write(json.dumps(result.record()) + "\n")
        self._file.flush()

    def close(self) -> None:
        pass


def run_detection(
    detector: Detector,
    sources: Sequence[Source],
    outputs: Sequence[Output],
    steps: Sequence[Step] = (),
    on_error: OnError | None = None,
    on_offline: Callable[[CameraStatus], None] = lambda _: None,
) -> None:
    """However this ends, the outputs hold whole frames and are closed, in order."""
    with Interruptions() as interruptions, ExitStack() as finish:
        stream = finish.enter_context(closing(_results(detector, sources, on_error)))
        for output in reversed(outputs):
            finish.callback(interruptions.held()(output.close))
        for result in stream:
            if not isinstance(result, Result):
                on_offline(result)
                continue
            for step in steps:
                step(result)
            with interruptions.held():
                for output in outputs:
                    output.write(result)


def live_results(
    detector: Detector, cameras: Cameras, on_error: OnError | None = None
) -> Iterator[Result | CameraStatus]:
    """A frame is taken only when the detector is free for it, so none waits in a queue."""
    for item in cameras:
        if isinstance(item, Frame):
            yield Result(item, detector(item), status=item.status)
        elif not isinstance(item, InputError):
            yield item
        elif on_error is None:
            raise item
        else:
            on_error(item)


def _results(
    detector: Detector, sources: Sequence[Source], on_error: OnError | None
) -> Generator[Result | CameraStatus, None, None]:
    """The files in order, and then the cameras side by side."""
    live: Iterator[Result | CameraStatus] = iter(())
    if addresses := [str(source) for source in sources if is_live(source)]:
        from keelsight.media.live import Cameras

        live = live_results(detector, Cameras(addresses, patient=False), on_error)
    files = [source for source in sources if not is_live(source)]
    with closing(detector.stream(files, on_error)) as stream:
        yield from (Result(frame, found) for frame, found in stream)
    yield from live
