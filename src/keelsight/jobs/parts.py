"""An archive cut into parts, and the folder that holds a file of results for each part.

A part is named by a digest of all that its results depend on, and its file appears whole or not at
all. So the names alone say what is finished, and doing a part twice does no harm.
"""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from keelsight.core.errors import InputError
from keelsight.core.files import locked
from keelsight.media.images import ImageFrame
from keelsight.media.sources import VIDEO_SUFFIXES
from keelsight.sonar.geometry_files import read_geometry
from keelsight.sonar.recordings import is_recording

PICTURES_PER_PART = 128  # on average
_PART_FILE = re.compile(r"part-[0-9a-f]{32}\.(parquet|jsonl)")


@dataclass(frozen=True)
class Part:
    name: str
    files: list[str]


def cut(files: Sequence[Path], tracked: bool) -> list[list[Path]]:
    """A video or a recording stands alone, and tracking keeps a folder's pictures together.

    Other pictures are cut where their names say, so that adding one changes only its own part.
    """
    groups: list[list[Path]] = []
    joinable = False
    for file in files:
        if tracked:
            joinable = joinable and file.parent == groups[-1][0].parent
        else:
            joinable = joinable and int(digest(str(file)), 16) % PICTURES_PER_PART > 0
        picture = _is_picture(file)
        if not (joinable and picture):
            groups.append([])
        groups[-1].append(file)
        joinable = picture
    return groups


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def file_state(file: Path, sonar: bool) -> object:
    """What changes whenever the input does. A sonar's picture has its geometry in another file."""
    try:
        stat = file.stat()
        geometry = sonar and _is_picture(file) and read_geometry(file, ImageFrame(file).size)
    except (OSError, InputError) as error:
        return str(file), str(error)
    # A copy can keep the size and the time of writing, but not the time of change.
    return str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, geometry


def _is_picture(file: Path) -> bool:
    return file.suffix.lower() not in VIDEO_SUFFIXES and not is_recording(file)


class PartFolder:
    """Readers of a Parquet folder pass over names that start with a dot or an underscore."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.earlier = self.path / "_earlier"

    def results(self, part: Part) -> Path:
        return self.path / part.name

    def faults(self, part: Part) -> Path:
        """There only while some input of the part is bad."""
        return self.path / f".{part.name}.faults"

    def is_finished(self, part: Part) -> bool:
        return self.results(part).exists() and not self.faults(part).exists()

    @contextmanager
    def held(self) -> Iterator[Path]:
        """Keep other runs out, and give a folder for drafts that no earlier run's worker knows."""
        with locked(self.path, "another run is using this folder"), ExitStack() as stack:
            for abandoned in self.path.glob(".keelsight-drafts-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            drafts = tempfile.mkdtemp(prefix=".keelsight-drafts-", dir=self.path)
            stack.callback(shutil.rmtree, drafts, ignore_errors=True)
            shutil.copymode(self.path, drafts)  # the workers may run as another user
            yield Path(drafts)

    def recall(self, parts: Sequence[Part]) -> None:
        """Bring back those of the parts that were once set aside."""
        for part in parts:
            if (self.earlier / part.name).exists():
                (self.earlier / part.name).replace(self.results(part))

    def set_aside_others(self, parts: Sequence[Part]) -> int:
        """Move away every other run's results, which would be read as this one's."""
        present = {path.name for path in self.path.iterdir() if _PART_FILE.fullmatch(path.name)}
        others = present - {part.name for part in parts}
        for name in others:
            self.earlier.mkdir(exist_ok=True)
            (self.path / name).replace(self.earlier / name)
        return len(others)
