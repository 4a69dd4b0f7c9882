"""The ``keelsight`` command."""

import logging
import os
import sys

import typer

from keelsight.core.errors import KeelsightError

app = typer.Typer(
    help="Find objects at sea: on deck, on the water and in forward-looking sonar.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    handler = logging.StreamHandler()
    logging.getLogger("keelsight").addHandler(handler)
    logging.getLogger("keelsight").setLevel(logging.INFO)
    try:
        app(prog_name="keelsight")
    except KeelsightError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        name = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(f"error: {name}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
