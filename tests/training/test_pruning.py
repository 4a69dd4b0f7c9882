import copy
from dataclasses import replace

import pytest
import torch

import keelsight
from keelsight.nets.keel import Keel
from keelsight.training.batches import Batches
from keelsight.training.plan import make_plan
from keelsight.training.pruning import prune
from keelsight.training.recipe import make_recipe
from keelsight.training.weights import Trained, bare_network, find_weights
from tests.training.sets import started


def widths(network):
    return [span.width for span in network.spans()]


@pytest.mark.parametrize("place", [0, 1, 2])  # the first is read by 3x3 filters
def test_channels_that_repeat_others_go_without_a_trace(place):
    torch.manual_seed(0)
    network, images = Keel(2, pretrained=False).eval(), torch.rand(4, 3, 128, 128)
    span = network.spans()[place]
    counts, half = widths(network), span.width // 2
    counts[place] = half
    for layer in span.makers:
        for tensor in layer.state_dict().values():
            if tensor.ndim:
                tensor[half:] = tensor[:half]
    with torch.no_grad():
        before = network.backbone(images)[1]
        prune(network, counts, [[images]])
        after = network.backbone(images)[1]
    assert widths(network) == counts
    assert (after - before).norm() < 0.01 * before.norm()


def test_pruning_keeps_a_trained_network_closer_than_cutting_it(blobs):
    dataset, whole = keelsight.open_dataset(blobs), Trained.load(find_weights("ships")).network
    batches = Batches(dataset.splits["train"], make_plan(make_recipe(None), dataset))
    *seen, unseen = (batches.make(step).inputs(torch.device("cpu")) for step in range(3))
    counts = widths(Keel(2, pretrained=False, expansion=0.25, slim=True))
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
    Keel(2, pretrained=False, expansion=0.25, slim=True, levels=2).load_state_dict(
        network.state_dict()
    )
    start = Trained.load(finished / "weights.safetensors").network
    assert torch.equal(network.predict.weight, start.predict.weight)
    assert widths(network)[-1] == widths(start)[-1] / 2


@pytest.mark.parametrize("points", ["none", "mask"])
def test_a_start_with_wide_first_layers_is_slimmed(blobs, tmp_path, points):
    dataset, ships = keelsight.open_dataset(blobs), Trained.load(find_weights("ships"))
    wide = Keel(8, pretrained=False, expansion=0.5)
    replace(ships, network=wide, options={"expansion": 0.5}).save(file := tmp_path / "wide")
    recipe = make_recipe(None, start=str(file), size=64, points=points, options={"levels": 3})
    plan = make_plan(recipe, dataset)
    network = started(plan, dataset)
    bare_network(plan).load_state_dict(network.state_dict())
    assert widths(network) == [16, 64, *widths(wide)[2:]]


@pytest.mark.parametrize("options", [{"expansion": 1}, {"slim": False}])
def test_a_run_cannot_be_wider_than_its_start(blobs, finished, options):
    dataset = keelsight.open_dataset(blobs)
    recipe = make_recipe(None, start=str(finished), options=options)
    with pytest.raises(keelsight.UsageError, match="use the options that it was built with"):
        started(make_plan(recipe, dataset), dataset)


def test_a_run_can_add_the_level_that_its_start_lacks(blobs, finished):
    dataset, start = keelsight.open_dataset(blobs), Trained.load(finished / "weights.safetensors")
    recipe = make_recipe(None, start=str(finished), options={"levels": 3})
    network = started(make_plan(recipe, dataset), dataset)
    assert (len(start.network.adapt), len(network.adapt)) == (2, 3)
    weights = network.state_dict()
    assert all(torch.equal(weights[name], old) for name, old in start.network.state_dict().items())
