"""One picture from any source, decoded no earlier and no larger than it is needed."""

from abc import ABC, abstractmethod
from functools import cached_property

import cv2
import numpy as np

from keelsight.sonar.geometry import Geometry


class Frame(ABC):
    """``source`` names the file or stream, ``index`` counts from 0, ``time`` is in seconds.

    ``time`` is None for a still picture. Pixels are RGB bytes, the right way up.
    ``geometry`` says where the pixels of a sonar frame lie in the water.
    """

    geometry: Geometry | None = None

    def __init__(self, source: str, index: int = 0, time: float | None = None) -> None:
        self.source = source
        self.index = index
        self.time = time

    @property
    def is_still(self) -> bool:
        """Whether it stands alone. A sonar capture is a sequence even when it has no clock."""
        return self.time is None

    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """Width and height as displayed."""

    @abstractmethod
    def scaled(self, width: int, height: int) -> np.ndarray:
        """The picture at that size, by the source's cheapest route."""

    @cached_property
    def image(self) -> np.ndarray:
        """The picture at full size, (height, width, 3)."""
        return self.scaled(*self.size)


class ArrayFrame(Frame):
    """A picture that is already in memory."""

    def __init__(
        self, pixels: np.ndarray, source: str = "array", index: int = 0, time: float | None = None
    ) -> None:
        super().__init__(source, index, time)
        self._pixels = pixels

    @property
    def size(self) -> tuple[int, int]:
        return self._pixels.shape[1], self._pixels.shape[0]

    def scaled(self, width: int, height: int) -> np.ndarray:
        return resize(self._pixels, width, height)


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Scale without skipping pixels, which would lose small objects."""
    # Exact halving is a box filter, and several times faster than INTER_AREA at odd ratios.
    while pixels.shape[1] > 2 * width and pixels.shape[0] > 2 * height:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
    if pixels.shape[:2] == (height, width):
        return pixels
    return cv2.resize(pixels, (width, height))
