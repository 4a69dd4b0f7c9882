"""What a user names (a picture, video, sonar recording, folder or glob) as frames."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import count, groupby
from pathlib import Path

import numpy as np
from PIL.Image import Image

from keelsight.core.errors import InputError
from keelsight.media.addresses import hide_login, is_live
from keelsight.media.frame import Frame
from keelsight.media.images import IMAGE_SUFFIXES, ImageFrame, as_frame
from keelsight.media.sonar import PingFrame, read_recording
from keelsight.sonar.ping import Ping
from keelsight.sonar.recordings import is_recording

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".3gp", ".ogv"}
    | {".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".dav", ".gif"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpg", ".mjpeg"}
)
# Phones' pictures cannot be decoded, and are listed so that each is reported, not passed over.
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".heic", ".heif"}

Source = str | os.PathLike[str] | np.ndarray | Image | Frame | Ping
Sources = Source | Iterable[Source]
_SINGLE = (str, os.PathLike, np.ndarray, Image, Frame, Ping)
OnError = Callable[[InputError], None]


def read_frames(sources: Sources, on_error: OnError | None = None) -> Iterator[Frame]:
    """Every frame, in order. A bad source goes to ``on_error``, or is raised without one.

    Pictures are decoded when their pixels are asked for, so a bad one raises only then.
    """
    for item in frames_and_errors(sources):
        if isinstance(item, Frame):
            yield item
        elif on_error is None:
            raise item
        else:
            on_error(item)


def frames_and_errors(
    sources: Sources, admit: Callable[[Frame], object] | None = None
) -> Iterator[Frame | InputError]:
    """Like ``read_frames``, with each error in its place among the frames.

    Cameras come last, side by side, because they do not end. ``admit`` sees the first frame of a
    video or recording, and may refuse the whole file by raising.
    """
    cameras = []
    numbers = count()
    for source in [sources] if isinstance(sources, _SINGLE) else sources:
        if isinstance(source, Ping):
            source = PingFrame(source, index=next(numbers))
        elif isinstance(source, np.ndarray | Image):
            source = as_frame(source.copy())  # a camera's driver may fill the same array again
            source.index = next(numbers)
        if is_live(source):
            cameras.append(str(source))
            continue
        if isinstance(source, Frame):
            yield source
            continue
        try:
            files = find_files(source)
        except InputError as error:
            yield error
            continue
        for file in files:
            try:
                for frame in _read_file(file):
                    if admit and frame.index == 0 and not frame.is_still:
                        admit(frame)
                    yield frame
            except InputError as error:
                yield error
    if cameras:
        from keelsight.media.live import Cameras, CameraStatus

        live = Cameras(cameras, patient=False)
        yield from (item for item in live if not isinstance(item, CameraStatus))


def expand_sources(sources: Iterable[str], leave_out: Path | None = None) -> list[Source]:
    """Each file as a ``Path``, listed before any result is written. The rest stay as they are.

    A search does not enter ``leave_out``, the folder for results, unless it starts there.
    """
    results = leave_out and f"{leave_out.resolve()}{os.sep}"

    def is_result(path: str | Path) -> bool:
        return bool(results and f"{os.path.realpath(path)}{os.sep}".startswith(results))

    expanded: list[Source] = []
    for source in sources:
        try:
            files = find_files(source)
        except InputError:
            expanded.append(source)  # reading it reports the error, in its place
            continue
        fresh = [] if is_result(source) else [file for file in files if not is_result(file)]
        expanded += fresh or files
    return expanded


def find_files(source: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or the media in a folder and its subfolders, or those a glob matches."""
    name = os.path.expanduser(source)  # noqa: PTH111 (Path's raises on an unknown "~name")
    if os.path.isdir(name):  # noqa: PTH112 (Path("") would be the working folder)
        files, lack = _media_under(Path(name)), "no pictures or videos in this folder"
    elif os.path.exists(name):  # noqa: PTH110
        return [Path(name)]
    elif glob.escape(name) != name:
        matches = map(Path, glob.glob(name, recursive=True))  # noqa: PTH207
        files = {file for match in matches for file in _media_under(match)}
        lack = "no pictures or videos match"
    else:
        files, lack = set(), "no such file or folder"
    if not files:
        raise InputError(f"{hide_login(os.fspath(source))}: {lack}")
    return _in_order(files)


def _media_under(path: Path) -> set[Path]:
    """Hidden files and folders, such as macOS's ``._a.jpg``, are left out."""
    files = set() if path.is_dir() else {path}
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        files.update(Path(folder, name) for name in names if not name.startswith("."))
    return {file for file in files if file.suffix.lower() in MEDIA_SUFFIXES or is_recording(file)}


def _in_order(files: set[Path]) -> list[Path]:
    """By name, except that a series counts up: frame2 comes before frame10, as tracking needs."""

    def series(name: str) -> str:
        return re.sub(r"[0-9]+(\)?\.\w+)$", r"\1", name)

    runs = groupby(sorted(map(str, files)), series)
    return [Path(name) for _, run in runs for name in sorted(run, key=len)]


def _read_file(path: Path) -> Iterator[Frame]:
    if path.suffix.lower() in VIDEO_SUFFIXES:
        from keelsight.media.video import read_video

        yield from read_video(path)
    elif is_recording(path):
        yield from read_recording(path)
    else:
        yield ImageFrame(path)
