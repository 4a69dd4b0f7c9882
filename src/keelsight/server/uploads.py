"""An upload as frames. Its name only labels it, and its content can name nothing to open."""

import re
import shutil
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import av

from keelsight.core.errors import InputError
from keelsight.media.frame import Frame
from keelsight.media.images import IMAGE_SUFFIXES, ImageFrame
from keelsight.media.sonar import read_recording
from keelsight.media.sources import VIDEO_SUFFIXES
from keelsight.media.video import decode_frames
from keelsight.server.limits import Limits
from keelsight.sonar.recordings import is_recording

# Formats that hold their own pictures. Playlists, concat lists and SDP files point elsewhere.
_SELF_CONTAINED = "mov,matroska,avi,asf,flv,ogg,mpeg,mpegts,mpegvideo,mxf,dhav,gif,h264,hevc,mjpeg"
_SELF_CONTAINED += ",mpjpeg,jpeg_pipe"


class TooLargeError(InputError):
    pass


def read_picture(file: BinaryIO, name: str, limits: Limits) -> Frame:
    content = file.read(limits.picture_bytes + 1)
    if len(content) > limits.picture_bytes:
        raise TooLargeError(f"{name}: over the limit of {limits.picture_bytes:,} bytes")
    frame = ImageFrame(content, name)
    _check_size(frame.size, name, limits.picture_pixels)
    return frame


def read_upload(file: BinaryIO, name: str, limits: Limits) -> Generator[Frame, None, None]:
    """A picture, a video or a sonar recording, told apart as files on disk are."""
    suffix = "".join(re.findall(r"\.[a-z0-9]{1,8}\Z", name.lower()))
    if suffix in IMAGE_SUFFIXES:
        yield read_picture(file, name, limits)
    elif suffix in VIDEO_SUFFIXES:
        yield from _within(_video(file, name, limits), limits)
    else:
        with TemporaryDirectory(prefix="keelsight-") as folder:
            path = Path(folder, f"upload{suffix}")
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
            if is_recording(path):
                yield from _within(_recording(path, name), limits)
            else:
                file.seek(0)
                yield read_picture(file, name, limits)


def _video(file: BinaryIO, name: str, limits: Limits) -> Generator[Frame, None, None]:
    # This caps the decoder's memory. It is looser than our own check, whose message is clearer.
    bound = {"max_pixels": str(2 * limits.frame_pixels)}
    options = {"format_whitelist": _SELF_CONTAINED, "protocol_whitelist": "none", **bound}
    try:
        container = av.open(file, "r", options=options)
    except (av.FFmpegError, OSError):
        raise InputError(f"{name}: cut off, or not a video that holds its own pictures") from None
    with container:
        for codec in filter(None, (stream.codec_context for stream in container.streams.video)):
            _check_size((codec.width, codec.height), name, limits.frame_pixels)
            codec.options = dict(bound)  # the size may change in mid-stream
        yield from decode_frames(container, name)


def _recording(path: Path, name: str) -> Generator[Frame, None, None]:
    try:
        for frame in read_recording(path):
            frame.source = name
            yield frame
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from None


def _within(frames: Generator[Frame, None, None], limits: Limits) -> Iterator[Frame]:
    with closing(frames):
        for frame in frames:
            _check_size(frame.size, frame.source, limits.frame_pixels)
            yield frame


def _check_size(size: tuple[int, int], name: str, most: int) -> None:
    if size[0] * size[1] > most:
        raise TooLargeError(f"{name}: {size[0]}x{size[1]} is over the limit of {most:,} pixels")
