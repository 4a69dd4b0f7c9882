"""A fan's geometry from its outline, for pictures that other software exported."""

import math

import cv2
import numpy as np

from keelsight.sonar.geometry import Fan, Geometry

_WORKING_SIDE = 800
_LEAST_AREA = 0.1  # of the picture
_OPENINGS_DEG = (8, 170)
_MOST_STRETCH = 3.5


def fit_fan(pixels: np.ndarray) -> Fan | None:
    """The fan that opens upward on a plain background, or None if the picture shows none."""
    size = pixels.shape[1], pixels.shape[0]
    if min(size) < 32:
        return None
    water = _water(pixels)
    height, width = water.shape
    contours, _ = cv2.findContours(water, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    contour = max(contours, key=cv2.contourArea, default=None)
    if contour is None or cv2.contourArea(contour) < _LEAST_AREA * water.size:
        return None
    # Shadows and dark water bite into the outline, but not into its hull.
    hull = cv2.convexHull(contour)[:, 0] + 0.5
    rim = _evenly_spaced(hull)
    tolerance = 1.5 + 0.004 * max(width, height)

    sides = [_side(rim, outward, tolerance) for outward in (-1, 1)]
    if sides[0] is None or sides[1] is None:
        return None
    (left_slope, left_start), (right_slope, right_start) = sides[0], sides[1]
    if not (left_slope > 0.05 and right_slope < -0.05):
        return None
    row = (right_start - left_start) / (left_slope - right_slope)
    apex = np.array([left_slope * row + left_start, row])

    across, down = (rim - apex).T
    between_sides = (across > 0.9 * left_slope * down) & (across < 0.9 * right_slope * down)
    uncropped = np.abs(rim[:, 0] - width / 2) < width / 2 - 2
    radii = _radii((rim - apex)[between_sides & uncropped & (down < down.mean())], tolerance)
    if radii is None:
        return None
    left, right = np.degrees(np.arctan(np.array([left_slope, right_slope]) * -radii[1] / radii[0]))
    opening = right - left
    if not _OPENINGS_DEG[0] < opening < _OPENINGS_DEG[1] or abs(left + right) > 2 + opening / 10:
        return None
    near = np.hypot(*((contour[:, 0] + 0.5 - apex) / radii).T).min()
    return Fan(
        size=size,
        near=float(near) if 3 * tolerance / radii[1] < near < 1 else 0.0,
        apex=(float(apex[0] / width), float(apex[1] / height)),
        radius=(float(radii[0] / width), float(radii[1] / height)),
        edges=(float(left), float(right)),
    )


def is_blank_around(pixels: np.ndarray, fan: Geometry) -> bool:
    """Whether nothing shows outside the fan, as would in a polar frame."""
    water = _water(pixels)
    outside = ~fan.covers(*fan.resized(water.shape[1], water.shape[0]).grid())
    return bool(water[outside].sum() <= 0.1 * min(outside.sum(), water.sum()))


def _water(pixels: np.ndarray) -> np.ndarray:
    """1 where the picture differs from its background, at no more than the working size."""
    step = math.ceil(max(pixels.shape[:2]) / _WORKING_SIDE)
    if step > 1:
        size = max(1, pixels.shape[1] // step), max(1, pixels.shape[0] // step)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    corners = np.sort(grey[-8:, np.r_[:8, -8:0] % grey.shape[1]], axis=None)
    contrast = cv2.absdiff(grey, np.full_like(grey, corners[len(corners) // 2]))
    # JPEG ripples outside the edge in proportion to the brightness inside it.
    floor = min(6, int(cv2.mean(contrast)[0] / 4))
    return cv2.medianBlur(cv2.threshold(contrast, floor, 1, cv2.THRESH_BINARY)[1], 5)


def _evenly_spaced(polygon: np.ndarray) -> np.ndarray:
    closed = np.concatenate([polygon, polygon[:1]])
    along = np.concatenate([[0], np.hypot(*np.diff(closed, axis=0).T).cumsum()])
    stops = np.arange(256) * (along[-1] / 256)
    return np.column_stack([np.interp(stops, along, closed[:, axis]) for axis in (0, 1)])


def _side(rim: np.ndarray, outward: int, tolerance: float) -> tuple[float, float] | None:
    """Slope and start of ``column = slope * row + start`` along a straight side."""
    out = rim[:, 0] * outward
    shoulder, foot = rim[out > out.max() - 1, 1].max(), rim[:, 1].max()
    margin = 0.1 * (foot - shoulder)
    beside = (out > out.mean()) & (rim[:, 1] > shoulder + margin) & (rim[:, 1] < foot - margin)
    columns, rows = rim[beside].T
    if len(rows) < 8 or margin < 1:
        return None
    spread = rows - rows.mean()
    slope = float(spread @ columns / max(spread @ spread, 1e-9))
    start = float(columns.mean() - slope * rows.mean())
    error = np.abs(slope * rows + start - columns).max() / math.hypot(1, slope)
    return (slope, start) if error < tolerance else None


def _radii(arc: np.ndarray, tolerance: float) -> np.ndarray | None:
    """The far edge's radius across and down, which differ in a picture that was stretched."""
    if len(arc) < 8:
        return None
    distances = np.hypot(*arc.T)
    if distances.std() < tolerance / 5:
        return np.full(2, distances.mean() + 0.5)
    terms = np.linalg.lstsq(arc**2, np.ones(len(arc)))[0]
    if terms.min() <= 0 or terms.max() > _MOST_STRETCH**2 * terms.min():
        return None
    errors = distances * (np.sqrt(arc**2 @ terms) - 1)
    return terms**-0.5 + 0.5 if np.abs(errors).max() < tolerance else None
