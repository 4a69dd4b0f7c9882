import copy

import pytest
import torch

import keelsight
from keelsight.nets.keel import Keel
from keelsight.training.batches import Batches
from keelsight.training.plan import make_plan
from keelsight.training.pruning import prune
from keelsight.training.recipe import make_recipe
from keelsight.training.weights import Trained, find_weights
from tests.training.sets import started


def widths(network):
    return [span.reader.in_channels for span in network.spans()]


def test_channels_that_repeat_others_go_without_a_trace():
    torch.manual_seed(0)
    network, images = Keel(2, pretrained=False).eval(), torch.rand(4, 3, 128, 128)
    span = network.spans()[0]
    half = span.reader.in_channels // 2
    for layer in span.makers:
        for tensor in layer.state_dict().values():
            if tensor.ndim:
                tensor[half:] = tensor[:half]
    with torch.no_grad():
        before = network.backbone(images)[1]
        prune(network, [half, *widths(network)[1:]], [[images]])
        after = network.backbone(images)[1]
    assert widths(network)[0] == half
    assert (after - before).norm() < 0.01 * before.norm()


def test_pruning_keeps_a_trained_network_closer_than_cutting_it(blobs):
    dataset, whole = keelsight.open_dataset(blobs), Trained.load(find_weights("ships")).network
    batches = Batches(dataset.splits["train"], make_plan(make_recipe(None), dataset))
    *seen, unseen = (batches.make(step).inputs(torch.device("cpu")) for step in range(3))
    counts = [span.count(0.5) for span in whole.spans()]
    pruned, cut = copy.deepcopy(whole), copy.deepcopy(whole)
    prune(pruned, counts, seen)
    for span, count in zip(cut.spans(), counts, strict=True):
        span.keep(torch.arange(count))
    with torch.no_grad():
        wanted, ours, plain = (net(*unseen)[1] for net in (whole, pruned, cut))
    assert (ours - wanted).norm() < 0.5 * (plain - wanted).norm()


def test_a_thinner_run_is_pruned_from_its_start_and_can_be_stored(blobs, finished):
    dataset = keelsight.open_dataset(blobs)
    recipe = make_recipe(None, start=str(finished), options={"expansion": 0.25}, batch=128)
    network = started(make_plan(recipe, dataset), dataset)
    Keel(2, pretrained=False, expansion=0.25).load_state_dict(network.state_dict())
    start = Trained.load(finished / "weights.safetensors").network
    assert torch.equal(network.predict.weight, start.predict.weight)
    assert widths(network)[-1] == widths(start)[-1] / 2


def test_a_run_cannot_be_wider_than_its_start(blobs, finished):
    dataset = keelsight.open_dataset(blobs)
    recipe = make_recipe(None, start=str(finished), options={"expansion": 1})
    with pytest.raises(keelsight.UsageError, match="use the options that it was built with"):
        started(make_plan(recipe, dataset), dataset)
