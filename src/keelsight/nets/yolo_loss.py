"""YOLOv3's grid and loss: a box goes to the anchor most like it, in the cell of its centre."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from keelsight.nets.network import Target

STRIDES = (8, 16, 32)
PER_CELL = 3
IGNORE_IOU = 0.5  # a box this good that is not the chosen one is not taught as background
MAX_LOG_SIZE = 8.0


def grid_boxes(raw: list[Tensor], anchors: Tensor) -> tuple[Tensor, Tensor]:
    """Boxes (batch, 4, N) and their raw outputs (batch, 5 + classes, N).

    The N boxes run by level, then anchor, row and column.
    """
    boxes, outputs = [], []
    for output, stride, sizes in zip(raw, STRIDES, anchors.split(PER_CELL), strict=True):
        rows, columns = (torch.arange(side, device=output.device) for side in output.shape[2:])
        cells = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1]).flatten(1)
        flat = torch.stack(output.flatten(2).chunk(PER_CELL, 1), 2)
        centres = (flat[:, :2].sigmoid() + cells[:, None]) * stride
        halves = flat[:, 2:4].clamp(max=MAX_LOG_SIZE).exp() * (sizes.T[..., None] / 2)
        boxes.append(torch.cat([centres - halves, centres + halves], 1).flatten(2))
        outputs.append(flat.flatten(2))
    return torch.cat(boxes, 2), torch.cat(outputs, 2)


def yolo_loss(raw: list[Tensor], anchors: Tensor, targets: Sequence[Target]) -> dict[str, Tensor]:
    boxes, outputs = (part.mT for part in grid_boxes(raw, anchors))
    grids = torch.tensor([output.shape[:1:-1] for output in raw], device=anchors.device)
    is_object, counted = torch.zeros_like(outputs[..., 4]), torch.ones_like(outputs[..., 4])
    picks = []
    with torch.no_grad():
        for picture, target in enumerate(targets):
            if len(target.boxes):
                counted[picture] *= box_iou(target.boxes, boxes[picture]).amax(0) <= IGNORE_IOU
            if len(target.ignored):
                counted[picture] *= ~target.excuses(boxes[picture])
            places, wanted = _assign(target.boxes, anchors, grids)
            # Two boxes may want one place. Their average would fit neither, so the later has it.
            kept = ~(places[:, None] == places).triu(1).any(1)
            pictures = torch.full_like(places, picture)
            picks.append([part[kept] for part in (pictures, places, wanted, *target[:2])])
    pictures, places, wanted, truth, class_ids = map(torch.cat, zip(*picks, strict=True))
    is_object[pictures, places] = counted[pictures, places] = 1
    found = outputs[pictures, places]
    # Small boxes count up to double.
    weight = 2 - (truth[:, 2:] - truth[:, :2]).prod(1) / (grids[0] * STRIDES[0]).prod()
    classes = functional.one_hot(class_ids, found.shape[1] - 5).to(found.dtype)
    entropy = functional.binary_cross_entropy_with_logits
    terms = {
        "centre": entropy(found[:, :2], wanted[:, :2], weight[:, None], reduction="sum"),
        "size": (found[:, 2:4] - wanted[:, 2:]).square().sum(1) @ weight / 2,
        "object": entropy(outputs[..., 4], is_object, counted, reduction="sum"),
        "class": entropy(found[:, 5:], classes, reduction="sum"),
    }
    return {name: term / max(len(places), len(targets)) for name, term in terms.items()}


def _assign(truth: Tensor, anchors: Tensor, grids: Tensor) -> tuple[Tensor, Tensor]:
    """Each box's place among the N, with its centre within that cell and the log of its size."""
    sides = (truth[:, 2:] - truth[:, :2]).clamp(min=0.5)
    anchor = box_iou(*(functional.pad(sizes, (2, 0)) for sizes in (sides, anchors))).argmax(1)
    level = anchor // PER_CELL
    centres = (truth[:, :2] + truth[:, 2:]) / 2 / truth.new_tensor(STRIDES)[level, None]
    cells = torch.minimum(centres.long(), grids[level] - 1)
    counts = grids.prod(1).repeat_interleave(PER_CELL)
    places = (counts.cumsum(0) - counts)[anchor] + cells[:, 1] * grids[level, 0] + cells[:, 0]
    return places, torch.cat([centres - cells, (sides / anchors[anchor]).log()], 1)
