import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import keelsight
from keelsight.core.errors import KeelsightError
from keelsight.nets.keel import Keel
from keelsight.runtime.engines import choose_engine
from keelsight.runtime.fitting import network_inputs
from keelsight.runtime.model_file import ModelFile
from keelsight.training.export import check_agreement, to_onnx, torch_engine
from keelsight.training.plan import make_plan
from keelsight.training.publish import int8_harm
from keelsight.training.quantise import quantise
from keelsight.training.recipe import make_recipe
from keelsight.training.rounding import STEPS, prepared_for_int8
from keelsight.training.weights import Trained
from tests.helpers import blob_picture
from tests.training.sets import started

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


@pytest.fixture(scope="module")
def examples(blobs, trained):
    samples = keelsight.open_dataset(blobs).splits["train"]
    return [network_inputs(sample.frame(), trained.info) for sample in samples]


@pytest.fixture(scope="module")
def prepared(trained, examples):
    return prepared_for_int8(trained.network, examples)


def score_error(engine, trained, examples):
    exact = torch_engine(trained.network)
    return np.mean([np.abs(engine(*inputs)[1] - exact(*inputs)[1]).max() for inputs in examples])


def test_prepared_filters_lie_on_the_grid_and_beat_plain_rounding(trained, examples, prepared):
    def in_steps(weight):
        step = weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / STEPS
        return weight / step, step

    steps, _ = in_steps(prepared.predict.weight)
    torch.testing.assert_close(steps, steps.round(), atol=1e-3, rtol=0)
    plain = copy.deepcopy(trained.network).requires_grad_(False)
    for weight in (weight for weight in plain.parameters() if weight.ndim == 4):
        steps, step = in_steps(weight)
        weight.copy_(steps.round() * step)
    ours, theirs = (score_error(torch_engine(net), trained, examples) for net in (prepared, plain))
    assert ours < theirs


def test_int8_is_under_a_third_of_the_size_with_three_levels(trained, examples):
    network = Keel(2, pretrained=False, expansion=0.5, slim=True).eval()
    exact = to_onnx(network, examples[0], trained.info)
    assert quantise(exact, examples).ByteSize() < exact.ByteSize() / 3


def test_int8_gives_nearly_the_same_scores_on_each_engine(trained, examples, prepared, tmp_path):
    exact = to_onnx(prepared, examples[0], trained.info)
    small = ModelFile(tmp_path, trained.info, quantise(exact, examples).SerializeToString())
    assert len(small.content) < exact.ByteSize() / 2.5
    for name in ("onnxruntime", None):
        assert score_error(choose_engine(name)(small), trained, examples) < 0.15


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
    dataset = keelsight.open_dataset(blobs)
    plan = make_plan(make_recipe(None, start=str(finished)), dataset)
    network = started(replace(plan, classes=("green", "raft", "red")), dataset)
    old, new = trained.network.predict.weight, network.predict.weight
    assert torch.equal(new[[0, 1, 2, 3, 4, 6]], old[[0, 1, 2, 3, 5, 4]])
    assert not any(torch.equal(new[5], row) for row in old)
