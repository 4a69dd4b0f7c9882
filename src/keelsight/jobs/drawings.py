"""``detect --out``: a drawn picture for each picture, and a drawn video for everything else."""

from __future__ import annotations

import hashlib
import logging
import os
import re
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from keelsight.core.files import check_folder
from keelsight.core.parallel import core_count
from keelsight.jobs.detect import Result
from keelsight.media.images import write_picture
from keelsight.media.sources import Source

if TYPE_CHECKING:
    from keelsight.media.video_writer import VideoWriter

log = logging.getLogger("keelsight")

_USUAL_PING_RATE = 15  # the speed at which to play a sonar capture that has no clock


class Drawings:
    """``inputs`` are the sources as ``expand_sources`` gives them."""

    def __init__(self, folder: Path, inputs: Sequence[Source], announce: bool = True) -> None:
        check_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._announce = announce
        self._names = _Names(folder, [file for file in inputs if isinstance(file, Path)])
        self._videos: dict[str, VideoWriter] = {}
        self._files = {str(file) for file in inputs if isinstance(file, Path)}
        self._pool = ThreadPoolExecutor(core_count(), thread_name_prefix="keelsight")
        self._pictures: deque[Future[None]] = deque()
        self.paths: list[Path] = []

    def write(self, result: Result) -> None:
        frame = result.frame
        if frame.is_still:
            self._write_picture(result)
        else:
            time = frame.index / _USUAL_PING_RATE if frame.time is None else frame.time
            self._video_for(result).write(result.drawn(), time)

    def close(self) -> None:
        self._pool.shutdown()
        while self._videos:
            self._videos.popitem()[1].close()
        while self._pictures:
            self._pictures.popleft().result()
        if self.paths and self._announce:
            log.info("Drawn results: %s", self.paths[0] if len(self.paths) == 1 else self._folder)

    def _write_picture(self, result: Result) -> None:
        source = result.frame.source
        path = self._claim(source, ".png" if source.lower().endswith(".png") else ".jpg")
        self._pictures.append(
            self._pool.submit(lambda: write_picture(path, result.drawn(), _mark(source)))
        )
        if len(self._pictures) > core_count():
            self._pictures.popleft().result()

    def _video_for(self, result: Result) -> VideoWriter:
        from keelsight.media.video_writer import VideoWriter

        source = result.frame.source
        if source not in self._videos or (result.frame.index == 0 and source in self._files):
            # Files are read one after another; only live sources run side by side.
            for finished in self._files & self._videos.keys():
                self._videos.pop(finished).close()
            path = self._claim(source, ".mp4")
            self._videos[source] = VideoWriter(path, result.frame, _mark(source))
        return self._videos[source]

    def _claim(self, source: str, suffix: str) -> Path:
        path = self._names.claim(source, suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.paths.append(path)
        return path


class _Names:
    """Names under which nothing is replaced but an earlier drawing of the same source."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        self._folder = folder
        self._taken = {os.path.realpath(file).casefold() for file in files}
        places = {str(file): Path(os.path.abspath(file)) for file in files}  # noqa: PTH100
        self._stems = {source: Path(place.stem) for source, place in places.items()}
        if len({stem.name.casefold() for stem in self._stems.values()}) < len(set(places.values())):
            # Some inputs share a name, so their folders are kept to tell the results apart.
            parts = {source: place.with_suffix("").parts for source, place in places.items()}
            levels = zip(*(each[:-1] for each in parts.values()), strict=False)
            shared = max(len(list(takewhile(lambda names: len(set(names)) == 1, levels))), 1)
            self._stems = {source: Path(*each[shared:]) for source, each in parts.items()}

    def claim(self, source: str, suffix: str) -> Path:
        stem = self._stems.get(source) or re.sub(r"\W+", "-", source.split("?")[0])[-80:].strip("-")
        for number in count(1):
            path = self._folder / f"{stem}{f'-{number}' if number > 1 else ''}{suffix}"
            key = os.path.realpath(path).casefold()
            if key not in self._taken and (not os.path.lexists(path) or _is_drawing(path, source)):
                break
        self._taken.add(key)
        return path


def _mark(source: str) -> str:
    """The comment by which a drawing is known again. It does not give the source's path away."""
    digest = hashlib.sha256(os.fsencode(os.path.realpath(source))).hexdigest()
    return f"drawn by keelsight {digest[:10]}"


def _is_drawing(path: Path, source: str) -> bool:
    """A camera never shows the same thing twice, so only a file's drawing can be made again."""
    if not (path.is_file() and Path(source).is_file()):
        return False
    with path.open("rb") as file:
        return _mark(source).encode() in file.read(4096)
