"""The commands that work on data sets."""

from typing import Annotated

import typer

from keelsight.core.errors import UsageError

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
