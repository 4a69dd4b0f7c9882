import numpy as np
import pytest

from keelsight.core.errors import UsageError
from keelsight.scoring.scores import score
from keelsight.scoring.thresholds import DEFAULT_THRESHOLD, choose_thresholds
from tests.scoring.scenes import CLASSES, found, sample, square


def pictures(class_id, hits, false_alarms=(), unseen=0):
    """A picture for each score."""
    labelled = sample([square(0)], [class_id])
    return (
        [(labelled, found([square(0)], [s], [class_id])) for s in hits]
        + [(sample(), found([square(0)], [s], [class_id])) for s in false_alarms]
        + [(labelled, found())] * unseen
    )


def choose(scenes, recall=None):
    samples, results = zip(*scenes, strict=True)
    return choose_thresholds(samples, CLASSES, results, recall)


BOATS = pictures(0, np.linspace(0.6, 0.9, 100), np.linspace(0.05, 0.4, 100))


def test_each_class_gets_the_gap_between_its_hits_and_false_alarms():
    boat, buoy, _ = choose(BOATS + pictures(1, [0.3] * 100, [0.1] * 100))
    assert 0.4 < boat < 0.6
    assert 0.1 < buoy < 0.3


def test_a_class_with_one_box_or_none_follows_the_others():
    _, buoy, person = choose(BOATS + pictures(1, [0.03]) + pictures(2, [], [0.95] * 5))
    assert 0.35 < buoy < 0.6
    assert 0.35 < person < 0.6


def test_with_nothing_found_the_default_stands():
    assert choose(pictures(0, [], [0.5], unseen=3)) == (DEFAULT_THRESHOLD,) * 3


@pytest.mark.parametrize("recall", [0.07, 0.5, 0.95, 1])
def test_a_recall_is_reached_by_the_highest_threshold_that_can(recall):
    samples, results = zip(*BOATS, strict=True)
    figures = score(samples, CLASSES, results, choose(BOATS, recall)).as_dict()
    assert figures["recall"] == pytest.approx(recall)


def test_a_few_confident_hits_do_not_raise_a_threshold():
    assert choose(BOATS + pictures(1, [0.97, 0.98]), 0.9)[1] < 0.6


def test_a_recall_out_of_reach_is_said(caplog):
    buoy = choose(BOATS + pictures(1, [0.8] * 14 + [0.125], unseen=5), 0.9)[1]
    assert buoy == 0.125
    assert "buoy cannot reach a recall of 0.9: at best 15 of its 20" in caplog.text
    assert "person has no boxes" in caplog.text
    assert "boat" not in caplog.text


@pytest.mark.parametrize("recall", [0, 95, float("nan")])
def test_a_recall_must_be_a_share(recall):
    with pytest.raises(UsageError, match="recall"):
        choose(BOATS, recall)
