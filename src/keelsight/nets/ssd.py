"""SSD300 and SSD512 on VGG16 (Liu et al., 2016), with the default boxes that suit COCO."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder, SSDMatcher
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList

from keelsight.nets.anchoring import BACKGROUND, class_losses, offset_loss, per_anchor, teach_batch
from keelsight.nets.backbones import Narrowable, Vgg16, start_for_relu
from keelsight.nets.darknet import narrowed
from keelsight.nets.network import Target

MATCH_IOU = 0.5
NEGATIVES_EACH = 3
HALVING = (3, 2, 1)  # kernel, stride and padding


class Extra(nn.Module):
    """A narrow 1x1 convolution, then one that shrinks the map."""

    def __init__(self, inputs: int, outputs: int, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(inputs, outputs // 2, 1)
        self.shrink = nn.Conv2d(outputs // 2, outputs, *shape)
        start_for_relu(self.narrow)
        start_for_relu(self.shrink)
        self._least = shape[0] - 2 * shape[2]

    def forward(self, features: Tensor) -> Tensor:
        # Below the published input size, the last maps are smaller than their kernels.
        if (short := self._least - int(min(features.shape[2:]))) > 0:
            features = functional.pad(features, [short // 2, short - short // 2] * 2)
        narrow = self.narrow(features).relu().float()
        # In bfloat16, oneDNN gives a strided filter a wild gradient on a map of one cell.
        with torch.autocast(features.device.type, enabled=False):
            return self.shrink(narrow).relu()


class Ssd300(Narrowable):
    """It takes squares of any one size. The default boxes keep their sizes in pixels."""

    backbone: Vgg16
    published_size = 300
    extra_shapes: tuple[tuple[int, int, int], ...] = (HALVING, HALVING, (3, 1, 0), (3, 1, 0))
    scales: tuple[float, ...] = (0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05)

    def __init__(
        self,
        classes: int,
        channels: int = 3,
        pretrained: bool = True,
        width: float = 1.0,
        frozen: int = 2,
    ) -> None:
        super().__init__(width, frozen)
        widths = [narrowed(n, width) for n in (512, 1024, 512, *[256] * len(self.extra_shapes[1:]))]
        fc6 = nn.Conv2d(widths[0], widths[1], 3, padding=6, dilation=6)
        self.backbone = Vgg16(width, pretrained, fc6, nn.Conv2d(widths[1], widths[1], 1))
        self.gain = nn.Parameter(torch.full((widths[0],), 20.0))
        self.extras = nn.ModuleList(map(Extra, widths[1:], widths[2:], self.extra_shapes))
        self._ratios = [[2], *[[2, 3]] * (len(widths) - 3), [2], [2]]
        self._per_cell = [2 + 2 * len(ratios) for ratios in self._ratios]
        self._columns = 4 + 1 + classes
        self.predict = nn.ModuleList(
            nn.Conv2d(count, boxes * self._columns, 3, padding=1)
            for count, boxes in zip(widths, self._per_cell, strict=True)
        )
        self._matcher, self._coder = SSDMatcher(MATCH_IOU), BoxCoder((10.0, 10.0, 5.0, 5.0))

    def forward(self, images: Tensor) -> list[Tensor]:
        fine, deep = self.backbone(images)
        deep = self.backbone.fc6(functional.max_pool2d(deep, 3, 1, 1)).relu()
        # conv4_3's values are far larger than the later maps', so each cell is normalised.
        maps = [
            functional.normalize(fine) * self.gain.view(-1, 1, 1),
            self.backbone.fc7(deep).relu(),
        ]
        for extra in self.extras:
            maps.append(extra(maps[-1]))
        outputs = [predict(each).float() for predict, each in zip(self.predict, maps, strict=True)]
        scales = [scale * self.published_size / int(images.shape[3]) for scale in self.scales]
        default_boxes = DefaultBoxGenerator(self._ratios, scales=scales)
        [anchors] = default_boxes(ImageList(images, [images.shape[2:]]), outputs)
        rows = torch.cat([per_anchor(output, self._columns) for output in outputs], 1)
        return [rows[..., 4:], rows[..., :4], anchors]

    def loss(self, raw: list[Tensor], targets: Sequence[Target]) -> dict[str, Tensor]:
        logits, offsets, anchors = raw
        lesson = teach_batch(anchors, targets, self._matcher, self._coder)
        losses, found = class_losses(logits, lesson.labels), lesson.labels > BACKGROUND
        worst_first = losses.masked_fill(found, 0).sort(descending=True).values
        # A picture with no object still teaches its few worst mistakes.
        wanted = NEGATIVES_EACH * found.sum(1, keepdim=True).clamp(min=1)
        hard = worst_first[torch.arange(len(anchors), device=wanted.device) < wanted]
        count = found.sum().clamp(min=1)
        return {
            "class": (losses[found].sum() + hard.sum()) / count,
            "box": offset_loss(offsets, lesson, beta=1) / count,
        }

    def decode(self, raw: list[Tensor]) -> tuple[Tensor, Tensor]:
        logits, offsets, anchors = raw
        return self._coder.decode_single(offsets[0], anchors), logits[0].softmax(1)[:, 1:]

    def class_rows(self) -> dict[str, list[int]]:
        rows = [-1] * 5 + list(range(self._columns - 5))
        return {f"predict.{level}": rows * boxes for level, boxes in enumerate(self._per_cell)}


class Ssd512(Ssd300):
    published_size = 512
    extra_shapes = (HALVING, HALVING, HALVING, HALVING, (4, 1, 1))
    scales = (0.04, 0.1, 0.26, 0.42, 0.58, 0.74, 0.9, 1.06)
