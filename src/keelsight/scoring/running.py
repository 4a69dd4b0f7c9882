"""Running a detector over labelled pictures."""

import logging
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import cycle, islice

from keelsight.core.detections import Detections
from keelsight.core.errors import InputError
from keelsight.core.parallel import core_count
from keelsight.core.text import printable
from keelsight.datasets.dataset import Sample
from keelsight.media.frame import Frame
from keelsight.runtime.detector import SCORING_CONF, Detector

log = logging.getLogger("keelsight")

_TIMED_SECONDS = 2.0
_TIMED_PICTURES = 300


def detect_for_scoring(
    detector: Detector, samples: Sequence[Sample]
) -> tuple[list[Sample], list[Detections]]:
    """The samples that could be read, and all that is in each, down to the lowest confidence."""
    from rich.console import Console
    from rich.progress import track

    waiting: deque[Sample] = deque()

    def frames() -> Iterator[Frame]:
        for sample in samples:
            waiting.append(sample)
            yield sample.frame()

    def leave_out(error: InputError) -> None:
        waiting.popleft()
        log.warning("left out: %s", printable(str(error)))

    read, found = [], []
    results = detector.with_settings(conf=SCORING_CONF).stream(frames(), leave_out)
    console, hidden = Console(stderr=True), not sys.stderr.isatty()
    for _, one in track(
        results, "Scoring", len(samples), console=console, transient=True, disable=hidden
    ):
        read.append(waiting.popleft())
        found.append(one)
    return read, found


def frames_per_second(detector: Detector, samples: Sequence[Sample]) -> float:
    """From file to boxes on every core, at the thresholds in use: scoring's own are slower."""
    timed = islice(cycle(samples), min(8 * len(samples), _TIMED_PICTURES))
    start, done = time.perf_counter(), 0
    with closing(detector.stream(sample.frame() for sample in timed)) as results:
        for _ in results:
            done += 1
            seconds = time.perf_counter() - start
            # Frames finish in bursts, so a slow network needs several for a fair rate.
            if seconds > _TIMED_SECONDS and done % core_count() == 0:
                break
    return done / seconds
