"""The ``anchors`` command."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from keelsight.cli.options import ClassOption, Data, JsonOption, parse_classes
from keelsight.core.errors import InputError

log = logging.getLogger("keelsight")


def anchors(
    data: Data,
    size: Annotated[int, typer.Option(min=32, help="The network's longer side, in pixels.")] = 416,
    count: Annotated[int, typer.Option(min=1, max=100, help="How many anchors.")] = 9,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    classes: ClassOption = None,
    as_json: JsonOption = False,
    out: Annotated[
        Path | None, typer.Option(help="A folder for anchors.png, the plot of the clusters.")
    ] = None,
) -> None:
    """Cluster the training boxes into anchors, and compare their fit with YOLOv3's own."""
    from keelsight.datasets.anchors import COCO_ANCHORS, RUNS, input_sides, mean_iou, stable_anchors
    from keelsight.datasets.reading import open_dataset
    from keelsight.datasets.writing import check_outside

    dataset = open_dataset(data, classes=parse_classes(classes))
    if out:
        check_outside(dataset, out)
    boxes = input_sides(dataset.splits.get("train") or dataset.samples, size)
    try:
        found = stable_anchors(boxes, count, seed)
    except InputError as error:
        raise InputError(f"{data}: {error}") from None
    before, after = mean_iou(boxes, COCO_ANCHORS), mean_iou(boxes, found.sizes)
    if as_json:
        facts = {"size": size, "boxes": len(boxes), "anchors": found.sizes.round(2).tolist()}
        fit = {"mean_iou_before": before, "mean_iou_after": after}
        print(json.dumps({**facts, **fit, "runs_kept": found.runs_kept, "spread": found.spread}))
    else:
        print(f"Anchors for {len(boxes):,} boxes at {size} px (width x height, finest grid first)")
        for row in range(0, count, 3):
            print(*(f"{w:7.1f} x {h:<6.1f}" for w, h in found.sizes[row : row + 3]))
        print(f"Mean IoU: {before:.2%} with YOLOv3's own anchors, {after:.2%} with these")
        print(f"Averaged over {found.runs_kept} of {RUNS} runs, which differ by {found.spread:.1%}")
    if out:
        from keelsight.report.anchors import plot_anchors

        out.mkdir(parents=True, exist_ok=True)
        plot_anchors(boxes, found.sizes, size, out / "anchors.png")
        log.info("The clusters are plotted in %s", out / "anchors.png")
    elif not as_json:
        log.info("Add --out DIR for a plot of the clusters")
