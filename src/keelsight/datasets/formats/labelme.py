"""labelme: a JSON file of shapes for each picture, which may hold the picture too."""

import base64
import math
from pathlib import Path

from keelsight.datasets.labels import (
    NO_PICTURE,
    Box,
    Entry,
    Labels,
    Shape,
    bounds,
    centred,
    class_name,
)
from keelsight.datasets.notes import LabelError
from keelsight.datasets.parsing import flag, head, number, read_json, stated_size
from keelsight.datasets.tree import Tree, written_path
from keelsight.media.images import is_image

_NO_AREA = ("point", "points", "line", "linestrip")


def claims(tree: Tree) -> list[Path]:
    files = tree.files(".json")
    return files if any(_is_labelme(file) for file in files) else []


def read(files: list[Path], labels: Labels) -> None:
    for file in files:
        with labels.reading(file):
            if labels.tree.has_picture_for(file) or _is_labelme(file):
                _read_file(file, labels)


def _is_labelme(file: Path) -> bool:
    start = head(file)
    return any(key in start for key in (b'"shapes"', b'"imagePath"', b'"imageData"'))


def _read_file(file: Path, labels: Labels) -> None:
    document = read_json(file)
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise LabelError('not a labelme file: it has no list of "shapes"')
    named = str(document.get("imagePath") or "")
    picture, embedded = labels.tree.picture_of(file, named), None
    if picture is None:
        path = Path(written_path(named))
        picture = file.with_suffix(path.suffix if is_image(path) else ".png")
        if document.get("imageData"):
            try:
                embedded = base64.b64decode(document["imageData"])
            except (ValueError, TypeError):
                raise LabelError("its picture is missing, and its imageData is damaged") from None
            labels.repaired(file, "missing pictures taken from the copy in their label file")
        elif labels.need_pictures:
            labels.counted(file, NO_PICTURE)
            return
    size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
    split = labels.tree.split_of(picture) or labels.tree.split_of(file)
    shapes = _shapes(document["shapes"], file, labels)
    labels.entries.append(Entry(picture, file, split, shapes, size, embedded=embedded))


def _shapes(records: list, file: Path, labels: Labels) -> list[Shape]:
    shapes: dict[object, Shape] = {}
    for index, record in enumerate(records):
        place = f"shape {index + 1}"
        with labels.reading(file, place):
            if not isinstance(record, dict):
                raise LabelError("not a shape")
            name, kind = class_name(record.get("label")), record.get("shape_type") or "polygon"
            if kind in _NO_AREA or name == "__ignore__":
                labels.counted(file, "points, lines and other marks with no box, left out", place)
                continue
            box = _box(kind, record.get("points"), labels, file, place)
            # Outlines that share a group are the visible parts of one object.
            group = record.get("group_id")
            key = (name, str(group)) if kind == "polygon" and group is not None else index
            if key in shapes:
                box = bounds(box + shapes[key].box)
            flags = record["flags"] if isinstance(record.get("flags"), dict) else {}
            marks = {mark for mark, value in (record | flags).items() if flag(value)}
            crowd = "iscrowd" in marks
            shapes[key] = Shape(name, box, place, crowd or "difficult" in marks, crowd)
    return list(shapes.values())


def _box(kind: str, points: object, labels: Labels, file: Path, place: str) -> Box:
    if not isinstance(points, list) or not all(
        isinstance(point, list) and len(point) == 2 for point in points
    ):
        raise LabelError("its points are not pairs of x and y")
    values = [number(value, "a coordinate") for point in points for value in point]
    if kind == "rectangle" and len(points) > 1:
        return bounds(values)  # the corners come in the order that they were dragged
    if kind == "circle" and len(points) == 2:
        diameter = 2 * math.dist(values[:2], values[2:])
        values = list(centred(values[0], values[1], diameter, diameter))
    return labels.enclosing(values, file, place)
