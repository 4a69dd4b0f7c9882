"""CVAT XML 1.1: one file for a task or project, for images or for a video's frames."""

import math
import re
from pathlib import Path
from typing import Any

from keelsight.datasets.labels import Box, Entry, Labels, Shape, centred, class_name, turned
from keelsight.datasets.notes import LabelError
from keelsight.datasets.parsing import flag, head, number, read_xml, stated_size
from keelsight.datasets.tree import Tree, split_named

_ROOT = re.compile(rb"<annotations[\s>]")


def claims(tree: Tree) -> list[Path]:
    files = [file for file in tree.files(".xml") if not tree.has_picture_for(file)]
    return [file for file in files if file.stem == "annotations" or _ROOT.search(head(file))]


def read(files: list[Path], labels: Labels) -> None:
    for file in files:
        with labels.reading(file):
            root = read_xml(file)
            if root.tag != "annotations":
                raise LabelError("not a CVAT file; for VOC, give the folder")
            labels.classes += [
                class_name(label.findtext("name"))
                for label in root.iterfind("meta//labels/label")
                if label.findtext("type") not in ("tag", "points", "skeleton")
            ]
            split = split_named(file.stem) or labels.tree.split_of(file)
            for image in root.iterfind("image"):
                with labels.reading(file, f"line {image.sourceline}"):
                    _read_image(image, file, split, labels)
            if root.find("track") is not None:
                _read_tracks(root, file, split, labels)


def _read_image(image: Any, file: Path, split: str | None, labels: Labels) -> None:
    named, subset = image.get("name", ""), image.get("subset", "")
    split = split_named(subset) or split
    # A project's export keeps each subset in a folder that the names leave out.
    picture = labels.listed_picture(file, f"{subset}/{named}" if subset else named, split)
    if picture is not None:
        size = stated_size(image.get("width"), image.get("height"))
        entry = Entry(picture, file, split or labels.tree.split_of(picture), size=size)
        for element in image:
            _add_shape(element, element.get("label"), entry, file, labels)
        labels.entries.append(entry)


def _read_tracks(root: Any, file: Path, split: str | None, labels: Labels) -> None:
    """A track lists its box in every frame, so a frame in no track is background."""
    if len(root.findall("meta//tasks/task")) > 1:
        raise LabelError("holds tracks of several videos; export it as 'CVAT for images'")
    size = stated_size(*(root.findtext(f"meta//original_size/{s}") for s in ("width", "height")))
    frames = {
        int(match[1]): Entry(picture, file, split, size=size)
        for picture in labels.tree.pictures
        if picture.is_relative_to(file.parent)
        if (match := re.fullmatch(r"frame_(\d+)", picture.stem))
    }
    for track in root.iterfind("track"):
        for element in track:
            if element.get("frame") is None or flag(element.get("outside")):
                continue
            frame = int(number(element.get("frame"), "frame"))
            if frame not in frames:
                cause = f"frame_{frame:06} is missing; export the task with its images"
                raise LabelError(cause, f"line {element.sourceline}")
            _add_shape(element, track.get("label"), frames[frame], file, labels)
    labels.entries += frames.values()


def _add_shape(element: Any, name: str | None, entry: Entry, file: Path, labels: Labels) -> None:
    place = f"line {element.sourceline}"
    with labels.reading(file, place):
        box = _box(element, labels, file, place)
        if box is None:
            labels.counted(file, "points, lines and other marks with no box, left out", place)
            return
        marks = {each.get("name") for each in element.iterfind("attribute") if flag(each.text)}
        crowd = bool(marks & {"iscrowd", "is_crowd"})
        entry.shapes.append(
            Shape(class_name(name), box, place, crowd or "difficult" in marks, crowd)
        )


def _box(element: Any, labels: Labels, file: Path, place: str) -> Box | None:
    def numbers(*names: str) -> list[float]:
        return [number(element.get(name), name) for name in names]

    angle = math.radians(number(element.get("rotation", 0), "rotation"))
    if element.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        if not angle:
            return x1, y1, x2, y2
        points = turned((x1, y1, x2, y2), angle)
    elif element.tag == "polygon":
        points = [number(text, "a point") for text in re.split("[,;]", element.get("points", ""))]
    elif element.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        cos, sin = math.cos(angle), math.sin(angle)
        sides = 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos)
        points = list(centred(x, y, *sides))
    elif element.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        points = [x, y, x + width, y + height]
    else:
        return None
    return labels.enclosing(points, file, place)
