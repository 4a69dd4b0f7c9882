"""``train`` and ``export``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import keelsight
from keelsight.cli.options import ClassOption, parse_classes
from keelsight.nets.table import NETWORKS

Size = Annotated[int | None, Option(metavar="N", help="The input's longer side, in pixels.")]
Net = Annotated[str | None, Option(metavar="NET", help=f"{', '.join(NETWORKS)}.")]
Seed = Annotated[int | None, Option(metavar="N", help="0 unless given.")]
RecipeFile = Annotated[
    Path | None, Option(metavar="FILE", help="A YAML file of settings; flags override it.")
]
Tiled = Annotated[
    bool | None,
    Option(
        "--tiles/--no-tiles",
        help="Search large pictures in tiles. Unless given, only if small objects need it.",
    ),
]


def train(
    data: Annotated[Path, Argument(help="A folder, a data.yaml or a COCO file.")],
    out: Annotated[Path, Option(metavar="RUN", help="The folder for this run.")],
    model: Net = None,
    size: Size = None,
    epochs: Annotated[float | None, Option(metavar="N", help="Passes over the data.")] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="Train for this long.")] = None,
    seed: Seed = None,
    start: Annotated[
        str | None,
        Option(metavar="WEIGHTS", help="Start from a run folder, ships, imagenet or nothing."),
    ] = None,
    classes: ClassOption = None,
    recipe: RecipeFile = None,
    tiled: Tiled = None,
) -> None:
    """Train a detector on labelled pictures. The same command resumes a run."""
    print(
        keelsight.train(
            data,
            out,
            model=model,
            size=size,
            epochs=epochs,
            minutes=minutes,
            seed=seed,
            start=start,
            classes=parse_classes(classes),
            recipe=recipe,
            tiled=tiled,
        )
    )


def export(
    run: Annotated[Path, Argument(help="A finished run's folder.")],
    data: Annotated[Path | None, Option(help="The run's data set, if it has moved.")] = None,
    size: Size = None,
    recall: Annotated[
        float | None, Option(metavar="R", help="Store thresholds that reach this recall.")
    ] = None,
    int8: Annotated[
        bool | None,
        Option(help="Deploy INT8 where it costs little accuracy.", show_default="the run's"),
    ] = None,
    suppression: Annotated[
        Literal["hard", "soft", "adaptive"] | None,
        Option(help="Fit this kind of suppression to the validation pictures, and store it."),
    ] = None,
) -> None:
    """Write a run's model files and report again, with other settings."""
    print(
        keelsight.export(
            run, data=data, size=size, recall=recall, int8=int8, suppression=suppression
        )
    )
