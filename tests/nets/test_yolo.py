import pytest
import timm
import torch

from keelsight.core.errors import InputError, UsageError
from keelsight.nets import darknet
from keelsight.nets.keel import Keel
from keelsight.nets.keel_points import KeelWithPoints
from keelsight.nets.network import Target
from keelsight.nets.table import entry
from keelsight.nets.yolo import YoloV3, YoloV3F

NONE = torch.zeros(0, 4)
NO_CLASSES = torch.zeros(0, dtype=torch.long)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return YoloV3(2, pretrained=False, width=0.125).eval()


def blank_outputs(width=256, height=160):
    return [torch.zeros(1, 21, height // stride, width // stride) for stride in (8, 16, 32)]


def test_yolov3_has_its_published_size_and_grids(network):
    with torch.device("meta"):
        full = entry("yolov3").build(80, 3, False)
    assert sum(weight.numel() for weight in full.parameters()) == 61_949_149
    raw = network(torch.rand(1, 3, 416, 416))
    assert [output.shape[1:] for output in raw] == [(21, side, side) for side in (52, 26, 13)]


def test_yolov3f_joins_two_darknets_into_the_published_widths():
    with torch.device("meta"):
        network = entry("yolov3f").build(8, 3, False, points=True)
    # The finer levels also take in the level above.
    inputs = [level[0][0].in_channels for level in network.neck.levels]
    assert inputs == [512 + 128, 1024 + 256, 2048]
    for backbone in (network.backbone, network.point_backbone):
        assert [len(stage.blocks) for stage in backbone.stages] == [1, 2, 8, 8, 4]


def test_the_outputs_that_the_loss_asks_for_decode_to_the_boxes(network):
    boxes = torch.tensor([[200.0, 21, 211, 35], [30, 90, 90, 135], [101, 12, 251, 140]])
    target = Target(boxes, torch.tensor([1, 0, 1]), NONE)
    raw = [output.requires_grad_() for output in blank_outputs()]
    optimiser = torch.optim.Adam(raw, 0.2)
    for _ in range(120):
        optimiser.zero_grad()
        sum(network.loss(raw, [target]).values()).backward()
        optimiser.step()
    found, scores = network.decode(raw)
    rows, class_ids = (scores > 0.8).nonzero().T
    torch.testing.assert_close(found[rows], boxes, atol=0.5, rtol=0)
    assert class_ids.tolist() == [1, 0, 1]


def test_two_boxes_in_one_place_are_not_averaged(network):
    boxes, class_ids = torch.tensor([[16.0, 14, 25, 26], [15, 13, 26, 27]]), torch.tensor([0, 1])
    both = network.loss(blank_outputs(), [Target(boxes, class_ids, NONE)])
    later = network.loss(blank_outputs(), [Target(boxes[1:], class_ids[1:], NONE)])
    assert both["size"] == later["size"] > 0


def test_background_teaches_only_objectness_and_an_ignored_region_nothing(network):
    background = network.loss(blank_outputs(), [Target(NONE, NO_CLASSES, NONE)])
    assert [name for name, term in background.items() if term] == ["object"]
    everything = torch.tensor([[-999.0, -999.0, 999.0, 999.0]])
    assert not any(network.loss(blank_outputs(), [Target(NONE, NO_CLASSES, everything)]).values())


def test_class_rows_name_the_outputs_that_move_each_class(network):
    raw = blank_outputs()
    raw[1][:, torch.tensor(network.class_rows()["predict.1"]) == 1] = 5
    (boxes, scores), (same_boxes, before) = network.decode(raw), network.decode(blank_outputs())
    assert torch.equal(boxes, same_boxes)
    assert (scores != before).sum(0).tolist() == [0, 3 * 10 * 16]


@pytest.mark.parametrize("channels", [1, 3])
def test_imagenet_weights_give_timms_features_on_plain_pixels(channels, monkeypatch):
    def seeded(name, _pretrained, **options):
        torch.manual_seed(0)
        made.append(timm.create_model(name, **options).eval())
        return made[-1]

    made = []
    monkeypatch.setattr(darknet, "timm_model", seeded)
    ours = darknet.Darknet53(channels, 0.125, pretrained=True).eval()
    darknet.Darknet53(3, 0.125, pretrained=False)
    theirs, pixels = made[1], torch.rand(1, channels, 96, 96)
    mean, std = (torch.tensor(theirs.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    wanted = theirs.stages[:3](theirs.stem((pixels - mean) / std))
    inner = (..., slice(2, -2), slice(2, -2))  # the padding is black, and not the mean colour
    torch.testing.assert_close(ours(pixels)[0][inner], wanted[inner], atol=1e-4, rtol=1e-3)


def test_missing_or_unfitting_weights_are_known_beforehand(monkeypatch):
    def missing(*_, **__):
        raise InputError("not cached")

    assert not entry("yolov3").can_be_pretrained(width=0.5)
    monkeypatch.setattr(darknet, "timm_model", missing)
    assert not entry("yolov3").can_be_pretrained()
    assert entry("keel-n").can_be_pretrained()


@pytest.mark.parametrize(
    "options",
    [
        {"width": 0},
        {"width": 50},
        {"anchors": [[1, 2]]},
        {"anchors": [[0, 2]] * 9},
        {"anchors": "x"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(UsageError, match=f"options: {min(options)} must be"):
        YoloV3(2, pretrained=False, **options)


def test_yolov3f_reads_its_points():
    network, pixels = YoloV3F(2, 1, False, 0.125), torch.rand(2, 1, 64, 64)
    points = torch.rand(2, 3, 64, 64, requires_grad=True)
    network(pixels, points)[0].square().sum().backward()
    assert points.grad.abs().sum() > 0


def test_keel_with_points_starts_as_keel_and_can_learn_them():
    plain, wide = Keel(2, 1, False).eval(), KeelWithPoints(2, 1, False).eval()
    [added] = wide.load_state_dict(plain.state_dict(), strict=False).missing_keys
    wide.early_layers().requires_grad_(False)
    pixels = torch.rand(1, 1, 64, 64)
    raw = wide(pixels, torch.rand(1, 3, 64, 64))
    torch.testing.assert_close(raw, plain(pixels))
    raw[0].sum().backward()
    assert wide.get_parameter(added).grad.abs().sum() > 0
