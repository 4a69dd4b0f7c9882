"""Grouping pictures into scenes: chains of near twins, and names that belong together."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keelsight.core.errors import UsageError
from keelsight.datasets.dataset import Sample
from keelsight.datasets.likeness import Closeness, Survey
from keelsight.sonar.geometry_files import SUFFIX as GEOMETRY_SUFFIX

# Roboflow's augmented copies share the name of their original.
_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{20,}")
_FRAME = re.compile(r"(.+)_frame[0-9]{6,}(-[0-9]+)?")  # as `label` names them
_PING = re.compile(r"(.+)_[0-9]{6,}(-[0-9]+)?")  # as `sonar --out` does, with geometry beside them


def name_groups(
    samples: Sequence[Sample], root: Path, pattern: str | None, recordings: bool = True
) -> np.ndarray:
    """A number for each picture, shared by those whose names say that they are one scene.

    ``pattern`` is tried on the file's name, or on its path below ``root`` if it has a slash.
    Without one, the frames of a recording are a scene, unless ``recordings`` is off.
    """
    try:
        expression = None if pattern is None else re.compile(pattern)
    except re.error as error:
        raise UsageError(f"--pattern {pattern}: not a regular expression ({error})") from None
    by_path = pattern is not None and "/" in pattern
    keys: list[object] = []
    matched = False
    for index, sample in enumerate(samples):
        text = sample.path.name
        if by_path:
            text = sample.path.as_posix().removeprefix(f"{root.as_posix()}/")
        if expression and (match := expression.search(text)):
            keys.append(match.groups() or match[0])
            matched = True
        elif recordings and not expression and (recording := _recording(sample.path)):
            keys.append(("recording", recording))
        else:
            copy = _ROBOFLOW.fullmatch(sample.path.stem)
            keys.append(("roboflow", copy[1]) if copy else index)
    if expression and samples and not matched:
        raise UsageError(f"--pattern {pattern}: matches no name, such as {samples[0].path.name}")
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, index) for index, key in enumerate(keys)], np.int64)


def _recording(picture: Path) -> str | None:
    if frame := _FRAME.fullmatch(picture.stem):
        return frame[1]
    ping = _PING.fullmatch(picture.stem)
    return ping[1] if ping and picture.with_suffix(GEOMETRY_SUFFIX).is_file() else None


def find_scenes(seen: Survey, groups: np.ndarray, rows: np.ndarray, close: Closeness) -> np.ndarray:
    """The scene of each of ``rows``, numbered from 0 in the order of their first pictures."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    scenes, count = groups, len(groups)
    for down, across, likeness in seen.twins(rows, None, close):
        first, second = np.nonzero((likeness > 0) & (scenes[down, None] != scenes[across]))
        if len(first):
            ends = scenes[down[first]], scenes[across[second]]
            links = coo_array((np.ones(len(first), bool), ends), shape=(count, count))
            scenes = connected_components(links, directed=False)[1][scenes]
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(s, len(numbers)) for s in scenes[rows].tolist()], np.int64)
