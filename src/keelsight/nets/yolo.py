"""YOLOv3 (Redmon and Farhadi, 2018), and YOLOv3F for sonar (Wang Fei et al., 2022)."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from keelsight.core.errors import InputError, UsageError
from keelsight.datasets.anchors import COCO_ANCHORS
from keelsight.nets.anchoring import checked_anchors
from keelsight.nets.darknet import Darknet53, narrowed
from keelsight.nets.network import Network, Target
from keelsight.nets.yolo_loss import PER_CELL, STRIDES, grid_boxes, yolo_loss

MAX_WIDTH = 2


def conv(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(0.1, inplace=True),
    )


class Pyramid(nn.Module):
    """Five convolutions a level. Each level is enlarged and joined to the next finer one."""

    def __init__(self, inputs: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(conv(widths[i + 1], widths[i], 1) for i in (0, 1))
        joined = (inputs[0] + widths[0], inputs[1] + widths[1], inputs[2])
        self.levels = nn.ModuleList(
            nn.Sequential(
                conv(count, width, 1),
                conv(width, 2 * width, 3),
                conv(2 * width, width, 1),
                conv(width, 2 * width, 3),
                conv(2 * width, width, 1),
            )
            for count, width in zip(joined, widths, strict=True)
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        outputs = [self.levels[2](maps[2])]
        for level in (1, 0):
            above = functional.interpolate(self.narrow[level](outputs[0]), scale_factor=2.0)
            outputs.insert(0, self.levels[level](torch.cat([above, maps[level]], 1)))
        return outputs


class YoloV3(Network):
    """``width`` multiplies every layer's channels.

    ``anchors`` are nine widths and heights in input pixels, those of the finest grid first.
    """

    backbones = 1
    anchors: Tensor

    def __init__(
        self,
        classes: int,
        channels: int = 3,
        pretrained: bool = True,
        width: float = 1.0,
        anchors: Sequence[Sequence[float]] | None = None,
    ) -> None:
        super().__init__()
        if not 0 < width <= MAX_WIDTH:
            raise UsageError(f"options: width must be above 0 and at most {MAX_WIDTH}")
        sizes = checked_anchors(COCO_ANCHORS.tolist() if anchors is None else anchors)
        self.register_buffer("anchors", sizes, persistent=False)
        self.backbone = backbone = Darknet53(channels, width, pretrained)
        widths = [narrowed(count, width) for count in (128, 256, 512)]
        self.neck = Pyramid([self.backbones * count for count in backbone.widths], widths)
        self.heads = nn.ModuleList(conv(count, 2 * count, 3) for count in widths)
        self.predict = nn.ModuleList(_output_layer(2 * count, classes) for count in widths)
        self._classes = classes

    @classmethod
    def can_be_pretrained(cls, width: float = 1.0, **_: Any) -> bool:
        with suppress(InputError):
            return width == 1 and bool(Darknet53(3, width, pretrained=True))
        return False

    def forward(self, images: Tensor) -> list[Tensor]:
        return self._predict(self.backbone(images), images.dtype)

    def loss(self, raw: list[Tensor], targets: Sequence[Target]) -> dict[str, Tensor]:
        with torch.autocast(raw[0].device.type, enabled=False):
            return yolo_loss(raw, self.anchors, targets)

    def decode(self, raw: list[Tensor]) -> tuple[Tensor, Tensor]:
        boxes, outputs = grid_boxes(raw, self.anchors)
        chances = outputs[0, 4:].sigmoid()
        return boxes[0].T, (chances[:1] * chances[1:]).T

    def class_rows(self) -> dict[str, list[int]]:
        rows = [-1] * 5 + list(range(self._classes))
        return {f"predict.{level}": rows * PER_CELL for level in range(len(STRIDES))}

    def _predict(self, maps: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
        hidden = [head(level) for head, level in zip(self.heads, self.neck(maps), strict=True)]
        if hidden[0].dtype != dtype:
            hidden = [level.to(dtype) for level in hidden]  # bfloat16 would move the boxes
        with torch.autocast(hidden[0].device.type, enabled=False):
            return [predict(level) for predict, level in zip(self.predict, hidden, strict=True)]


class YoloV3F(YoloV3):
    """A second Darknet-53 reads the point map, and its maps are joined to the picture's."""

    backbones = 2

    def __init__(
        self,
        classes: int,
        channels: int = 3,
        pretrained: bool = True,
        width: float = 1.0,
        anchors: Sequence[Sequence[float]] | None = None,
    ) -> None:
        super().__init__(classes, channels, pretrained, width, anchors)
        self.point_backbone = Darknet53(3, width, pretrained=False)

    def forward(self, images: Tensor, points: Tensor) -> list[Tensor]:  # type: ignore[override]
        pairs = zip(self.backbone(images), self.point_backbone(points), strict=True)
        return self._predict([torch.cat(pair, 1) for pair in pairs], images.dtype)


def _output_layer(inputs: int, classes: int) -> nn.Conv2d:
    """It starts with each box at its anchor, and one in a thousand an object."""
    layer = nn.Conv2d(inputs, PER_CELL * (5 + classes), 1)
    nn.init.normal_(layer.weight, std=0.01)
    start = [0.0] * 4 + [-math.log(1000)] + [-math.log(classes)] * classes
    layer.bias = nn.Parameter(torch.tensor(start * PER_CELL))
    return layer
