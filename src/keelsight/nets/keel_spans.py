"""The stretches of keel's backbone, whose channels only one layer reads."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor, nn

LANES = 16  # the engines' INT8 kernels work on this many channels at once


class Span(NamedTuple):
    """``makers`` give the channels. ``reader`` is a dense convolution, and ``norm`` follows it."""

    makers: list[nn.Conv2d | nn.BatchNorm2d]
    reader: nn.Conv2d
    norm: nn.BatchNorm2d

    @property
    def width(self) -> int:
        return self.reader.in_channels

    def count(self, share: float) -> int:
        """That share of its channels, in whole lanes."""
        return max(round(self.width * share / LANES), 1) * LANES

    def keep(self, channels: Tensor) -> None:
        """Remove all the other channels."""
        count = len(channels)
        for layer in self.makers:
            for name, tensor in layer.state_dict().items():
                if tensor.ndim:
                    getattr(layer, name).data = tensor[channels]
            if isinstance(layer, nn.BatchNorm2d):
                layer.num_features = count
                continue
            layer.out_channels = count
            if layer.groups > 1:
                layer.groups = layer.in_channels = count
        self.reader.weight.data = self.reader.weight.data[:, channels]
        self.reader.in_channels = count


def layers_of(*modules: nn.Module) -> Iterator[nn.Conv2d | nn.BatchNorm2d]:
    for module in modules:
        yield from (m for m in module.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d))


def span_of(*chain: nn.Module) -> Span:
    """The span that ends at the last convolution of the chain."""
    *makers, reader, norm = layers_of(*chain)
    assert isinstance(reader, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
    return Span(makers, reader, norm)
