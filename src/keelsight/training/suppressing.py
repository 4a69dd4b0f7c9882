"""Fitting suppression's constants to labelled pictures, on which the network runs only once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keelsight.core.detections import Detections
from keelsight.core.suppression import Suppression
from keelsight.core.tiles import join_tiles
from keelsight.datasets.dataset import Sample
from keelsight.runtime.detector import MAX_DETECTIONS, SCORING_CONF, Detector
from keelsight.runtime.fitting import views_of
from keelsight.scoring.scores import score
from keelsight.scoring.thresholds import choose_thresholds
from keelsight.training.plan import spread
from keelsight.training.recipe import SuppressionName

FITTED_PICTURES = 200
FITTED_CONF = 0.01  # fainter boxes are most of the work, and hardly move the best constants
# Where two settings tie, the earlier stands.
IOUS = (0.6, 0.5, 0.7, 0.4, 0.3)
SIGMAS = (0.5, 0.3, 0.8, 0.15, 0.08, 0.04)
START_SHARES = (0.5, 0.2)  # of the best fixed sigma, for a lone object
GROWTHS = (0.5, 1.0, 2.0)  # of the best fixed sigma, added at the usual count of boxes
PLAIN = Suppression()


class Candidates(NamedTuple):
    """One picture's boxes before suppression, best first: the whole view's, then each tile's."""

    tiles: np.ndarray
    views: list[Detections]

    def suppressed(self, suppression: Suppression, conf: float = SCORING_CONF) -> Detections:
        """What a detector with these settings finds."""
        floors = np.full(len(self.views[0].classes), conf, np.float32)
        most = suppression.most_candidates
        whole, *in_tiles = (suppression.apply(view[:most], floors) for view in self.views)
        return (join_tiles(whole, self.tiles, in_tiles) if in_tiles else whole)[:MAX_DETECTIONS]


class _KeepAll(Suppression):
    def apply(self, candidates: Detections, thresholds: np.ndarray) -> Detections:
        return candidates[np.argsort(-candidates.scores, kind="stable")]


def find_candidates(detector: Detector, samples: Sequence[Sample]) -> list[Candidates]:
    keep_all = _KeepAll()
    plain = detector.with_settings(
        conf=SCORING_CONF,
        max_detections=keep_all.most_candidates,
        tiled=False,
        suppression=keep_all,
    )
    if not detector.info.tiled:
        results = plain.stream(sample.frame() for sample in samples)
        return [Candidates(np.zeros((0, 4), int), [found]) for _, found in results]
    cut_up = (views_of(sample.frame(), detector.info) for sample in samples)
    return [
        Candidates(tiles, [found for _, found in plain.stream(views)]) for tiles, views in cut_up
    ]


def fit_suppression(
    name: SuppressionName,
    samples: Sequence[Sample],
    candidates: Sequence[Candidates],
    base: Suppression = PLAIN,
) -> Suppression:
    """The constants with the best sum of AP and F1. An adaptive slope stays 0 unless one helps.

    AP alone would keep doubles: they cost it little, but whoever counts the objects a great deal.
    Whether boxes vote, and how, is as in ``base``.
    """
    samples, candidates = spread(samples, FITTED_PICTURES), spread(candidates, FITTED_PICTURES)
    classes = candidates[0].views[0].classes

    def merit(suppression: Suppression) -> float:
        found = [picture.suppressed(suppression, FITTED_CONF) for picture in candidates]
        scores = score(samples, classes, found, choose_thresholds(samples, classes, found))
        counts = scores.mistakes.tally()
        hits = counts["boxes"] - counts["missed"]
        return scores.ap + 2 * hits / max(counts["boxes"] + hits + counts["false_alarms"], 1)

    if name == "hard":
        return max((replace(base, kind="hard", iou=iou) for iou in IOUS), key=merit)
    fixed = max((replace(base, kind="soft", sigma=sigma) for sigma in SIGMAS), key=merit)
    if name == "soft":
        return fixed
    slope = fixed.sigma / _usual_count(candidates, fixed.count_floor)
    sloped = (
        replace(fixed, sigma=share * fixed.sigma, omega=growth * slope)
        for share in START_SHARES
        for growth in GROWTHS
    )
    return max((fixed, *sloped), key=merit)


def describe(suppression: Suppression) -> str:
    vote = ", with box voting" if suppression.vote else ""
    if suppression.kind == "hard":
        return f"hard suppression at IoU {suppression.iou:g}{vote}"
    slope = f" + {suppression.omega:.2g} N" if suppression.omega else ""
    return f"Soft-NMS with sigma {suppression.sigma:g}{slope}{vote}"


def _usual_count(candidates: Sequence[Candidates], floor: float) -> float:
    """The N that the average box meets: a crowd holds more of the boxes than a lone object."""
    views = (view for picture in candidates for view in picture.views)
    counts = np.concatenate([np.bincount(view.class_ids[view.scores >= floor]) for view in views])
    return max(int(counts @ counts), 1) / max(int(counts.sum()), 1)
