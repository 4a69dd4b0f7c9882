"""Video files, through FFmpeg."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from keelsight.core.errors import InputError
from keelsight.media.frame import Frame
from keelsight.media.images import upright

# The signs of a display matrix's a, b, c and d, as the EXIF orientation that does the same.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_COMMON_LAYOUTS = ("yuv420p", "yuvj420p")
USUAL_RATE = Fraction(25)


class _Scalers(threading.local):
    """Setting a scaler up costs more than using it, and threads cannot share one."""

    def __init__(self) -> None:
        self.by_job: defaultdict[str, VideoReformatter] = defaultdict(VideoReformatter)


_scalers = _Scalers()


class VideoFrame(Frame):
    """A decoded picture, still in the codec's colours. ``rate`` is the nominal frames a second."""

    def __init__(
        self,
        picture: av.VideoFrame,
        source: str,
        index: int,
        time: float,
        rate: Fraction = USUAL_RATE,
        pixel_aspect: float = 1.0,
        orientation: int = 1,
    ) -> None:
        super().__init__(source, index, time)
        self.rate = rate
        self._picture = picture
        self._pixel_aspect = pixel_aspect
        self._orientation = orientation

    @property
    def size(self) -> tuple[int, int]:
        width, height = round(self._picture.width * self._pixel_aspect), self._picture.height
        return (height, width) if self._orientation > 4 else (width, height)

    def scaled(self, width: int, height: int) -> np.ndarray:
        picture, full_size = self._picture, (width, height) == self.size
        if self._orientation > 4:
            width, height = height, width
        if picture.format.name in _COMMON_LAYOUTS and 2 * width <= picture.width:
            # Shrinking the planes as they are, and then converting, beats doing both at once.
            shrink = _scalers.by_job["shrink"].reformat
            picture = shrink(picture, width, height, interpolation="AREA", threads=1)
        rgb = _scalers.by_job["full" if full_size else "reduced"].reformat(
            picture,
            width,
            height,
            "rgb24",
            src_color_range=self._picture.color_range,
            interpolation="AREA",
            threads=1,
        )
        return upright(rgb.to_ndarray(), self._orientation)


def open_video(path: Path) -> av.container.InputContainer:
    try:
        # A playlist under a video's name must not make FFmpeg fetch anything.
        return av.open(f"file:{path}", options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "cut off, or not a video"
        raise InputError(f"{path}: {cause}") from None


def read_video(path: Path) -> Iterator[VideoFrame]:
    """Every frame that can be decoded. Damage raises ``InputError`` after the last of them."""
    with open_video(path) as container:
        yield from decode_frames(container, str(path))


def decode_frames(container: av.container.InputContainer, source: str) -> Iterator[VideoFrame]:
    """The frames of an open container's main video, timed from the first."""
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise InputError(f"{source}: holds no video that can be decoded")
    stream.codec_context.thread_type = "AUTO"
    guess = stream.guessed_rate
    rate = Fraction(guess.numerator, guess.denominator) if guess else USUAL_RATE
    pixel_aspect = float(stream.sample_aspect_ratio or 1)
    clock, damage = _Clock(1 / float(rate)), list[str]()
    count, orientation = 0, 1
    for picture in _pictures(container, stream, damage):
        if count == 0:
            orientation = _orientation(picture)
        time = clock.tick(picture.time)
        yield VideoFrame(picture, source, count, time, rate, pixel_aspect, orientation)
        count += 1
    if count == 0:
        raise InputError(f"{source}: holds no video that can be decoded")
    if damage:
        raise InputError(f"{source}: {damage[-1]}; {count} frames were read")


class _Clock:
    """Seconds since the first frame, which keep rising where timestamps are absent or restart."""

    def __init__(self, step: float) -> None:
        self._step = step
        self._now = -step
        self._origin: float | None = None

    def tick(self, stamp: float | None) -> float:
        if stamp is not None and self._origin is not None and stamp - self._origin > self._now:
            self._now = stamp - self._origin
        else:
            self._now += self._step
            if stamp is not None:
                self._origin = stamp - self._now
        return round(self._now, 6)


def _pictures(
    container: av.container.InputContainer, stream: av.VideoStream, damage: list[str]
) -> Iterator[av.VideoFrame]:
    """Decode past bad packets, as a player does, and note them in ``damage``."""
    end = 0.0
    try:
        for packet in container.demux():
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and packet.time_base:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not stream:
                continue
            try:
                pictures = stream.decode(packet)
            except av.FFmpegError:
                damage[:] = ["cut off or damaged"]
                continue
            if packet.is_corrupt or any(picture.is_corrupt for picture in pictures):
                damage[:] = ["cut off or damaged"]
            yield from pictures
    except av.FFmpegError as error:
        damage.append(f"cut off or damaged ({error.strerror})")
    promised = (container.duration or 0) / av.time_base
    if 0 < end < promised - max(0.25, 3 / float(stream.average_rate or 1)):
        damage.append(f"cut off at {end:.1f} s of {promised:.1f} s")


def _orientation(picture: av.VideoFrame) -> int:
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    turn = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]] / 65536
    return _ORIENTATIONS.get(tuple(np.sign(turn.round()).astype(int).tolist()), 1)
