"""Train and score the rows of a paper's comparison. The same command resumes it.

    python benchmarks/compare.py ROOT recipes/comparisons/ship.yaml... [--out DIR] [--full]

Each comparison gets DIR/NAME-reduced (or NAME-full), with its runs, table.md and report.html.
Thresholds and suppression are fitted on scenes held out of train; the table scores val.

A comparison's file has:
    title      the table's heading
    data       the data set's folder under ROOT
    classes    merges, as in a recipe
    ious       those at which VOC's mAP is given
    common     recipe settings that every row starts from
    rows       by name: recipe settings, perhaps over a `recipe` file beside this one; or
               `from: ROW` with export's settings, which trains nothing
    reduction  recipe settings laid over every row, unless --full is given
"""

import argparse
import logging
import platform
import re
import shutil
from dataclasses import field, replace
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch
import yaml
from filelock import FileLock
from pydantic import ConfigDict, ValidationError
from pydantic.dataclasses import dataclass

from keelsight.core.boxes import iou
from keelsight.core.errors import InputError, KeelsightError
from keelsight.core.parallel import core_count
from keelsight.datasets.reading import open_dataset
from keelsight.datasets.splitting import split_by_scene, with_validation
from keelsight.datasets.writing import write_dataset
from keelsight.jobs.evaluate import evaluate_detector
from keelsight.nets.table import entry
from keelsight.report.page import write_report
from keelsight.runtime.detector import load
from keelsight.runtime.engines import installed_engines
from keelsight.scoring.coco import SIZES
from keelsight.scoring.evaluation import side_by_side
from keelsight.scoring.scores import CROWDING
from keelsight.scoring.voc import voc_ap
from keelsight.training.recipe import LENGTHS, make_recipe
from keelsight.training.run_folder import RunFolder, digest
from keelsight.training.runs import export, train

log = logging.getLogger("keelsight")

HELD_OUT = 0.1
OVERLAPPED = 0.3  # the IoU with another object from which a box counts as overlapped


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Comparison:
    title: str
    data: str
    rows: dict[str, dict[str, Any]]
    classes: dict[str, str | None] = field(default_factory=dict)
    ious: tuple[float, ...] = (0.5,)
    common: dict[str, Any] = field(default_factory=dict)
    reduction: dict[str, Any] = field(default_factory=dict)


def read_comparison(file):
    try:
        comparison = Comparison(**yaml.safe_load(file.read_bytes()))
    except (OSError, TypeError, ValidationError, yaml.YAMLError) as error:
        raise InputError(f"{file}: {' '.join(str(error).split())}") from None
    names = list(comparison.rows)
    for place, (name, row) in enumerate(comparison.rows.items()):
        if "from" in row and row["from"] not in names[:place]:
            raise InputError(f"{file}: {name} is from {row['from']}, which is no row above it")
    if len(set(map(slug, names))) < len(names):
        raise InputError(f"{file}: two rows differ only in case or punctuation")
    return comparison


def slug(name):
    return re.sub(r"\W+", "-", name.lower()).strip("-")


def row_settings(comparison, file, row, full):
    """A row's recipe settings. The reduction's options go to each network that has them."""
    own = dict(row)
    stored = (
        yaml.safe_load((file.parent / own.pop("recipe")).read_bytes()) if row.get("recipe") else {}
    )
    settings = {}
    for layer in (comparison.common, stored, own, {} if full else comparison.reduction):
        if layer.keys() & LENGTHS:
            settings |= dict.fromkeys(LENGTHS)
        for name, value in layer.items():
            merges = isinstance(value, dict)
            settings[name] = {**settings.get(name, {}), **value} if merges else value
    if not full:
        network = entry(settings.get("network", "keel-n"))
        for option in comparison.reduction.get("options", {}):
            if not network.takes(option):
                del settings["options"][option]
    settings.pop("data", None)  # the card's words, but train's first argument
    # The training copy of the data has its classes merged already.
    return settings | {"classes": None, "int8": False}


def write_training_copy(dataset, out):
    """The train split, with some of its scenes as the pictures that constants are fitted on."""
    record, current = out.with_name("data.digest"), digest(dataset)
    if out.exists() and record.read_text() != current:
        raise InputError(f"{out.parent}: made from other pictures or labels; choose another --out")
    if not out.exists():
        only_train = replace(dataset, splits={"train": dataset.splits["train"]})
        partial = out.with_name("partial")
        shutil.rmtree(partial, ignore_errors=True)
        write_dataset(split_by_scene(only_train, val=HELD_OUT, test=0), partial, "voc")
        record.write_text(current)
        partial.rename(out)


def has_its_start(settings):
    recipe = make_recipe(None, **settings)
    if recipe.start != "imagenet":
        return True
    network = entry(recipe.network)
    if not network.can_be_pretrained(**recipe.options):
        return False
    try:
        network.build(classes=1, channels=3, pretrained=True)
    except InputError:
        return False
    return True


def export_again(source, folder, data, settings):
    record = folder.path / "exported.txt"
    asked = repr([settings, source.weights.stat().st_mtime_ns])
    if not record.exists() or record.read_text() != asked:
        folder.path.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)
        for name in ("run.json", source.weights.name):
            shutil.copyfile(source.path / name, folder.path / name)
        export(folder.path, data=data, int8=False, **settings)
        record.write_text(asked)


def train_rows(comparison, file, dataset, out, options):
    """Each row's run folders, one for each seed, and the reasons for the rows left unrun."""
    recipes = {
        name: row_settings(comparison, file, row, options.full)
        for name, row in comparison.rows.items()
        if "from" not in row
    }
    for settings in recipes.values():
        make_recipe(None, **settings)  # a mistake in the last row shows before the first trains
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):
        write_training_copy(dataset, data := out / "data")

    def folder(name, seed):
        return RunFolder(out / f"{slug(name)}-seed-{seed}")

    folders, unrun, seeds = {}, {}, options.seeds
    for name, row in comparison.rows.items():
        if options.only and name not in options.only:
            continue
        trained = folder(name, seeds - 1).weights.exists()
        if row.get("from") in unrun:
            unrun[name] = f"it needs the weights of {row['from']}"
        elif name in recipes and not (trained or has_its_start(recipes[name])):
            unrun[name] = "its ImageNet weights cannot be had, and a bare start would be unfair"
        for seed in range(0 if name in unrun else seeds):
            log.info("%s: %s, seed %d", comparison.title, name, seed)
            here = folder(name, seed)
            if name in recipes:
                settings = recipes[name] | {"seed": seed}
                train(data, here.path, model=settings.pop("network", None), **settings)
            else:
                settings = {key: value for key, value in row.items() if key != "from"}
                export_again(folder(row["from"], seed), here, data, settings)
            folders.setdefault(name, []).append(here)
    return folders, unrun


def run(comparison, file, options):
    out = options.out / f"{file.stem}-{'full' if options.full else 'reduced'}"
    given = open_dataset(options.root / comparison.data, classes=comparison.classes)
    dataset = with_validation(given)
    folders, unrun = train_rows(comparison, file, dataset, out, options)
    if options.only:
        return
    # The float file: whether INT8 is kept differs by row, and would blur the comparison.
    scored = {
        name: [
            replace(evaluate_detector(load(one.float_model), dataset, "val"), name=name)
            for one in runs
        ]
        for name, runs in folders.items()
    }
    text = markdown(comparison, scored, unrun, out, options.full)
    (out / "table.md").write_text(text, "utf-8")
    if scored:
        write_report(out / "report.html", [runs[0] for runs in scored.values()])
    print(text)


def recall_of_overlapped(scores):
    labelled = scores.matching.labelled
    overlapped = np.zeros(len(labelled.boxes), bool)
    for picture in np.unique(labelled.picture):
        own = labelled.picture == picture
        overlapped[own] = (iou(labelled.boxes[own], labelled.boxes[own]) >= OVERLAPPED).sum(1) > 1
    missed = scores.mistakes.missed[overlapped & ~labelled.ignored]
    return 1 - missed.mean() if len(missed) else None


def figures(evaluation, ious):
    """The columns of each table."""
    scores, all_of = evaluation.scores, evaluation.as_dict()
    voc = {at: voc_ap(scores.matching, at)[:, 0] for at in ious}
    return {
        "Overall": {
            "Precision": all_of["precision"],
            "Recall": all_of["recall"],
            **{f"mAP at {at:g}": np.nanmean(each) for at, each in voc.items()},
            **{f"COCO {name.upper()}": all_of[name] for name in ("ap", "ap50", "ap75")},
            "Frames/s": all_of["frames_per_second"] / 100,  # cells are given times a hundred
        },
        **{
            f"AP by class, at IoU {at:g}": dict(zip(scores.classes, each, strict=True))
            for at, each in voc.items()
        },
        "COCO AP by class": {name: each["ap"] for name, each in all_of["classes"].items()},
        "COCO AP by size and crowding": {
            **{size: all_of[f"ap_{size}"] for size in SIZES},
            **{kind: scores.crowding[kind]["ap"] for kind in CROWDING},
            "Recall of overlapped boxes": recall_of_overlapped(scores),
        },
    }


def cell(values):
    known = [100 * value for value in values if value is not None and not np.isnan(value)]
    if not known:
        return "-"
    spread = f" ({min(known):.1f} to {max(known):.1f})" if len(known) > 1 else ""
    return f"{mean(known):.1f}{spread}"


def table(rows):
    """``rows`` maps each row's name to its cells, by column."""
    columns = list(next(iter(rows.values())))
    lines = [["Row", *columns], ["---", *["--:"] * len(columns)]]
    lines += [[name, *cells.values()] for name, cells in rows.items()]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |" for line in lines)


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    gpu = f" Training used the {torch.cuda.get_device_name()}." if torch.cuda.is_available() else ""
    cpu = named[1] if named else platform.processor()
    engine = installed_engines()[0]
    return f"Frames/s: file to boxes, float32, {engine}, {core_count()} cores of {cpu}.{gpu}"


def markdown(comparison, scored, unrun, out, full):
    reduction = yaml.safe_dump(comparison.reduction, default_flow_style=True, width=1000).strip()
    reduced = not full and comparison.reduction
    parts = [
        f"# {comparison.title}",
        f"Every row is reduced to `{reduction}`." if reduced else "Unreduced.",
    ]
    if scored:
        firsts = [runs[0] for runs in scored.values()]
        seeds = len(scored[firsts[0].name])
        repeats = f"mean and range of {seeds} seeds" if seeds > 1 else "one seed"
        parts.append(
            f"Per cent, on the {firsts[0].as_dict()['images']} validation pictures of "
            f"`{comparison.data}`; {repeats}. "
            f"Thresholds and suppression were fitted on scenes held out of train. {hardware()}"
        )
        each = {
            name: [figures(one, comparison.ious) for one in runs] for name, runs in scored.items()
        }
        for title, columns in each[firsts[0].name][0].items():
            rows = {
                name: {column: cell([seed[title][column] for seed in runs]) for column in columns}
                for name, runs in each.items()
            }
            parts += [f"## {title}", table(rows)]
        facts = {row["model"]: run_facts(row, out) for row in side_by_side(firsts)}
        parts += ["## The runs", table(facts)]
    parts += [f"Not run: {name}, as {reason}." for name, reason in unrun.items()]
    return "\n\n".join(parts) + "\n"


def run_facts(row, out):
    """How seed 0 was trained, and how far resampling the pictures moves its gain over row one."""
    folder = RunFolder(out / f"{slug(row['model'])}-seed-0")
    plan, interval = folder.read().plan, row.get("ap_gain_interval")
    gain = f"{100 * row['ap_gain']:+.1f}" if "ap_gain" in row else "-"
    if interval:
        gain += f" ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"
    options = ", ".join(f"{name} {value}" for name, value in plan.recipe.options.items())
    return {
        "Training": plan.describe(),
        "Options": options or "-",
        "COCO AP over the first row": gain,
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("root", type=Path, help="the folder that holds the data sets")
    parser.add_argument("files", type=Path, nargs="+", help="comparisons")
    parser.add_argument("--out", type=Path, default=Path("runs/comparisons"))
    parser.add_argument("--full", action="store_true", help="without the reduction, for a GPU")
    parser.add_argument("--seeds", type=int, default=1, choices=range(1, 11), metavar="N")
    parser.add_argument(
        "--only", nargs="+", default=[], metavar="ROW", help="train these, and make no table yet"
    )
    options = parser.parse_args(arguments)
    try:
        comparisons = {file: read_comparison(file) for file in options.files}
        rows = {name for comparison in comparisons.values() for name in comparison.rows}
        if unknown := set(options.only) - rows:
            parser.error(f"{min(unknown)}: no such row")
        for file, comparison in comparisons.items():
            run(comparison, file, options)
    except KeelsightError as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    main()
