"""Batches of training windows. A step's batch depends on the seed and the step alone."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from keelsight.datasets.dataset import Sample
from keelsight.media.frame import resize
from keelsight.nets.network import Target
from keelsight.runtime.fitting import fitted_size, point_input
from keelsight.training.augment import Labelled, Placement, compose
from keelsight.training.plan import Plan
from keelsight.training.points import place_points

CACHE_BYTES = 2 << 30
DETAIL = 1.3  # pictures are kept this much larger than the input, for zooming in
MOSAIC_SCALE = 0.7
OVERVIEWS = 0.1  # tiled detection also looks at the whole picture, so this share is drawn that way


class Batch(NamedTuple):
    """``origins`` says, for each window, which samples fill it and where they lie."""

    pixels: Tensor  # (batch, height, width, channels) bytes
    targets: list[Target]
    origins: list[list[tuple[int, Placement]]]
    points: Tensor | None = None  # (batch, height, width, 3) floats

    def inputs(self, device: torch.device) -> list[Tensor]:
        """The network's arguments."""
        images = self.pixels.to(device).permute(0, 3, 1, 2).float().div_(255)
        if self.points is None:
            return [images]
        return [images, self.points.to(device).permute(0, 3, 1, 2)]


class Batches:
    def __init__(self, samples: Sequence[Sample], plan: Plan) -> None:
        self._samples = samples
        self._plan = plan
        self._chances = _chances(samples, plan)
        point_bytes = 0 if plan.recipe.points == "none" else 12
        kept = CACHE_BYTES // max(
            int(3 * self._kept_size(sample).prod() + point_bytes * plan.seen_size(sample).prod())
            for sample in samples
        )
        self._picture = lru_cache(kept)(self._decode)
        self._point_map = lru_cache(kept)(self._find_points)

    def make(self, step: int, mosaics: bool = True, rows: slice = slice(None)) -> Batch:
        """The step's batch, or the ``rows`` of it that fall to this process."""
        plan = self._plan
        rngs = (
            np.random.default_rng([plan.recipe.seed, step, row])
            for row in range(plan.recipe.batch)[rows]
        )
        windows, origins = zip(*(self._window(rng, mosaics) for rng in rngs), strict=True)
        pixels = [window.pixels for window in windows]
        if plan.channels == 1:
            pixels = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None] for rgb in pixels]
        targets = [
            Target(*map(torch.from_numpy, (boxes[~ignored], class_ids[~ignored], boxes[ignored])))
            for _, boxes, class_ids, ignored in windows
        ]
        points = None
        if plan.recipe.points != "none":
            points = torch.from_numpy(np.stack([self._points(placed) for placed in origins]))
        return Batch(torch.from_numpy(np.stack(pixels)), targets, list(origins), points)

    def _window(
        self, rng: np.random.Generator, mosaics: bool
    ) -> tuple[Labelled, list[tuple[int, Placement]]]:
        plan = self._plan
        count = 4 if mosaics and rng.random() < plan.augmentation.mosaic else 1
        drawn = self._chances.searchsorted(rng.random(count)).tolist()
        # Objects that need a whole window would not fit a pane; those in crops are small already.
        crops = plan.tiled or max(plan.window) < plan.size
        shrink = MOSAIC_SCALE if count == 4 and not crops else 1
        pictures = [(picture, scale * shrink) for picture, scale in map(self._picture, drawn)]
        if plan.tiled and rng.random() < OVERVIEWS:
            pictures = [(_overview(picture, plan.size), 1.0) for picture, _ in pictures]
        window, placements = compose(pictures, plan.window, plan.augmentation, rng)
        return window, list(zip(drawn, placements, strict=True))

    def _decode(self, index: int) -> tuple[Labelled, float]:
        """The picture, and the scale that takes it to the size at which detection sees it."""
        sample = self._samples[index]
        seen, kept = self._plan.seen_size(sample), self._kept_size(sample)
        boxes = sample.boxes * np.tile(kept / (sample.width, sample.height), 2)
        pixels = sample.frame().scaled(*kept.tolist())
        class_ids = sample.class_ids.astype(np.int64)
        return Labelled(pixels, boxes, class_ids, sample.ignored), max(seen / kept)

    def _kept_size(self, sample: Sample) -> np.ndarray:
        seen = self._plan.seen_size(sample)
        scale = max(seen / (sample.width, sample.height))
        return np.maximum(seen * min(DETAIL, 1 / scale), 1).round().astype(int)

    def _points(self, placed: list[tuple[int, Placement]]) -> np.ndarray:
        maps = ((self._point_map(index), placement) for index, placement in placed)
        return place_points(maps, self._plan.window, self._plan.recipe.points == "map")

    def _find_points(self, index: int) -> np.ndarray:
        """The very map that detection would make for this picture."""
        plan, sample = self._plan, self._samples[index]
        frame = sample.frame()
        pixels = frame.scaled(*plan.seen_size(sample).tolist())
        return point_input(frame, pixels, plan.input_kind, plan.recipe.points)


def _overview(picture: Labelled, size: int) -> Labelled:
    height, width = picture.pixels.shape[:2]
    pixels = resize(picture.pixels, *fitted_size(width, height, size))
    return picture._replace(pixels=pixels, boxes=picture.boxes * size / max(width, height))


def _chances(samples: Sequence[Sample], plan: Plan) -> np.ndarray:
    """Cumulative chances of drawing each picture: higher where it holds a rare or boosted class."""
    holds = np.zeros((len(samples), len(plan.classes)), bool)
    for row, sample in zip(holds, samples, strict=True):
        row[sample.class_ids[~sample.ignored]] = True
    pictures = holds.sum(0).clip(min=1)
    rarity = pictures.max() / pictures
    factors = rarity**plan.recipe.balance
    boosted = np.isin(plan.classes, plan.recipe.boost)
    factors[boosted] = 2 * rarity[boosted]
    cumulative = (holds * factors).max(1).clip(min=1).cumsum()
    return cumulative / cumulative[-1]
