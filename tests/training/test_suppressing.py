import shutil
from pathlib import Path

import numpy as np
import pytest

import keelsight
from keelsight.core.detections import Detections
from keelsight.core.errors import UsageError
from keelsight.core.suppression import Suppression
from keelsight.datasets.dataset import Sample
from keelsight.scoring.scores import score
from keelsight.training.publish import detect_all
from keelsight.training.suppressing import Candidates, find_candidates, fit_suppression
from tests.helpers import blob_model
from tests.training.sets import blob_set


def picture(lefts, scores, true):
    """Boxes 100 px square in a row, of which the first ``true`` are real."""
    boxes = np.array([[left, 0, left + 100, 100] for left in lefts], np.float32)
    class_ids, none = np.zeros(len(boxes), int), np.zeros(true, bool)
    sample = Sample(Path("deck.png"), 2000, 100, boxes[:true], class_ids[:true], none, none)
    found = Detections(boxes, np.array(scores, np.float32), class_ids, ("crew",))
    return sample, Candidates(np.zeros((0, 4)), [found])


# In both, neighbours overlap by an IoU of 0.54. Only the count tells a double from a crowd.
LONE = picture([0, 30], [0.99, 0.98], true=1)
CROWD = picture([0, 30, 300, 330, 600, 630, 900, 930], np.linspace(0.9, 0.8, 8), true=8)


@pytest.mark.parametrize(("pictures", "keeps"), [([LONE, picture([0], [0.5], 1)], 1), ([CROWD], 8)])
def test_hard_suppression_is_fitted_to_the_overlap(pictures, keeps):
    samples, candidates = zip(*pictures, strict=True)
    assert len(candidates[0].suppressed(fit_suppression("hard", samples, candidates))) == keeps


def test_an_adaptive_sigma_beats_a_fixed_one_where_crowds_meet_lone_doubles():
    samples, candidates = zip(LONE, LONE, CROWD, strict=True)
    fixed, adaptive = (fit_suppression(name, samples, candidates) for name in ("soft", "adaptive"))
    fixed_ap, adaptive_ap = (
        score(samples, ("crew",), [each.suppressed(suppression) for each in candidates]).ap
        for suppression in (fixed, adaptive)
    )
    assert adaptive.omega > fixed.omega == 0
    assert fixed_ap < 0.95 < adaptive_ap


def test_doubles_are_suppressed_even_where_ap_cannot_see_them():
    samples, candidates = zip(LONE, strict=True)
    assert len(candidates[0].suppressed(fit_suppression("hard", samples, candidates))) == 1


def test_a_model_that_finds_nothing_keeps_the_defaults():
    nothing = Candidates(np.zeros((0, 4)), [Detections.empty(["crew"])])
    assert fit_suppression("adaptive", [LONE[0]], [nothing]) == Suppression("soft")


@pytest.mark.parametrize("tiled", [False, True])
def test_stored_candidates_give_what_the_detector_would(tmp_path, tiled):
    samples = keelsight.open_dataset(blob_set(tmp_path / "set", 2, 1, size=(240, 120))).samples
    detector = keelsight.load(blob_model(tmp_path / "model.onnx", tiled=tiled))
    candidates = find_candidates(detector, samples)
    assert (len(candidates[0].views) > 1) == tiled
    for suppression in (Suppression(iou=0.4), Suppression("soft", sigma=0.1, omega=0.01)):
        wanted = detect_all(detector.with_settings(suppression=suppression), samples)
        for stored, found in zip(candidates, wanted, strict=True):
            again = stored.suppressed(suppression)
            assert len(found) >= 2
            np.testing.assert_allclose(again.scores, found.scores, rtol=1e-4)
            np.testing.assert_allclose(again.boxes, found.boxes, atol=1e-3)


def test_export_stores_another_suppression_without_training(finished, tmp_path, cli):
    run = shutil.copytree(finished, tmp_path / "run")
    before = keelsight.load(run / "model-float.onnx").info
    assert (before.suppression.kind, before.suppression.vote) == ("hard", True)
    assert cli("export", run, "--suppression", "soft", "--no-int8").status == 0
    info = keelsight.load(run).info
    assert (info.suppression.kind, info.suppression.vote) == ("soft", True)
    assert info.card.scores["ap50"] > before.card.scores["ap50"] - 0.05
    with pytest.raises(UsageError, match="hard, soft or adaptive"):
        keelsight.export(run, suppression="gentle")
