"""A VOC set that is being labelled: where its new pictures go, and its model-labelled drafts."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from keelsight.core.errors import InputError, UsageError
from keelsight.core.files import check_folder, replacing
from keelsight.datasets.formats import coco, cvat, labelme, voc, yolo
from keelsight.datasets.notes import LabelError
from keelsight.datasets.parsing import read_xml
from keelsight.datasets.tree import Tree, fold
from keelsight.media.frame import Frame

_NUMBER_ONLY = re.compile(r"(?:frame)?[ _-]?([0-9]+)", re.IGNORECASE)


class DraftFolder:
    """Gives out names that no picture or label file in the folder has."""

    def __init__(self, root: Path) -> None:
        check_folder(root)
        tree = _tree(root)
        claimant = next((f for f in (coco, cvat, voc, labelme, yolo) if f.claims(tree)), voc)
        if claimant is not voc:
            raise UsageError(
                f"{root}: holds {claimant.__name__.rpartition('.')[2]} labels, and drafts are VOC; "
                f"use a copy from `keelsight convert {root} NEW --to voc`"
            )
        self.pictures = tree.pictures
        self._taken = {fold(file.stem) for file in (*tree.pictures, *tree.files(".xml"))}
        devkit = root / "JPEGImages", root / "Annotations"
        self.folders = devkit if all(each.is_dir() for each in devkit) else (root, root)

    def claim(self, frame: Frame, suffix: str) -> tuple[Path, Path]:
        """Where the frame's picture and its draft belong."""
        stem = frame_stem(frame)
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in names if fold(name) not in self._taken)
        self._taken.add(fold(name))
        return self.folders[0] / f"{name}{suffix}", self.folders[1] / f"{name}.xml"


def frame_stem(frame: Frame) -> str:
    """``RECORDING_frame000123``, which splitting keeps together, or else a picture's own name."""
    source = Path(frame.source).absolute()
    if not frame.is_still:
        stem = f"{source.stem}_frame{frame.index:06d}"
    elif number := _NUMBER_ONLY.fullmatch(source.stem):
        stem = f"{source.parent.name}_frame{int(number[1]):06d}"
    else:
        stem = source.stem
    kept = "".join(char if char.isprintable() and char != "\\" else "_" for char in stem)
    return kept.strip().lstrip(".") or "_"


def accept_drafts(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Mark drafts as checked. Gives those, and the ones in folders that no model has looked at.

    Such a draft is accepted only by name, since that declares its picture empty.
    """
    from lxml import etree

    found = {file: each for path in paths for file, each in _drafts_at(path)}
    accepted, blank = [], []
    for file, (root, by_name) in found.items():
        if root.findtext("draft") == voc.NOT_LABELLED and not by_name:
            blank.append(file)
            continue
        root.set("verified", "yes")
        with replacing(file) as partial:
            partial.write_bytes(etree.tostring(root, encoding="utf-8") + b"\n")
        accepted.append(file)
    return accepted, blank


def _drafts_at(path: Path) -> Iterator[tuple[Path, tuple[Any, bool]]]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    home = path if path.is_dir() else path.parent
    if path.is_dir():
        files = _tree(home).files(".xml")
    else:
        # CVAT's export lies in Annotations, above or below the pictures.
        folders = (home, home / "Annotations", home.absolute().parent / "Annotations")
        near = {(folder / f"{path.stem}.xml").resolve() for folder in folders}
        files = [file for file in near if file.is_file()]
        if not files:
            raise InputError(f"{path}: has no VOC label file")
    roots = {}
    for file in files:
        try:
            roots[file] = read_xml(file)
        except LabelError as error:
            raise InputError(f"{file}: {error}") from None
    # A draft that a person's file has overtaken must not come back to compete with it.
    done = {fold(file.stem) for file, root in roots.items() if not voc.is_draft(root)}
    for file, root in roots.items():
        if fold(file.stem) not in done:
            yield file.resolve(), (root, not path.is_dir())


def _tree(root: Path) -> Tree:
    tree = Tree(root)
    tree.add(root)
    return tree
