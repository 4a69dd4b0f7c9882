"""Pictures and boxes from one geometry to another, and boxes into metres."""

from functools import lru_cache

import cv2
import numpy as np

from keelsight.core import boxes as box_ops
from keelsight.sonar.geometry import Geometry, Pair, to_cartesian

_TURN = np.linspace(0, 2 * np.pi, 32, endpoint=False)


def convert_picture(pixels: np.ndarray, source: Geometry, target: Geometry) -> np.ndarray:
    """What ``target`` shows of a picture of any size. It is black where the sonar saw nothing."""
    source = source.resized(pixels.shape[1], pixels.shape[0])
    size, columns, rows = _tables(source.shape_only(), target.shape_only())
    if size != source.size:
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR)


def convert_boxes(boxes: np.ndarray, source: Geometry, target: Geometry) -> np.ndarray:
    """Each box is taken to hold an oval: following its corners would swell it at every turn."""
    columns, rows = target.pixel(*source.locate(*_ovals(boxes)))
    moved = np.stack([columns.min(1), rows.min(1), columns.max(1), rows.max(1)], axis=1)
    return box_ops.clip(moved.astype(np.float32), *target.size)


def measure(boxes: np.ndarray, geometry: Geometry) -> dict[str, np.ndarray]:
    """The place of each box's centre, and its size across and along the line of sight.

    Without a known range there are only bearings.
    """
    reach, bearing = geometry.locate(*box_ops.centres(boxes.astype(float)).T)
    if geometry.range_max_m is None:
        return {"bearing_deg": bearing}
    ranges = reach * geometry.range_max_m
    x, y, _ = to_cartesian(ranges, bearing)
    rim_reach, rim_bearing = geometry.locate(*_ovals(boxes))
    along, across, _ = to_cartesian(
        rim_reach * geometry.range_max_m, rim_bearing - bearing[:, None]
    )
    return {
        "range_m": ranges,
        "bearing_deg": bearing,
        "x_m": x,
        "y_m": y,
        "width_m": np.ptp(across, axis=1),
        "length_m": np.ptp(along, axis=1),
    }


def _ovals(boxes: np.ndarray) -> Pair:
    centres, halves = box_ops.centres(boxes), box_ops.sides(boxes) / 2
    return (
        centres[:, :1] + halves[:, :1] * np.cos(_TURN),
        centres[:, 1:] + halves[:, 1:] * np.sin(_TURN),
    )


@lru_cache(8)
def _tables(source: Geometry, target: Geometry) -> tuple[tuple[int, int], np.ndarray, np.ndarray]:
    """The size to average the source down to, and where in that each target pixel lies."""
    reach, bearing = target.grid()
    seen = source.covers(reach, bearing) | (source.kind == target.kind)
    size, maps = [], []
    for places, side in zip(source.pixel(reach, bearing), source.size, strict=True):
        # Sampling 2,000 ranges at 300 places would step over small targets.
        reduced = max(1, round(side / _stride(places, seen)))
        inside = np.clip(places * (reduced / side) - 0.5, 0, reduced - 1)
        size.append(reduced)
        maps.append(np.where(seen, inside, -2).astype(np.float32))
    return (size[0], size[1]), maps[0], maps[1]


def _stride(places: np.ndarray, seen: np.ndarray) -> float:
    """Source pixels per target pixel, where the target is at its finest; at least 1."""
    corner = places[:-1:4, :-1:4]
    steps = np.hypot(places[1::4, :-1:4] - corner, places[:-1:4, 1::4] - corner)[seen[:-1:4, :-1:4]]
    return max(1.0, float(np.percentile(steps, 10))) if steps.size else 1.0
