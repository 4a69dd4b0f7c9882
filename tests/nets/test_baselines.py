"""The baselines at their published sizes, and ImageNet weights reaching the right layers."""

import copy
from types import SimpleNamespace

import pytest
import timm
import torch
from torch import nn
from torchvision.models import detection, vgg

from keelsight.nets import backbones
from keelsight.nets.network import Target
from keelsight.nets.table import entry


@pytest.mark.parametrize(
    ("name", "classes", "weights"),
    [
        ("ssd300", 90, detection.SSD300_VGG16_Weights.COCO_V1),
        ("retinanet", 91, detection.RetinaNet_ResNet50_FPN_Weights.COCO_V1),
    ],
)
def test_the_size_is_that_of_torchvisions(name, classes, weights):
    with torch.device("meta"):
        network = entry(name).build(classes, 3, False)
    # Its norms are frozen, and so not counted.
    norms = sum(2 * n.num_features for n in network.modules() if isinstance(n, nn.BatchNorm2d))
    assert sum(each.numel() for each in network.parameters()) - norms == weights.meta["num_params"]


def test_faster_rcnn_keeps_all_of_vgg16_but_its_last_layer():
    with torch.device("meta"):
        network = entry("faster-rcnn-vgg16").build(3, 3, False)
    whole = vgg.VGG16_Weights.IMAGENET1K_V1.meta["num_params"]
    assert sum(weight.numel() for weight in network.backbone.parameters()) == whole - 4097 * 1000


@pytest.mark.parametrize(("name", "count"), [("ssd300", 8732), ("ssd512", 24564)])
def test_ssd_has_its_published_default_boxes(name, count):
    network, size = entry(name).build(2, 3, False, width=1 / 32), entry(name).recipe["size"]
    boxes, scores = network.decode(network(torch.rand(1, 3, size, size)))
    assert (boxes.shape, scores.shape) == ((count, 4), (count, 2))


def test_ssd_learns_from_the_three_worst_negatives_for_each_object():
    network = entry("ssd300").build(1, 3, False, width=1 / 32)
    anchors = torch.tensor([[20.0 * n, 0, 20 * n + 10, 10] for n in range(7)])
    logits = torch.tensor([[[0.0, n] for n in range(7)]], requires_grad=True)
    target = Target(anchors[:1], torch.tensor([0]), ignored=anchors[6:])
    network.loss([logits, torch.zeros(1, 7, 4), anchors], [target])["class"].backward()
    assert logits.grad[0, :, 1].sign().tolist() == [-1, 0, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("name", "layer"), [("ssd512", "extras.3.shrink"), ("retinanet", "neck.extra_blocks.p7")]
)
def test_strided_filters_on_the_smallest_maps_learn_in_float32(name, layer):
    network, seen = entry(name).build(2, 3, False, width=1 / 32), []
    network.get_submodule(layer).register_forward_hook(lambda *call: seen.append(call[-1].dtype))
    with torch.autocast("cpu", torch.bfloat16):
        network(torch.rand(1, 3, 64, 64))
    assert seen == [torch.float32]


def test_resnet_gives_timms_maps_for_plain_pixels(monkeypatch):
    source = timm.create_model(backbones.RESNET_WEIGHTS, channels=(4, 8, 16, 32)).eval()
    monkeypatch.setattr(backbones, "timm_model", lambda *_, **__: source)
    pixels = torch.rand(1, 3, 64, 64)
    mean, std = (torch.tensor(source.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    theirs = source.forward_intermediates((pixels - mean) / std, [2, 3], intermediates_only=True)
    torch.testing.assert_close(backbones.ResNet50(1 / 16, True)(pixels), theirs)


@pytest.mark.parametrize("name", ["faster-rcnn-vgg16", "ssd300"])
def test_vgg_takes_imagenets_classifier_as_fc6_and_fc7(monkeypatch, name):
    features = vgg.make_layers([n if n == "M" else n // 16 for n in vgg.cfgs["D"]])
    fc6, fc7 = nn.Conv2d(32, 256, 7), nn.Conv2d(256, 256, 1)
    source = SimpleNamespace(features=features, pre_logits=SimpleNamespace(fc1=fc6, fc2=fc7))
    monkeypatch.setattr(backbones, "timm_model", lambda *_, **__: source)
    backbone = entry(name).build(2, 3, True, width=1 / 16).backbone
    assert backbone.conv5[-2].weight.equal(features[28].weight)
    if name == "ssd300":
        assert backbone.fc6.weight.equal(fc6.weight[::4, :, ::3, ::3])
        assert backbone.fc7.weight.equal(fc7.weight[::4, ::4])
    else:
        pooled = torch.rand(2, 32, 7, 7)
        ours, theirs = backbone.fc7(backbone.fc6(pooled.flatten(1))), fc7(fc6(pooled))
        torch.testing.assert_close(ours, theirs.flatten(1))


def test_pretrained_resnet_filters_shrink_and_give_the_same_maps(monkeypatch):
    torch.manual_seed(0)
    published = timm.create_model("resnet50", channels=(4, 8, 16, 32), zero_init_last=False)
    for weight in published.parameters():
        weight.data *= 15 if weight.ndim == 4 else 1
    images = torch.rand(2, 3, 64, 64)
    with torch.no_grad():
        for _ in range(30):
            published(images)  # the norms learn these filters' statistics
    monkeypatch.setattr(backbones, "timm_model", lambda *_, **__: copy.deepcopy(published))
    same, shrunk = (backbones.ResNet50(1 / 16, pretrained).eval() for pretrained in (False, True))
    assert shrunk.res4[0].conv2.weight.std() < 0.1 * same.res4[0].conv2.weight.std()
    torch.testing.assert_close(shrunk(images), same(images), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("frozen", "layers"), [(0, 0), (1, 2), (2, 4), (3, 7), (4, 10)])
def test_vgg16_keeps_whole_stages(frozen, layers):
    kept = entry("ssd300").build(1, 3, False, width=1 / 16, frozen=frozen).early_layers()
    assert sum(isinstance(layer, torch.nn.Conv2d) for layer in kept.modules()) == layers
