"""RetinaNet on ResNet-50 (Lin et al., 2017), laid out as torchvision's is."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.ops import FeaturePyramidNetwork, sigmoid_focal_loss
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from keelsight.nets.anchoring import (
    BACKGROUND,
    NEITHER,
    anchor_grid,
    anchor_sizes,
    offset_loss,
    per_anchor,
    teach_batch,
)
from keelsight.nets.backbones import Narrowable, ResNet50, start_for_relu
from keelsight.nets.darknet import narrowed
from keelsight.nets.network import Target

STRIDES = (8, 16, 32, 64, 128)
ANCHORS = anchor_sizes([4 * 2 ** (third / 3) for third in range(3)], (0.5, 1, 2))  # in cells
POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4
PRIOR = 0.01


class CoarseLevels(LastLevelP6P7):
    """In float32: oneDNN's bfloat16 gives a strided filter a wild gradient on a map of one cell."""

    def forward(self, maps: list[Tensor], *others: Any) -> tuple[list[Tensor], list[str]]:
        with torch.autocast(maps[-1].device.type, enabled=False):
            return super().forward([*maps[:-1], maps[-1].float()], *others)


class RetinaNet(Narrowable):
    backbone: ResNet50

    def __init__(
        self,
        classes: int,
        channels: int = 3,
        pretrained: bool = True,
        width: float = 1.0,
        frozen: int = 2,
    ) -> None:
        super().__init__(width, frozen)
        count = narrowed(256, width)
        self.backbone = ResNet50(width, pretrained)
        self.neck = FeaturePyramidNetwork(self.backbone.widths, count, CoarseLevels(count, count))
        self.class_tower, self.box_tower = _tower(count), _tower(count)
        self.predict_classes = _output_layer(count, classes, math.log(PRIOR / (1 - PRIOR)))
        self.predict_offsets = _output_layer(count, 4, 0)
        self._classes = classes
        self._matcher = Matcher(POSITIVE_IOU, NEGATIVE_IOU, allow_low_quality_matches=True)
        self._coder = BoxCoder((1.0, 1.0, 1.0, 1.0))

    def forward(self, images: Tensor) -> list[Tensor]:
        res3, res4 = self.backbone(images)
        maps = self.neck({"3": res3, "4": res4, "5": self.backbone.res5(res4)}).values()
        logits, offsets, anchors = [], [], []
        for features, stride in zip(maps, STRIDES, strict=True):
            logits.append(
                per_anchor(self.predict_classes(self.class_tower(features)), self._classes)
            )
            offsets.append(per_anchor(self.predict_offsets(self.box_tower(features)), 4))
            anchors.append(anchor_grid(features, stride, stride * images.new_tensor(ANCHORS)))
        return [torch.cat(logits, 1), torch.cat(offsets, 1), torch.cat(anchors)]

    def loss(self, raw: list[Tensor], targets: Sequence[Target]) -> dict[str, Tensor]:
        logits, offsets, anchors = raw
        lesson = teach_batch(anchors, targets, self._matcher, self._coder)
        taught, count = lesson.labels != NEITHER, (lesson.labels > BACKGROUND).sum().clamp(min=1)
        wanted = functional.one_hot(lesson.labels[taught], 1 + self._classes)[:, 1:].float()
        return {
            "class": sigmoid_focal_loss(logits[taught], wanted, reduction="sum") / count,
            "box": offset_loss(offsets, lesson, beta=1 / 9) / count,
        }

    def decode(self, raw: list[Tensor]) -> tuple[Tensor, Tensor]:
        logits, offsets, anchors = raw
        return self._coder.decode_single(offsets[0], anchors), logits[0].sigmoid()

    def class_rows(self) -> dict[str, list[int]]:
        return {"predict_classes": list(range(self._classes)) * len(ANCHORS)}


def _tower(count: int) -> nn.Sequential:
    tower = nn.Sequential()
    for _ in range(4):
        start_for_relu(layer := nn.Conv2d(count, count, 3, padding=1))
        tower.extend([layer, nn.ReLU(inplace=True)])
    return tower


def _output_layer(inputs: int, columns: int, bias: float) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, len(ANCHORS) * columns, 3, padding=1)
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.constant_(layer.get_parameter("bias"), bias)
    return layer
