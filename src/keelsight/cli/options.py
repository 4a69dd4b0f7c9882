"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from keelsight.core.errors import UsageError

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A folder, a data.yaml, or a COCO or CVAT file.")
]
ClassOption = Annotated[
    list[str] | None,
    typer.Option(
        "--class",
        metavar="OLD=NEW",
        help="Rename a class. Give two the same name to merge them, or OLD= to drop one.",
    ),
]
ModelOption = Annotated[
    str, typer.Option(metavar="M", help="A bundled model, a run folder or a model file.")
]
ConfOption = Annotated[
    float | None,
    typer.Option(metavar="X", help="Lowest confidence to report. Default: the model's own."),
]
SizeOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="Longer side to detect at. Default: the model's own."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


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
