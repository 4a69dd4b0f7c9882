"""Opening a data set: recognise its format, read it, repair it and name its classes."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

from keelsight.core.boxes import areas
from keelsight.core.errors import InputError, UsageError
from keelsight.core.text import printable
from keelsight.datasets.dataset import SPLITS, Dataset, Sample
from keelsight.datasets.formats import coco, cvat, labelme, voc, yolo, yolo_layout
from keelsight.datasets.labels import Entry, Labels, class_name
from keelsight.datasets.notes import Level, Note, summary
from keelsight.datasets.repairs import repair
from keelsight.datasets.tree import Tree

log = logging.getLogger("keelsight")

Renames = Mapping[str, str | None]
_BY_SUFFIX = {".yaml": yolo, ".yml": yolo, ".json": coco, ".xml": cvat}
_PER_PICTURE = {".txt": yolo, ".xml": voc, ".json": labelme}
_MOST_SHOWN = 20


def open_dataset(
    data: str | os.PathLike[str], *, classes: Renames | None = None, need_pictures: bool = True
) -> Dataset:
    """Read a folder, a ``data.yaml``, a COCO file or a CVAT file.

    ``classes`` renames: two names merge by taking the same new one, and None drops a class.
    Repairs and pictures that cannot be used are logged. Ambiguous labels raise ``InputError``.
    """
    dataset = read_dataset(data, classes=classes, need_pictures=need_pictures)
    ambiguous = [note for note in dataset.notes if note.level is Level.AMBIGUOUS]
    if ambiguous:
        for note in ambiguous[1:_MOST_SHOWN]:
            log.warning("problem: %s", note)
        rest = f" (one of {len(ambiguous):,} problems; `keelsight check` lists them all)"
        raise InputError(f"{ambiguous[0]}{rest if len(ambiguous) > 1 else ''}")
    log_notes(dataset.notes)
    return dataset


def log_notes(notes: Sequence[Note]) -> None:
    problems = [note for note in notes if note.is_problem]
    for note in problems[:_MOST_SHOWN]:
        log.warning("left out: %s", note)
    if len(problems) > _MOST_SHOWN:
        log.warning("left out: %d more; `keelsight check` lists them", len(problems) - _MOST_SHOWN)
    for line in summary(notes, Level.REPAIR):
        log.warning("repaired: %s", line)
    for line in summary(notes, Level.COUNT):
        log.warning("note: %s", line)


def read_dataset(
    data: str | os.PathLike[str], *, classes: Renames | None = None, need_pictures: bool = True
) -> Dataset:
    """As ``open_dataset``, but all that it finds, ambiguous labels too, only goes in ``notes``."""
    path = Path(os.path.normpath(Path(data).expanduser().absolute()))
    if not path.exists():
        raise InputError(f"{data}: no such file or folder")
    tree, reader, files = _recognise(path) if path.is_dir() else _beside(path, need_pictures)
    labels = Labels(tree, need_pictures)
    reader.read(files, labels)
    labels.accounted.update(entry.picture for entry in labels.entries)
    refused = any(note.level is Level.AMBIGUOUS for note in labels.notes)
    if path.is_dir() and not refused:
        _count_unread(reader, labels)
    repair(labels)

    used = {shape.name for entry in labels.entries for shape in entry.shapes}
    if not used and not any(note.level is Level.AMBIGUOUS for note in labels.notes):
        reasons = [str(note) for note in labels.notes if note.is_problem]
        reasons += summary(labels.notes, Level.COUNT) + summary(labels.notes, Level.REPAIR)
        cause = "; ".join(["no box could be read", *reasons[:1]])
        labels.notes.append(Note(Level.AMBIGUOUS, path, cause))
    found = list(dict.fromkeys([*labels.classes, *sorted(used)]))
    renamed = _renamed(found, classes or {}, used)
    names = tuple(dict.fromkeys(renamed.values()))
    ids = {old: names.index(new) for old, new in renamed.items()}
    splits: dict[str, list[Sample]] = {split: [] for split in SPLITS}
    for entry in labels.entries:
        splits[entry.split or "train"].append(_sample(entry, ids, labels))
    return Dataset(
        tree.root,
        names,
        {split: tuple(samples) for split, samples in splits.items() if samples},
        {renamed[old]: id for old, id in reversed(labels.category_ids.items()) if old in renamed},
        reader.__name__.rpartition(".")[2],
        tuple(labels.notes),
    )


def _recognise(folder: Path) -> tuple[Tree, ModuleType, list[Path]]:
    tree = Tree(folder)
    tree.add(folder)
    configs = yolo_layout.find_configs(tree)
    # A data.yaml decides, unless it was left beside labels of another format.
    if configs and yolo.claims(tree):
        return tree, yolo, configs
    for reader in (coco, cvat, voc, labelme, yolo):
        if files := reader.claims(tree):
            return tree, reader, files
    if configs:
        return tree, yolo, configs
    found = f"{len(tree.pictures):,} pictures but no" if tree.pictures else "no pictures with"
    raise InputError(f"{folder}: {found} labels in YOLO, VOC, COCO, labelme or CVAT format")


def _beside(file: Path, need_pictures: bool) -> tuple[Tree, ModuleType, list[Path]]:
    """A file given by itself, and the pictures in its folder or else in the one above."""
    reader = _BY_SUFFIX.get(file.suffix.lower())
    if reader is None:
        raise InputError(f"{file}: not a data set; give a folder, a data.yaml or a COCO file")
    tree = Tree(file.parent)
    if reader is not yolo and need_pictures:
        tree.add(file.parent)
        if not tree.pictures and file.parent.name.lower().startswith(("ann", "label", "json")):
            tree = Tree(file.parent.parent)
            tree.add(tree.root)
    return tree, reader, [file]


def _count_unread(reader: ModuleType, labels: Labels) -> None:
    tree = labels.tree
    for picture in tree.pictures:
        if picture not in labels.accounted:
            labels.counted(picture, "pictures not yet labelled, left out")
    for suffix, owner in _PER_PICTURE.items():
        for file in tree.files(suffix) if owner is not reader else ():
            if tree.has_picture_for(file) and file.stem not in (*SPLITS, "classes"):
                labels.counted(file, "label files in a second format, not read")


def _renamed(names: list[str], renames: Renames, used: set[str]) -> dict[str, str]:
    """The new name of each class that stays."""
    wanted = {class_name(old): new and class_name(new) for old, new in renames.items()}
    for old in wanted:
        if old not in names and used:
            raise UsageError(printable(f"no class is named {old}; there are: {', '.join(names)}"))
    renamed = {old: new for old in names if (new := wanted.get(old, old))}
    if used and not used & renamed.keys():
        raise UsageError("every class that has boxes was dropped")
    return renamed


def _sample(entry: Entry, ids: dict[str, int], labels: Labels) -> Sample:
    shapes = []
    for shape in entry.shapes:
        if shape.name in ids:
            shapes.append(shape)
        else:
            file = entry.label_file or entry.picture
            labels.counted(file, f"boxes of the dropped class {shape.name}", shape.place)
    entry.shapes = []  # a large set's shapes and arrays need not both be held
    boxes = np.array([shape.box for shape in shapes], np.float64).reshape(-1, 4)
    stated = None
    if entry.image_id is not None:
        pairs = zip(shapes, areas(boxes).tolist(), strict=True)
        stated = np.array(
            [own if shape.area is None else shape.area for shape, own in pairs], float
        )
    return Sample(
        entry.picture,
        *(entry.size or (0, 0)),
        boxes,
        np.array([ids[shape.name] for shape in shapes], np.int64),
        np.array([shape.ignored for shape in shapes], bool),
        np.array([shape.crowd for shape in shapes], bool),
        entry.image_id,
        stated,
        entry.label_file,
        entry.embedded,
    )
