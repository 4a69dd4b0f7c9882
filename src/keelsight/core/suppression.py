"""Reducing a network's overlapping candidates to one box per object."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import cv2
import numpy as np

from keelsight.core import boxes as box_ops
from keelsight.core.detections import Detections

_NO_SCORE = 1e-6
_VOTER_SHARE = 0.5  # of a box's own score; as it is relative, no threshold moves a box
_VOTER_IOU = 0.5
_VOTE_SPREAD = 0.05
_SAME_BOX = 0.7  # IoU; voting draws the survivors of one object together


@dataclass(frozen=True)
class Suppression:
    """How boxes of one class give way to a better one.

    ``hard`` drops a box that overlaps by more than ``iou``. ``soft`` is Gaussian Soft-NMS, which
    multiplies its score by ``exp(-IoU² / (sigma + omega * N))``. N counts the class's candidates
    that reach ``count_floor``, whatever the thresholds are; ``omega=0`` gives a fixed sigma.

    With ``vote``, a survivor's edges are the mean of its candidates', weighted by score and by
    overlap (Kim and Lee, ECCV 2020). A box that few candidates agree on seldom fits: if the weights
    sum to less than ``quorum`` times its own, its score falls by the cube root of that share.
    Of survivors that then coincide, the best stays.
    """

    kind: Literal["hard", "soft"] = "hard"
    iou: float = 0.6
    sigma: float = 0.5
    omega: float = 0.0
    count_floor: float = 0.25
    vote: bool = False
    quorum: float = 0.0

    def __post_init__(self) -> None:
        if self.kind not in ("hard", "soft"):
            raise ValueError(f"suppression is hard or soft, not {self.kind}")
        if not (0 <= self.iou <= 1 and 0 <= self.count_floor <= 1):
            raise ValueError("iou and count_floor must be between 0 and 1")
        if not (self.sigma > 0 and self.omega >= 0 and self.quorum >= 0):
            raise ValueError("sigma must be above 0, and omega and quorum at least 0")

    @property
    def most_candidates(self) -> int:
        """The work is quadratic, and an untrained network proposes every cell for every class."""
        return 10_000 if self.kind == "hard" else 4_000

    def lowest_score(self, thresholds: np.ndarray) -> float:
        """Candidates under this score cannot change the result."""
        counted_from = self.count_floor if self.kind == "soft" and self.omega else 1
        return max(min(self._heard * float(thresholds.min()), counted_from), _NO_SCORE)

    def apply(self, candidates: Detections, thresholds: np.ndarray) -> Detections:
        """The survivors that reach their class's threshold, best first."""
        found = candidates[candidates.scores >= self._heard * thresholds[candidates.class_ids]]
        floors = thresholds[found.class_ids]
        passing = found.scores >= floors
        if not passing.any():
            return found[passing]
        if self.kind == "soft" or self.vote:
            pairs = _pairs_in(found)
        if self.kind == "hard":
            scores, kept = found.scores, _best_rows(found, self.iou)
            kept = kept[passing[kept]]
        else:
            counted = candidates.class_ids[candidates.scores >= self.count_floor]
            sigmas = self.sigma + self.omega * np.bincount(counted, minlength=len(thresholds))
            floors = np.maximum(floors, _NO_SCORE)
            scores = _soften(found.scores, pairs, sigmas[found.class_ids], floors)
            kept = np.flatnonzero(scores >= floors)
            kept = kept[np.argsort(-scores[kept], kind="stable")]
        survivors = replace(found, scores=scores.astype(np.float32))[kept]
        if not self.vote or not survivors:
            return survivors
        boxes, votes = _vote(found, pairs, kept)
        share = np.minimum(votes / self.quorum, 1) if self.quorum else 1
        scores = (survivors.scores * np.cbrt(share)).astype(np.float32)
        survivors = replace(survivors, boxes=boxes, scores=scores)
        distinct = _best_rows(survivors, _SAME_BOX)
        return survivors[distinct[(scores >= floors[kept])[distinct]]]

    @property
    def _heard(self) -> float:
        """The share of its threshold from which a candidate matters."""
        return _VOTER_SHARE if self.vote else 1


def _best_rows(found: Detections, iou: float) -> np.ndarray:
    """Hard suppression: the rows that stay, best first."""
    rectangles = box_ops.to_xywh(found.boxes).astype(np.float64)
    class_ids = found.class_ids.astype(np.int32)
    return np.asarray(cv2.dnn.NMSBoxesBatched(rectangles, found.scores, class_ids, 0, iou), int)  # type: ignore[arg-type]


class _Pairs(NamedTuple):
    """The rows of each two boxes of one class that overlap, the earlier first, and their IoU."""

    first: np.ndarray
    second: np.ndarray
    overlap: np.ndarray


def _pairs_in(found: Detections) -> _Pairs:
    first, second = box_ops.overlapping_pairs(found.boxes, found.class_ids)
    overlap = box_ops.paired_iou(found.boxes.take(first, 0), found.boxes.take(second, 0))
    return _Pairs(np.minimum(first, second), np.maximum(first, second), overlap)


def _vote(found: Detections, pairs: _Pairs, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each kept box as the mean of the candidates that agree with it, and how many votes it got."""
    places = np.full(len(found), -1)
    places[kept] = np.arange(len(kept))
    rows = np.concatenate([kept, pairs.first, pairs.second])
    voters = np.concatenate([kept, pairs.second, pairs.first])
    overlap = np.concatenate([np.ones(len(kept), np.float32), pairs.overlap, pairs.overlap])
    wanted = np.flatnonzero((places.take(rows) >= 0) & (overlap > _VOTER_IOU))
    rows, voters, overlap = (column.take(wanted) for column in (rows, voters, overlap))
    scores = found.scores.take(voters)
    weights = scores * np.exp((1 - overlap) ** 2 / -_VOTE_SPREAD) + _NO_SCORE
    weights *= scores >= _VOTER_SHARE * found.scores.take(rows)
    places = places.take(rows)
    sums = [
        np.bincount(places, edge, len(kept)) for edge in found.boxes.take(voters, 0).T * weights
    ]
    totals = np.bincount(places, weights, len(kept))
    return (sums / totals).T.astype(np.float32, order="C"), totals / weights[: len(kept)]


def _soften(
    scores: np.ndarray, pairs: _Pairs, sigmas: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """Scores after Gaussian Soft-NMS; those that end under their floor are not followed further.

    The published loop settles one box at a time. But a box that beats all its unsettled
    neighbours can fall no further, so each round here settles every such box, to the same result.
    """
    first, second, overlap = pairs  # ties go to the earlier row
    decay = np.exp(overlap * overlap / -sigmas[first])
    scores = scores.astype(np.float64)
    while len(first):
        loser = np.where(scores.take(first) >= scores.take(second), second, first)
        unsettled = np.zeros(len(scores), bool)
        unsettled[loser] = True
        acting = np.flatnonzero(~unsettled.take(first + second - loser))
        np.multiply.at(scores, loser.take(acting), decay.take(acting))
        unsettled &= scores >= floors
        remaining = np.flatnonzero(unsettled.take(first) & unsettled.take(second))
        first, second, decay = (column.take(remaining) for column in (first, second, decay))
    return scores
