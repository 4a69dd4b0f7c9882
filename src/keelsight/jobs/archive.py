"""Detection over an archive, part by part, wherever the parts are run."""

import hashlib
import json
import logging
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from keelsight.core.errors import InputError
from keelsight.core.files import replacing
from keelsight.core.parallel import ordered_map
from keelsight.core.text import counted, printable
from keelsight.jobs.detect import JsonLines, Output, Result, run_detection
from keelsight.jobs.parquet import ParquetRows
from keelsight.jobs.parts import Part, PartFolder, cut, digest, file_state
from keelsight.jobs.watch import Watches
from keelsight.media.sonar import SonarSetup
from keelsight.media.sources import OnError
from keelsight.runtime.detector import Detector, one_core_detector
from keelsight.runtime.engines import ModelError
from keelsight.runtime.model_file import ModelFile
from keelsight.scene.scene_file import parse_scene

log = logging.getLogger("keelsight")

FORMAT_VERSION = 1  # in every part's digest, so another format is never taken for finished work
_LOOKUPS_AT_ONCE = 16  # on a network's file system, they mostly wait


@dataclass(frozen=True)
class Job:
    """All that decides the results, other than the inputs. ``scene`` is a name and its content."""

    model: ModelFile
    engine: str
    size: int | None = None
    conf: float | None = None
    tiled: bool | None = None
    sonar: SonarSetup = field(default_factory=SonarSetup)
    track: bool = False
    scene: tuple[str, bytes] | None = None
    suffix: str = ".parquet"
    release: str = version("keelsight")

    def digest(self) -> str:
        model, scene = hashlib.sha256(self.model.content).digest(), self.scene and self.scene[1]
        return digest(FORMAT_VERSION, vars(self) | {"model": model, "scene": scene})

    def detector(self) -> Detector:
        return one_core_detector(self.model, self.engine).with_settings(
            size=self.size, conf=self.conf, tiled=self.tiled, sonar=self.sonar
        )

    def watches(self, detector: Detector) -> Watches | None:
        if self.scene is None:
            return Watches(detector) if self.track else None
        name, content = self.scene
        return Watches(detector, parse_scene(content, detector.info.classes, name))

    def check(self) -> None:
        """Raise now what every worker would. Only they need a GPU."""
        self.watches((replace(self, engine="onnxruntime") if self.on_gpu else self).detector())

    @property
    def on_gpu(self) -> bool:
        return self.engine == "cuda"


# Runs ``run_part`` for each part, given the folder and its drafts, and yields what those return.
Runner = Callable[[Job, Sequence[Part], PartFolder, Path], Iterable[list[str]]]


class Tally(NamedTuple):
    parts: int
    skipped: int


def run_archive(
    job: Job, files: Sequence[Path], out: Path, runner: Runner, on_error: OnError
) -> Tally:
    """Leave in ``out`` the results of this job on these files, doing only what it lacks."""
    job.check()
    parts, folder = plan(job, files), PartFolder(out)
    with folder.held() as drafts:
        folder.recall(parts)
        if moved := folder.set_aside_others(parts):
            where = printable(str(folder.earlier))
            log.warning("warning: moved %s of other runs to %s", counted(moved, "part"), where)
        wanted = [part for part in parts if not folder.is_finished(part)]
        for errors in runner(job, wanted, folder, drafts) if wanted else ():
            for error in errors:
                on_error(InputError(error))
    return Tally(len(parts), len(parts) - len(wanted))


def plan(job: Job, files: Sequence[Path]) -> list[Part]:
    settings, sonar = job.digest(), job.model.info.input_kind != "camera"

    def named(group: list[Path]) -> Part:
        name = digest(settings, *(file_state(file, sonar) for file in group))
        return Part(f"part-{name}{job.suffix}", [str(file) for file in group])

    groups = cut(list(dict.fromkeys(files)), tracked=job.track or job.scene is not None)
    return list(ordered_map(named, groups, _LOOKUPS_AT_ONCE))


def run_part(
    job: Job, detector: Detector, part: Part, folder: PartFolder, drafts: Path
) -> list[str]:
    """Write the part's results, and return a line for each bad input. It may die at any moment."""
    results, faults = folder.results(part), folder.faults(part)
    if results.exists() and faults.exists():
        # A fault may have been the disk's or the network's, so only one that recurs is believed.
        errors, suspects = json.loads(faults.read_bytes())
        if _Pass(job, detector, suspects).run() == errors:
            return errors
    draft = drafts / uuid.uuid4().hex  # a worker that was given up for dead may still be writing
    with replacing(draft) as partial, ExitStack() as stack:
        if job.suffix == ".parquet":
            rows: Output = ParquetRows(partial)
        else:
            rows = JsonLines(stack.enter_context(partial.open("w", encoding="utf-8")))
        whole = _Pass(job, detector, part.files, rows)
        errors = whole.run()
    if errors:
        with replacing(note := draft.with_suffix(".faults")) as partial:
            partial.write_text(json.dumps([errors, list(whole.unseen) or part.files]), "utf-8")
        results.unlink(missing_ok=True)  # the note must never stand beside older results
        note.replace(faults)
    draft.replace(results)
    if not errors:
        faults.unlink(missing_ok=True)
    return errors


class _Pass:
    """One pass over some files. A file that does not fit the scene is only a bad input here."""

    def __init__(
        self, job: Job, detector: Detector, files: Sequence[str], rows: Output | None = None
    ) -> None:
        self._watches = job.watches(detector)
        self._detector = self._watches.detector if self._watches else detector
        self._files, self._rows = [Path(file) for file in files], rows
        self._errors: list[str] = []
        self.unseen = dict.fromkeys(files)

    def run(self) -> list[str]:
        try:
            run_detection(self._detector, self._files, [self], on_error=self._note)
        except ModelError:
            raise
        except InputError as error:
            self._note(error)
        return self._errors

    def write(self, result: Result) -> None:
        try:
            if self._watches:
                self._watches(result)
        except InputError as error:
            if not result.frame.is_still:
                raise
            self._note(error)
            return
        self.unseen.pop(result.frame.source, None)
        if self._rows:
            self._rows.write(result)

    def close(self) -> None:
        if self._rows:
            self._rows.close()

    def _note(self, error: InputError) -> None:
        self._errors.append(str(error))
