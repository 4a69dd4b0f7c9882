"""Anchors on a grid, and what each anchor or region is taught."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.ops import box_iou

from keelsight.core.errors import UsageError
from keelsight.nets.network import Target

NEITHER, BACKGROUND = -1, 0  # labels; an object's is its class plus one


class Lesson(NamedTuple):
    """A label for each box, and the offsets that take it to its object, if it has one."""

    labels: Tensor
    offsets: Tensor


def checked_anchors(anchors: Sequence[Sequence[float]]) -> Tensor:
    with suppress(ValueError):
        sizes = np.array(anchors, np.float32)
        if sizes.shape == (9, 2) and (np.isfinite(sizes) & (sizes > 0)).all():
            return torch.tensor(sizes)
    raise UsageError("options: anchors must be nine pairs of width and height, each above 0")


def anchor_sizes(scales: Sequence[float], ratios: Sequence[float]) -> list[list[float]]:
    """The width and height for each scale and each ratio of width to height."""
    return [[scale * ratio**0.5, scale / ratio**0.5] for scale in scales for ratio in ratios]


def anchor_grid(features: Tensor, stride: int, sizes: Tensor) -> Tensor:
    """A box of each size around each cell's centre, in the order of ``per_anchor``."""
    rows, columns = (torch.arange(side, device=features.device) for side in features.shape[2:])
    y, x = torch.meshgrid((rows + 0.5) * stride, (columns + 0.5) * stride, indexing="ij")
    centres = torch.stack([x, y, x, y], 2).reshape(-1, 1, 4)
    return (centres + torch.cat([-sizes, sizes], 1) / 2).reshape(-1, 4)


def per_anchor(output: Tensor, columns: int) -> Tensor:
    """A convolution's output as (batch, cells x anchors, columns)."""
    return output.float().permute(0, 2, 3, 1).reshape(output.shape[0], -1, columns)


def teach(boxes: Tensor, target: Target, matcher: Matcher, coder: BoxCoder) -> Lesson:
    labels = torch.full((len(boxes),), BACKGROUND, device=boxes.device)
    offsets = torch.zeros_like(boxes)
    if len(target.ignored):
        # Excused is what would have matched an ignored box, or lies mostly within one.
        near = matcher(box_iou(target.ignored, boxes)) != Matcher.BELOW_LOW_THRESHOLD
        labels[near | target.excuses(boxes)] = NEITHER
    if len(target.boxes):
        matches = matcher(box_iou(target.boxes, boxes))
        found = matches >= 0
        labels[matches == Matcher.BETWEEN_THRESHOLDS] = NEITHER
        labels[found] = target.class_ids[matches[found]] + 1
        offsets[found] = coder.encode_single(target.boxes[matches[found]], boxes[found])
    return Lesson(labels, offsets)


def teach_batch(
    anchors: Tensor, targets: Sequence[Target], matcher: Matcher, coder: BoxCoder
) -> Lesson:
    lessons = [teach(anchors, target, matcher, coder) for target in targets]
    return Lesson(*map(torch.stack, zip(*lessons, strict=True)))


def offset_loss(offsets: Tensor, lesson: Lesson, beta: float) -> Tensor:
    """Smooth L1, summed over the boxes that have an object."""
    found = lesson.labels > BACKGROUND
    return functional.smooth_l1_loss(
        offsets[found], lesson.offsets[found], beta=beta, reduction="sum"
    )


def class_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Each box's softmax cross-entropy, or 0 if it is taught nothing."""
    losses = functional.cross_entropy(
        logits.flatten(0, -2), labels.flatten(), ignore_index=NEITHER, reduction="none"
    )
    return losses.view_as(labels)
