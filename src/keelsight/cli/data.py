"""The commands that work on data sets."""

import json
import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from keelsight.core.errors import UsageError

if TYPE_CHECKING:
    from keelsight.datasets.checking import Check
    from keelsight.datasets.dataset import Dataset

log = logging.getLogger("keelsight")

_MOST_SHOWN = 10


class Format(StrEnum):
    COCO = "coco"
    YOLO = "yolo"
    VOC = "voc"


Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A folder, a data.yaml, or a COCO or CVAT file.")
]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")]
ClassOption = Annotated[
    list[str] | None,
    typer.Option(
        "--class",
        metavar="OLD=NEW",
        help="Rename a class. Give two the same name to merge them, or OLD= to drop one.",
    ),
]


def parse_classes(options: list[str] | None) -> dict[str, str | None] | None:
    """``--class`` options as the ``classes`` of ``open_dataset``."""
    renames: dict[str, str | None] = {}
    for option in options or ():
        old, equals, new = (part.strip() for part in option.rpartition("="))
        if not equals or not old:
            raise UsageError(f"--class {option}: write OLD=NEW to rename, or OLD= to drop")
        if renames.setdefault(old, new or None) != (new or None):
            raise UsageError(f"--class {option}: {old} already has another new name")
    return renames or None


def check(
    data: Data,
    size: Annotated[int, typer.Option(min=32, help="The network's longer side, in pixels.")] = 640,
    classes: ClassOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="A folder for twins.png, the leaked pairs side by side.")
    ] = None,
) -> None:
    """List a data set's problems, repairs, classes, box sizes and leaks between splits."""
    from keelsight.datasets.checking import check_dataset
    from keelsight.datasets.reading import read_dataset
    from keelsight.datasets.writing import check_outside

    dataset = read_dataset(data, classes=parse_classes(classes))
    if out:
        check_outside(dataset, out)
    result = check_dataset(dataset, size)
    if as_json:
        print(json.dumps(result.as_dict()))
    else:
        _print_check(result)
    if out and result.leaks:
        from keelsight.datasets.twin_sheet import write_twin_sheet

        out.mkdir(parents=True, exist_ok=True)
        write_twin_sheet(result.leaks, out / "twins.png")
        log.info("The pairs are drawn in %s", out / "twins.png")
    raise typer.Exit(bool(result.problems))


def convert(
    data: Data,
    out: Out,
    to: Annotated[Format, typer.Option(case_sensitive=False, help="The format to write.")],
    classes: ClassOption = None,
) -> None:
    """Write a data set in another format, with its labels repaired."""
    from keelsight.datasets.likeness import survey
    from keelsight.datasets.reading import log_notes

    dataset = _open_for(data, out, classes)
    damaged = survey(dataset.samples).damaged
    log_notes(damaged)
    _write(dataset.without(damaged), out, to)


def split(
    data: Data,
    out: Out,
    val: Annotated[float, typer.Option(help="The share of pictures for validation.")] = 0.15,
    test: Annotated[float, typer.Option(help="The share of pictures for testing.")] = 0.15,
    pattern: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX",
            help="File names in which this finds the same text are one scene, as with '^[^_]+'.",
        ),
    ] = None,
    to: Annotated[
        Format | None,
        typer.Option(case_sensitive=False, help="The format to write, if not the set's own."),
    ] = None,
    classes: ClassOption = None,
) -> None:
    """Write a data set as train, val and test, with no scene on two sides."""
    from keelsight.datasets.splitting import split_by_scene

    dataset = split_by_scene(_open_for(data, out, classes), val, test, pattern)
    _write(dataset, out, to or (dataset.format if dataset.format in list(Format) else Format.COCO))


def _open_for(data: Path, out: Path, classes: list[str] | None) -> "Dataset":
    from keelsight.datasets.reading import open_dataset
    from keelsight.datasets.writing import check_destination

    dataset = open_dataset(data, classes=parse_classes(classes))
    check_destination(dataset, out)
    return dataset


def _write(dataset: "Dataset", out: Path, format: str) -> None:
    from keelsight.datasets.writing import write_dataset

    write_dataset(dataset, out, format)
    for name, samples in dataset.splits.items():
        boxes = sum(len(sample.boxes) for sample in samples)
        print(f"{name}: {len(samples):,} pictures, {boxes:,} boxes")
    print(f"Written to {out} as {format.upper()}")
    raise typer.Exit(any(note.is_problem for note in dataset.notes))


def _print_check(result: "Check") -> None:
    from keelsight.datasets.notes import Level, printable, summary

    facts, notes = result.as_dict(), result.dataset.notes
    print(f"{facts['format'].upper()}: {facts['images']:,} pictures, {facts['boxes']:,} boxes")
    _print_table(
        ["split", "pictures", "background", "boxes", "ignored"],
        [
            [name, row["images"], row["background_images"], row["boxes"], row["ignored_boxes"]]
            for name, row in facts["splits"].items()
        ],
    )
    _print_table(
        ["class", *facts["splits"], "side 5%", "median", "95%", f"too small at {result.size}"],
        [
            [
                printable(name),
                *row["boxes"].values(),
                *([f"{side:.0f} px" for side in row.get("side_px", ())] or ["-"] * 3),
                row.get("too_small", 0),
            ]
            for name, row in facts["classes"].items()
        ],
    )
    pairs = [
        printable(f"{leak.likeness:.2f}  {leak.sample.path}  {leak.twin.path}").replace(
            f"{result.dataset.root}/", ""
        )
        for leak in result.leaks[:_MOST_SHOWN]
    ]
    if len(result.leaks) > _MOST_SHOWN:
        pairs.append(f"and {len(result.leaks) - _MOST_SHOWN:,} more (--json lists, --out draws)")
    for title, lines in (
        ("Notes", summary(notes, Level.COUNT)),
        ("Repairs", summary(notes, Level.REPAIR)),
        ("Near twins across splits", pairs),
        ("Warnings", facts["warnings"]),
        ("Problems", [str(note) for note in result.problems]),
    ):
        if lines:
            print(f"\n{title}", *lines, sep="\n  ")
    repairs = sum(repair["count"] for repair in facts["repairs"])
    print(
        f"\nProblems: {len(result.problems):,}. Repairs: {repairs:,}."
        f" Held-out pictures with a near twin in train: {result.leaked_images:,}."
    )


def _print_table(titles: list[str], rows: list[list]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(title, justify="right") for title in titles[1:]]
    table = Table(Column(titles[0], overflow="fold"), *columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else cell for cell in row))
    if rows:
        print()
        Console(markup=False, emoji=False, highlight=False).print(table)
