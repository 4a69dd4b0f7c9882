"""``keelsight label`` and ``keelsight accept``."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from keelsight.cli.options import ConfOption, SizeOption
from keelsight.cli.progress import Progress
from keelsight.cli.sonar import UpsideDownOption
from keelsight.core.errors import UsageError
from keelsight.core.text import counted, printable

log = logging.getLogger("keelsight")


def label(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Videos, sonar recordings, folders or globs."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DATA", help="A new folder, or a VOC set to add to.")
    ],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many frames to pick.")] = 100,
    model: Annotated[
        str | None,
        typer.Option(metavar="M", help="Draft boxes with this model, and favour what it doubts."),
    ] = None,
    conf: ConfOption = None,
    size: SizeOption = None,
    upside_down: UpsideDownOption = False,
) -> None:
    """Pick the frames most worth labelling, and write draft boxes as VOC."""
    from keelsight.jobs import label as job

    detector = None
    if model is not None:
        from keelsight.runtime.detector import load

        detector = load(model, size=size, conf=conf)
    elif conf is not None or size is not None:
        raise UsageError("--conf and --size are a model's settings; give --model too")
    progress = Progress(shown=sys.stderr.isatty())
    try:
        done = job.label(
            sources, out, count, detector,
            upside_down=upside_down, on_error=progress.report, on_frame=progress.write,
        )  # fmt: skip
    finally:
        progress.close()
    if done.frames:
        boxes = f", with {done.boxes:,} model-labelled box{'es' * (done.boxes != 1)}" * bool(model)
        where = printable(str(out))
        print(f"Picked {len(done.pictures):,} of {counted(done.frames, 'frame')}{boxes}: {where}")
        if len(done.pictures) < min(count, done.frames):
            log.info("The rest repeat these, or pictures that were there before.")
    if done.pictures:
        log.info(
            "Drafts stay out of training until they are saved in LabelImg or CVAT or accepted."
        )
    raise typer.Exit(int(bool(progress.errors)))


def accept(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Drafts, their pictures, or folders.")
    ],
) -> None:
    """Let drafts that you have checked into training and scoring, as they are."""
    from keelsight.datasets.drafts import accept_drafts

    accepted, blank = accept_drafts(paths)
    print(f"Accepted {counted(len(accepted), 'draft')}")
    if blank:
        log.warning(
            "note: left %s that no model has labelled; name one to accept it as empty (first: %s)",
            counted(len(blank), "draft"),
            printable(str(blank[0])),
        )
