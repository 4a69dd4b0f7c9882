"""Tracks as MOTChallenge text, a file for each sequence, beside its drawing."""

import itertools
import logging
from collections.abc import Iterator
from typing import TextIO

from keelsight.core import boxes as box_ops
from keelsight.jobs.detect import Result
from keelsight.jobs.drawings import Drawings
from keelsight.jobs.sequences import PerSequence

log = logging.getLogger("keelsight")


class TrackFiles:
    """An output that comes after ``drawings``, whose names are known to be free."""

    def __init__(self, drawings: Drawings) -> None:
        self._drawings = drawings
        self._files = PerSequence(self._open, lambda kept: kept[0].close())

    def write(self, result: Result) -> None:
        file, pictures = self._files[result]
        number = next(pictures) if result.frame.is_still else result.frame.index + 1
        found = result.found
        boxes = box_ops.to_xywh(found.boxes)
        for track, (x, y, width, height), score in zip(
            found.extras["track"].tolist(), boxes.tolist(), found.scores.tolist(), strict=True
        ):
            box = f"{x:.2f},{y:.2f},{width:.2f},{height:.2f}"
            file.write(f"{number},{track},{box},{score:.4f},-1,-1,-1\n")
        file.flush()

    def close(self) -> None:
        self._files.close()

    def _open(self) -> tuple[TextIO, Iterator[int]]:
        path = self._drawings.paths[-1].with_suffix(".mot.txt")
        log.info("Tracks: %s", path)
        return path.open("w", encoding="ascii"), itertools.count(1)
