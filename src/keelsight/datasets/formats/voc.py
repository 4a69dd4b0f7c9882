"""Pascal VOC: an XML file for each picture, as LabelImg and VOCdevkit keep them."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keelsight.datasets.dataset import SPLITS, Dataset, Sample
from keelsight.datasets.labels import (
    NO_PICTURE,
    Box,
    Entry,
    Labels,
    Shape,
    centred,
    class_name,
    turned,
)
from keelsight.datasets.notes import LabelError
from keelsight.datasets.parsing import flag, head, number, read_lines, read_xml, stated_size
from keelsight.datasets.tree import Tree, fold, split_named, written_path

NOT_LABELLED = "not labelled yet"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROOT = re.compile(rb"<(\w+:)?annotation[\s>/]", re.IGNORECASE)


def claims(tree: Tree) -> list[Path]:
    files = tree.files(".xml")
    return files if any(_is_voc(file) for file in files) else []


def read(files: list[Path], labels: Labels) -> None:
    for file in files:
        with labels.reading(file):
            if labels.tree.has_picture_for(file) or _is_voc(file):
                _read_file(file, labels)
    for file in labels.tree.files(".txt"):
        if file == labels.tree.root / "classes.txt":
            with labels.reading(file):
                labels.classes += [class_name(line) for _, line in read_lines(file)]
    _apply_image_sets(labels)


def is_draft(root: Any) -> bool:
    return root.find("draft") is not None and not flag(root.get("verified"))


def _is_voc(file: Path) -> bool:
    start = head(file)
    return bool(_ROOT.search(start)) or b"<!ENTITY" in start


def _read_file(file: Path, labels: Labels) -> None:
    root = read_xml(file)
    if root.tag != "annotation":
        raise LabelError(f"not a VOC file: it begins with <{root.tag}>, not <annotation>")
    named = (root.findtext("filename") or root.findtext("file/filename") or "").strip()
    picture = labels.tree.picture_of(file, named)
    if is_draft(root):
        labels.counted(file, "model-labelled drafts that nobody has saved yet, left out")
        labels.accounted.add(picture or file)
        return
    if picture is None and labels.need_pictures:
        labels.counted(file, NO_PICTURE)
        return
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    picture = picture or file.with_suffix(written_path(named).suffix or ".jpg")
    entry = Entry(picture, file, labels.tree.split_of(picture), size=size)
    entry.split = entry.split or labels.tree.split_of(file)
    for element in root.iter("object"):
        place = f"line {element.sourceline}"
        with labels.reading(file, place):
            fields = {child.tag: child for child in element}
            texts = {tag: child.text for tag, child in fields.items()}
            if not fields or flag(texts.get("deleted")):
                labels.repaired(file, "empty or deleted objects skipped", place)
                continue
            crowd = flag(texts.get("crowd"))
            ignored = crowd or flag(texts.get("difficult"))
            box = _box(fields, labels, file, place)
            entry.shapes.append(Shape(class_name(texts.get("name")), box, place, ignored, crowd))
    labels.entries.append(entry)


def _box(fields: dict[str, Any], labels: Labels, file: Path, place: str) -> Box:
    def numbers(tag: str, names: Sequence[str]) -> list[float]:
        texts = {child.tag: child.text for child in fields[tag]}
        return [number(texts.get(name), f"<{name}>") for name in names]

    if "robndbox" in fields:
        x, y, width, height, angle = numbers("robndbox", ("cx", "cy", "w", "h", "angle"))
        return labels.enclosing(turned(centred(x, y, width, height), angle), file, place)
    if "bndbox" in fields and fields["bndbox"].find("x1") is None:
        x1, y1, x2, y2 = numbers("bndbox", _CORNERS)
        # CVAT keeps a box's turn among its attributes.
        for attribute in fields.get("attributes", ()):
            if attribute.findtext("name") == "rotation":
                angle = math.radians(number(attribute.findtext("value"), "rotation"))
                if angle:
                    return labels.enclosing(turned((x1, y1, x2, y2), angle), file, place)
        return x1, y1, x2, y2
    for tag in ("polygon", "bndbox"):
        if tag in fields:
            xs, ys = (
                [
                    number(leaf.text, f"<{leaf.tag}>")
                    for leaf in fields[tag].iter("*")
                    if leaf.tag.rstrip("0123456789") == axis
                ]
                for axis in "xy"
            )
            points = [value for pair in zip(xs, ys, strict=False) for value in pair]
            return labels.enclosing(points, file, place)
    raise LabelError("an object has no <bndbox>")


def _apply_image_sets(labels: Labels) -> None:
    """Take the splits from ``ImageSets/Main``, or from lists at the top of the folder."""
    tree = labels.tree
    lists = [
        file
        for file in tree.files(".txt")
        if file.stem.isalpha() and split_named(file.stem)
        if file.parent == tree.root or fold(file.parent.name) in ("main", "imagesets")
    ]
    lists = [file for file in lists if fold(file.parent.name) == "main"] or lists
    chosen: dict[Path, str] = {}
    # trainval repeats train and val, so it only speaks for what they leave.
    for file in sorted(lists, key=_list_order):
        split = split_named(file.stem) or "train"
        home = next((up.parent for up in file.parents if fold(up.name) == "imagesets"), tree.root)
        known = {entry.picture.stem for entry in labels.entries}
        with labels.reading(file):
            for place, line in read_lines(file):
                name = (
                    line if line in known else re.sub(r"\.xml$|\s+\S+\.xml$|\s+-?[01]$", "", line)
                )
                picture = tree.find(name, home, bare=True)
                if picture is None and not labels.need_pictures:
                    picture = Path(name)
                if picture is None:
                    labels.counted(file, "listed pictures that are missing", place)
                elif chosen.setdefault(picture, split) != split and _list_order(file) < 3:
                    labels.repaired(file, "pictures in two splits, kept in the first", place)
    for entry in labels.entries:
        listed = chosen.get(entry.picture) or chosen.get(Path(entry.picture.stem))
        if chosen and not listed and not entry.split:
            labels.repaired(entry.picture, "labelled pictures in no split's list, put in train")
        entry.split = listed or entry.split


def _list_order(file: Path) -> int:
    return 3 if fold(file.stem) == "trainval" else SPLITS.index(split_named(file.stem) or "train")


def write(dataset: Dataset, names: Mapping[Sample, str], out: Path) -> dict[Sample, Path]:
    """Write the labels, and say where each picture belongs."""
    for folder in ("Annotations", "ImageSets/Main"):
        (out / folder).mkdir(parents=True)
    (out / "classes.txt").write_text("".join(f"{name}\n" for name in dataset.classes), "utf-8")
    for split, samples in dataset.splits.items():
        stems = [Path(names[sample]).stem for sample in samples]
        listing = "".join(f"{stem}\n" for stem in stems)
        (out / "ImageSets/Main" / f"{split}.txt").write_text(listing, "utf-8")
        for sample, stem in zip(samples, stems, strict=True):
            file = out / "Annotations" / f"{stem}.xml"
            write_voc_file(file, sample, dataset.classes, picture_name=names[sample])
    return {sample: out / "JPEGImages" / name for sample, name in names.items()}


def write_voc_file(
    path: Path,
    sample: Sample,
    classes: Sequence[str],
    *,
    picture_name: str | None = None,
    drafted_by: str | None = None,
) -> None:
    """Write one picture's labels.

    ``drafted_by`` names the model that made them, and is empty if nothing has yet. Such a file is
    left out when the set is read, until a labelling tool saves it again, which drops the mark.
    """
    from lxml import etree
    from lxml.builder import E

    root = E.annotation(
        E.filename(picture_name or sample.path.name),
        E.size(E.width(str(sample.width)), E.height(str(sample.height)), E.depth("3")),
    )
    if drafted_by is not None:
        root.insert(0, E.draft(f"model-labelled by {drafted_by}" if drafted_by else NOT_LABELLED))
    if sample.label_file and sample.label_file.suffix.lower() == ".xml":
        start = head(sample.label_file)
        root.extend(read_xml(sample.label_file).findall("sonar") if b"<sonar" in start else ())
    for box, class_id, ignored, crowd in zip(
        sample.boxes.tolist(), sample.class_ids, sample.ignored, sample.crowd, strict=True
    ):
        corners = (
            E(tag, f"{round(value, 3):.10g}") for tag, value in zip(_CORNERS, box, strict=True)
        )
        marks = [E.difficult(str(int(ignored))), *([E.crowd("1")] if crowd else [])]
        root.append(E.object(E.name(classes[class_id]), *marks, E.bndbox(*corners)))
    path.write_bytes(etree.tostring(root, encoding="utf-8", pretty_print=True))
