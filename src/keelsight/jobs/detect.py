"""The detection job: each result passes through steps, such as tracking, to the outputs."""

import json
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TextIO

import numpy as np

from keelsight.core.detections import Detections
from keelsight.media.frame import Frame
from keelsight.media.sources import OnError, Sources
from keelsight.report.drawing import draw_detections
from keelsight.runtime.detector import Detector


@dataclass
class Result:
    """One frame on its way to the outputs.

    A step may replace ``found``, add ``fields`` to the frame's JSON, and add ``overlays``, which
    draw in place on the picture.
    """

    frame: Frame
    found: Detections
    fields: dict[str, Any] = field(default_factory=dict)
    overlays: list[Callable[[np.ndarray], None]] = field(default_factory=list)

    def record(self) -> dict[str, Any]:
        width, height = self.frame.size
        return {
            "source": self.frame.source,
            "frame": self.frame.index,
            "time": self.frame.time,
            "width": width,
            "height": height,
            "detections": self.found.records(),
            **self.fields,
        }

    def drawn(self) -> np.ndarray:
        image = draw_detections(self.frame.image, self.found)
        for overlay in self.overlays:
            overlay(image)
        return image


Step = Callable[[Result], None]


class Output(Protocol):
    def write(self, result: Result) -> None: ...

    def close(self) -> None: ...


class JsonLines:
    """A line for each frame, passed on at once so that a reader can follow a live source."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, result: Result) -> None:
        self._file.write(json.dumps(result.record()) + "\n")
        self._file.flush()

    def close(self) -> None:
        pass


def run_detection(
    detector: Detector,
    sources: Sources,
    outputs: Sequence[Output],
    steps: Sequence[Step] = (),
    on_error: OnError | None = None,
) -> None:
    """However this ends, the outputs hold whole frames and are closed, in order."""
    with _Interruptions() as interruptions, ExitStack() as finish:
        stream = finish.enter_context(closing(detector.stream(sources, on_error)))
        for output in reversed(outputs):
            finish.callback(interruptions.held()(output.close))
        for frame, found in stream:
            result = Result(frame, found)
            for step in steps:
                step(result)
            with interruptions.held():
                for output in outputs:
                    output.write(result)


class _Interruptions:
    """Ctrl-C and SIGTERM raise ``KeyboardInterrupt``, but the first waits while it is ``held``."""

    def __init__(self) -> None:
        self._holding = self._waiting = False
        self._replaced: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "_Interruptions":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) in (signal.default_int_handler, signal.SIG_DFL):
                    self._replaced[number] = signal.signal(number, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, handler)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
        if self._waiting:
            self._waiting = False
            raise KeyboardInterrupt

    def _interrupt(self, *_: object) -> None:
        if self._waiting or not self._holding:
            raise KeyboardInterrupt
        self._waiting = True
