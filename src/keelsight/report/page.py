"""``report.html``: one file, with no script, that refers to nothing outside itself."""

import inspect
import math
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from keelsight.core.errors import UsageError
from keelsight.core.files import replacing
from keelsight.core.text import counted
from keelsight.report import wording
from keelsight.report.charts import Chart, Line
from keelsight.report.gallery import COLOURS, worst_pictures
from keelsight.scoring.coco import RECALLS
from keelsight.scoring.evaluation import Evaluation, side_by_side
from keelsight.scoring.thresholds import FEW_BOXES

History = Sequence[Mapping[str, Any]]

_MOST_CONFUSED = 24  # A matrix of more classes than this cannot be read.


def write_report(
    path: Path, evaluations: Sequence[Evaluation], history: History | None = None
) -> None:
    """Several evaluations are set side by side.

    ``history`` has a row for each point of the training curves:
    ``{"epoch": float, "minutes": float, "losses": {name: float}, "ap": float | None}``.
    """
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("keelsight.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(inspect.getmembers(wording, inspect.isfunction), counted=counted)
    pictures_each = 8 if len(evaluations) == 1 else 4
    html = pages.get_template("report.html").render(
        command="eval" if history is None else "train",
        today=date.today(),
        models=[
            {
                **figures,
                "confusion": _confusion(one),
                "worst": worst_pictures(one.scores.mistakes, pictures_each),
            }
            for one, figures in zip(evaluations, side_by_side(evaluations), strict=True)
        ],
        curves=_precision_recall(evaluations),
        training=_training(history) if history else None,
        colours=COLOURS,
        few_boxes=FEW_BOXES,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(html, "utf-8", errors="replace")


def check_replaceable(path: Path) -> None:
    """Refuse to lose a page that ``eval`` cannot write again, such as a training's curves."""
    if path.exists() and b'content="keelsight eval"' not in path.read_bytes():
        raise UsageError(f"{path}: not written by eval, and would be lost; choose another --out")


def _precision_recall(evaluations: Sequence[Evaluation]) -> dict[str, Chart]:
    lines: dict[str, list[Line]] = {}
    for colour, evaluation in enumerate(evaluations):
        for class_id, (name, figures) in enumerate(evaluation.as_dict()["classes"].items()):
            if not figures["boxes"]:
                continue
            precision = evaluation.scores.coco.precision[0, :, class_id, 0]
            reached = np.count_nonzero(precision)
            points = np.column_stack([RECALLS, precision])[: reached + 1] * 100
            in_use = figures["recall"], figures["precision"]
            marks = [] if None in in_use else [(100 * in_use[0], 100 * in_use[1])]
            lines.setdefault(name, []).append(Line(evaluation.name, colour, points.tolist(), marks))
    axes = ("Recall, %", "Precision, %")
    return {name: Chart(each, axes, (250, 200), (100, 100)) for name, each in lines.items()}


def _training(history: History) -> dict[str, Any]:
    losses = []
    for colour, name in enumerate(dict.fromkeys(n for row in history for n in row["losses"])):
        points = [(row["epoch"], row["losses"].get(name, math.nan)) for row in history]
        points = [(epoch, loss) for epoch, loss in points if math.isfinite(loss)]
        losses.append(Line(name, colour, points, points[-1:]))
    scored = [(row["epoch"], 100 * row["ap"]) for row in history if row["ap"] is not None]
    return {
        "epochs": history[-1]["epoch"],
        "minutes": history[-1]["minutes"],
        "loss": Chart(losses, ("Epoch", "Loss"), (500, 250)),
        "ap": Chart([Line("AP", 0, scored, scored)], ("Epoch", "AP"), (500, 250)),
    }


def _confusion(evaluation: Evaluation) -> dict[str, Any]:
    counts, classes = evaluation.scores.mistakes.confusion, evaluation.scores.classes
    between = counts[:-1, :-1] - np.diag(counts.diagonal()[:-1])
    involved = (counts.sum(0) + counts.sum(1))[:-1]
    order = np.lexsort((-involved, -between.sum(0) - between.sum(1)))
    order = order[involved[order] > 0]
    shown = sorted(order[:_MOST_CONFUSED].tolist())
    rows = [*shown, len(classes)]
    return {
        "names": [classes[class_id] for class_id in shown],
        "counts": counts[np.ix_(rows, rows)].tolist(),
        "totals": counts.sum(1)[rows].tolist(),
        "hidden": len(order) - len(shown),
    }
