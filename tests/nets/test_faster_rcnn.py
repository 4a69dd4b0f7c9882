"""The ship paper's stated facts. Published sizes are built on the meta device, at no cost."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.ops import box_iou

from keelsight.core.errors import UsageError
from keelsight.datasets.reading import open_dataset
from keelsight.nets.anchoring import anchor_grid, teach
from keelsight.nets.faster_rcnn import ShipRcnn
from keelsight.nets.network import Target
from keelsight.nets.proposals import Proposer
from keelsight.training.optimisers import SCHEDULES
from keelsight.training.plan import make_plan
from keelsight.training.recipe import make_recipe
from tests.training.sets import blob_set

RECIPES = Path(__file__).parents[2] / "recipes"
NONE, NO_IDS = torch.zeros(0, 4), torch.zeros(0, dtype=torch.long)
ONE_SHIP = Target(torch.tensor([[10.0, 10.0, 50.0, 40.0]]), torch.tensor([1]), NONE)


def published(**options):
    with torch.device("meta"):
        return ShipRcnn(3, pretrained=False, **options)


def narrow(width=1 / 16, **options):
    torch.manual_seed(0)
    return ShipRcnn(3, pretrained=False, width=width, **{"pool": 4, "proposals": 20, **options})


def test_the_backbone_is_resnet_50():
    weights = sum(weight.numel() for weight in published().backbone.parameters())
    assert weights == 25_557_032 - 2049 * 1000  # less ImageNet's classifier


def test_the_proposal_network_has_512_channels_and_nine_anchors():
    proposer = published().proposer
    assert proposer.conv.weight.shape == (512, 1024, 3, 3)
    assert proposer.predict_objects.weight.shape == (18, 512, 1, 1)
    assert proposer.predict_offsets.weight.shape == (36, 512, 1, 1)


def test_the_head_is_two_normalised_layers_of_4096():
    network = published()
    for block, inputs in zip(network.head, (2048, 4096), strict=True):
        product, norm, _, dropout = block
        assert [type(layer) for layer in block] == [nn.Linear, nn.BatchNorm1d, nn.ReLU, nn.Dropout]
        assert (product.weight.shape, norm.affine, dropout.p) == ((4096, inputs), True, 0.25)
    assert network.predict_classes.weight.shape == (4, 4096)
    assert network.predict_offsets.weight.shape == (16, 4096)


def test_the_plain_head_predicts_from_pool5():
    network = published(head="plain")
    assert not list(network.head.parameters())
    assert network.predict_classes.weight.shape == (4, 2048)


def test_start_values():
    network = narrow(1 / 4)
    fc6, fc7 = (block[0] for block in network.head)
    for layer in (fc6, fc7, network.proposer.conv, network.backbone.res5[0].conv2):
        outputs, inputs, *kernel = layer.weight.shape
        xavier = (2 / ((inputs + outputs) * math.prod(kernel))) ** 0.5
        assert layer.weight.std().item() == pytest.approx(xavier, rel=0.03)
    assert (torch.cat([fc6.bias, fc7.bias]) == 0.1).all()
    assert network.predict_classes.weight.std().item() == pytest.approx(0.01, rel=0.05)
    assert network.predict_offsets.weight.std().item() == pytest.approx(0.001, rel=0.05)


def strips(*overlaps):
    """Boxes with these IoUs with the first box of ``strips(1)``."""
    return torch.tensor([[0, 0, 100, 100 * overlap] for overlap in overlaps], dtype=torch.float32)


@pytest.mark.parametrize(
    ("overlaps", "labels"),
    [((0.9, 0.71, 0.69, 0.31, 0.29), [1, 1, -1, -1, 0]), ((0.2, 0.1), [1, 0])],
)
def test_an_anchor_is_positive_over_0_7_or_if_best_and_negative_under_0_3(overlaps, labels):
    proposer = Proposer(4, 4, torch.ones(9, 2))
    target = Target(strips(1), torch.tensor([0]), NONE)
    lesson = teach(strips(*overlaps), target, proposer.matcher, proposer._coder)
    assert lesson.labels.tolist() == labels


def test_an_ignored_box_excuses_what_is_on_it_but_not_an_object():
    proposer = Proposer(4, 4, torch.ones(9, 2))
    boxes = torch.tensor(  # a ship, then within, around and apart from the ignored box
        [[0.0, 0, 20, 20], [60, 60, 70, 70], [0, 0, 160, 160], [200, 200, 250, 250]]
    )
    target = Target(boxes[:1], torch.tensor([2]), strips(1))
    assert teach(boxes, target, proposer.matcher, proposer._coder).labels.tolist() == [3, -1, -1, 0]


@pytest.mark.parametrize(("overlap", "kept"), [(0.71, 2), (0.69, 3)])
def test_proposals_are_suppressed_at_0_7(overlap, kept):
    anchors = torch.cat([strips(1, overlap), torch.tensor([[300.0, 300, 316, 316]])])
    logits = torch.tensor([[[0.0, 3], [0, 2], [0, 1]]])
    proposer = Proposer(4, 4, torch.ones(9, 2))
    assert len(proposer.propose([logits, torch.zeros(1, 3, 4), anchors], 0, 10)) == kept


def test_anchors_are_centred_on_their_cells():
    anchors = anchor_grid(torch.zeros(1, 1, 2, 3), 16, torch.tensor([[4.0, 2], [20, 10]]))
    assert anchors[[0, 3, -1]].tolist() == [[6, 7, 10, 9], [14, 3, 34, 13], [30, 19, 50, 29]]


def test_a_batch_of_background_teaches_no_boxes():
    network = narrow()
    losses = network.loss(network(torch.rand(2, 3, 64, 96)), [Target(NONE, NO_IDS, NONE)] * 2)
    assert (losses["proposal"], losses["box"]) == (0, 0)
    assert losses["object"] > 0
    assert losses["class"] > 0


@pytest.mark.parametrize("proposals", [1, 20])
def test_a_batch_of_one_trains(proposals):
    network = narrow(proposals=proposals)
    for target in (ONE_SHIP, Target(NONE, NO_IDS, NONE)):
        sum(network.loss(network(torch.rand(1, 3, 64, 64)), [target]).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    assert network.head[0][0].weight.grad.any()


def test_the_second_stage_learns_to_move_a_poor_proposal_onto_its_ship(monkeypatch):
    network = narrow(head="plain", regions=16)
    poor = ONE_SHIP.boxes + torch.tensor([[5.0, 3, 6, 2], [-6, -4, -2, 3]])
    monkeypatch.setattr(network.proposer, "propose", lambda *_: poor)
    raw = [part.detach() for part in network(torch.rand(1, 3, 64, 64))]
    optimiser = torch.optim.Adam(network.parameters(), 2e-3, fused=True)
    for _ in range(60):
        losses = network.loss(raw, [ONE_SHIP])
        (losses["class"] + losses["box"]).backward()
        optimiser.step()
        optimiser.zero_grad()
    boxes, scores = network.eval().decode(raw)
    assert box_iou(poor, ONE_SHIP.boxes).max() < 0.7
    assert (box_iou(boxes[scores[:, 1] > 0.5], ONE_SHIP.boxes) > 0.9).tolist() == [[True]] * 2


def test_pretrained_norms_and_early_stages_are_kept():
    network = narrow(frozen=3)
    network.early_layers().requires_grad_(False)
    learning = {name for name, weight in network.named_parameters() if weight.requires_grad}
    assert {"backbone.res4.0.conv1.weight", "head.0.1.weight"} <= learning
    assert not {"backbone.res3.0.conv1.weight", "backbone.res5.0.bn1.weight"} & learning


@pytest.mark.parametrize(
    "option",
    [{"head": "x"}, {"pool": 0}, {"regions": 1.5}, {"frozen": 9}, {"width": 0}, {"anchors": [1]}],
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(UsageError, match=f"options: {next(iter(option))}"):
        narrow(**option)


def test_the_papers_schedule_scales_to_a_shorter_run(tmp_path):
    recipe = make_recipe(RECIPES / "faster-rcnn-ship.yaml")
    assert (recipe.optimiser, recipe.weight_decay, recipe.backbone_rate) == ("sgd", 5e-4, 1)
    assert recipe.batch * recipe.options["regions"] == 128
    short = make_recipe(RECIPES / "faster-rcnn-ship.yaml", steps=50)
    dataset = open_dataset(blob_set(tmp_path))
    for asked, first, second in ((recipe, 80_000, 20_000), (short, 40, 10)):
        steps = make_plan(asked, dataset).steps
        rates = [asked.rate * SCHEDULES[asked.schedule](step / steps) for step in range(steps)]
        assert np.allclose(rates, [1e-3] * first + [1e-4] * second)
    assert make_recipe(RECIPES / "faster-rcnn-ship.yaml", minutes=5).steps is None


def test_fitted_anchors_are_three_scales_by_three_ratios(tmp_path):
    recipe = make_recipe(None, network="faster-rcnn-ship", size=192)
    anchors = make_plan(recipe, open_dataset(blob_set(tmp_path))).options["anchors"]
    width, height = np.reshape(anchors, (3, 3, 2)).transpose(2, 0, 1)
    scales, ratios = np.sqrt(width * height), width / height
    assert np.allclose(scales, scales[:, :1], rtol=0.01)
    assert np.allclose(ratios, ratios[:1], rtol=0.01)
    assert 32 < scales[0, 0] < scales[1, 0] < scales[2, 0] < 60  # the blobs, at twice their size
