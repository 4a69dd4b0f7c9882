"""Fitting labels to their pictures: what has one sensible reading is mended, and counted."""

from collections import defaultdict
from collections.abc import Iterable

from keelsight.core.errors import InputError
from keelsight.datasets.dataset import SPLITS
from keelsight.datasets.labels import Box, Entry, Labels, Shape
from keelsight.datasets.notes import LabelError, unusable
from keelsight.media.images import ImageFrame

Size = tuple[int, int]
_ROUNDING = 0.05  # pixels: fractions written to four places stray this far


def repair(labels: Labels) -> None:
    """Leave each entry with its picture's displayed size, and sound boxes in those pixels."""
    misfits: dict[tuple[Size, Size], list[Entry]] = defaultdict(list)
    usable = []
    for entry in labels.entries:
        stated, orientation = entry.size, 1
        if labels.need_pictures or entry.relative or (not stated and entry.picture.is_file()):
            frame = ImageFrame(entry.embedded or entry.picture, str(entry.picture))
            try:
                entry.size, orientation = frame.size, frame.orientation
            except InputError as error:
                labels.notes.append(unusable(entry.picture, error))
                continue
        usable.append(entry)
        file, size = entry.label_file or entry.picture, entry.size
        if size is None or size == stated:
            continue
        if entry.relative:
            _scale(entry, *size)
        elif stated is None:
            labels.repaired(file, "missing picture sizes taken from the picture")
        elif orientation > 4 and stated == size[::-1]:
            entry.shapes = [
                s._replace(box=_upright(s.box, orientation, size)) for s in entry.shapes
            ]
            labels.repaired(file, "labels drawn before the picture's EXIF turn, turned with it")
        else:
            misfits[stated, size].append(entry)
    for (stated, size), entries in misfits.items():
        _resolve_size(entries, stated, size, labels)
    _refuse_fractions(usable, labels)
    for entry in usable:
        # A COCO results file is scored against the boxes exactly as they are written.
        if entry.size and (labels.need_pictures or entry.image_id is None):
            entry.shapes = _sound_shapes(entry, entry.size, labels)
    labels.entries = _once_each(usable, labels)


def _scale(entry: Entry, x: float, y: float) -> None:
    entry.shapes = [
        Shape(name, (x1 * x, y1 * y, x2 * x, y2 * y), place, ignored, crowd, area and area * x * y)
        for name, (x1, y1, x2, y2), place, ignored, crowd, area in entry.shapes
    ]


def _upright(box: Box, orientation: int, size: Size) -> Box:
    y1, x1, y2, x2 = box
    if orientation in (6, 7):
        x1, x2 = size[0] - x2, size[0] - x1
    if orientation in (7, 8):
        y1, y2 = size[1] - y2, size[1] - y1
    return x1, y1, x2, y2


def _fit(entries: Iterable[Entry], size: Size) -> bool:
    return all(
        max(shape.box[::2]) <= 1.02 * size[0] + 1 and max(shape.box[1::2]) <= 1.02 * size[1] + 1
        for entry in entries
        for shape in entry.shapes
    )


def _resolve_size(entries: list[Entry], stated: Size, size: Size, labels: Labels) -> None:
    """Either the pictures were resized after labelling or the stated size is wrong.

    The boxes of all pictures with these two sizes decide, if they fit only one of them.
    """
    fit_stated, fit_real = _fit(entries, stated), _fit(entries, size)
    x, y = size[0] / stated[0], size[1] / stated[1]
    slight = max(abs(size[0] - stated[0]), abs(size[1] - stated[1])) <= 1
    for entry in entries:
        file = entry.label_file or entry.picture
        with labels.reading(file):
            if slight or not entry.shapes or (fit_real and not fit_stated):
                labels.repaired(file, "wrong picture sizes taken from the picture")
            elif fit_stated and not fit_real and abs(x / y - 1) < 0.02:
                _scale(entry, x, y)
                labels.repaired(file, "labels of pictures that were resized since, scaled to fit")
            else:
                entry.shapes = []
                raise LabelError(
                    f"it says {stated[0]}x{stated[1]}, but {entry.picture.name} is"
                    f" {size[0]}x{size[1]}, and the boxes could be for either; correct the size"
                )


def _refuse_fractions(entries: list[Entry], labels: Labels) -> None:
    """Fractions in a format of pixels would all end up in the picture's first pixel."""
    for entry in entries:
        boxes = [shape.box for shape in entry.shapes]
        if entry.relative or not boxes or max(map(max, boxes)) > 1.5:
            continue
        if any(value % 1 for box in boxes for value in box):
            with labels.reading(entry.label_file or entry.picture, entry.shapes[0].place):
                raise LabelError("the boxes look like fractions of the picture, not pixels")


def _sound_shapes(entry: Entry, size: Size, labels: Labels) -> list[Shape]:
    file, (width, height) = entry.label_file or entry.picture, size
    kept: dict[tuple, Shape] = {}
    for shape in entry.shapes:
        x1, y1, x2, y2 = shape.box
        if x1 > x2 or y1 > y2:
            x1, y1, x2, y2 = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
            labels.repaired(file, "boxes with swapped corners, put in order", shape.place)
        overhang = max(-x1, -y1, x2 - width, y2 - height)
        if overhang > 0:
            x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
        # To a thousandth of a pixel, so that converting there and back changes nothing.
        box = round(x1, 3) + 0.0, round(y1, 3) + 0.0, round(x2, 3), round(y2, 3)
        key = shape.name, box, shape.ignored
        if box[2] <= box[0] or box[3] <= box[1]:
            labels.repaired(file, "boxes with no area inside the picture, left out", shape.place)
        elif key in kept:
            labels.repaired(file, "repeated boxes, kept once", shape.place)
        else:
            if overhang > _ROUNDING:
                labels.repaired(file, "boxes past the picture's edge, cut to it", shape.place)
            kept[key] = Shape(shape.name, box, *shape[2:])
    return list(kept.values())


def _once_each(entries: list[Entry], labels: Labels) -> list[Entry]:
    """A picture that is listed twice stays in the first split that names it."""
    kept: dict[object, Entry] = {}
    for entry in sorted(entries, key=lambda each: (*SPLITS, None).index(each.split)):
        # Without pictures, nothing says that two COCO images of one name are the same.
        exact = not labels.need_pictures and entry.image_id is not None
        key = (entry.picture, entry.label_file, str(entry.image_id)) if exact else entry.picture
        first = kept.setdefault(key, entry)
        if first is entry:
            continue
        file, other = entry.label_file or entry.picture, first.label_file or first.picture
        with labels.reading(file):
            if {shape[:2] for shape in first.shapes} == {shape[:2] for shape in entry.shapes}:
                labels.repaired(entry.picture, "pictures listed twice, kept in the first split")
            elif entry.image_id is None and (
                nearer := labels.tree.nearer(entry.picture, other, file)
            ):
                kept[key] = entry if nearer == file else first
                spare = other if nearer == file else file
                labels.counted(spare, "second label files for one picture, left out")
            else:
                raise LabelError(f"{entry.picture.name} has other boxes in {other}; remove one")
    return list(kept.values())
