"""Detections on a sonar fan, with range rings and bearing lines."""

import math
from dataclasses import replace

import cv2
import numpy as np

from keelsight.core.detections import Detections
from keelsight.report.drawing import captions, class_colour, draw_boxes, draw_text, text_size
from keelsight.sonar.conversion import convert_boxes, convert_picture
from keelsight.sonar.geometry import Geometry

_GRID_COLOUR = (70, 130, 150)
_SUBPIXEL_BITS = 4


def draw_on_fan(rgb: np.ndarray, geometry: Geometry, found: Detections) -> np.ndarray:
    """A new picture. A polar frame is turned into a fan; rings need a known range."""
    fan = geometry.as_kind("sonar-fan")
    if fan is geometry:
        image = rgb.copy()
    else:
        image = convert_picture(rgb, geometry, fan)
        found = replace(found, boxes=convert_boxes(found.boxes, geometry, fan))
    _draw_grid(image, fan)
    colours = [class_colour(class_id) for class_id in found.class_ids.tolist()]
    bearings = found.extras.get("bearing_deg", np.full(len(found), np.nan)).tolist()
    texts = [
        f"{text}  {_degrees(bearing, 1)}" if math.isfinite(bearing) else text
        for text, bearing in zip(captions(found), bearings, strict=True)
    ]
    draw_boxes(image, found.boxes, colours, texts)
    return image


def _draw_grid(image: np.ndarray, fan: Geometry) -> None:
    port, starboard = fan.sector
    labels = []
    # As many bearings as their labels have room for.
    room = min(image.shape[1] / (6 * text_size(image)), 8)
    for bearing in _round_values(port, starboard, room, (1, 2, 5, 10, 15, 30, 45, 90)):
        _draw_line(image, *fan.pixel([fan.near, 1], bearing))
        if bearing - port > 0.06 * (starboard - port):  # the ranges are written along that edge
            labels.append((_degrees(bearing, 0), fan.pixel(1, bearing)))
    if fan.range_max_m is not None:
        far, sweep = fan.range_max_m, np.linspace(port, starboard, 96)
        steps = tuple(digit * 10.0**power for power in range(-2, 5) for digit in (1, 2, 5))
        for metres in _round_values(fan.near * far, far, 7, steps):
            _draw_line(image, *fan.pixel(metres / far, sweep))
            if metres:
                labels.append((f"{metres:g} m", fan.pixel(metres / far, port)))
    size = text_size(image)
    for text, (column, row) in labels:
        draw_text(image, text, (float(column) - 0.35 * size * len(text), float(row) - size / 2))


def _round_values(low: float, high: float, most: float, steps: tuple[float, ...]) -> list[float]:
    step = next((step for step in steps if (high - low) / step <= most), steps[-1])
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _draw_line(image: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> None:
    points = ((np.column_stack([columns, rows]) - 0.5) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
    cv2.polylines(image, [points], False, _GRID_COLOUR, 1, cv2.LINE_AA, _SUBPIXEL_BITS)


def _degrees(bearing: float, decimals: int) -> str:
    return f"{bearing:+.{decimals}f}°" if round(bearing, decimals) else "0°"
