from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import keelsight
from keelsight.core.errors import KeelsightError
from keelsight.runtime.engines import ENGINES, choose_engine
from keelsight.runtime.model_file import ModelFile
from keelsight.training.export import check_agreement, to_onnx, torch_engine
from keelsight.training.plan import make_plan
from keelsight.training.publish import int8_harm
from keelsight.training.quantise import quantise
from keelsight.training.recipe import make_recipe
from keelsight.training.weights import Trained, starting_network
from tests.helpers import blob_picture

PICTURE = blob_picture(size=(96, 64))[None]


@pytest.fixture(scope="module")
def trained(finished):
    return Trained.load(finished / "weights.safetensors")


def test_a_file_that_disagrees_with_torch_is_caught(trained):
    engine = torch_engine(trained.network)

    def shifted(image):
        boxes, scores = engine(image)
        return boxes + 1, scores

    with pytest.raises(KeelsightError, match="disagrees with torch at 96x64"):
        check_agreement(shifted, engine, [(PICTURE,)])


@pytest.mark.parametrize("engine", ENGINES)
def test_int8_gives_nearly_the_same_box_on_each_engine(trained, engine, tmp_path):
    pytest.importorskip(engine)
    exact = to_onnx(trained.network, (PICTURE,), trained.info)
    small = quantise(exact, [(PICTURE,)]).SerializeToString()
    assert len(small) < exact.ByteSize() / 3
    boxes, scores = choose_engine(engine)(ModelFile(tmp_path, trained.info, small))(PICTURE)
    true_boxes, true_scores = torch_engine(trained.network)(PICTURE)
    best = true_scores.max(1).argmax()
    np.testing.assert_allclose(boxes[best], true_boxes[best], atol=2)
    np.testing.assert_allclose(scores[best], true_scores[best], atol=0.15)


@pytest.mark.parametrize(
    ("ap", "buoy", "raft", "harm"),
    [
        (0.495, 0.49, 0.5, ""),
        (0.48, 0.48, 0.48, "loses 2.0 AP"),
        (0.5, 0.4, 0.6, "loses 10.0 AP on buoy"),
        (0.5, 0.6, 0.4, ""),
    ],
)
def test_int8_is_refused_when_the_whole_or_a_class_suffers(ap, buoy, raft, harm):
    counts = {"buoy": 100, "raft": 2}
    exact = SimpleNamespace(ap=0.5, class_ap={"buoy": 0.5, "raft": 0.5}, class_boxes=counts)
    small = SimpleNamespace(ap=ap, class_ap={"buoy": buoy, "raft": raft})
    assert int8_harm(exact, small) == harm


def test_a_new_run_keeps_the_outputs_of_classes_with_the_same_name(blobs, finished, trained):
    plan = make_plan(make_recipe(None, start=str(finished)), keelsight.open_dataset(blobs))
    network, _ = starting_network(replace(plan, classes=("green", "raft", "red")))
    old, new = trained.network.predict.weight, network.predict.weight
    assert torch.equal(new[[0, 1, 2, 3, 4, 6]], old[[0, 1, 2, 3, 5, 4]])
    assert not any(torch.equal(new[5], row) for row in old)
