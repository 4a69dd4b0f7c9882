"""Box arithmetic. Inside keelsight a box is always ``[x1, y1, x2, y2]`` in pixels."""

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    """Widths and heights, shape (n, 2)."""
    return boxes[:, 2:] - boxes[:, :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each pair shares, shape (n, m)."""
    width = np.minimum(first[:, 2, None], second[:, 2])
    width -= np.maximum(first[:, 0, None], second[:, 0])
    height = np.minimum(first[:, 3, None], second[:, 3])
    height -= np.maximum(first[:, 1, None], second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of each pair, shape (n, m)."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of each row with the same row of ``second``, shape (n,)."""
    width = np.minimum(first[:, 2], second[:, 2]) - np.maximum(first[:, 0], second[:, 0])
    height = np.minimum(first[:, 3], second[:, 3]) - np.maximum(first[:, 1], second[:, 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return shared / np.maximum(areas(first) + areas(second) - shared, 1e-9)


def overlapping_pairs(boxes: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two rows of each pair that overlaps within a group, without trying every pair."""
    # With the groups laid side by side and sorted by left edge, a box can only overlap the run of
    # boxes that start before it ends.
    shift = groups * (float(np.ptp(boxes)) + 1)
    order = np.argsort(boxes[:, 0] + shift)
    left, top, right, bottom = boxes[order].T.copy()
    following = np.arange(1, len(boxes) + 1)
    runs = np.maximum(np.searchsorted(left + shift[order], right + shift[order]) - following, 0)
    second = np.repeat(following - (runs.cumsum() - runs), runs)
    second += np.arange(len(second))
    below = np.repeat(top, runs) < bottom.take(second)
    meet = np.flatnonzero(below & (top.take(second) < np.repeat(bottom, runs)))
    return np.repeat(order, runs).take(meet), order.take(second.take(meet))


def clip(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    return np.minimum(np.maximum(boxes, 0), np.array([width, height] * 2, boxes.dtype))


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    """Corner and size, as COCO, MOTChallenge and OpenCV have them."""
    return np.concatenate([boxes[:, :2], sides(boxes)], axis=1)


def from_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)
