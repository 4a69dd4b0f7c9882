"""Point maps that follow their pictures into the training windows."""

from collections.abc import Iterable

import cv2
import numpy as np

from keelsight.training.augment import Placement


def place_points(
    maps: Iterable[tuple[np.ndarray, Placement]], window: tuple[int, int], has_sides: bool
) -> np.ndarray:
    """A window's map. ``has_sides`` is false for a mask, which a mirror does not negate."""
    canvas = np.empty((window[1], window[0], 3), np.float32)
    for points, placement in maps:
        left, top, right, bottom = placement.pane
        gain = placement.gain / points.shape[1::-1]
        shift = placement.shift - (left, top)
        matrix = np.column_stack([np.diag(gain), shift + (gain - 1) / 2])
        # Blending a point with a dropped one would make up a place between it and the sonar.
        pane = cv2.warpAffine(points, matrix, (right - left, bottom - top), flags=cv2.INTER_NEAREST)
        if has_sides and gain[0] < 0:
            pane[..., 1] *= -1
        x1, y1, x2, y2 = placement.hidden
        pane[y1:y2, x1:x2] = 0
        canvas[top:bottom, left:right] = pane
    return canvas
