"""From trained weights to the files that users deploy, scored as they will run."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from keelsight.core.detections import Detections
from keelsight.core.suppression import Suppression
from keelsight.datasets.dataset import Dataset, Sample
from keelsight.datasets.fingerprints import fingerprint
from keelsight.jobs.evaluate import evaluate_detector
from keelsight.media.frame import ArrayFrame, Frame
from keelsight.nets.table import entry
from keelsight.report.page import write_report
from keelsight.runtime.detector import SCORING_CONF, Detector, load, one_core_detector
from keelsight.runtime.engines import choose_engine
from keelsight.runtime.fitting import network_inputs, views_of
from keelsight.runtime.model_file import ModelFile
from keelsight.runtime.model_info import ModelInfo
from keelsight.scoring.scores import Scores, score
from keelsight.scoring.thresholds import choose_thresholds
from keelsight.training.export import check_agreement, to_onnx, torch_engine, write_model
from keelsight.training.plan import spread
from keelsight.training.quantise import quantise
from keelsight.training.recipe import SuppressionName
from keelsight.training.rounding import prepared_for_int8
from keelsight.training.run_folder import RunFolder
from keelsight.training.suppressing import describe, find_candidates, fit_suppression
from keelsight.training.weights import Trained

log = logging.getLogger("keelsight")

CALIBRATION_PICTURES = 64
MAX_AP_LOSS = 0.01
MAX_CLASS_LOSS = 0.05


class _Candidate(NamedTuple):
    model: onnx.ModelProto
    info: ModelInfo
    scores: Scores
    found: list[Detections]


def publish(
    trained: Trained,
    dataset: Dataset,
    folder: RunFolder,
    recall: float | None = None,
    int8: bool = True,
    suppression: SuppressionName | None = None,
) -> None:
    """Write the float file, the file to deploy and the report.

    The constants of ``suppression`` are fitted to the float model; without one, the network's own.
    """
    train, val = dataset.splits["train"], dataset.splits["val"]
    rule = Suppression(**entry(trained.info.network).suppression)
    info = replace(trained.info, suppression=rule, tuned_on=tuple(map(fingerprint, val)))
    views = _calibration_views(spread(train, CALIBRATION_PICTURES if int8 else 2), info)
    inputs = [network_inputs(view, info) for view in views]
    model = to_onnx(trained.network, inputs[0], info)
    pixels = val[0].frame().image
    height, width = pixels.shape[:2]
    # Whatever the set's own shape, one of these is wide and the other tall.
    crops = (
        pixels[: max(min(height, width // 2), 1)],
        pixels[:, : max(min(width, height // 2), 1)],
    )
    # On one even colour all proposals tie, and each engine may rightly keep others.
    shapes = [
        network_inputs(ArrayFrame(crop), info) for crop in crops if np.ptp(crop, (0, 1)).any()
    ]
    engine = choose_engine()(ModelFile(folder.float_model, info, model.SerializeToString()))
    check_agreement(engine, torch_engine(trained.network), [inputs[-1], *shapes])

    chosen = exact = _tune(model, info, val, recall, folder.float_model, suppression or rule.kind)
    if int8:
        info = replace(info, precision="int8", suppression=exact.info.suppression)
        prepared = to_onnx(prepared_for_int8(trained.network, inputs), inputs[0], info)
        small = _tune(quantise(prepared, inputs), info, val, recall, folder.model)
        harm = int8_harm(exact.scores, small.scores)
        chosen = exact if harm else small
        log.info(
            "AP %.1f in float32, %.1f in INT8: %s",
            *(100 * candidate.scores.ap for candidate in (exact, small)),
            f"keeping float32, as INT8 {harm}" if harm else "keeping INT8",
        )
    write_model(exact.model, exact.info, folder.float_model)
    write_model(chosen.model, chosen.info, folder.model)
    evaluation = evaluate_detector(load(folder.model), dataset, "val", found=chosen.found)
    write_report(folder.report, [evaluation], trained.history)


def int8_harm(exact: Scores, small: Scores) -> str:
    """Why INT8 should not be deployed, or nothing."""
    if exact.ap - small.ap > MAX_AP_LOSS:
        return f"loses {100 * (exact.ap - small.ap):.1f} AP"
    for name, ap in exact.class_ap.items():
        # Among a handful of boxes, one that moves a little shifts the AP by more than the limit.
        if ap - small.class_ap[name] > max(MAX_CLASS_LOSS, 0.5 / exact.class_boxes[name]):
            return f"loses {100 * (ap - small.class_ap[name]):.1f} AP on {name}"
    return ""


def detect_all(
    detector: Detector, samples: Sequence[Sample], conf: float = SCORING_CONF
) -> list[Detections]:
    """What scoring needs: each sample's detections, down to a low confidence."""
    frames = (sample.frame() for sample in samples)
    return [found for _, found in detector.with_settings(conf=conf).stream(frames)]


def _calibration_views(samples: Sequence[Sample], info: ModelInfo) -> Iterator[Frame]:
    """One view of each picture: of a tiled one, the whole or each tile in its turn."""
    for turn, sample in enumerate(samples):
        _, views = views_of(sample.frame(), info)
        yield views[turn % len(views)]


def _tune(
    model: onnx.ModelProto,
    info: ModelInfo,
    val: Sequence[Sample],
    recall: float | None,
    path: Path,
    suppression: SuppressionName | None = None,
) -> _Candidate:
    """The model with its own thresholds and scores."""
    detector = one_core_detector(ModelFile(path, info, model.SerializeToString()))
    if suppression:
        candidates = find_candidates(detector, val)
        rule = fit_suppression(suppression, val, candidates, info.suppression)
        info = replace(info, suppression=rule)
        log.info("fitted on the validation pictures: %s", describe(info.suppression))
        found = [picture.suppressed(info.suppression) for picture in candidates]
    else:
        found = detect_all(detector, val)
    thresholds = choose_thresholds(val, info.classes, found, recall)
    scores = score(val, info.classes, found, thresholds)
    card = replace(info.card, scores={"ap": round(scores.ap, 4), "ap50": round(scores.ap50, 4)})
    return _Candidate(model, replace(info, thresholds=thresholds, card=card), scores, found)
