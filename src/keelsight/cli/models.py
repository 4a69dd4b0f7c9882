"""``keelsight models``."""

import json
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from keelsight.cli.options import JsonOption
from keelsight.cli.tables import print_table
from keelsight.core.text import printable

if TYPE_CHECKING:
    from keelsight.runtime.model_file import ModelFile


def models(
    model: Annotated[
        str | None,
        typer.Argument(metavar="[M]", help="Show only this model, run folder or model file."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the bundled models with their cards, and the networks that can be trained."""
    from keelsight.nets.table import NETWORKS
    from keelsight.runtime.model_file import BUNDLED, bundled_names, read_model

    if model is None:
        files = {name: read_model(BUNDLED / f"{name}.onnx") for name in bundled_names()}
        networks = {name: entry.summary for name, entry in NETWORKS.items()}
    else:
        files, networks = {model: read_model(model)}, {}
    if as_json:
        facts = {name: _facts(file) for name, file in files.items()}
        print(json.dumps({"models": facts, "networks": networks}))
        return
    for name, file in files.items():
        _print_card(name, file)
    print_table(["network (train --model)", ""], networks.items(), left=2)


def _facts(file: "ModelFile") -> dict[str, Any]:
    facts = asdict(file.info)
    del facts["trained_on"], facts["tuned_on"]
    return {**facts, "bytes": len(file.content)}


def _print_card(name: str, file: "ModelFile") -> None:
    info, card = file.info, file.info.card
    size = f"{info.size} px, {len(file.content) / 1e6:.1f} MB"
    print(printable(f"{name}: {info.network}, {info.precision}, {size}, {info.input_kind} input"))
    classes = zip(info.classes, info.thresholds, strict=True)
    lines = {
        "classes": ", ".join(f"{label} (from {threshold:.2f})" for label, threshold in classes),
        "scores": ", ".join(f"{key} {value:.3f}" for key, value in card.scores.items()),
        "data": card.data,
        "terms": card.terms,
        "training": card.training,
    }
    for title, text in lines.items():
        if text:
            indent = f"  {title:<10}"
            print(
                textwrap.fill(
                    printable(text), 100, initial_indent=indent, subsequent_indent=" " * 12
                )
            )
    print()
