"""Writing H.264 video that any player opens."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image, ImageOps

from keelsight.media.frame import Frame
from keelsight.media.video import USUAL_RATE, VideoFrame

_TICK = Fraction(1, 90_000)


class VideoWriter:
    """An MP4 file of ``first``'s size, in which each frame keeps its own time."""

    def __init__(self, path: Path, first: Frame, comment: str = "") -> None:
        path.unlink(missing_ok=True)  # or a hard link to it would be written through
        # Fragments are playable even after a power cut; closing makes an ordinary MP4 of them.
        self._container = av.open(
            f"file:{path}", "w", "mp4", options={"movflags": "hybrid_fragmented"}
        )
        self._container.metadata["comment"] = comment
        rate = first.rate if isinstance(first, VideoFrame) else USUAL_RATE
        self._stream = self._container.add_stream(
            "libx264", rate, {"preset": "superfast", "crf": "23", "bf": "0", "g": "60"}
        )
        codec = self._stream.codec_context
        width, height = first.size
        self._size = codec.width, codec.height = width + width % 2, height + height % 2
        codec.time_base = _TICK
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.thread_type = "AUTO"
        self._converter = VideoReformatter()
        self._start = first.time or 0.0
        self._last_tick = -1

    def write(self, rgb: np.ndarray, time: float) -> None:
        below, right = (side % 2 for side in rgb.shape[:2])
        if below or right:
            rgb = cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_REPLICATE)
        if rgb.shape[1::-1] != self._size:  # a sonar's fan changes shape with its settings
            rgb = np.array(ImageOps.pad(Image.fromarray(rgb), self._size))
        picture = self._converter.reformat(
            av.VideoFrame.from_numpy_buffer(rgb, "rgb24"),
            *self._size,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        self._last_tick = max(round((time - self._start) / _TICK), self._last_tick + 1)
        picture.pts, picture.time_base = self._last_tick, _TICK
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode())
