"""``keelsight label``: footage to a few frames with draft boxes.

No frame is held in memory: those that are picked are read again.
"""

from __future__ import annotations

import logging
import shutil
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keelsight.core.detections import Detections
from keelsight.core.errors import InputError, UsageError
from keelsight.core.parallel import ordered_map
from keelsight.core.text import printable
from keelsight.datasets import picking
from keelsight.datasets.dataset import Sample
from keelsight.datasets.drafts import DraftFolder, frame_stem
from keelsight.datasets.formats.voc import write_voc_file
from keelsight.jobs.refinding import Mark, find_again
from keelsight.jobs.sonar import save_frame
from keelsight.media.addresses import is_live, public_name
from keelsight.media.frame import Frame
from keelsight.media.images import ImageFrame, write_picture
from keelsight.media.sonar import PingFrame, SonarSetup, for_model, with_geometry
from keelsight.media.sources import OnError, Source, expand_sources, frames_and_errors
from keelsight.sonar.geometry_files import copy_geometry

if TYPE_CHECKING:
    from keelsight.runtime.detector import Detector

log = logging.getLogger("keelsight")

# Between frames this close in time and looks, there is nothing to choose.
_SAME_MOMENT_S = 0.4
_SAME_LOOK = 0.15
_SPARE_PER_PICK = 10


@dataclass(frozen=True)
class Labelled:
    frames: int
    pictures: list[Path]
    boxes: int


def label(
    sources: Sequence[str],
    out: Path,
    count: int,
    detector: Detector | None = None,
    *,
    upside_down: bool = False,
    on_error: OnError | None = None,
    on_frame: Callable[[Frame], None] = lambda _: None,
) -> Labelled:
    """Add up to ``count`` frames of the sources to the VOC set ``out``, each with a draft."""
    for source in filter(is_live, sources):
        raise UsageError(f"{public_name(source)}: label reads files; record the camera first")
    folder, report = DraftFolder(out), on_error or _raise
    inputs = list(dict.fromkeys(expand_sources(sources, leave_out=out)))
    present = [
        (Path(frame.source).stem, look)
        for frame, look in _with_looks(map(ImageFrame, folder.pictures), _warn)
    ]
    candidates = _Candidates(count, dict(present), on_frame)
    # A recording of the wrong kind for the model is refused once, and not at every frame.
    admit = detector and partial(for_model, kind=detector.info.input_kind, setup=SonarSetup())
    frames = candidates.sift(_with_looks(_read(inputs, upside_down, admit), report))
    if detector is None:
        for frame in frames:
            candidates.doubts[frame.source, frame.index] = 0.0
    else:
        weak = detector.with_settings(conf=detector.thresholds * picking.WEAKEST_SHARE)
        for frame, found in weak.stream(frames, report):
            candidates.doubts[frame.source, frame.index] = picking.doubt(found, detector.thresholds)

    known = np.array([look for _, look in present], np.float32)
    picked = (
        frame
        for source, marks in candidates.pick(known).items()
        for frame in find_again(Path(source), marks, lambda path: _read([path], upside_down))
    )
    if detector is None:
        drafts: Iterable = ((frame, Detections.empty(())) for frame in picked)
    else:
        drafts = detector.stream(picked, report)
    model = detector.info.network if detector else ""
    pictures, boxes = [], 0
    for frame, found in drafts:
        pictures.append(_save(frame, found, folder, model))
        boxes += len(found)
    return Labelled(candidates.seen, pictures, boxes)


class _Candidates:
    """The looks of the frames that might be picked, at a kilobyte each."""

    def __init__(
        self, count: int, present: dict[str, np.ndarray], on_frame: Callable[[Frame], None]
    ) -> None:
        self._count, self._present, self._on_frame = count, present, on_frame
        self._keys: list[tuple[str, int, float | None]] = []
        self._looks = array("f")
        self.doubts: dict[tuple[str, int], float | None] = {}  # None: the model refused it
        self.seen = 0

    def sift(self, frames: Iterable[tuple[Frame, np.ndarray]]) -> Iterator[Frame]:
        """Take in the frames, and pass on those that are worth showing to a model."""
        source, until, last_look = "", 0.0, np.zeros(0)
        for frame, look in frames:
            self.seen += 1
            self._on_frame(frame)
            saved = self._present.get(frame_stem(frame)) if self._present else None
            if saved is not None and picking.unlikeness(saved, look) < _SAME_LOOK:
                continue
            fresh = (
                frame.time is None
                or frame.source != source
                or not 0 < until - frame.time <= _SAME_MOMENT_S
                or picking.unlikeness(last_look, look) > _SAME_LOOK
            )
            # The spare ones let a short clip give as many frames as were asked for.
            if fresh or len(self._keys) < _SPARE_PER_PICK * self._count:
                self._keys.append((frame.source, frame.index, frame.time))
                self._looks.frombytes(look.astype(np.float32).tobytes())
            if fresh:
                source, until, last_look = frame.source, (frame.time or 0) + _SAME_MOMENT_S, look
                self.doubts[frame.source, frame.index] = None
                yield frame

    def pick(self, known: np.ndarray) -> dict[str, list[Mark]]:
        looks = np.frombuffer(self._looks, np.float32).reshape(-1, picking.LOOK_LENGTH)
        doubts = np.array([self.doubts.get(key[:2], 0.0) for key in self._keys], float)
        usable = np.flatnonzero(~np.isnan(doubts))
        wanted = defaultdict(list)
        for row in sorted(usable[picking.pick(looks[usable], doubts[usable], known, self._count)]):
            source, index, time = self._keys[row]
            wanted[source].append(Mark(index, time, looks[row]))
        return wanted


def _read(
    inputs: Sequence[Source], upside_down: bool, admit: Callable[[Frame], object] | None = None
) -> Iterator[Frame | InputError]:
    setup = SonarSetup(upside_down=upside_down)
    for item in frames_and_errors(inputs, admit):
        yield with_geometry(item, setup) if isinstance(item, PingFrame) else item


def _with_looks(
    items: Iterable[Frame | InputError], on_error: OnError
) -> Iterator[tuple[Frame, np.ndarray]]:
    def work(item: Frame | InputError) -> tuple[Frame, np.ndarray] | InputError:
        try:
            return item if isinstance(item, InputError) else (item, picking.look_of(item))
        except InputError as error:
            return error

    for result in ordered_map(work, items):
        if isinstance(result, InputError):
            on_error(result)
        else:
            yield result


def _save(frame: Frame, found: Detections, folder: DraftFolder, model: str) -> Path:
    source = Path(frame.source)
    suffix = {ImageFrame: source.suffix, PingFrame: ".png"}.get(type(frame), ".jpg")
    picture, draft = folder.claim(frame, suffix)
    picture.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(frame, PingFrame):
        save_frame(frame, picture)
    elif isinstance(frame, ImageFrame):
        shutil.copyfile(source, picture)
        with suppress(InputError):  # the picture can be labelled all the same
            copy_geometry(source, frame.size, picture)
    else:
        write_picture(picture, frame.image, f"frame {frame.index}")
    plain = np.zeros(len(found), bool)
    sample = Sample(picture, *frame.size, found.boxes.round(), found.class_ids, plain, plain)
    write_voc_file(draft, sample, found.classes, drafted_by=model)
    return picture


def _raise(error: InputError) -> None:
    raise error


def _warn(error: InputError) -> None:
    log.warning("warning: %s", printable(str(error)))
