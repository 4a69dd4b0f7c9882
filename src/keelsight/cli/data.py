"""``convert`` and ``split``, which write a data set anew."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from keelsight.cli.options import ClassOption, Data, parse_classes

if TYPE_CHECKING:
    from keelsight.datasets.dataset import Dataset


class Format(StrEnum):
    COCO = "coco"
    YOLO = "yolo"
    VOC = "voc"


Out = Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")]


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
