"""``keelsight detect --cluster``."""

import importlib.util
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from keelsight.cli.progress import Progress
from keelsight.core.errors import InputError, UsageError
from keelsight.core.text import counted, printable
from keelsight.jobs.archive import Job, run_archive
from keelsight.jobs.cluster import Cluster
from keelsight.jobs.parts import Part
from keelsight.media.addresses import hide_login, is_live
from keelsight.media.sources import expand_sources, find_files
from keelsight.runtime.engines import installed_engines
from keelsight.runtime.model_file import read_model
from keelsight.scene.scene_file import scene_bytes

if importlib.util.find_spec("ray") is None:  # it is imported only when there is work for it
    raise ModuleNotFoundError(name="ray")


def detect_on_cluster(
    address: str,
    sources: Sequence[str],
    out: Path | None,
    model: str,
    engine: str | None,
    scene: Path | None,
    as_json: bool,
    **settings: Any,
) -> int:
    """Return the exit status. ``settings`` are the other fields of ``Job``."""
    cluster = Cluster(address)
    if out is None:
        raise UsageError("--cluster writes its results to a folder; give --out")
    for camera in filter(is_live, sources):
        raise UsageError(f"{hide_login(camera)}: --cluster is for files, not cameras or URLs")
    job = Job(
        read_model(model),
        engine or installed_engines()[0],
        scene=(str(scene), scene_bytes(scene)) if scene else None,
        suffix=".jsonl" if as_json else ".parquet",
        **settings,
    )
    progress = Progress(shown=False)  # the workers count the frames

    def with_progress(job: Job, parts: Sequence[Part], *places: Any) -> Iterator[list[str]]:
        console, hidden = Console(stderr=True), not sys.stderr.isatty()
        done = cluster(job, parts, *places)
        yield from track(done, "parts", len(parts), console=console, transient=True, disable=hidden)

    files: list[Path] = []
    for source in expand_sources(sources, leave_out=out):
        try:
            files += [source] if isinstance(source, Path) else find_files(str(source))
        except InputError as error:
            progress.report(error)
    if files:
        parts, skipped = run_archive(job, files, out, with_progress, progress.report)
        print(
            f"{counted(len(set(files)), 'file')} in {counted(parts, 'part')}, {skipped:,} finished "
            f"before, {counted(progress.errors, 'error')}; results are in {printable(str(out))}"
        )
    return int(bool(progress.errors))
