"""Faster R-CNN's region proposal network (Ren et al., 2015), on one map."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection._utils import (
    BalancedPositiveNegativeSampler,
    BoxCoder,
    Matcher,
    _topk_min,
)
from torchvision.ops import nms

from keelsight.nets.anchoring import (
    NEITHER,
    Lesson,
    anchor_grid,
    class_losses,
    offset_loss,
    per_anchor,
    teach_batch,
)
from keelsight.nets.network import Target

STRIDE = 16
POSITIVE_IOU, NEGATIVE_IOU, NMS_IOU = 0.7, 0.3, 0.7
SAMPLED_ANCHORS = 256
CANDIDATES_EACH = 20  # anchors that go into suppression, for each proposal wanted from it
SCORE_STD, OFFSET_STD = 0.01, 0.001
LOGIT_STEP = 1 / 256


class Proposer(nn.Module):
    """``sizes`` are the anchors' widths and heights."""

    sizes: Tensor

    def __init__(self, inputs: int, hidden: int, sizes: Tensor) -> None:
        super().__init__()
        self.register_buffer("sizes", sizes, persistent=False)
        self.conv = nn.Conv2d(inputs, hidden, 3, padding=1)
        self.predict_objects = nn.Conv2d(hidden, 2 * len(sizes), 1)
        self.predict_offsets = nn.Conv2d(hidden, 4 * len(sizes), 1)
        nn.init.xavier_uniform_(self.conv.weight)
        nn.init.zeros_(self.get_parameter("conv.bias"))
        start_outputs(self.predict_objects, self.predict_offsets)
        self.matcher = Matcher(POSITIVE_IOU, NEGATIVE_IOU, allow_low_quality_matches=True)
        self._sampler = BalancedPositiveNegativeSampler(SAMPLED_ANCHORS, 0.5)
        self._coder = BoxCoder((1.0, 1.0, 1.0, 1.0))

    def forward(self, features: Tensor) -> list[Tensor]:
        """Logits (batch, N, 2), offsets (batch, N, 4) and the anchors (N, 4)."""
        hidden = self.conv(features).relu()
        logits, offsets = self.predict_objects(hidden), self.predict_offsets(hidden)
        anchors = anchor_grid(features, STRIDE, self.sizes)
        return [per_anchor(logits, 2), per_anchor(offsets, 4), anchors]

    def loss(self, raw: Sequence[Tensor], targets: Sequence[Target]) -> dict[str, Tensor]:
        logits, offsets, anchors = raw
        labels, wanted = teach_batch(anchors, targets, self.matcher, self._coder)
        positive, negative = map(torch.stack, self._sampler(list(labels)))
        sampled = (positive | negative).bool()
        labels, count = labels.clamp(max=1).where(sampled, NEITHER), sampled.sum().clamp(min=1)
        return {
            "object": class_losses(logits, labels).sum() / count,
            "proposal": offset_loss(offsets, Lesson(labels, wanted), beta=1 / 9) / count,
        }

    @torch.no_grad()
    def propose(self, raw: Sequence[Tensor], picture: int, count: int) -> Tensor:
        """The best boxes of one picture of the batch, at most ``count``."""
        logits, offsets, anchors = raw
        best = _best_first(logits[picture, :, 1] - logits[picture, :, 0], CANDIDATES_EACH * count)
        boxes = self._coder.decode_single(offsets[picture][best], anchors[best])
        corner = (anchors[-1, :2] + anchors[-1, 2:] + STRIDE) / 2  # of the last cell, and the input
        boxes = boxes.clamp(min=0).minimum(corner.repeat(2))
        ranks = torch.ones_like(boxes[:, 0]).cumsum(0)
        return boxes[nms(boxes, 1 / ranks, NMS_IOU)[:count]]


def start_outputs(scores: nn.Module, offsets: nn.Module) -> None:
    for layer, std in ((scores, SCORE_STD), (offsets, OFFSET_STD)):
        nn.init.normal_(layer.get_parameter("weight"), std=std)
        nn.init.zeros_(layer.get_parameter("bias"))


def _best_first(logits: Tensor, count: int) -> Tensor:
    """Over flat sea or padding, anchors tie but for rounding errors, which differ by engine.

    So logits are ranked in steps, and the earlier anchor wins a tie, as ONNX's TopK has it.
    """
    steps = (logits / LOGIT_STEP).floor()
    if torch.jit.is_tracing():
        return steps.topk(_topk_min(steps, count, 0)).indices
    return steps.argsort(descending=True, stable=True)[:count]
