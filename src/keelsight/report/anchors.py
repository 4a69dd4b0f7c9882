"""The plot of box sizes and the anchors that they cluster round."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from keelsight.datasets.anchors import COCO_ANCHORS, mean_iou, shape_iou

_MOST_POINTS = 20_000


def plot_anchors(boxes: np.ndarray, anchors: np.ndarray, size: int, path: Path) -> None:
    """``boxes`` and ``anchors`` are widths and heights at the input ``size``."""
    figure = Figure(figsize=(7, 6), dpi=130, layout="constrained")
    axes = figure.subplots()
    shown = boxes[:: -(-len(boxes) // _MOST_POINTS)]
    clusters = shape_iou(shown, anchors).argmax(axis=1)
    axes.scatter(
        shown[:, 0],
        shown[:, 1],
        c=clusters % 10,
        cmap="tab10",
        vmin=0,
        vmax=10,
        s=7,
        alpha=0.5,
        lw=0,
    )
    for sizes, name, marker, fill in (
        (COCO_ANCHORS, "YOLOv3's own", "s", "none"),
        (anchors, "clustered", "X", "black"),
    ):
        label = f"{name}: mean IoU {mean_iou(boxes, sizes):.1%}"
        axes.scatter(
            sizes[:, 0], sizes[:, 1], s=60, marker=marker, fc=fill, ec="black", lw=0.8, label=label
        )
    axes.set(xscale="log", yscale="log", xlabel="width (px)", ylabel="height (px)")
    axes.set_title(f"{len(boxes):,} boxes at an input of {size} px")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    axes.legend(loc="upper left")
    figure.savefig(path)
