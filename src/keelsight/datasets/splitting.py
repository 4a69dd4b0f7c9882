"""Splitting by scene, so that no score rests on pictures that the model has all but seen."""

import logging
import re
from dataclasses import replace

import numpy as np

from keelsight.core.errors import InputError, UsageError
from keelsight.datasets.dataset import SPLITS, Dataset, Sample
from keelsight.datasets.ledger import Ledger
from keelsight.datasets.likeness import SAME_SCENE, TWINS, Closeness, Survey, survey
from keelsight.datasets.notes import Level, Note
from keelsight.datasets.reading import log_notes
from keelsight.datasets.scenes import find_scenes, name_groups

log = logging.getLogger("keelsight")

VAL_SHARE = TEST_SHARE = 0.15
_TRAIN, _VAL, _TEST = range(3)
_NONE = -1


def with_validation(dataset: Dataset) -> Dataset:
    """The set as it is if it has train and val pictures, or else with ``split_by_scene``'s val."""
    if "train" in dataset.splits and "val" in dataset.splits:
        return dataset
    source = next(split for split in SPLITS if split in dataset.splits)
    parts = split_by_scene(replace(dataset, splits={source: dataset.splits[source]}))
    train = parts.splits["train"] + parts.splits.get("test", ())
    if "val" not in parts.splits:
        log.warning("warning: one picture cannot be split, so it is also the validation picture")
    splits = {"train": train, "val": parts.splits.get("val", train)}
    if source != "test" and "test" in dataset.splits:
        splits["test"] = dataset.splits["test"]
    return replace(parts, splits=splits)


def split_by_scene(
    dataset: Dataset, val: float = VAL_SHARE, test: float = TEST_SHARE, pattern: str | None = None
) -> Dataset:
    """Pool the pictures and deal them out again, whole scenes at a time.

    Names in which ``pattern`` finds the same text are one scene, as are near twins and the frames
    of one recording. Pictures that were split before keep their sides.
    """
    if not (val > 0 and test >= 0 and val + test < 1):
        raise UsageError("--val must be over 0, --test at least 0, and both together under 1")
    shares = np.array([1 - val - test, val, test])
    name_groups(dataset.samples, dataset.root, pattern)  # a wrong pattern is refused at once
    seen = survey(sorted(dataset.samples, key=_natural_order))
    if not seen.samples:
        raise InputError(f"{seen.damaged[0]}, and no other picture could be decoded")
    groups = name_groups(seen.samples, dataset.root, pattern)
    ledger = Ledger(dataset.root, [val, test, pattern])
    ledger.load(seen.fingerprints)
    known = [ledger.sides.get(each) for each in seen.fingerprints]
    old = np.array([SPLITS.index(split) if split else _NONE for split in known])
    # A recording that had to be cut before goes on being split by what its frames show.
    loose = name_groups(seen.samples, dataset.root, pattern, recordings=False)
    cut = sum(np.isin(groups, groups[old == side]) for side in range(len(SPLITS))) > 1
    groups = np.where(cut, loose, groups)
    sides = _choose(seen, groups, old, shares, len(dataset.classes))
    if sides is None and (old != _NONE).any():
        # What is left of an earlier split no longer makes one.
        old[:] = _NONE
        sides = _choose(seen, groups, old, shares, len(dataset.classes))
    if sides is None:
        log.warning("warning: the pictures are nearly all one scene, so the last ones are held out")
        sides, groups = _cut(len(old), shares), loose
    notes = [*seen.damaged, *_separate(seen, groups, sides, old == _NONE)]
    log_notes(notes)
    pairs = zip(seen.fingerprints, sides.tolist(), strict=True)
    ledger.record({picture: SPLITS[side] for picture, side in pairs if side != _NONE})
    splits = {
        split: tuple(seen.samples[row] for row in np.flatnonzero(sides == side))
        for side, split in enumerate(SPLITS)
        if side in sides
    }
    return replace(dataset, splits=splits, notes=(*dataset.notes, *notes))


def _natural_order(sample: Sample) -> list:
    """``frame9`` before ``frame10``, so that a video's frames are in order of time."""
    parts = re.split(r"([0-9]+)", f"{sample.path.name}/{sample.path.parent}")
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _choose(
    seen: Survey, groups: np.ndarray, old: np.ndarray, shares: np.ndarray, class_count: int
) -> np.ndarray | None:
    """Sides by the wider idea of a scene or, if that chains the set together, by the narrower."""
    for close in (SAME_SCENE, TWINS):
        sides = _deal(seen, groups, old, shares, class_count, close)
        held = np.bincount(sides, minlength=len(SPLITS))[:_TEST]
        if (held > (0 if (old != _NONE).any() else shares[:_TEST] * len(sides) / 5)).all():
            return sides
    return None


def _deal(
    seen: Survey,
    groups: np.ndarray,
    old: np.ndarray,
    shares: np.ndarray,
    class_count: int,
    close: Closeness,
) -> np.ndarray:
    """A side for each picture. New scenes join the old pictures that they resemble."""
    new = np.flatnonzero(old == _NONE)
    if not len(new):
        return old.copy()
    scenes = find_scenes(seen, groups, new, close)
    touched = np.zeros((scenes.max() + 1, len(SPLITS)), bool)
    for side in range(len(SPLITS)):
        touched[scenes[_touch(seen, groups, new, np.flatnonzero(old == side), close)], side] = True
    # A scene's lot is drawn from its first picture, so the rest of the set has no say in it.
    firsts = new[np.unique(scenes, return_index=True)[1]]
    lots = np.array([int(seen.fingerprints[row], 16) / 16**12 for row in firsts])
    drawn = np.searchsorted(np.cumsum(shares)[:-1], lots, side="right")
    free = ~touched.any(axis=1)
    scene_sides = np.where(free, drawn, touched.argmax(axis=1))

    # Column 0 counts pictures, and the others count the pictures that show each class.
    holds = np.zeros((len(old), 1 + class_count), np.float32)
    holds[:, 0] = 1
    for row, sample in enumerate(seen.samples):
        holds[row, 1 + sample.class_ids[~sample.ignored]] = 1
    holds = holds[:, holds.any(axis=0)]
    holds /= holds.sum(axis=0)
    scene_holds = np.zeros((len(lots), holds.shape[1]), np.float32)
    np.add.at(scene_holds, scenes, holds[new])
    sides = old.copy()
    sides[new] = scene_sides[scenes]
    totals = np.stack([holds[sides == side].sum(axis=0, dtype=float) for side in range(3)])
    order = np.flatnonzero(free)[np.argsort(lots[free], kind="stable")]
    scene_sides[order] = _balance(scene_sides[order], scene_holds[order], totals, shares)
    sides[new] = scene_sides[scenes]
    return sides


def _touch(
    seen: Survey, groups: np.ndarray, rows: np.ndarray, others: np.ndarray, close: Closeness
) -> np.ndarray:
    """Which of ``rows`` have a near twin, or a name of the same scene, among ``others``."""
    return (seen.nearest(rows, others, close)[0] >= 0) | np.isin(groups[rows], groups[others])


def _balance(
    sides: np.ndarray, holds: np.ndarray, totals: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Move scenes, one at a time, only while a side is far from its share of something."""
    used = np.flatnonzero(shares).tolist()
    while True:
        misfits = {side: _misfit(totals[side], shares[side], side) for side in used}
        useful = np.flatnonzero(holds[:, np.any(list(misfits.values()), axis=0)].any(axis=1))
        leaving = np.zeros(len(useful))
        gains = np.full((len(SPLITS), len(useful)), -np.inf)
        for side in used:
            own = sides[useful] == side
            moved = totals[side] + np.where(own, -1, 1)[:, None] * holds[useful]
            gain = (misfits[side] - _misfit(moved, shares[side], side)).sum(axis=1)
            leaving[own], gains[side, ~own] = gain[own], gain[~own]
        gains = (gains + leaving).round(6)
        if gains.max(initial=0) <= 0:
            break
        target, best = np.unravel_index(gains.argmax(), gains.shape)
        scene = useful[best]
        totals[sides[scene]] -= holds[scene]
        totals[target] += holds[scene]
        sides[scene] = target
    return sides


def _misfit(held: np.ndarray, share: float, side: int) -> np.ndarray:
    """How far a side's part of the pictures, and of each class, lies outside a fair band."""
    low, high = np.full(held.shape[-1], 0.3), np.full(held.shape[-1], 2.5)
    low[0], high[0] = 0.6, 1.5
    if side == _TRAIN:
        low[:] = 0.7
    misfit = np.maximum(low * share - held, 0) / share + np.maximum(held - high * share, 0)
    # To have none at all is worst: in train above all, and of pictures more than of a class.
    absent = (held < 1e-7) * (16, 3, 1)[side]
    absent[..., 0] *= 20 * held.shape[-1]
    return misfit + absent


def _cut(count: int, shares: np.ndarray) -> np.ndarray:
    """Train, test and val as three runs of frames."""
    val = min(max(round(count * shares[_VAL]), 1), count - 1)
    test = min(round(count * shares[_TEST]), count - val - 1)
    return np.repeat([_TRAIN, _TEST, _VAL], [count - val - test, test, val])


def _separate(seen: Survey, groups: np.ndarray, sides: np.ndarray, new: np.ndarray) -> list[Note]:
    """Leave out new pictures that resemble a held-out side other than their own."""
    between = np.zeros(len(sides), bool)
    for side in (_TRAIN, _TEST, _VAL):
        rows = np.flatnonzero(new & (sides == side))
        held_out = (sides != side) & (sides != _TRAIN) & ~between
        between[rows] = _touch(seen, groups, rows, np.flatnonzero(held_out), TWINS)
    if 2 * between.sum() > len(sides) or not {_TRAIN, _VAL} <= set(sides[~between].tolist()):
        log.warning("warning: the pictures are too alike to keep apart; scores will be too good")
        return []
    sides[between] = _NONE
    cause = "pictures that would join scenes on two sides, left out"
    return [Note(Level.COUNT, seen.samples[row].path, cause) for row in np.flatnonzero(between)]
