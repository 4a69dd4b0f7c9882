"""``keelsight detect`` and ``keelsight demo``."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from keelsight.cli import contacts as chart
from keelsight.cli.options import ConfOption, ModelOption, SizeOption
from keelsight.cli.progress import Progress
from keelsight.cli.sonar import FovOption, RangeMinOption, RangeOption, UpsideDownOption
from keelsight.core.errors import UsageError
from keelsight.core.extras import import_part

_CLOSED_PIPE = 141  # what a shell reports for any program whose reader has left
_NO_CHART = chart.ChartFlags(
    None, chart.MIN_FRAMES, chart.JOIN_M, None, None, None, 0.0, (0.0, 0.0), None, 0.0
)


def detect(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="Pictures, videos, sonar recordings, folders, globs, camera numbers or URLs.",
        ),
    ],
    model: ModelOption = "ships",
    conf: ConfOption = None,
    size: SizeOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per frame.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save drawn pictures and videos here.")
    ] = None,
    tiles: Annotated[
        bool | None,
        typer.Option(
            "--tiles/--no-tiles",
            help="Also search large pictures at full resolution. Default: the model's own.",
        ),
    ] = None,
    track: Annotated[
        bool,
        typer.Option("--track", help="Give each object an id; --out then saves MOTChallenge text."),
    ] = False,
    scene: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Track, measure and raise events as this YAML file says."
        ),
    ] = None,
    contacts: chart.ContactsOption = None,
    min_frames: chart.MinFramesOption = chart.MIN_FRAMES,
    join: chart.JoinOption = chart.JOIN_M,
    nmea: chart.NmeaOption = None,
    nmea_class: chart.NmeaClassOption = None,
    navigation: chart.NavigationOption = None,
    mount: chart.MountOption = 0.0,
    offset: chart.OffsetOption = (0.0, 0.0),
    start: chart.StartOption = None,
    clock_offset: chart.ClockOffsetOption = 0.0,
    range_max: RangeOption = None,
    range_min: RangeMinOption = 0.0,
    fov: FovOption = None,
    upside_down: UpsideDownOption = False,
    engine: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="openvino, onnxruntime or cuda. Default: the fastest on the CPU."
        ),
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Run on the Ray cluster at HOST:PORT; --out gets Parquet, or --json lines.",
        ),
    ] = None,
) -> None:
    """Find objects in pictures, videos, sonar recordings and live cameras."""
    from keelsight.cli.watch_log import WatchLog, start_watches
    from keelsight.jobs.detect import JsonLines, Output, Step, run_detection
    from keelsight.jobs.drawings import Drawings
    from keelsight.media.sonar import SonarSetup
    from keelsight.media.sources import expand_sources
    from keelsight.runtime.detector import load

    charting = chart.ChartFlags(
        contacts, min_frames, join, nmea, nmea_class, navigation, mount, offset, start, clock_offset
    )
    sonar = SonarSetup(range_max, range_min, fov, upside_down)
    if cluster is not None:
        if charting != _NO_CHART:
            raise UsageError("--contacts, --nmea and their options do not work with --cluster")
        run = import_part("cli.cluster", "cluster").detect_on_cluster
        settings = {"size": size, "conf": conf, "tiled": tiles, "sonar": sonar, "track": track}
        raise typer.Exit(run(cluster, sources, out, model, engine, scene, as_json, **settings))
    detector = load(model, size=size, conf=conf, tiled=tiles, engine=engine)
    detector = detector.with_settings(sonar=sonar)
    inputs = expand_sources(sources, leave_out=out)
    steps: list[Step] = []
    progress = Progress(shown=sys.stderr.isatty() and not (as_json and sys.stdout.isatty()))
    charting.check()
    plots: list[Output] = []
    if track or scene or charting.wanted:
        steps.append(watches := start_watches(detector, scene, inputs))
        detector = watches.detector
        plots = charting.outputs(detector.info, watches.scene, inputs)
    lines, watch_log = JsonLines(sys.stdout), WatchLog(progress)
    outputs: list[Output] = [progress, lines if as_json else watch_log, *plots]
    if out is not None:
        outputs.append(drawings := Drawings(out, inputs))
        if track or scene:
            from keelsight.jobs.track_files import TrackFiles

            outputs.append(TrackFiles(drawings))
    on_offline = lines.write if as_json else watch_log.note
    try:
        run_detection(detector, inputs, outputs, steps, progress.report, on_offline)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(_CLOSED_PIPE) from None
    raise typer.Exit(int(bool(progress.errors)))


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Save the scene and the result here.")
    ] = Path("keelsight-demo"),
) -> None:
    """Run the bundled ships model on a generated scene."""
    from keelsight.cli.summary import Summary
    from keelsight.jobs.demo import run_demo

    drawn = run_demo(out, Summary())
    print(f"\nThe scene is generated; the boxes are the ships model's own. See {drawn}")
    print("Next, try your own pictures or video: keelsight detect SOURCE --out results")
