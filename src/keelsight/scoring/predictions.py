"""Detections made earlier: a COCO results file, or the lines of ``keelsight detect --json``."""

import gc
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from keelsight.core.boxes import from_xywh
from keelsight.core.detections import Detections
from keelsight.core.errors import InputError
from keelsight.core.text import counted, printable
from keelsight.datasets.dataset import Dataset, Sample
from keelsight.datasets.labels import class_name
from keelsight.datasets.notes import LabelError
from keelsight.datasets.parsing import head, read_json, read_lines

_AMBIGUOUS = -1


@dataclass(frozen=True)
class Predictions:
    """A row for each detection. ``picture`` indexes ``pictures``, and ``class_ids`` ``classes``.

    ``pictures`` are file names if ``by_name``, and otherwise COCO's image ids.
    """

    file: Path
    pictures: list[str]
    by_name: bool
    classes: tuple[str, ...]
    picture: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    notes: tuple[str, ...] = ()

    def are_within(self, samples: Sequence[Sample]) -> bool:
        return None not in self._places(samples)

    def for_samples(self, samples: Sequence[Sample], split: str) -> list[Detections]:
        places = self._places(samples)
        for fault, cause in ((None, "no picture"), (_AMBIGUOUS, "several pictures")):
            if fault in places:
                raise InputError(
                    printable(
                        f"{self.file}: {'' if self.by_name else 'image_id '}"
                        f"{self.pictures[places.index(fault)]} fits {cause} in {split} "
                        f"({places.count(fault):,} of its {counted(len(places), 'picture')} do so)"
                    )
                )
        picture = np.array(places, int)[self.picture]
        ends = np.bincount(picture, minlength=len(samples)).cumsum()
        return [
            Detections(self.boxes[rows], self.scores[rows], self.class_ids[rows], self.classes)
            for rows in np.split(np.argsort(picture, kind="stable"), ends[:-1])
        ]

    def _places(self, samples: Sequence[Sample]) -> list[int | None]:
        """Where each of ``pictures`` is among the samples."""
        ids: dict[str, int] = {}
        names: dict[str, int] = {}
        for place, sample in enumerate(samples):
            path = sample.path
            known = {path.name, path.stem, f"{path.parent.name}/{path.name}"}
            # Tools that have no ids use the file's stem, as a number if it is one.
            if sample.image_id is None and path.stem.isdecimal():
                known.add(path.stem.lstrip("0") or "0")
            for name in known:
                names[name] = _AMBIGUOUS if name in names else place
            if sample.image_id is not None and not self.by_name:
                key = _key(sample.image_id)
                ids[key] = _AMBIGUOUS if key in ids else place

        def by_name(text: str) -> int | None:
            path = PureWindowsPath(text)  # which takes either kind of slash
            return names.get(f"{path.parent.name}/{path.name}", names.get(path.name))

        # Never a mixture: an id that is missing may happen to be another picture's name.
        with_ids = [ids.get(text) for text in self.pictures]
        if None not in with_ids:
            return with_ids
        with_names = [by_name(text) for text in self.pictures]
        return with_ids if ids and None in with_names else with_names


def read_predictions(file: Path, labels: Dataset, renames: Mapping[str, str | None]) -> Predictions:
    """``labels``, as read without ``renames``, gives the meaning of category ids."""
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    # The collector would walk the millions of parsed objects again and again, for nothing.
    collecting = gc.isenabled()
    gc.disable()
    try:
        start = head(file)
        if b'"detections"' in start and b'"source"' in start:
            return _from_lines(file)
        return _from_coco(file, labels, renames)
    except LabelError as error:
        where = f"{file}, {error.place}" if error.place else file
        raise InputError(printable(f"{where}: {error}")) from None
    finally:
        if collecting:
            gc.enable()


def _from_lines(file: Path) -> Predictions:
    rows, seen = [], set()
    for place, line in read_lines(file):
        try:
            frame = json.loads(line)
            source = str(frame["source"])
            rows += [{**row, "source": source} for row in frame["detections"]]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise LabelError("not a line of `keelsight detect --json`", place) from None
        if source in seen:
            raise LabelError(f"{source} comes twice; only still pictures can be scored", place)
        seen.add(source)
    pictures, picture = _distinct(rows, "source")
    names, class_ids = _distinct(rows, "class")
    boxes, scores = _numbers(rows, "box", (4,)), _numbers(rows, "score", ())
    _refuse(rows, "box", (boxes[:, 2:] < boxes[:, :2]).any(1), "has a negative size")
    classes = tuple(map(class_name, names))
    cut_short = (
        "Detections under the thresholds are not in this file, so AP may be too low; "
        "run detect with --conf 0.001, or score the model itself"
    )
    notes = (cut_short,) if len(scores) and scores.min() > 0.01 else ()
    return Predictions(file, pictures, True, classes, picture, boxes, scores, class_ids, notes)


def _from_coco(file: Path, labels: Dataset, renames: Mapping[str, str | None]) -> Predictions:
    document = read_json(file)
    whole = document if isinstance(document, dict) else {"annotations": document}
    rows = whole.get("annotations")
    if not isinstance(rows, list):
        raise LabelError('not COCO results: a list of {"image_id", "category_id", "bbox", "score"}')
    pictures, picture = _distinct(rows, "image_id")
    categories, class_ids = _distinct(rows, "category_id")
    boxes, scores = _numbers(rows, "bbox", (4,)), _numbers(rows, "score", ())
    _refuse(rows, "bbox", (boxes[:, 2:] < 0).any(1), "has a negative size")
    # A whole COCO file says itself what its ids mean.
    files, names = _table(whole, "images", "file_name"), _table(whole, "categories", "name")
    if not names:
        numbered = _numbering(labels, categories).items()
        names = {key: renames.get(name) or name for key, name in numbered}
    if unknown := [key for key in categories if key not in names]:
        raise LabelError(f"category_id {unknown[0]} is not among the categories")
    pictures = [files.get(key, key) for key in pictures]
    classes = tuple(class_name(names[key]) for key in categories)
    corners = from_xywh(boxes)
    return Predictions(file, pictures, bool(files), classes, picture, corners, scores, class_ids)


def _numbering(labels: Dataset, used: Sequence[str]) -> dict[str, str]:
    """The class that each category id stands for."""
    if set(used) <= set(labels.classes) and not any(map(str.isdecimal, used)):
        return {name: name for name in used}
    if labels.category_ids:
        # Results may well hold classes that these labels lack.
        unlisted = {key: f"category {key}" for key in used}
        return unlisted | {str(key): name for name, key in labels.category_ids.items()}
    starts = [start for start, key in enumerate(("0", str(len(labels.classes)))) if key in used]
    if labels.format != "yolo" or len(starts) != 1:
        raise LabelError(
            "these labels do not say which class each category_id is; score against the COCO "
            "file that has the ids, or put class names in category_id"
        )
    return {str(key): name for key, name in enumerate(labels.classes, starts[0])}


def _key(value: object) -> str:
    """Scripts write the same id as 1, 1.0 and "1"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _table(document: dict, key: str, field: str) -> dict[str, str]:
    records = document.get(key)
    return {
        _key(record.get("id")): str(record[field])
        for record in (records if isinstance(records, list) else ())
        if isinstance(record, dict) and field in record
    }


def _column(rows: list, field: str) -> list[Any]:
    try:
        return list(map(itemgetter(field), rows))
    except (KeyError, TypeError):
        row = next(i for i, row in enumerate(rows) if not isinstance(row, dict) or field not in row)
        raise LabelError(f'it has no "{field}"', f"detection {row + 1}") from None


def _distinct(rows: list, field: str) -> tuple[list[str], np.ndarray]:
    """The field's distinct values, and which of them each row has."""
    column, keys = _column(rows, field), dict[str, int]()
    try:
        places = {value: keys.setdefault(_key(value), len(keys)) for value in dict.fromkeys(column)}
    except TypeError:
        raise LabelError(f'a "{field}" is neither a number nor text') from None
    return list(keys), np.fromiter(map(places.__getitem__, column), int)


def _numbers(rows: list, field: str, shape: tuple[int, ...]) -> np.ndarray:
    def converted(values: list) -> np.ndarray | None:
        try:
            return np.array(values, float).reshape(len(values), *shape)
        except (ValueError, TypeError, OverflowError):
            return None

    column, fault = _column(rows, field), f"is not {'four numbers' if shape else 'a number'}"
    numbers = converted(column)
    if numbers is None:
        _refuse(rows, field, np.array([converted([value]) is None for value in column]), fault)
        raise LabelError(f'"{field}" is not written alike in every detection')
    _refuse(rows, field, ~np.isfinite(numbers).all(tuple(range(1, numbers.ndim))), fault)
    return numbers


def _refuse(rows: list, field: str, faulty: np.ndarray | np.bool, fault: str) -> None:
    if faulty.any():
        row = int(faulty.argmax())
        raise LabelError(f"{field} {rows[row][field]!r:.60} {fault}", f"detection {row + 1}")
