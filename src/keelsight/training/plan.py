"""What a recipe leaves open, chosen from the training pictures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic.dataclasses import dataclass

from keelsight.core.errors import InputError, UsageError
from keelsight.core.tiles import needs_tiles
from keelsight.datasets.anchors import COCO_ANCHORS, input_sides, object_sides, stable_anchors
from keelsight.datasets.dataset import Dataset, Sample
from keelsight.media.sonar import picture_kind
from keelsight.nets.table import entry
from keelsight.runtime.fitting import fitted_size
from keelsight.training.recipe import Augmentation, Recipe
from keelsight.training.upright import seen_from_above

SMALL_OBJECT = 28  # the side, in input pixels, that three objects in four should reach
TINY_OBJECT = 12  # if one in four falls under this side, the picture is searched in tiles
LARGE_OBJECT = 96  # a class needs the coarsest level if one in four has a longer side than this
SIZES = (416, 1536)
MOST_ENLARGED = 1.4
LEAST_INPUT, MIN_WINDOW = 256, 192
WHOLE_CELLS = 32  # the coarsest stride of any network
THUMBNAIL = 64
GREY_SPREAD = 4  # between the channels of a grey picture that was saved in colour
EPOCHS = 60
STEPS = (1000, 12000)
THIRDS = (1 / 6, 1 / 2, 5 / 6)
Item = TypeVar("Item")


@dataclass(frozen=True)
class Plan:
    """``window`` is the width and height of a training input. ``steps`` is None by the clock.

    ``fitted`` holds the network's options that came from the data or the table. ``bare`` says that
    the ImageNet weights which the recipe starts from were out of reach.
    """

    recipe: Recipe
    classes: tuple[str, ...]
    input_kind: Literal["camera", "sonar-fan", "sonar-polar"]
    channels: int
    size: int
    window: tuple[int, int]
    augmentation: Augmentation
    steps_per_epoch: float
    steps: int | None
    tiled: bool = False
    fitted: dict[str, Any] = field(default_factory=dict)
    bare: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """What the network is built with."""
        points = {} if self.recipe.points == "none" else {"points": True}
        return {**self.fitted, **self.recipe.options, **points}

    @property
    def start(self) -> str:
        return "nothing" if self.bare else self.recipe.start

    def seen_size(self, sample: Sample) -> np.ndarray:
        """The picture's width and height as detection gives it to the network."""
        return _seen_size(sample, self.size, self.recipe, self.tiled)

    def warnings(self) -> Iterator[str]:
        if self.bare:
            yield (
                f"{self.recipe.network} starts from nothing: its ImageNet weights could not be "
                "downloaded, or do not fit its options. Expect to need more epochs and pictures"
            )
        if self.tiled and self.recipe.tiled is None:
            yield (
                f"the objects are too small at {self.size} px, so this model will search large "
                "pictures in tiles, which takes longer; --no-tiles turns that off"
            )
        if self.augmentation.turn and (self.recipe.augmentation or Augmentation()).turn is None:
            yield (
                "the pictures seem taken from above, so training turns them every way; "
                "`augmentation: {turn: 0}` in a recipe stops that"
            )
        if self.recipe.points != "none" and self.input_kind == "camera":
            yield "these pictures show no sonar geometry, so their points take them as polar frames"

    def in_epochs(self, steps: int) -> str:
        epochs = steps / self.steps_per_epoch
        return f"{epochs:.0f} epochs" if epochs >= 2 else f"{epochs:.2g} epochs"

    def describe(self) -> str:
        length = f"{self.recipe.minutes or 0:g} minutes"
        if self.steps:
            length = f"{self.in_epochs(self.steps)} ({self.steps} steps)"
        kind = self.input_kind if self.channels == 3 else f"one-channel {self.input_kind}"
        tiles = " in tiles" if self.tiled else ""
        network = self.recipe.network + " with two levels" * (self.options.get("levels") == 2)
        return (
            f"{network} from {self.start}, {kind} input of {self.size} px{tiles}, "
            f"{length} of {self.recipe.batch} windows of {self.window[0]}x{self.window[1]}, "
            f"seed {self.recipe.seed}"
        )


def make_plan(recipe: Recipe, dataset: Dataset) -> Plan:
    samples = dataset.splits.get("train", ())
    if all(sample.ignored.all() for sample in samples):
        raise InputError(f"{dataset.root}: the train split has no boxes to learn from")
    if unknown := set(recipe.boost) - set(dataset.classes):
        raise UsageError(f"{min(unknown)}: not among the classes ({', '.join(dataset.classes)})")
    _check_parts(recipe)
    stride = WHOLE_CELLS if entry(recipe.network).fit == "pad" else 1
    size = recipe.size or _round_up(_size_for(samples), stride)
    kind = picture_kind([sample.path for sample in samples])
    tiled = recipe.tiled
    if tiled is None:
        # A fan can be drawn at any size, so it has no full resolution that a model could count on.
        tiled = kind == "camera" and _wants_tiles(samples, size, recipe)
    seen = np.array([_seen_size(sample, size, recipe, tiled) for sample in samples])
    usual = np.median(seen, axis=0)
    window = np.minimum(usual, size)
    sides = object_sides(samples, seen)
    if entry(recipe.network).fit == "pad":
        # Crops that hold the large objects teach as much as whole pictures, and more variously.
        large = np.percentile(sides.max(1), 95)
        window = np.minimum(window, recipe.window or max(1.25 * large, MIN_WINDOW))
    # Batch norm needs more than one cell at the coarsest level.
    width, height = (_round_up(max(side, 64), stride) for side in window)
    steps_per_epoch = len(samples) * max(1, usual.prod() / (width * height)) / recipe.batch
    steps = recipe.steps
    if recipe.epochs:
        steps = math.ceil(recipe.epochs * steps_per_epoch)
    elif not steps and not recipe.minutes:
        steps = int(np.clip(EPOCHS * steps_per_epoch, *STEPS))
    some = spread(samples, 200)
    thumbnails = np.stack([sample.frame().scaled(THUMBNAIL, THUMBNAIL) for sample in some])
    grey = np.ptp(thumbnails, axis=3).max() <= GREY_SPREAD
    augmentation = recipe.augmentation or Augmentation()
    if augmentation.speckle is None:
        augmentation = replace(augmentation, speckle=0 if kind == "camera" else 0.2)
    if augmentation.turn is None:
        overhead = kind == "camera" and recipe.points == "none"
        overhead = overhead and seen_from_above(some, thumbnails)
        augmentation = replace(augmentation, turn=float(overhead))
    if grey or kind != "camera":
        augmentation = replace(augmentation, colour=0)
    channels = 1 if grey else 3
    fitted = dict(entry(recipe.network).recorded)
    if not _has_large_class(samples, sides):
        fitted |= entry(recipe.network).if_small
    if recipe.anchors == "fitted" and "anchors" not in recipe.options:
        on_grid = entry(recipe.network).anchor_grid
        fitted["anchors"] = _anchor_grid(sides) if on_grid else _anchors_for(sides, recipe.seed)
    return Plan(
        recipe, dataset.classes, kind, channels, size, (width, height), augmentation,
        steps_per_epoch, steps, tiled, fitted,
    )  # fmt: skip


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most ``count`` of the items, evenly spaced."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(place)] for place in places]


def _check_parts(recipe: Recipe) -> None:
    name, network = recipe.network, entry(recipe.network)
    if recipe.anchors == "fitted" and not network.anchored:
        raise UsageError(
            f"anchors: this setting is for the yolov3 and faster-rcnn networks, not {name}"
        )
    if recipe.window and network.fit != "pad":
        raise UsageError(f"window: {name} sees only whole pictures")
    if recipe.points == "none":
        if network.with_points == network.builder:
            raise UsageError(f"points: {name} needs map or mask; without them it is yolov3")
    elif network.with_points is None:
        raise UsageError(f"points: {name} cannot take them; keel-n and yolov3f can")
    elif recipe.augmentation and recipe.augmentation.turn:
        raise UsageError("turn: a point map has a direction, so it cannot be turned")
    elif recipe.tiled:
        raise UsageError("tiled: a network that reads a point map cannot search in tiles")


def _wants_tiles(samples: Sequence[Sample], size: int, recipe: Recipe) -> bool:
    """Whether shrinking the pictures to the input would leave many objects too small to find."""
    sizes = np.array([(sample.width, sample.height) for sample in samples])
    width, height = np.median(sizes, axis=0)
    if recipe.points != "none" or not needs_tiles(width, height, size):
        return False
    sides = input_sides(samples, size)
    return bool(np.percentile(np.sqrt(sides.prod(1)), 25) < TINY_OBJECT)


def _has_large_class(samples: Sequence[Sample], sides: np.ndarray) -> bool:
    """Each class counts, so that a few ships are not lost among many people."""
    class_ids = np.concatenate([sample.class_ids[~sample.ignored] for sample in samples])
    large = np.bincount(class_ids, sides.max(1) > LARGE_OBJECT)
    return bool((4 * large > np.bincount(class_ids)).any())


def _anchors_for(sides: np.ndarray, seed: int) -> list[list[float]]:
    count = len(COCO_ANCHORS)
    if len(np.unique(sides.round(2), axis=0)) < count:
        # Too few sizes to cluster, but zooming shows the network these others too.
        sides = np.concatenate([sides * zoom for zoom in np.geomspace(2 / 3, 3 / 2, count)])
    return stable_anchors(sides, count, seed).sizes.round(2).clip(min=1).tolist()


def _anchor_grid(sides: np.ndarray) -> list[list[float]]:
    """Three scales by three ratios, each the median of a third of the objects."""
    width, height = sides.clip(min=1).T
    scales, ratios = np.quantile(np.sqrt([width * height, width / height]), THIRDS, axis=1).T
    return np.round([(s * r, s / r) for s in scales for r in ratios], 2).tolist()


def _size_for(samples: Sequence[Sample]) -> float:
    """Large enough for the small objects. Enlarging adds no detail, but gives each more cells."""
    sizes = np.array([(sample.width, sample.height) for sample in samples])
    small_share = np.percentile(np.sqrt(input_sides(samples, 1).prod(1)), 25)
    wanted = np.clip(SMALL_OBJECT / max(small_share, 1e-6), *SIZES)
    own = np.median(sizes.max(1))
    enlarged = MOST_ENLARGED if small_share * own < SMALL_OBJECT else 1
    return min(wanted, max(enlarged * own, LEAST_INPUT))


def _seen_size(sample: Sample, size: int, recipe: Recipe, tiled: bool) -> np.ndarray:
    if tiled and needs_tiles(sample.width, sample.height, size):
        return np.array([sample.width, sample.height])
    return np.array(fitted_size(sample.width, sample.height, size, entry(recipe.network).fit))


def _round_up(value: float, stride: int) -> int:
    return math.ceil(round(value) / stride) * stride
