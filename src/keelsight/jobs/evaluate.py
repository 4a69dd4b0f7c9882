"""Scoring models, or files of predictions, against labelled pictures."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from keelsight.core.detections import Detections
from keelsight.core.errors import InputError, UsageError
from keelsight.core.parallel import core_count, ordered_map
from keelsight.core.text import printable
from keelsight.datasets.dataset import SPLITS, Dataset
from keelsight.datasets.fingerprints import fingerprint
from keelsight.datasets.reading import Renames, open_dataset, read_dataset
from keelsight.runtime.detector import Detector, load
from keelsight.runtime.model_file import BUNDLED
from keelsight.scoring import caveats
from keelsight.scoring.coco import COCO_CAP
from keelsight.scoring.evaluation import WHOLE_SET, Evaluation, ModelFacts
from keelsight.scoring.judging import Rules, judge, renamed
from keelsight.scoring.predictions import Predictions, read_predictions
from keelsight.scoring.running import detect_for_scoring, frames_per_second
from keelsight.scoring.thresholds import DEFAULT_THRESHOLD

log = logging.getLogger("keelsight")

Location = str | os.PathLike[str]
Model = Location | Detector


def evaluate(
    data: Location,
    *,
    model: Model | None = None,
    predictions: Location | None = None,
    split: str | None = None,
    conf: float | None = None,
    out: Location | None = None,
    size: int | None = None,
    classes: Renames | None = None,
    recall: float | None = None,
    voc_iou: float = 0.5,
    max_detections: int = COCO_CAP,
) -> Evaluation:
    """Score a model or a file of predictions. The arguments are those of ``keelsight eval``.

    ``split`` defaults to test, or else val, or else every picture. ``conf`` affects precision,
    recall and the counts of mistakes, never AP. ``out`` is a folder for ``report.html``.
    """
    if (model is None) == (predictions is None):
        raise UsageError("give either a model or predictions")
    rules = Rules(conf, recall, voc_iou, max_detections, classes or {})
    models = [] if model is None else [model]
    files = [] if predictions is None else [predictions]
    return compare(data, models, files, split=split, size=size, rules=rules, out=out)[0]


def compare(
    data: Location,
    models: Sequence[Model],
    predictions: Sequence[Location] = (),
    *,
    split: str | None = None,
    size: int | None = None,
    rules: Rules | None = None,
    out: Location | None = None,
) -> list[Evaluation]:
    """Score each model, then each file of predictions, on the same pictures."""
    rules = rules or Rules()
    if split not in (None, *SPLITS):
        raise UsageError(f"split must be train, val or test, not {printable(str(split))}")
    if out is not None:
        from keelsight.report.page import check_replaceable, write_report

        report = Path(out).expanduser() / "report.html"
        check_replaceable(report)
    detectors = [m if isinstance(m, Detector) else load(m) for m in models]
    detectors = [detector.with_settings(size=size) for detector in detectors]
    dataset, unrenamed = _open(data, rules.renames, detectors)
    files = [read_predictions(Path(p).expanduser(), unrenamed, rules.renames) for p in predictions]
    dataset, split = _choose_split(dataset, split, detectors, files, data)
    evaluations = [evaluate_detector(detector, dataset, split, rules) for detector in detectors]
    evaluations += [_evaluate_file(file, dataset, split, rules) for file in files]
    paths = [detector.path for detector in detectors] + [file.file for file in files]
    evaluations = [
        replace(evaluation, name=name)
        for evaluation, name in zip(evaluations, _distinct(evaluations, paths), strict=True)
    ]
    for evaluation in evaluations:
        for note in evaluation.notes:
            whose = f"{evaluation.name}: " if len(evaluations) > 1 else ""
            log.warning("warning: %s", printable(whose + note))
    if out is not None:
        write_report(report, evaluations)
    return evaluations


def evaluate_detector(
    detector: Detector,
    dataset: Dataset,
    split: str,
    rules: Rules | None = None,
    found: Sequence[Detections] | None = None,
) -> Evaluation:
    """Score one split at the detector's own thresholds, and time the detector on it.

    ``found`` is what it finds in each picture, if the caller has that already.
    """
    rules, info = rules or Rules(), detector.info
    if not set(renamed(info.classes, dataset, rules)) & set(dataset.classes):
        raise InputError(
            printable(
                f"{dataset.root}: no class is the model's. The labels have "
                f"{caveats.listed(dataset.classes)}; the model has {caveats.listed(info.classes)}; "
                "match them with --class OLD=NEW"
            )
        )
    detector = detector.with_settings(max_detections=max(detector.max_detections, rules.cap))
    samples = list(dataset.splits[split])
    if found is None:
        samples, found = detect_for_scoring(detector, samples)
    if not samples:
        raise InputError(f"{dataset.root}: no picture of {split} could be read")
    seen = info.trained_on or info.tuned_on
    marks = list(ordered_map(fingerprint, samples)) if seen else []
    facts = ModelFacts(
        info,
        detector.path.stat().st_size / 1e6 if detector.path else None,
        frames_per_second(detector.with_settings(conf=rules.conf), samples),
        core_count(),
        detector.max_detections,
        *(sum(map(set(shown).__contains__, marks)) for shown in (info.trained_on, info.tuned_on)),
    )
    unreadable = len(dataset.splits[split]) - len(samples)
    dataset = replace(dataset, splits={split: tuple(samples)})
    thresholds = [round(value, 6) for value in detector.thresholds.tolist()]
    return judge(_name(detector), dataset, split, found, thresholds, rules, facts, unreadable)


def _name(detector: Detector) -> str:
    path = detector.path
    if path is None:
        return detector.info.network
    if path.parent == BUNDLED:
        return path.stem
    return (path.resolve().parent.name if path.name == "model.onnx" else "") or path.name


def _open(
    data: Location, renames: Renames, detectors: Sequence[Detector]
) -> tuple[Dataset, Dataset]:
    """The data set with its classes renamed, and as it is written."""
    if not renames:
        dataset = open_dataset(data, need_pictures=bool(detectors))
        return dataset, dataset
    unrenamed = read_dataset(data, need_pictures=False)
    models_only = {name for d in detectors for name in d.info.classes} - set(unrenamed.classes)
    of_labels = {old: new for old, new in renames.items() if old not in models_only}
    return open_dataset(data, classes=of_labels, need_pictures=bool(detectors)), unrenamed


def _choose_split(
    dataset: Dataset,
    split: str | None,
    detectors: Sequence[Detector],
    files: Sequence[Predictions],
    data: Location,
) -> tuple[Dataset, str]:
    present = [name for name in reversed(SPLITS) if name in dataset.splits]
    if present == ["train"] and split != "train":
        samples = dataset.splits["train"]
        trained_on = {mark for detector in detectors for mark in detector.info.trained_on}
        if split == "val" and trained_on:
            # The validation split that `train` made for itself, and pictures added since.
            marks = ordered_map(fingerprint, samples)
            unseen = tuple(s for s, m in zip(samples, marks, strict=True) if m not in trained_on)
            if not unseen:
                raise InputError(f"{data}: no val split, and the model was trained on all of it")
            if len(unseen) < len(samples):
                return replace(dataset, splits={"val": unseen}), "val"
        if split is not None:
            log.warning("note: the data set has no %s split, so every picture is scored", split)
        return replace(dataset, splits={WHOLE_SET: samples}), WHOLE_SET
    if split is None:
        fitting = (s for s in present if all(f.are_within(dataset.splits[s]) for f in files))
        split = next(fitting, present[0])
    if split not in present:
        raise InputError(f"{data}: no {split} split; it has {' and '.join(present)}")
    return dataset, split


def _evaluate_file(file: Predictions, dataset: Dataset, split: str, rules: Rules) -> Evaluation:
    found = file.for_samples(dataset.splits[split], split)
    thresholds = [DEFAULT_THRESHOLD] * len(file.classes)
    evaluation = judge(file.file.name, dataset, split, found, thresholds, rules)
    return replace(evaluation, notes=evaluation.notes + file.notes)


def _distinct(evaluations: Sequence[Evaluation], paths: Sequence[Path | None]) -> list[str]:
    """Names that differ: by their folder if that is enough, or else by a number."""
    names = [evaluation.name for evaluation in evaluations]
    for place, path in enumerate(paths):
        if path and sum(e.name == evaluations[place].name for e in evaluations) > 1:
            named = path.absolute().parent if path.name == "model.onnx" else path.absolute()
            names[place] = f"{named.parent.name}/{names[place]}"
    return [f"{n} ({i})" if names.count(n) > 1 else n for i, n in enumerate(names, 1)]
