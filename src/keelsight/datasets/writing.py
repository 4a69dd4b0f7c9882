"""Writing a data set to a new folder, in any format that training tools read."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from keelsight.core.errors import InputError, UsageError
from keelsight.datasets.dataset import Dataset, Sample
from keelsight.datasets.formats import coco, voc, yolo
from keelsight.datasets.notes import Level, Note
from keelsight.datasets.reading import log_notes
from keelsight.datasets.tree import fold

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
    except BaseException:
        for part in out.iterdir():
            shutil.rmtree(part) if part.is_dir() else part.unlink()
        raise
    cause = "pictures that shared a name, given their folder's name too"
    log_notes([Note(Level.REPAIR, s.path, cause) for s, n in names.items() if n != s.path.name])


def _names(samples: Iterable[Sample]) -> dict[Sample, str]:
    """File names with distinct stems. They come from the pictures, and never from a label file."""
    names: dict[Sample, str] = {}
    firsts: dict[str, Sample] = {}
    later = [each for each in samples if firsts.setdefault(fold(each.path.stem), each) is not each]
    taken = set(firsts)
    for sample in later:
        stem = wanted = f"{sample.path.parent.name}_{sample.path.stem}".lstrip(".")
        count = 1
        while fold(stem) in taken:
            count += 1
            stem = f"{wanted}_{count}"
        taken.add(fold(stem))
        names[sample] = stem + sample.path.suffix
    return {sample: sample.path.name for sample in firsts.values()} | names
