"""One connection to a stream or a local camera, through FFmpeg."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import av

from keelsight.media.addresses import ffmpeg_url, scheme
from keelsight.media.video import VideoFrame, decode_frames

SILENCE_S = 5.0

_UNTIMED_CODECS = ("mjpeg", "png", "rawvideo")
_MOST_PIXELS_FOR_ONE_THREAD = 1920 * 1200
_OPTIONS = {
    "analyzeduration": "100000",  # microseconds; what FFmpeg studies before it starts is stale
    "fpsprobesize": "0",
    "rtsp_transport": "tcp",  # UDP loses packets, and firewalls stop it
    "allowed_media_types": "video",
}
_REFUSED = "the user name or password was refused"
_CAUSES: dict[type[Exception], str] = {
    av.error.ExitError: f"no answer for {SILENCE_S:.0f} s",
    av.error.HTTPUnauthorizedError: _REFUSED,
    av.error.HTTPForbiddenError: _REFUSED,
    av.error.HTTPNotFoundError: "the server has no stream at that path",
    av.error.InvalidDataError: "what it sends is not video",
    av.error.FileNotFoundError: "no such camera",
}


@dataclass(frozen=True)
class Connection:
    """``finite`` is a file behind a URL. ``timed`` frames carry the camera's own clock.

    A ``bursty`` source, a playlist, delivers seconds of frames at a time.
    """

    frames: Iterator[VideoFrame]
    finite: bool
    timed: bool
    bursty: bool


@contextmanager
def connect(address: str, source: str) -> Iterator[Connection]:
    """FFmpeg's errors hold the whole address: pass them through ``cause_of`` and drop them."""
    name, kind, options = _target(address)
    # So does its log, if the program around us has turned that on.
    with (
        av.logging.Capture() as messages,
        av.open(name, format=kind, options=options, timeout=SILENCE_S) as container,
    ):

        def frames() -> Iterator[VideoFrame]:
            for frame in decode_frames(container, source):
                messages.clear()
                yield frame

        codecs = [video.codec_context for video in container.streams.video if video.codec_context]
        for codec in codecs:
            # Each further thread holds a frame back; 0 is as many as there are cores.
            codec.thread_count = int(codec.width * codec.height <= _MOST_PIXELS_FOR_ONE_THREAD)
        yield Connection(
            frames(),
            finite=(container.duration or 0) > 0,
            timed=not container.format.flags & av.format.Flags.no_timestamps.value
            and not any(codec.name in _UNTIMED_CODECS for codec in codecs),
            bursty=container.format.name == "hls",
        )


def cause_of(error: Exception) -> str:
    """Why a connection failed, in words that never include the address."""
    said = error.strerror if isinstance(error, av.FFmpegError) else None
    return _CAUSES.get(type(error)) or (said or "the stream ended or broke off").lower()


def _target(address: str) -> tuple[str, str | None, dict[str, str]]:
    if scheme(address):
        return ffmpeg_url(address), None, _OPTIONS
    if not address.isdigit():
        return address, "v4l2", {}
    if sys.platform == "darwin":
        return f"{address}:none", "avfoundation", {"framerate": "30"}
    if sys.platform == "win32":
        devices = av.device.enumerate_input_devices("dshow")
        names = [device.name for device in devices if "video" in device.media_types]
        return f"video={dict(enumerate(names)).get(int(address), address)}", "dshow", {}
    return f"/dev/video{int(address)}", "v4l2", {}
