import pytest
import torch
from torch.nn import functional

from keelsight.nets.depthwise import DepthwiseConv2d
from keelsight.nets.keel import Keel
from keelsight.nets.network import Target

NONE = torch.zeros(0, 4)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_depthwise_gradients_equal_torchs(kernel, stride):
    torch.manual_seed(0)
    layer = DepthwiseConv2d(8, kernel, stride)
    features = torch.randn(2, 8, 9, 12, requires_grad=True)
    plain = functional.conv2d(features, layer.weight, None, stride, kernel // 2, 1, 8)
    ours, theirs = (
        torch.autograd.grad(output.square().sum(), [features, layer.weight])
        for output in (layer(features), plain)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return Keel(2, pretrained=False)


@pytest.mark.parametrize("channels", [1, 3])
def test_any_rectangle_gives_a_box_for_each_cell(channels):
    network = Keel(5, channels, pretrained=False).eval()
    boxes, scores = network.decode(network(torch.rand(1, channels, 64, 160)))
    cells = 8 * 20 + 4 * 10 + 2 * 5
    assert (boxes.shape, scores.shape) == ((cells, 4), (cells, 5))


def test_a_box_smaller_than_a_cell_is_still_learned(network):
    target = Target(torch.tensor([[15.0, 15.0, 17.0, 17.0]]), torch.tensor([1]), NONE)
    assert network.loss(network(torch.rand(1, 3, 64, 64)), [target])["box"] > 0


def test_an_ignored_region_is_not_taught_as_background(network):
    raw, nothing = network(torch.rand(1, 3, 64, 64)), torch.zeros(0, dtype=torch.long)
    everything = torch.tensor([[-999.0, -999.0, 999.0, 999.0]])
    assert network.loss(raw, [Target(NONE, nothing, NONE)])["class"] > 0
    assert network.loss(raw, [Target(NONE, nothing, everything)])["class"] == 0
