"""``keelsight eval``."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from keelsight.cli.options import ClassOption, JsonOption, SizeOption, parse_classes
from keelsight.cli.tables import print_table
from keelsight.core.errors import UsageError
from keelsight.core.text import counted, printable
from keelsight.report import wording

log = logging.getLogger("keelsight")

Figures = dict[str, Any]


def evaluate(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A folder, a data.yaml or a COCO file.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="M", help="A bundled model, a run folder or a model file. Repeat to compare."
        ),
    ] = None,
    predictions: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="COCO results, or the output of detect --json."),
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="train, val or test. Default: test, or else val."),
    ] = None,
    conf: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="Threshold for precision and recall, never AP. Default: the model's."
        ),
    ] = None,
    recall: Annotated[
        float | None,
        typer.Option(metavar="R", help="Also show thresholds that reach this recall, as in 0.95."),
    ] = None,
    size: SizeOption = None,
    classes: ClassOption = None,
    voc_iou: Annotated[float, typer.Option(metavar="X", help="The IoU of VOC mAP.")] = 0.5,
    max_detections: Annotated[
        int, typer.Option(metavar="N", help="COCO's cap on detections of a class in a picture.")
    ] = 100,
    as_json: JsonOption = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write report.html here.")] = None,
) -> None:
    """Score models or predictions against labels, and show what they get wrong."""
    if not model and not predictions:
        raise UsageError("give --model M or --predictions FILE, as in --model ships")

    from keelsight.jobs.evaluate import compare
    from keelsight.scoring.evaluation import side_by_side
    from keelsight.scoring.judging import Rules

    rules = Rules(conf, recall, voc_iou, max_detections, parse_classes(classes) or {})
    evaluations = compare(
        data, model or (), predictions or (), split=split, size=size, rules=rules, out=out
    )
    rows = side_by_side(evaluations)
    if as_json:
        print(json.dumps(rows[0] | ({"models": rows} if len(rows) > 1 else {}), allow_nan=False))
    else:
        _print_tables(rows)
    if out is not None:
        log.info("report: %s", printable(str(out / "report.html")))
    raise typer.Exit(int(any(evaluation.unusable for evaluation in evaluations)))


def _print_tables(rows: list[Figures]) -> None:
    first = rows[0]
    where = "" if first["split"] == "all" else f", {first['split']} split"
    sizes = f"{counted(first['images'], 'picture')}, {counted(first['boxes'], 'object')}"
    ignored = f", {first['ignored']:,} more ignored" if first["ignored"] else ""
    print(f"{printable(first['data'])}{where}: {sizes}{ignored}")
    if len(rows) > 1:
        tables = [[_model_row(row) for row in rows]]
    else:
        _print_headline(first)
        tables = [[_class_row(*item) for item in _with_total(first)]]
    for row in rows:
        if goal := row.get("for_recall"):
            title = f"{row['model']}, for recall {goal['wanted']:g}"
            tables.append([_goal_row(title, *item) for item in _with_total(goal)])
    for table in tables:
        print()
        print_table(list(table[0]), [list(row.values()) for row in table])


def _print_headline(row: Figures) -> None:
    def figures(**keys: str) -> str:
        return "  ".join(f"{name} {wording.points(row[key])}" for name, key in keys.items())

    def by_size(kind: str) -> str:
        return figures(**{size: f"{kind}_{size}" for size in row["sizes"]})

    name = printable(row["model"])
    if "network" in row:
        speed = f"{wording.speed(row['frames_per_second'])} pictures a second"
        name += printable(f": {row['network']}, {row['arithmetic']}, {row['size']} px, {speed}")
    print(
        f"{name}\n\n"
        f"{figures(AP='ap')} (95%: {wording.points_interval(row['ap_interval'])})  "
        f"{figures(AP50='ap50', AP75='ap75')}  {by_size('ap')}\n"
        f"{figures(AR='ar', AR1='ar1', AR10='ar10')}  {by_size('ar')}\n"
        f"VOC mAP {wording.points(row['voc_map'])} at IoU {row['voc_iou']:g}, "
        f"{wording.points(row['voc_map_11_point'])} by 11 points"
    )


def _with_total(row: Figures) -> list[tuple[str, Figures]]:
    used = [item for item in row["classes"].items() if item[1]["boxes"] or item[1]["false_alarms"]]
    return [*used, ("(all)", row)]


def _mistakes(row: Figures) -> dict[str, str]:
    return {
        "precision": wording.percent(row["precision"]),
        "recall": wording.percent(row["recall"]),
        "missed": f"{row['missed']} of {row['boxes']}",
        "false alarms": str(row["false_alarms"]),
    }


def _threshold(row: Figures) -> dict[str, str]:
    return {"threshold": wording.threshold(row["threshold"]) if "threshold" in row else ""}


def _accuracy(row: Figures) -> dict[str, str]:
    voc = row["voc_ap" if "voc_ap" in row else "voc_map"]
    figures = {"AP": row["ap"], "AP50": row["ap50"], "VOC": voc}
    return {name: wording.points(value) for name, value in figures.items()}


def _class_row(name: str, row: Figures) -> dict[str, str]:
    return {"class": name, **_accuracy(row), **_threshold(row), **_mistakes(row)}


def _goal_row(title: str, name: str, row: Figures) -> dict[str, str]:
    reached = {True: "yes", False: "no", None: ""}[row.get("reached")]
    return {title: name, **_threshold(row), **_mistakes(row), "reached": reached}


def _model_row(row: Figures) -> dict[str, str]:
    gain = wording.points(row.get("ap_gain"), "+")
    if interval := row.get("ap_gain_interval"):
        gain += f" ({wording.points_interval(interval, '+')})"
    speed = row.get("frames_per_second")
    return {
        "model": row["model"],
        **_accuracy(row),
        "AP gain (95%)": gain,
        **_mistakes(row),
        "pictures/s": wording.speed(speed) if speed else wording.UNKNOWN,
    }
