"""Cutting a large picture into overlapping tiles, and joining what was found in them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keelsight.core import boxes as box_ops
from keelsight.core.detections import Detections

OVERLAP = 0.2  # of a tile's side, at least
_WORTH_TILING = 1.25  # a picture that shrinks by less than this loses little
_SAME_OBJECT = 0.5  # IoU, inside the region that both views see
_AT_EDGE = 0.12  # of a box's side: networks stop short of the edge that cuts an object
_TRUSTED = 0.5  # of an object's best score; a weaker sighting does not shape its box


def needs_tiles(width: int, height: int, side: int) -> bool:
    return max(width, height) > _WORTH_TILING * side


def tile_grid(width: int, height: int, side: int) -> np.ndarray:
    """Boxes of one size that cover the picture, evenly spaced."""

    def spans(length: int) -> list[tuple[int, int]]:
        steps = max(math.ceil((length - side) / (side * (1 - OVERLAP))), 0)
        starts = np.linspace(0, max(length - side, 0), steps + 1).round().astype(int).tolist()
        return [(start, min(start + side, length)) for start in starts]

    return np.array([[x1, y1, x2, y2] for y1, y2 in spans(height) for x1, x2 in spans(width)])


def join_tiles(whole: Detections, tiles: np.ndarray, in_tiles: Sequence[Detections]) -> Detections:
    """One box for each object, best first, from the whole picture's and each tile's own boxes.

    Two views show the same object if their boxes agree inside the region that both see. A piece
    of a ship passes that test, and a small boat that merely lies inside the ship's box does not.
    """
    picture = np.concatenate([[0, 0], tiles[:, 2:].max(0)])
    views = np.vstack([picture, tiles]).astype(np.float32)
    parts = [whole, *in_tiles]
    view_ids = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    found = Detections(
        np.concatenate([part.boxes for part in parts]) + views[view_ids][:, [0, 1, 0, 1]],
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.class_ids for part in parts]),
        whole.classes,
    )
    side = float(box_ops.sides(tiles).max())
    extents = np.tile(box_ops.sides(found.boxes), 2)
    gaps = abs(found.boxes - views[view_ids])
    cut_edges = (gaps <= _AT_EDGE * (extents + 0.1 * side)) & (views[view_ids] != picture)
    # What fits in the overlap is seen better elsewhere: whole in the next tile, or at full size.
    narrow = extents < 0.75 * OVERLAP * side
    useful = ~np.where(view_ids == 0, narrow.all(1), (cut_edges & narrow).any(1))
    found, view_ids, cut = found[useful], view_ids[useful], cut_edges[useful].any(1)

    seen = views[view_ids]
    first, second, agreement = _agreeing_pairs(found.boxes, seen, view_ids)
    alike = found.class_ids[first] == found.class_ids[second]
    strength = agreement * np.minimum(found.scores[first], found.scores[second])
    links = np.stack([first, second], 1)[alike][np.argsort(-strength[alike], kind="stable")]
    # A piece, perhaps taken for another class, gives way to a view that saw the object whole.
    explained = np.zeros(len(found), bool)
    for piece, other in ((first, second), (second, first)):
        convincing = found.scores[other] >= _TRUSTED * found.scores[piece]
        explained[piece[cut[piece] & ~cut[other] & convincing]] = True

    boxes, best = found.boxes.copy(), []
    for group in _groups(links, view_ids):
        leader = max(group, key=found.scores.__getitem__)
        if len(group) > 1:
            trusted = [row for row in group if found.scores[row] >= _TRUSTED * found.scores[leader]]
            boxes[leader] = _best_box(found[trusted], seen[trusted], cut[trusted])
        if not (explained[leader] and cut[group].all()):
            best.append(leader)
    return replace(found, boxes=boxes)[sorted(best, key=lambda row: -found.scores[row])]


def _agreeing_pairs(
    boxes: np.ndarray, seen: np.ndarray, view_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows from different views that look like one object, and their IoU where both can see."""
    pairs = [np.zeros((2, 0), int)]
    for view in np.unique(view_ids):
        rows = np.flatnonzero(view_ids == view)
        near = box_ops.intersections(seen[rows[:1]], boxes)[0] > 0
        others = np.flatnonzero(near & (view_ids < view))
        mine, theirs = np.nonzero(box_ops.intersections(boxes[rows], boxes[others]))
        pairs.append(np.stack([rows[mine], others[theirs]]))
    first, second = np.concatenate(pairs, axis=1)
    agreement = box_ops.paired_iou(
        _inside(boxes[first], seen[second]), _inside(boxes[second], seen[first])
    )
    same = agreement > _SAME_OBJECT
    return first[same], second[same], agreement[same]


def _inside(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    return boxes.clip(regions[:, [0, 1, 0, 1]], regions[:, [2, 3, 2, 3]])


def _groups(links: np.ndarray, view_ids: np.ndarray) -> list[list[int]]:
    """Rows joined by ``links``, in turn. Two boxes from one view are two objects, and stay so."""
    views = view_ids.tolist()
    groups = [[row] for row in range(len(views))]
    for first, second in links.tolist():
        merged = groups[first] + groups[second]
        if len({views[row] for row in merged}) == len(merged):
            for row in merged:
                groups[row] = merged
    return [group for row, group in enumerate(groups) if group[0] == row]


def _best_box(sightings: Detections, seen: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """The surest box from a view that holds all of the object, or else the pieces' union."""
    union = np.concatenate([sightings.boxes[:, :2].min(0), sightings.boxes[:, 2:].max(0)])
    complete = ~cut & (_inside(union[None], seen) == union).all(1)
    return sightings.boxes[(sightings.scores * complete).argmax()] if complete.any() else union
