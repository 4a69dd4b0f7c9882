"""Fitting a picture to a network's input. Training and detection must agree on this."""

import cv2
import numpy as np

from keelsight.core.tiles import needs_tiles, tile_grid
from keelsight.media.frame import ArrayFrame, Frame
from keelsight.media.sonar import frame_point_map
from keelsight.runtime.model_info import ModelInfo, Points

PAD_VALUE = 114


def fitted_size(width: int, height: int, size: int, fit: str = "pad") -> tuple[int, int]:
    """The width and height that a picture is scaled to, before padding."""
    if fit == "stretch":
        return size, size
    scale = size / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def padded_input(pixels: np.ndarray, stride: int = 32, channels: int = 3) -> np.ndarray:
    """RGB bytes as (1, height, width, channels), padded right and below to whole strides."""
    if channels == 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    below, right = (-side % stride for side in pixels.shape[:2])
    if below or right:
        pixels = cv2.copyMakeBorder(
            pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3
        )
    # An engine shares the array's memory, which must be in order and writable.
    return np.require(pixels, requirements=("C", "W")).reshape(1, *pixels.shape[:2], channels)


def network_inputs(frame: Frame, info: ModelInfo) -> tuple[np.ndarray, ...]:
    """Exactly what the engine is given for a whole frame: the picture, and perhaps its points."""
    pixels = frame.scaled(*fitted_size(*frame.size, info.size, info.fit))
    image = padded_input(pixels, info.stride if info.fit == "pad" else 1, info.channels)
    if info.points == "none":
        return (image,)
    points = np.zeros((*image.shape[:3], 3), np.float32)
    height, width = pixels.shape[:2]
    points[0, :height, :width] = point_input(frame, pixels, info.input_kind, info.points)
    return image, points


def point_input(frame: Frame, pixels: np.ndarray, input_kind: str, form: Points) -> np.ndarray:
    """The point map of ``pixels``, which are the frame at any size. A mask has 1 for x and y."""
    is_fan = input_kind == "sonar-fan"
    points = frame_point_map(frame, "sonar-fan" if is_fan else "sonar-polar", pixels)
    if form == "mask":
        points[..., :2] = (points[..., :1] != 0) | (points[..., 1:2] != 0)
    return points


def views_of(frame: Frame, info: ModelInfo) -> tuple[np.ndarray, list[Frame]]:
    """The frame's tiles, if it needs any, and what the network sees: the whole, then each tile."""
    if not (info.tiled and needs_tiles(*frame.size, info.size)):
        return np.zeros((0, 4), int), [frame]
    pixels = frame.scaled(*frame.size)  # not frame.image, which would stay in memory
    tiles = tile_grid(*frame.size, info.size)
    crops = (pixels[y1:y2, x1:x2] for x1, y1, x2, y2 in tiles)
    return tiles, [ArrayFrame(view) for view in (pixels, *crops)]
