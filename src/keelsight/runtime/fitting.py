"""Fitting a picture to a network's input. Training and detection must agree on this."""

import cv2
import numpy as np

from keelsight.media.frame import Frame
from keelsight.runtime.model_info import ModelInfo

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
    padded = cv2.copyMakeBorder(
        pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3
    )
    return padded.reshape(1, *padded.shape[:2], channels)


def network_input(frame: Frame, info: ModelInfo) -> np.ndarray:
    """Exactly what the engine is given for a whole frame."""
    pixels = frame.scaled(*fitted_size(*frame.size, info.size, info.fit))
    return padded_input(pixels, info.stride if info.fit == "pad" else 1, info.channels)
