"""The ``keelsight`` command."""

import importlib
import logging
import os
import sys
from typing import Annotated

import typer

from keelsight.core.errors import KeelsightError

# Each command is the function of its name in one module, imported only when it is called.
COMMANDS = {
    "demo": "detect",
    "detect": "detect",
    "train": "train",
    "eval": "evaluate",
    "check": "check",
    "convert": "data",
    "split": "data",
    "label": "label",
    "accept": "label",
    "anchors": "anchors",
    "augment": "inspect",
    "features": "inspect",
    "sonar": "sonar",
    "export": "train",
    "serve": "serve",
    "models": "models",
}
_FUNCTIONS = {"eval": "evaluate"}


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )

    @app.callback()
    def keelsight(
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, help="Show the release.")
        ] = False,
    ) -> None:
        """Find objects at sea: on deck, on the water and in forward-looking sonar."""

    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = importlib.import_module(f"keelsight.cli.{COMMANDS[name]}")
        command = getattr(module, _FUNCTIONS.get(name, name))
        app.command(name, short_help=command.__doc__)(command)  # or the list cuts it short
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"keelsight {version('keelsight')}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    log = logging.getLogger("keelsight")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    try:
        build_app(arguments)(arguments, prog_name="keelsight")
    except KeelsightError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        name = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(f"error: {name}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
