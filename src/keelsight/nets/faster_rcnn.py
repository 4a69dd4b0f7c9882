"""Faster R-CNN: on ResNet-50 for ships (Wang Xinli et al.), and on VGG16 (Ren et al., 2015)."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, BoxCoder, Matcher
from torchvision.ops import roi_align

from keelsight.core.errors import UsageError
from keelsight.nets.anchoring import (
    Lesson,
    anchor_sizes,
    checked_anchors,
    class_losses,
    offset_loss,
    teach,
)
from keelsight.nets.backbones import Narrowable, ResNet50, Vgg16
from keelsight.nets.darknet import narrowed
from keelsight.nets.network import Target
from keelsight.nets.proposals import STRIDE, Proposer, start_outputs

PUBLISHED_ANCHORS = anchor_sizes((128, 256, 512), (0.5, 1, 2))
REGION_IOU, POSITIVE_SHARE = 0.5, 0.25
SHIP_DROPOUT, VGG_DROPOUT = 0.25, 0.5
VGG_POOL = 7

Anchors = Sequence[Sequence[float]] | None


class FasterRcnn(Narrowable):
    """``forward`` is the first stage. The second runs in ``loss`` and ``decode``.

    It sees ``regions`` of each picture in training, drawn from its ``proposals``, and all of those
    in detection. ``anchors`` are nine widths and heights in input pixels.
    """

    def __init__(
        self,
        classes: int,
        widths: tuple[int, int],
        width: float,
        anchors: Anchors,
        regions: int,
        proposals: int,
        pool: int,
        frozen: int,
    ) -> None:
        """``widths`` are the channels of the map, and of what ``describe`` gives."""
        super().__init__(width, frozen)
        for name, count, least in (
            ("regions", regions, 4),
            ("proposals", proposals, 1),
            ("pool", pool, 2),
        ):
            if not isinstance(count, int) or count < least:
                raise UsageError(f"options: {name} must be a whole number, at least {least}")
        sizes = checked_anchors(PUBLISHED_ANCHORS if anchors is None else anchors)
        self.proposer = Proposer(widths[0], narrowed(512, width), sizes)
        self.predict_classes = nn.Linear(widths[1], classes + 1)
        self.predict_offsets = nn.Linear(widths[1], 4 * (classes + 1))
        start_outputs(self.predict_classes, self.predict_offsets)
        self._classes, self._proposals, self._pool = classes, proposals, pool
        self._matcher = Matcher(REGION_IOU, REGION_IOU)
        self._sampler = BalancedPositiveNegativeSampler(regions, POSITIVE_SHARE)
        self._coder = BoxCoder((10.0, 10.0, 5.0, 5.0))

    @abstractmethod
    def describe(self, pooled: Tensor) -> Tensor:
        """A vector for each of (regions, channels, pool, pool)."""

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.backbone(images)[-1]
        return [features, *self.proposer(features)]

    def loss(self, raw: list[Tensor], targets: Sequence[Target]) -> dict[str, Tensor]:
        features, *first = raw
        drawn = [self._draw(first, picture, target) for picture, target in enumerate(targets)]
        regions, labels, wanted = zip(*drawn, strict=True)
        lesson = Lesson(torch.cat(labels), torch.cat(wanted))
        logits, offsets = self._second_stage(features, list(regions))
        rows = torch.arange(len(logits), device=logits.device)
        own = offsets.view(len(logits), -1, 4)[rows, lesson.labels]
        return {
            **self.proposer.loss(first, targets),
            "class": class_losses(logits, lesson.labels).mean(),
            "box": offset_loss(own, lesson, beta=1) / len(logits),
        }

    def decode(self, raw: list[Tensor]) -> tuple[Tensor, Tensor]:
        features, *first = raw
        regions = self.proposer.propose(first, 0, self._proposals)
        logits, offsets = self._second_stage(features, [regions])
        boxes = self._coder.decode_single(offsets[:, 4:], regions)
        # Each class moves a region in its own way, so a row has a score for one class alone.
        scores = logits.softmax(1)[:, 1:, None] * torch.eye(self._classes, device=logits.device)
        return boxes.reshape(-1, 4), scores.reshape(-1, self._classes)

    def class_rows(self) -> dict[str, list[int]]:
        rows = list(range(-1, self._classes))
        return {"predict_classes": rows, "predict_offsets": sorted(4 * rows)}

    def _draw(self, first: list[Tensor], picture: int, target: Target) -> tuple[Tensor, ...]:
        """One picture's regions to learn from, with their labels and offsets."""
        boxes = torch.cat([target.boxes, self.proposer.propose(first, picture, self._proposals)])
        labels, offsets = teach(boxes, target, self._matcher, self._coder)
        [positive], [negative] = self._sampler([labels])
        rows = (positive | negative).nonzero()[:, 0]
        if len(rows) < 2:  # batch norm needs two, even if they teach nothing
            rows = labels.argmax().repeat(2)
        return boxes[rows], labels[rows], offsets[rows]

    def _second_stage(self, features: Tensor, regions: list[Tensor]) -> tuple[Tensor, Tensor]:
        samples = 1 if self._pool >= 14 else 2  # along each side of a bin
        pooled = roi_align(features.float(), regions, self._pool, 1 / STRIDE, samples, aligned=True)
        described = self.describe(pooled)
        return self.predict_classes(described).float(), self.predict_offsets(described).float()


class ShipRcnn(FasterRcnn):
    """Regions are pooled from res4 to ``pool`` cells a side, then pass through res5 and pool5.

    The ``ship`` head puts fc6 and fc7 after that, and the ``plain`` one nothing.
    """

    backbone: ResNet50

    def __init__(
        self,
        classes: int,
        channels: int = 3,
        pretrained: bool = True,
        width: float = 1.0,
        anchors: Anchors = None,
        regions: int = 64,
        proposals: int = 300,
        pool: int = 14,
        head: str = "ship",
        frozen: int = 2,
    ) -> None:
        if head not in ("ship", "plain"):
            raise UsageError(f"options: head is ship or plain, not {head}")
        res4, res5, hidden = (
            4 * narrowed(256, width),
            4 * narrowed(512, width),
            narrowed(4096, width),
        )
        widths = (res4, hidden if head == "ship" else res5)
        super().__init__(classes, widths, width, anchors, regions, proposals, pool, frozen)
        self.backbone = ResNet50(width, pretrained)
        for layer in self.backbone.modules():
            if isinstance(layer, nn.Conv2d) and not pretrained:
                nn.init.xavier_uniform_(layer.weight)
        self.head = nn.Sequential()
        if head == "ship":
            self.head.extend([_connected(res5, hidden), _connected(hidden, hidden)])

    def describe(self, pooled: Tensor) -> Tensor:
        if self.training:
            pooled = pooled.contiguous(memory_format=torch.channels_last)
        return self.head(self.backbone.res5(pooled).mean((2, 3)))


class VggRcnn(FasterRcnn):
    """Regions are pooled from conv5_3, and pass through VGG16's own fc6 and fc7."""

    backbone: Vgg16

    def __init__(
        self,
        classes: int,
        channels: int = 3,
        pretrained: bool = True,
        width: float = 1.0,
        anchors: Anchors = None,
        regions: int = 64,
        proposals: int = 300,
        frozen: int = 2,
    ) -> None:
        widths = conv5, hidden = narrowed(512, width), narrowed(4096, width)
        super().__init__(classes, widths, width, anchors, regions, proposals, VGG_POOL, frozen)
        fc6, fc7 = nn.Linear(conv5 * VGG_POOL**2, hidden), nn.Linear(hidden, hidden)
        self.backbone = Vgg16(width, pretrained, fc6, fc7)
        self.dropout = nn.Dropout(VGG_DROPOUT)

    def describe(self, pooled: Tensor) -> Tensor:
        hidden = self.dropout(self.backbone.fc6(pooled.flatten(1)).relu())
        return self.dropout(self.backbone.fc7(hidden).relu())


def _connected(inputs: int, outputs: int) -> nn.Sequential:
    product = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(product.weight)
    nn.init.constant_(product.bias, 0.1)
    return nn.Sequential(product, nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(SHIP_DROPOUT))
