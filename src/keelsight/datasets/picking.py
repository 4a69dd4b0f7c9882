"""Choosing the frames most worth labelling."""

import numpy as np

from keelsight.core.detections import Detections
from keelsight.datasets.likeness import TWINS, describe
from keelsight.media.frame import ArrayFrame, Frame

LOOK_LENGTH = 256
WEAKEST_SHARE = 0.25  # of a class's threshold: weaker detections say nothing of a frame
_COPY = 1e-5
_TWIN = 1 - TWINS.view
_CLEAR_AGREEMENT = 0.7
_DOUBT_WEIGHT = 3
_BOX_SHARES = np.array([0.6, 0.25, 0.15])
_VIEWS_PER_PICK = 10
_VIEWS = (500, 3000)


def look_of(frame: Frame) -> np.ndarray:
    """What a frame shows, as a vector. It is shortened to 0 where that is only noise.

    Otherwise every ping of empty water would be unlike every other, by its speckle.
    """
    width, height = frame.size
    shrink = 1 << max(min(width, height) // 64, 1).bit_length() - 1
    small = frame.scaled(-(-width // shrink), max(-(-height // shrink), 2))
    even, odd = (describe(ArrayFrame(small[first::2])) for first in (0, 1))
    agreement = max(float(even @ odd), 0.0)
    return (even + odd) * (min(agreement / _CLEAR_AGREEMENT, 1) / (2 + 2 * agreement) ** 0.5)


def unlikeness(looks: np.ndarray, look: np.ndarray) -> np.ndarray:
    """0 for the same picture, and about 1 for an unrelated one."""
    return np.square(looks - look).sum(axis=-1) / 2


def doubt(found: Detections, thresholds: np.ndarray) -> float:
    """From 0, if the model is sure either way, to 1, if several scores lie on their threshold."""
    limits = np.clip(thresholds[found.class_ids], 0.01, 0.99)
    nearness = np.minimum(found.scores / limits, (1 - found.scores) / (1 - limits))
    worst = np.sort(nearness)[::-1][: len(_BOX_SHARES)]
    return float(worst**2 @ _BOX_SHARES[: len(worst)])


def pick(looks: np.ndarray, doubts: np.ndarray, known: np.ndarray, count: int) -> list[int]:
    """Up to ``count`` rows of ``looks``, unlike each other and ``known``. No copy is picked.

    The most unlike alone would be the oddities, so among the distinct views, those are taken that
    stand for the most others.
    """
    if not len(looks):
        return []
    halves = np.einsum("ij,ij->i", looks, looks) / 2
    gaps = np.full(len(looks), 2, np.float32)
    for start in range(0, len(known), 64):
        some = known[start : start + 64]
        nearest = (np.square(some).sum(axis=1) / 2 - looks @ some.T).min(axis=1)
        np.minimum(gaps, halves + nearest, out=gaps)
    worth = (1 + _DOUBT_WEIGHT * doubts).astype(np.float32)
    views, members = _distinct_views(looks, halves, gaps.copy(), worth, count)
    if len(views) <= count:
        return views
    likeness = 1 - halves[views, None] - halves[views] + looks[views] @ looks[views].T
    weights = (1 + np.log(members)) * worth[views]
    chosen = _cover(likeness, np.maximum(1 - gaps[views], 0), weights, worth[views], count)
    return [views[row] for row in chosen]


def _distinct_views(
    looks: np.ndarray, halves: np.ndarray, gaps: np.ndarray, worth: np.ndarray, count: int
) -> tuple[list[int], np.ndarray]:
    """Again and again, the row farthest from all before it; and how many rows each stands for."""
    most = max(count, int(np.clip(_VIEWS_PER_PICK * count, *_VIEWS)))
    views: list[int] = []
    owners = np.full(len(looks), -1)
    while len(views) < most:
        urge = np.where(gaps > _COPY, gaps * worth, 0)
        row = int(urge.argmax())
        if urge[row] <= (0 if len(views) < count else _TWIN):
            break
        to_row = halves + halves[row] - looks @ looks[row]
        owners[to_row < gaps] = len(views)
        np.minimum(gaps, to_row, out=gaps)
        views.append(row)
    return views, np.bincount(owners + 1, minlength=len(views) + 1)[1:]


def _cover(
    likeness: np.ndarray, covered: np.ndarray, weights: np.ndarray, worth: np.ndarray, count: int
) -> list[int]:
    """Greedy facility location: each pick is the row that adds most to every row's best match."""

    def gains_from(rows: np.ndarray | slice) -> np.ndarray:
        return weights[rows] @ np.maximum(likeness[rows] - covered[rows, None], 0)

    gains, chosen = gains_from(slice(None)), []
    for _ in range(count):
        row = int((gains * worth).argmax())
        nearer = np.flatnonzero(likeness[row] > covered)
        gains -= gains_from(nearer)
        covered[nearer] = likeness[row, nearer]
        gains += gains_from(nearer)
        gains[row] = -np.inf
        chosen.append(row)
    return chosen
