"""Telling where one camera, video or folder of pictures ends and the next begins."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from keelsight.jobs.detect import Result

Kept = TypeVar("Kept")


class PerSequence(Generic[Kept]):
    """Keeps one thing for each sequence: a camera, a video, or a folder's pictures of one size."""

    def __init__(
        self, make: Callable[[], Kept], finish: Callable[[Kept], object] = lambda _: None
    ) -> None:
        self._make, self._finish = make, finish
        self._kept: dict[object, Kept] = {}

    def __getitem__(self, result: Result) -> Kept:
        frame = result.frame
        still = frame.is_still
        key = (Path(frame.source).parent, frame.size) if still else frame.source
        # Files are read one after another; only cameras run side by side.
        if result.status is None and (key not in self._kept or (frame.index == 0 and not still)):
            self.close()
        if key not in self._kept:
            self._kept[key] = self._make()
        return self._kept[key]

    def close(self) -> None:
        while self._kept:
            self._finish(self._kept.popitem()[1])
