"""keel: an anchor-free detector shaped for INT8 on a CPU.

Everything before decoding is convolution, ReLU, addition, pooling or copying, so it fuses and
quantises whole. One head serves every level: with few labels, a class seen at one size is then
learned at all of them.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from keelsight.core.errors import UsageError
from keelsight.nets.depthwise import DepthwiseConv2d
from keelsight.nets.keel_loss import Cells, aligned_loss
from keelsight.nets.keel_spans import Span, layers_of, span_of
from keelsight.nets.network import Network, Target
from keelsight.nets.pretrained import fit_stem, timm_model

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
STRIDES = (8, 16, 32)
SLIM_WIDTHS = (16, 64)  # of 32 channels at stride 2, and of 96 at stride 8


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Backbone(nn.Module):
    """MobileNetV4-Conv-Small, giving maps at strides 8, 16 and, with three levels, 32."""

    widths = (64, 96, 960)

    def __init__(self, channels: int, pretrained: bool, lean: bool, levels: int) -> None:
        super().__init__()
        source = timm_model(BACKBONE, pretrained)
        for parent in list(source.modules()):
            for name, layer in parent.named_children():
                if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                    fast = DepthwiseConv2d(layer.groups, layer.kernel_size[0], layer.stride[0])
                    fast.weight = layer.weight
                    setattr(parent, name, fast)
        stem = source.conv_stem
        fit_stem(source, stem, source.bn1, channels, normalised=pretrained)
        blocks = source.blocks
        if lean:
            del blocks[2][2:4]  # of all the blocks, the features change least without these two
        stages = [nn.Sequential(stem, source.bn1, *blocks[:2]), blocks[2], blocks[3:]]
        self.stages = nn.ModuleList(stages[:levels])

    def forward(self, features: Tensor) -> list[Tensor]:
        maps = []
        for stage in self.stages:
            features = stage(features)
            maps.append(features)
        return maps


class Context(nn.Module):
    """Pools over growing windows, so that a cell can see a ship that fills the picture."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.narrow = conv(inputs, width)
        self.join = conv(3 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        pooled = [self.narrow(features)]
        for _ in range(2):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        return self.join(torch.cat(pooled, 1))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = conv(width, width, 3)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class Neck(nn.Module):
    """Meaning flows down to the fine maps, then detail flows back up."""

    def __init__(self, inputs: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(
            Context(count, width) if stride == STRIDES[-1] else conv(count, width)
            for stride, count, width in zip(STRIDES, inputs, widths, strict=False)
        )
        self.narrow = nn.ModuleList(conv(upper, lower) for lower, upper in pairwise(widths))
        self.down = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.shrink = nn.ModuleList(conv(lower, upper, 3, 2) for lower, upper in pairwise(widths))
        self.up = nn.ModuleList(Residual(width) for width in widths[1:])

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        maps = [lateral(features) for lateral, features in zip(self.lateral, maps, strict=True)]
        for level in reversed(range(len(self.down))):
            above = self.narrow[level](maps[level + 1])
            above = functional.interpolate(above, maps[level].shape[2:])
            maps[level] = self.down[level](maps[level] + above)
        for level in range(len(self.up)):
            maps[level + 1] = self.up[level](maps[level + 1] + self.shrink[level](maps[level]))
        return maps


class Keel(Network):
    """``widths`` are the neck's channels at strides 8, 16 and 32; ``head`` is the head's.

    ``lean`` leaves two blocks out of the backbone, and ``expansion`` is the share of the channels
    that its spans keep. ``slim`` narrows the two first layers that cost most. With two ``levels``
    it ends at stride 16, which is enough for small objects.
    """

    def __init__(
        self,
        classes: int,
        channels: int = 3,
        pretrained: bool = True,
        widths: Sequence[int] = (32, 64, 128),
        head: int = 48,
        lean: bool = True,
        expansion: float = 1.0,
        slim: bool = False,
        levels: int = 3,
    ) -> None:
        super().__init__()
        if not 0 < expansion <= 1:
            raise UsageError("options: expansion must be above 0 and at most 1")
        if levels not in (2, 3):
            raise UsageError("options: levels must be 2 or 3")
        self.widths = widths = tuple(widths[:levels])
        self.backbone = Backbone(channels, pretrained, lean, levels)
        self.neck = Neck(Backbone.widths, widths)
        self.adapt = nn.ModuleList(conv(width, head, 3) for width in widths)
        self.predict = nn.Conv2d(head, 4 + classes, 1)
        nn.init.normal_(self.predict.weight, std=0.01)
        with torch.no_grad():
            # Start with boxes six cells wide, and one cell in two hundred an object.
            start = [math.log(4)] * 4 + [-math.log(200)] * classes
            self.get_parameter("predict.bias").copy_(torch.tensor(start))
        spans = self.spans()
        early = SLIM_WIDTHS if slim else [span.width for span in spans[: len(SLIM_WIDTHS)]]
        later = [span.count(expansion) for span in spans[len(early) :]]
        for span, count in zip(spans, [*early, *later], strict=True):
            span.keep(torch.arange(count))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.neck(self.backbone(images))
        hidden = [adapt(features) for adapt, features in zip(self.adapt, maps, strict=True)]
        if hidden[0].dtype != images.dtype:
            # bfloat16 has too few digits for a box's edge.
            hidden = [features.to(images.dtype) for features in hidden]
        with torch.autocast(images.device.type, enabled=False):
            return [self.predict(features) for features in hidden]

    def loss(self, raw: list[Tensor], targets: Sequence[Target]) -> dict[str, Tensor]:
        with torch.autocast(raw[0].device.type, enabled=False):
            boxes, logits, cells = (part.mT.contiguous() for part in _read_cells(raw))
            return aligned_loss(boxes, logits, Cells(*cells.split([2, 1], 1)), targets)

    def decode(self, raw: list[Tensor]) -> tuple[Tensor, Tensor]:
        boxes, logits, _ = _read_cells(raw)
        return boxes[0].T, logits[0].sigmoid().T

    def links(self) -> list[tuple[nn.BatchNorm2d, nn.Conv2d]]:
        first = self.get_submodule("backbone.stages.0")
        return [
            (norm, layer)
            for chain in (first, *self._bottlenecks())
            for norm, layer in pairwise(layers_of(chain))
            if isinstance(norm, nn.BatchNorm2d) and isinstance(layer, nn.Conv2d)
        ]

    def spans(self) -> list[Span]:
        inner = (
            span_of(*map(block.get_submodule, ("pw_exp", "dw_mid", "pw_proj")))
            for block in self._bottlenecks()
        )
        stem, norm, second, third = self.get_submodule("backbone.stages.0").children()
        early = span_of(stem, norm, second.get_submodule("0")), span_of(third)
        if len(self.widths) < len(STRIDES):
            return [*early, *inner]
        last = map(self.get_submodule, ("backbone.stages.2.4", "neck.lateral.2.narrow"))
        return [*early, *inner, span_of(*last)]

    def class_rows(self) -> dict[str, list[int]]:
        return {"predict": [-1] * 4 + list(range(self.predict.out_channels - 4))}

    def _bottlenecks(self) -> list[nn.Module]:
        return [block for block in self.modules() if hasattr(block, "pw_exp")]


def _read_cells(raw: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes (batch, 4, N), class logits (batch, classes, N) and each cell's x, y and stride (3, N).

    The N cells of all levels lie along the last axis, where the engines' vector code is fast.
    """
    places = []
    for output, stride in zip(raw, STRIDES, strict=False):
        rows, columns = (torch.arange(side, device=output.device) for side in output.shape[2:])
        y, x = torch.meshgrid((rows + 0.5) * stride, (columns + 0.5) * stride, indexing="ij")
        places.append(torch.stack([x, y, torch.full_like(x, stride)]).flatten(1))
    cells = torch.cat(places, 1)
    flat = torch.cat([output.flatten(2) for output in raw], 2)
    # An edge may lie up to a stride on the wrong side, so a box between cells can be reached.
    reach = (flat[:, :4].clamp(max=6).exp() - 1) * cells[2:]
    return torch.cat([cells[:2] - reach[:, :2], cells[:2] + reach[:, 2:]], 1), flat[:, 4:], cells
