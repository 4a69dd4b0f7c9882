import json

import numpy as np
import pytest

from keelsight.datasets.anchors import mean_iou, shape_iou, stable_anchors
from tests.datasets.making import make, voc, voc_object

PLANTED = np.array([(6, 12), (20, 9), (30, 30), (40, 120), (200, 90)], float)


def test_shape_iou_ignores_position():
    assert shape_iou(np.array([[2.0, 4]]), np.array([[4.0, 2], [2, 4]])).tolist() == [[1 / 3, 1]]


@pytest.mark.parametrize("seed", range(3))
def test_planted_clusters_are_found_whatever_the_seed(seed):
    boxes = np.repeat(PLANTED, 200, axis=0) * np.random.default_rng(0).lognormal(0, 0.08, (1000, 2))
    found = stable_anchors(boxes, 5, seed)
    assert np.allclose(found.sizes, PLANTED, rtol=0.06)
    assert found.spread < 0.1 and mean_iou(boxes, found.sizes) > 0.85


def test_the_command_clusters_at_the_input_size(cli, tmp_path):
    objects = [voc_object("boat", 0, 0, 4, 8), voc_object("boat", 0, 0, 48, 24)]
    root = make(tmp_path / "set", {"a.jpg": 1, "a.xml": voc(*objects)})
    result = cli("anchors", root, "--count", 2, "--size", 192, "--json", "--out", tmp_path / "out")
    facts = json.loads(result.out)
    assert facts["anchors"] == [[8, 16], [96, 48]]
    assert facts["mean_iou_before"] < 0.7 and facts["mean_iou_after"] == 1
    assert (tmp_path / "out/anchors.png").stat().st_size > 10_000
    refused = cli("anchors", root)
    assert refused.status == 1 and "9 anchors need as many box sizes" in refused.err
