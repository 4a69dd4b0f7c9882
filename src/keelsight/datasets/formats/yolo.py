"""YOLO: a text file for each picture, with a row ``class x y width height`` in fractions."""

import re
from collections.abc import Mapping
from pathlib import Path

from keelsight.datasets.dataset import Dataset, Sample
from keelsight.datasets.formats import yolo_layout
from keelsight.datasets.labels import NO_PICTURE, Box, Entry, Labels, Shape, centred
from keelsight.datasets.notes import LabelError
from keelsight.datasets.parsing import head, number, read_lines, read_yaml
from keelsight.datasets.tree import Tree

# YOLO cannot mark a box as ignored, so ours stand in a file beside the labels that others pass by.
IGNORED_SUFFIX = ".ignored"
_ROW = re.compile(rb"\W*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4}")
_HEADER = re.compile(r"\W*(class|cls|label|id)\D+", re.IGNORECASE)
_LAST_NUMBERED_CLASS = 9_999


def claims(tree: Tree) -> list[Path]:
    return [file for file in tree.files(".txt") if tree.has_picture_for(file)]


def read(files: list[Path], labels: Labels) -> None:
    """``files`` is the ``data.yaml`` if there is one, and otherwise the label files."""
    file, config = files[0], {}
    with labels.reading(file):
        if file.suffix.lower() != ".txt":
            if len(files) > 1:
                raise LabelError(f"{files[1]} describes a data set too; give one of the two files")
            config = read_yaml(file)
            if not isinstance(config, dict):
                raise LabelError("not a data.yaml: it has no train, val or names")
        names = yolo_layout.config_names(config, file, labels)
        splits = yolo_layout.config_splits(config, file, labels)
        if config and not splits:
            labels.tree.add(file.parent)
        splits = splits or yolo_layout.listed_splits(labels)
        lists = {file.parent: names} if names else yolo_layout.name_files(labels)
        _read_pictures(splits, lists, "kpt_shape" in config, labels)


def _read_pictures(
    splits: dict[str, list[Path]], lists: dict[Path, dict[int, str]], poses: bool, labels: Labels
) -> None:
    tree = labels.tree
    label_files = _pair(labels)
    listed = [(picture, split) for split, pictures in splits.items() for picture in pictures]
    known = {picture for picture, _ in listed}
    entries = [Entry(picture, label_files.get(picture), split) for picture, split in listed]
    for picture in tree.pictures:
        split = tree.split_of(picture)
        if picture in known:
            continue
        if not splits or (split and split not in splits and picture in label_files):
            entries.append(Entry(picture, label_files.get(picture), split))
        else:
            labels.counted(picture, "pictures in none of the splits, left out")
            labels.accounted.add(picture)
    # Many sets keep their test labels back: scoring those pictures as empty would be wrong.
    tests = [entry for entry in entries if entry.split == "test"]
    if not any(entry.label_file for entry in tests):
        entries = [entry for entry in entries if entry.split != "test"]

    labels.classes += [name for names in lists.values() for name in names.values()]
    ignored = set(tree.files(IGNORED_SUFFIX))
    for entry in entries:
        entry.relative = True
        if entry.label_file is None:
            labels.counted(entry.picture, "pictures with no label file, taken as background")
            continue
        with labels.reading(entry.label_file):
            names = _nearest(lists, entry.label_file)
            entry.shapes = _read_rows(entry.label_file, names, poses, labels)
            if ignored and (beside := entry.label_file.with_suffix(IGNORED_SUFFIX)) in ignored:
                entry.shapes += _read_rows(beside, names, poses, labels)
    labels.entries += entries
    numbers = [] if lists else [int(shape.name) for entry in entries for shape in entry.shapes]
    if numbers:
        labels.classes += map(str, range(max(numbers) + 1))
        labels.repaired(tree.root, "sets with no data.yaml or classes.txt, classes named by number")


def _pair(labels: Labels) -> dict[Path, Path]:
    """Each picture's label file."""
    tree = labels.tree
    pairs: dict[Path, Path] = {}
    for file in tree.files(".txt"):
        with labels.reading(file):
            picture = tree.picture_of(file)
            if picture is None:
                if _ROW.match(head(file)):
                    labels.counted(file, NO_PICTURE)
            elif (other := pairs.setdefault(picture, file)) != file:
                nearer = tree.nearer(picture, other, file)
                if nearer is None and other.read_bytes() != file.read_bytes():
                    raise LabelError(f"{other} labels the same picture differently; remove one")
                pairs[picture] = nearer or other
                spare = file if pairs[picture] == other else other
                labels.counted(spare, "second label files for one picture, left out")
    return pairs


def _nearest(lists: dict[Path, dict[int, str]], file: Path) -> dict[int, str]:
    if len(lists) > 1:
        for folder in file.parents:
            if folder in lists:
                return lists[folder]
    first = next(iter(lists.values()), {})
    if any(names != first for names in lists.values()):
        raise LabelError("the set has lists of class names that differ, and none is in this folder")
    return first


def _read_rows(file: Path, names: dict[int, str], poses: bool, labels: Labels) -> list[Shape]:
    shapes: list[Shape] = []
    for place, line in read_lines(file):
        fields = _fields(line, file, place, labels)
        if not fields:
            continue
        if not shapes and _HEADER.fullmatch(line):
            labels.repaired(file, "header rows skipped", place)
            continue
        try:
            shapes.append(_shape(fields, names, poses, labels, file, place))
        except LabelError as error:
            raise LabelError(str(error), place) from None
    return shapes


def _fields(line: str, file: Path, place: str, labels: Labels) -> list[str]:
    line = line.partition("#")[0].replace("\ufeff", "")
    fields = line.split()
    if "," not in line and ";" not in line:
        return fields
    if ";" in line:
        fields = line.replace(";", " ").split()
    if len(fields) < 5 or fields[0].endswith(","):
        fields = line.replace(",", " ").replace(";", " ").split()
        # "0,0,5,0,5,0,25,0,25" would pass for an outline of whole numbers.
        if len(fields) > 5 and "." not in line:
            raise LabelError("commas stand both between and inside its numbers", place)
    labels.repaired(file, "rows with commas or semicolons", place)
    return [field.strip('"') for field in fields]


def _shape(
    fields: list[str], names: dict[int, str], poses: bool, labels: Labels, file: Path, place: str
) -> Shape:
    name = _class(fields[0], names)
    values = [number(field, "a coordinate") for field in fields[1 : 5 if poses else None]]
    if file.suffix == IGNORED_SUFFIX and len(values) == 5:
        return Shape(name, centred(*values[:4]), place, True, values[4] == 1)
    if len(values) == 5:
        _drop_last(values)
        labels.repaired(file, "rows with a confidence or track number, read without it", place)
    if len(values) < 4 or len(values) % 2:
        raise LabelError(f"{len(fields)} values, where a box has 5: class x y width height")
    if max(values) > 1.5 or min(values) < -1:
        raise LabelError(
            f"{max(values, key=abs):g} is not a fraction of the picture; pixels could be corners or"
            " a centre and a size, so save them as YOLO's x y width height, from 0 to 1"
        )
    box = centred(*values) if len(values) == 4 else labels.enclosing(values, file, place)
    return Shape(name, box, place)


def _drop_last(values: list[float]) -> None:
    def fits(box: Box) -> bool:
        return min(box) > -0.05 and max(box) < 1.05

    if not fits(centred(*values[:4])) and fits(centred(*values[1:])):
        raise LabelError("6 values, and the confidence could be the second or the last")
    last = values.pop()
    if not (0 <= last <= 1 or last.is_integer()):
        raise LabelError("6 values, and the last is no confidence; give a turned box's 4 corners")


def _class(field: str, names: dict[int, str]) -> str:
    if not field[:1].isdigit() and field in names.values():
        return field
    index = number(field, "the class")
    if not index.is_integer() or index < 0:
        raise LabelError(f"the class is {field}, not a whole number from 0")
    if not names and index <= _LAST_NUMBERED_CLASS:
        return str(int(index))
    if index not in names:
        known = f"; they end at {max(names)} ({names[max(names)]})" if names else ""
        raise LabelError(f"class {index:g} is not in the list of names{known}")
    return names[int(index)]


def write(dataset: Dataset, names: Mapping[Sample, str], out: Path) -> dict[Sample, Path]:
    """Write the labels, and say where each picture belongs."""
    import yaml

    config: dict[str, object] = {split: f"images/{split}" for split in dataset.splits}
    config["names"] = dict(enumerate(dataset.classes))
    (out / "data.yaml").write_text(
        yaml.safe_dump(config, allow_unicode=True, sort_keys=False), "utf-8"
    )
    places = {}
    for split, samples in dataset.splits.items():
        (out / "labels" / split).mkdir(parents=True)
        for sample in samples:
            places[sample] = out / "images" / split / names[sample]
            _write_rows(sample, (out / "labels" / split / names[sample]).with_suffix(".txt"))
    return places


def _write_rows(sample: Sample, file: Path) -> None:
    rows, ignored = [], []
    fractions = sample.boxes.astype(float) / ([sample.width, sample.height] * 2)
    for index, (x1, y1, x2, y2) in enumerate(fractions.tolist()):
        values = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
        row = f"{sample.class_ids[index]} " + " ".join(f"{value:.8f}" for value in values)
        if sample.ignored[index]:
            ignored.append(f"{row} {int(sample.crowd[index])}\n")
        else:
            rows.append(f"{row}\n")
    file.write_text("".join(rows))
    if ignored:
        file.with_suffix(IGNORED_SUFFIX).write_text("".join(ignored))
