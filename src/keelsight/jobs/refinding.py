"""Getting back to a few frames of footage that has been read once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keelsight.core.errors import InputError
from keelsight.datasets.picking import look_of
from keelsight.media.frame import Frame
from keelsight.media.sources import VIDEO_SUFFIXES

_FRAMES_PER_SEEK = 150  # what a seek is reckoned to cost, in frames decoded
_LONGEST_SEARCH = 600


class Mark(NamedTuple):
    frame: int
    time: float | None
    look: np.ndarray


def find_again(
    path: Path, marks: Sequence[Mark], read: Callable[[Path], Iterable[Frame | InputError]]
) -> Iterator[Frame]:
    """The marked frames, in order. Decoding a long video twice would cost more than detection."""
    if path.suffix.lower() in VIDEO_SUFFIXES and marks[-1].frame > _FRAMES_PER_SEEK * len(marks):
        while marks and (frame := _seek(path, marks[0])):
            yield frame
            marks = marks[1:]
    wanted = {mark.frame for mark in marks}
    # Damage was reported on the first reading.
    for item in read(path) if wanted else ():
        if isinstance(item, Frame) and item.index in wanted:
            yield item
            if item.index == marks[-1].frame:
                break


def _seek(path: Path, mark: Mark) -> Frame | None:
    """Timestamps can restart or be absent, so the frame is known again by its exact look."""
    import av

    from keelsight.media.video import decode_frames, open_video

    with suppress(av.FFmpegError, InputError), open_video(path) as container:
        container.seek((container.start_time or 0) + round((mark.time or 0) * av.time_base))
        for frame in islice(decode_frames(container, str(path)), _LONGEST_SEARCH):
            if np.array_equal(look_of(frame), mark.look):
                frame.index, frame.time = mark.frame, mark.time
                return frame
    return None
