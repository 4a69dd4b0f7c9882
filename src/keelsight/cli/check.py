"""``keelsight check``."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from keelsight.cli.options import ClassOption, Data, JsonOption, parse_classes
from keelsight.cli.tables import print_table
from keelsight.core.text import printable

if TYPE_CHECKING:
    from keelsight.datasets.checking import Check

log = logging.getLogger("keelsight")

_MOST_SHOWN = 10


def check(
    data: Data,
    size: Annotated[int, typer.Option(min=32, help="The network's longer side, in pixels.")] = 640,
    classes: ClassOption = None,
    as_json: JsonOption = False,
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


def _print_check(result: "Check") -> None:
    from keelsight.datasets.notes import Level, summary

    facts, notes = result.as_dict(), result.dataset.notes
    print(f"{facts['format'].upper()}: {facts['images']:,} pictures, {facts['boxes']:,} boxes")
    if facts["images"]:
        _print_tables(facts, result.size)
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


def _print_tables(facts: dict[str, Any], size: int) -> None:
    print()
    print_table(
        ["split", "pictures", "background", "boxes", "ignored"],
        [
            [name, row["images"], row["background_images"], row["boxes"], row["ignored_boxes"]]
            for name, row in facts["splits"].items()
        ],
    )
    print()
    print_table(
        ["class", *facts["splits"], "side 5%", "median", "95%", f"too small at {size}"],
        [
            [
                name,
                *row["boxes"].values(),
                *([f"{side:.0f} px" for side in row.get("side_px", ())] or ["-"] * 3),
                row.get("too_small", 0),
            ]
            for name, row in facts["classes"].items()
        ],
    )
