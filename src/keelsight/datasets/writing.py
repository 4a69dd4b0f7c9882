"""Writing a data set to a new folder, in any format that training tools read."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from keelsight.core.errors import InputError, UsageError
from keelsight.datasets.dataset import Dataset, Sample
from keelsight.datasets.formats import coco, voc, yolo
from keelsight.datasets.notes import Level, Note
from keelsight.datasets.reading import log_notes
from keelsight.datasets.tree import fold
from keelsight.sonar.geometry_files import copy_geometry

WRITERS = {"coco": coco.write, "yolo": yolo.write, "voc": voc.write}


def check_outside(dataset: Dataset, out: Path) -> None:
    real = out.resolve()
    folders = {dataset.root} | {sample.path.parent for sample in dataset.samples}
    if any(real.is_relative_to(folder.resolve()) for folder in folders):
        raise UsageError(f"{out}: inside the data set, which is never written to; pick another")


def check_destination(dataset: Dataset, out: Path) -> None:
    check_outside(dataset, out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out}: already holds files; give a new or empty folder")


def write_dataset(dataset: Dataset, out: Path, format: str) -> None:
    """Copy the pictures, byte for byte, and write their labels. A failure leaves ``out`` empty."""
    check_destination(dataset, out)
    if not dataset.samples:
        raise InputError(f"{dataset.root}: none of its pictures could be decoded")
    # VOC keeps every split's pictures in one folder.
    folders = [dataset.samples] if format == "voc" else dataset.splits.values()
    names = {sample: name for samples in folders for sample, name in _names(samples).items()}
    out.mkdir(parents=True, exist_ok=True)
    try:
        places = WRITERS[format](dataset, names, out)
        for folder in {place.parent for place in places.values()}:
            folder.mkdir(parents=True, exist_ok=True)
        for sample, place in places.items():
            place.write_bytes(sample.read_bytes())
            copy_geometry(sample.path, (sample.width, sample.height), place)
    except BaseException:
        for part in out.iterdir():
            shutil.rmtree(part) if part.is_dir() else part.unlink()
        raise
    cause = "pictures renamed, as their names were taken or cannot stand in a label file"
    log_notes([Note(Level.REPAIR, s.path, cause) for s, n in names.items() if n != s.path.name])


def _names(samples: Iterable[Sample]) -> dict[Sample, str]:
    """File names with distinct stems. They come from the pictures, and never from a label file."""
    stems = {sample: _plain(sample.path.stem) for sample in samples}
    firsts = {fold(stem): sample for sample, stem in reversed(stems.items())}
    for sample, stem in stems.items():
        wanted, count = f"{_plain(sample.path.parent.name)}_{stem}", 0
        while firsts.setdefault(fold(stems[sample]), sample) is not sample:
            count += 1
            stems[sample] = wanted if count == 1 else f"{wanted}_{count}"
    return {sample: stem + sample.path.suffix for sample, stem in stems.items()}


def _plain(name: str) -> str:
    """A name that a line of a list or an XML file can hold."""
    kept = re.sub(r"[\x00-\x1f\x85\u2028\u2029\ud800-\udfff\\]", "_", name)
    return kept.strip().lstrip(".") or "_"
