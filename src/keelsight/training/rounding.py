"""Preparing a network for INT8, so that its outputs change least.

Plain quantisation costs keel nearly two points of AP. Two things win most of that back: evening out
the channels that must share one scale (Nagel et al., ICCV 2019), and passing each weight's rounding
error on to the weights not yet rounded (GPTQ: Frantar et al., ICLR 2023).
"""

import copy
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from keelsight.nets.network import Network
from keelsight.training.export import torch_engine
from keelsight.training.plan import spread

STEPS = 64  # either side of zero: the quantiser's seven bits
MOST_WEIGHTS = 1200  # in a filter; the work grows with the square, and larger ones average out
PICTURES = 32
PATCHES = 128  # taken from each picture at each layer
DAMPING = 0.01
Examples = Sequence[Sequence[np.ndarray]]


@torch.no_grad()
def prepared_for_int8(network: Network, examples: Examples) -> Network:
    """A copy whose filters the quantiser keeps exactly, since a norm scales whole filters."""
    network, examples = copy.deepcopy(network), spread(examples, PICTURES)
    links = network.links()
    peaks = _gather(network, examples, [layer for _, layer in links], _channel_peaks, torch.maximum)
    for norm, layer in links:
        _even_out(norm, layer, peaks[layer])
    layers = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    small = [layer for layer in layers if layer.weight[0].numel() <= MOST_WEIGHTS]
    for layer, moments in _gather(network, examples, small, _patch_moments, torch.add).items():
        filters = layer.weight.reshape(layer.groups, -1, moments.shape[-1])
        layer.weight.copy_(_round(filters, moments.double()).reshape(layer.weight.shape))
    return network


def _gather(
    network: Network,
    examples: Examples,
    layers: Iterable[nn.Conv2d],
    measure: Callable[[nn.Conv2d, Tensor], Tensor],
    combine: Callable[[Tensor, Tensor], Tensor],
) -> dict[nn.Conv2d, Tensor]:
    """A measure of each layer's input, combined over the examples."""
    totals: dict[nn.Conv2d, Tensor] = {}

    def watch(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        value = measure(layer, inputs[0][:1])
        totals[layer] = combine(totals[layer], value) if layer in totals else value

    hooks, engine = (
        [layer.register_forward_pre_hook(watch) for layer in layers],
        torch_engine(network),
    )
    for inputs in examples if hooks else ():
        engine(*inputs)
    for hook in hooks:
        hook.remove()
    return totals


def _channel_peaks(_: nn.Conv2d, features: Tensor) -> Tensor:
    return features.abs().amax((0, 2, 3))


def _patch_moments(layer: nn.Conv2d, features: Tensor) -> Tensor:
    apart = math.ceil(math.sqrt(features[0, 0].numel() / PATCHES))
    padding = tuple(side // 2 for side in layer.kernel_size)
    patches = functional.unfold(features, layer.kernel_size, layer.dilation, padding, apart)
    patches = patches.reshape(layer.groups, layer.weight[0].numel(), -1)
    return patches @ patches.mT


def _even_out(norm: nn.BatchNorm2d, layer: nn.Conv2d, peaks: Tensor) -> None:
    """Raise the weak channels between the two, and lower the weights that read them."""
    # A channel that these pictures left quiet may not stay so: no gain is more than eightfold.
    shares = (peaks / peaks.max().clamp(min=1e-12)).clamp(min=1 / 8)
    # A dense filter's weights share one scale too, so there each side takes half of the spread.
    shares = shares if layer.groups > 1 else shares.sqrt()
    norm.weight.div_(shares)
    norm.bias.div_(shares)
    layer.weight *= shares.view(-1, 1, 1, 1) if layer.groups > 1 else shares.view(1, -1, 1, 1)


def _round(filters: Tensor, moments: Tensor) -> Tensor:
    """``filters`` are (groups, outputs, n); ``moments``, of their inputs, are (groups, n, n)."""
    damping = DAMPING * moments.diagonal(dim1=1, dim2=2).mean(1).clamp(min=1e-6)
    moments = moments + damping[:, None, None] * torch.eye(moments.shape[1], device=moments.device)
    passing = torch.linalg.cholesky(torch.linalg.inv(moments), upper=True)
    passing = (passing / passing.diagonal(dim1=1, dim2=2)[..., None]).float()
    peaks, places = filters.abs().max(2, keepdim=True)
    step = peaks.clamp(min=1e-12) / STEPS
    original = filters / step
    steps = original.clone()
    for n in range(filters.shape[2]):
        wanted = steps[..., n : n + 1]
        # A filter's largest weight stays, because the quantiser takes its step from that one.
        kept = torch.where(places == n, original[..., n : n + 1], wanted.round())
        steps[..., n:] -= (wanted - kept.clamp(-STEPS, STEPS)) * passing[:, None, n, n:]
    return steps * step
