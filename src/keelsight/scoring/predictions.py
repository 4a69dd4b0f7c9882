"""Detections made earlier: a COCO results file, or the lines of ``keelsight detect --json``."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np

from keelsight.core.boxes import from_xywh, sides
from keelsight.core.detections import Detections
from keelsight.core.errors import InputError
from keelsight.core.text import counted, printable
from keelsight.datasets.dataset import Dataset, Sample
from keelsight.datasets.formats.coco import id_key
from keelsight.datasets.labels import class_name
from keelsight.datasets.notes import LabelError
from keelsight.datasets.parsing import MAX_JSON_BYTES

_AMBIGUOUS = -1
_Id = int | float | str
_Box = tuple[float, float, float, float]


class _Result(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: _Box
    score: float


class _CocoFile(msgspec.Struct):
    annotations: list[_Result]
    images: list[dict] = []
    categories: list[dict] = []


class _Detection(msgspec.Struct, gc=False, rename={"name": "class"}):
    name: str
    score: float
    box: _Box


class _Frame(msgspec.Struct):
    source: str
    detections: list[_Detection]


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
                key = id_key(sample.image_id)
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
    if file.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{file}: over the limit of {MAX_JSON_BYTES >> 20:,} MB")
    content = file.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
        if '"source"' in text[:4096] and '"detections"' in text[:4096]:
            return _from_lines(file, text)
        return _from_coco(file, text, labels, renames)
    except msgspec.ValidationError as error:
        cause = f"neither COCO results nor the output of detect --json ({error})"
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = f"not valid JSON ({error})"
    except LabelError as error:
        cause = str(error)
    raise InputError(printable(f"{file}: {cause}"))


def _from_lines(file: Path, text: str) -> Predictions:
    frames = msgspec.json.Decoder(_Frame).decode_lines(text)
    pictures = [frame.source for frame in frames]
    if len(set(pictures)) < len(pictures):
        raise LabelError("a source comes twice; only still pictures can be scored")
    picture = np.repeat(np.arange(len(frames)), [len(frame.detections) for frame in frames])
    rows = [row for frame in frames for row in frame.detections]
    names, class_ids = _distinct([row.name for row in rows])
    boxes = np.array([row.box for row in rows]).reshape(-1, 4)
    scores = np.array([row.score for row in rows])
    _check(boxes, scores)
    cut_short = (
        "Detections under the thresholds are not in this file, so AP may be too low; "
        "run detect with --conf 0.001, or score the model itself"
    )
    notes = (cut_short,) if len(scores) and scores.min() > 0.01 else ()
    classes = tuple(map(class_name, names))
    return Predictions(file, pictures, True, classes, picture, boxes, scores, class_ids, notes)


def _from_coco(
    file: Path, text: str, labels: Dataset, renames: Mapping[str, str | None]
) -> Predictions:
    document = msgspec.json.decode(text, type=list[_Result] | _CocoFile, strict=False)
    whole = _CocoFile(document) if isinstance(document, list) else document
    rows = whole.annotations
    pictures, picture = _distinct([row.image_id for row in rows])
    categories, class_ids = _distinct([row.category_id for row in rows])
    boxes = from_xywh(
        np.fromiter(chain.from_iterable(row.bbox for row in rows), float).reshape(-1, 4)
    )
    scores = np.array([row.score for row in rows])
    _check(boxes, scores)
    # A whole COCO file says itself what its ids mean.
    files, names = _table(whole.images, "file_name"), _table(whole.categories, "name")
    if not names:
        numbered = _numbering(labels, categories).items()
        names = {key: renames.get(name) or name for key, name in numbered}
    if unknown := [key for key in categories if key not in names]:
        raise LabelError(f"category_id {unknown[0]} is not among the categories")
    pictures = [files.get(key, key) for key in pictures]
    classes = tuple(class_name(names[key]) for key in categories)
    return Predictions(file, pictures, bool(files), classes, picture, boxes, scores, class_ids)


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


def _table(records: list[dict], field: str) -> dict[str, str]:
    return {id_key(record.get("id")): str(record[field]) for record in records if field in record}


def _distinct(column: Sequence[_Id]) -> tuple[list[str], np.ndarray]:
    """The distinct values, and which of them each row has."""
    keys: dict[str, int] = {}
    places = {value: keys.setdefault(id_key(value), len(keys)) for value in dict.fromkeys(column)}
    return list(keys), np.fromiter(map(places.__getitem__, column), int)


def _check(boxes: np.ndarray, scores: np.ndarray) -> None:
    faults = {
        "a value that is not a number": ~np.isfinite(boxes.sum(1) + scores),
        "a box of negative size": sides(boxes).min(1) < 0,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise LabelError(f"detection {rows.argmax() + 1} has {fault}")
