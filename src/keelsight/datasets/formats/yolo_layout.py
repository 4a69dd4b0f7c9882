"""Where a YOLO set keeps its class names and its splits: Darknet, Ultralytics and Roboflow."""

import os
import re
from pathlib import Path

from keelsight.datasets.dataset import SPLITS
from keelsight.datasets.labels import Labels, class_name
from keelsight.datasets.notes import LabelError, Level, Note
from keelsight.datasets.parsing import head, read_lines
from keelsight.datasets.tree import Tree, split_named, written_path

_NAME_FILES = ("classes.txt", "labels.txt", "names.txt", "predefined_classes.txt")
_NO_VALUE = ("", "null", "~", "None")


def find_configs(tree: Tree) -> list[Path]:
    """The ``data.yaml`` files nearest to the top, under whatever name."""
    key = re.compile(rb"""(^|[{,\r\xbf\xfe])\s*["']?(names|nc)["']?\s*:""", re.MULTILINE)
    found = [
        file
        for file in tree.files(".yaml", ".yml")
        if file.stem == "data" or key.search(head(file))
    ]
    top = min((len(file.parts) for file in found), default=0)
    found = [file for file in found if len(file.parts) == top]
    return [file for file in found if file.stem in ("data", "dataset")] or found


def config_names(config: dict, file: Path, labels: Labels) -> dict[int, str]:
    names = config.get("names")
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not names:
        return {}
    if not isinstance(names, dict) or not all(key.isdecimal() for key in names):
        raise LabelError("names must be a list, or map each class number to a name")
    if config.get("nc", str(len(names))) != str(len(names)):
        labels.repaired(file, "class counts (nc) that disagree with the names, not used")
    return {int(key): class_name(names[key]) for key in sorted(names, key=int)}


def name_files(labels: Labels) -> dict[Path, dict[int, str]]:
    """Class names by folder: LabelImg writes a list into each one, and their orders can differ."""
    files = labels.tree.files(".names", ".labels")
    files += [
        file
        for name in _NAME_FILES
        for file in labels.tree.files(".txt")
        if file.name.lower() == name
    ]
    found: dict[Path, dict[int, str]] = {}
    for file in files:
        with labels.reading(file):
            names = {index: class_name(line) for index, (_, line) in enumerate(read_lines(file))}
            found.setdefault(file.parent, names)
    return {folder: names for folder, names in found.items() if names}


def config_splits(config: dict, file: Path, labels: Labels) -> dict[str, list[Path]]:
    """The pictures of each split that a ``data.yaml`` names."""
    splits: dict[str, list[Path]] = {}
    base = config.get("path")
    for key, value in config.items():
        split = split_named(key) if key.isalpha() else None
        for written in value if isinstance(value, list) else [value]:
            if split is None or written in _NO_VALUE:
                continue
            if not isinstance(written, str):
                raise LabelError(f"{key} must name a folder or a list of pictures")
            source = _locate(written, base if isinstance(base, str) else "", file.parent)
            if source is not None:
                splits.setdefault(split, []).extend(_pictures(source, split, labels))
            elif split == "train":
                raise LabelError(f"its train pictures, {written}, are not there")
            else:
                # Roboflow names all three splits, even those that it did not export.
                labels.repaired(file, "splits that are named but not there, left out", written)
    return {split: splits[split] for split in SPLITS if split in splits}


def listed_splits(labels: Labels) -> dict[str, list[Path]]:
    """The pictures of each split in Darknet's ``train.txt``, ``valid.txt`` and ``test.txt``."""
    splits: dict[str, list[Path]] = {}
    for file in labels.tree.files(".txt"):
        split = split_named(file.stem) if file.stem.isalpha() else None
        if split and not labels.tree.has_picture_for(file):
            splits.setdefault(split, []).extend(_pictures(file, split, labels))
    return {split: splits[split] for split in SPLITS if splits.get(split)}


def _locate(written: str, base: str, home: Path) -> Path | None:
    """Paths are often another machine's, or Roboflow's ``../train``: the set's own files win."""
    path = written_path(written)
    literal = _plain(home / written_path(base) / path)
    beside = _plain(home.joinpath(*(part for part in path.parts if part != "..")))
    tails = [home.joinpath(*path.parts[start:]) for start in range(1, len(path.parts))]
    tails = [tail for tail in tails if ".." not in tail.parts]
    if len(tails) > 1 and not split_named(tails[-1].name) and split_named(*path.parts[-2:]):
        tails.pop()  # a bare "images" is not what "valid/images" meant
    inside = [literal] if literal.is_relative_to(home) else []
    nearby = [_plain(home / path), home / written_path(base).name / path]
    candidates = (*inside, beside, literal, *nearby, *tails)
    return next((each for each in candidates if os.path.exists(each)), None)  # noqa: PTH110


def _plain(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _pictures(source: Path, split: str, labels: Labels) -> list[Path]:
    tree = labels.tree
    if source.is_dir():
        _take_in(source, tree)
        depth = len(source.parts)
        return [picture for picture in tree.pictures if picture.parts[:depth] == source.parts]
    found = []
    folders: dict[str, Path | None] = {}
    with labels.reading(source):
        for place, line in read_lines(source):
            path = written_path(line)
            parent = str(path.parent)
            if parent not in folders:
                folder = folders[parent] = _locate(parent, "", source.parent)
                if folder:
                    _take_in(folder, tree)
            folder = folders[parent]
            picture = tree.find(path.name, folder) if folder else tree.find(line, source.parent)
            if picture:
                found.append(picture)
            else:
                cause = f"its picture {line} is missing"
                labels.notes.append(Note(Level.UNUSABLE, source, cause, place))
    return found


def _take_in(folder: Path, tree: Tree) -> None:
    """Add a folder of pictures, and the one where Ultralytics would look for their labels."""
    tree.add(folder)
    before, images, after = f"{folder.as_posix()}/".rpartition("/images/")
    if images:
        tree.add(Path(f"{before}/labels/{after}"))
