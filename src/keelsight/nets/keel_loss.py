"""keel's loss: each box is given to the cells that already find it best.

The assignment follows TOOD (Feng et al., ICCV 2021). A cell's class target is the quality of its
box, so that scores rank boxes by how well they fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, complete_box_iou_loss

from keelsight.nets.network import Target, right_way_out

CELLS_PER_BOX = 10
SCORE_POWER, IOU_POWER = 0.5, 6.0
WEIGHTS = {"class": 1.0, "box": 7.5, "edge": 1.0}


class Cells(NamedTuple):
    centres: Tensor  # (N, 2)
    strides: Tensor  # (N, 1)


def aligned_loss(
    boxes: Tensor, logits: Tensor, cells: Cells, targets: Sequence[Target]
) -> dict[str, Tensor]:
    wanted_scores = torch.zeros_like(logits)
    wanted_boxes = torch.zeros_like(boxes)
    counted = torch.ones_like(logits[..., 0])
    with torch.no_grad():
        for picture, target in enumerate(targets):
            if len(target.ignored):
                # Only a cell whose own box lies mostly in an ignored one is excused.
                counted[picture] = ~target.excuses(boxes[picture])
            if len(target.boxes):
                chosen, owner, quality = _assign(boxes[picture], logits[picture], cells, target)
                wanted_scores[picture, chosen, target.class_ids[owner]] = quality
                wanted_boxes[picture, chosen] = target.boxes[owner]
                counted[picture, chosen] = 1
    quality = wanted_scores.sum(-1)
    total = quality.sum().clamp(min=len(targets))
    positive = quality > 0
    found, wanted, quality = boxes[positive], wanted_boxes[positive], quality[positive]
    # IoU has no slope for a box that misses or is inside out; the edges' distance has.
    sides = (wanted[:, 2:] - wanted[:, :2]).repeat(1, 2).clamp(min=8)
    terms = {
        "class": functional.binary_cross_entropy_with_logits(
            logits, wanted_scores, counted[..., None], reduction="sum"
        ),
        "box": complete_box_iou_loss(right_way_out(found), wanted) @ quality,
        "edge": ((found - wanted).abs() / sides).sum(1) @ quality,
    }
    return {name: WEIGHTS[name] * term / total for name, term in terms.items()}


def _assign(
    boxes: Tensor, logits: Tensor, cells: Cells, target: Target
) -> tuple[Tensor, Tensor, Tensor]:
    """The positive cells, the box that each one owns, and its class target."""
    truth = target.boxes
    # Every box spans at least one of the finest cells, however small it is.
    half_sides = ((truth[:, 2:] - truth[:, :2]) / 2).clamp(min=0.75 * cells.strides[0])
    middles = (truth[:, :2] + truth[:, 2:]) / 2
    x, y = cells.centres.T
    inside = (x - middles[:, :1]).abs() < half_sides[:, :1]
    inside &= (y - middles[:, 1:]).abs() < half_sides[:, 1:]
    candidates = inside.any(0).nonzero()[:, 0]
    overlap = box_iou(truth, right_way_out(boxes[candidates])).clamp(min=0.01)
    overlap *= inside[:, candidates]
    scores = logits[candidates].T[target.class_ids].sigmoid().clamp(min=1e-6)
    fit = scores**SCORE_POWER * overlap**IOU_POWER

    best = fit.topk(min(CELLS_PER_BOX, len(candidates)), dim=1).indices
    claimed = torch.zeros_like(overlap).scatter_(1, best, overlap.gather(1, best))
    strongest, owner = claimed.max(0)
    chosen = strongest.nonzero()[:, 0]
    owner, strongest = owner[chosen], strongest[chosen]
    fit = fit[owner, chosen]

    def best_of_owner(values: Tensor) -> Tensor:
        return values.new_zeros(len(truth)).scatter_reduce_(0, owner, values, "amax")[owner]

    # The floor keeps a box that nothing fits yet from being taught as background.
    quality = fit / best_of_owner(fit) * best_of_owner(strongest).clamp(min=0.1)
    return candidates[chosen], owner, quality
