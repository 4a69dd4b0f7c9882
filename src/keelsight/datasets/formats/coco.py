"""COCO: one JSON file for each split, also as Roboflow, Label Studio and CVAT write it."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from keelsight.core.boxes import areas
from keelsight.datasets.dataset import Dataset, Sample
from keelsight.datasets.labels import Box, Entry, Labels, Shape, class_name, turned
from keelsight.datasets.notes import LabelError
from keelsight.datasets.parsing import flag, head, number, read_json, stated_size
from keelsight.datasets.tree import Tree, split_named

_KEYS = re.compile(rb'"(images|annotations|licenses|supercategory)"\s*:')
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


def claims(tree: Tree) -> list[Path]:
    files = [file for file in tree.files(".json") if _is_coco(file, tree)]
    return [file for file in files if not file.name.startswith(_OTHER_TASKS)] or files


def _is_coco(file: Path, tree: Tree) -> bool:
    start = head(file).lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not start:
        return "annotations" in str(file.relative_to(tree.root)) and not tree.has_picture_for(file)
    if start.startswith(b"[") or b'"shapes"' in start:
        return False
    # A long list of categories can fill the start. Label Studio's notes.json has nothing else.
    return bool(_KEYS.search(start)) or (b'"categories"' in start and file.name != "notes.json")


def read(files: list[Path], labels: Labels) -> None:
    for file in files:
        with labels.reading(file):
            document = read_json(file)
            if not isinstance(document, dict) or not isinstance(document.get("images"), list):
                if len(files) == 1:
                    raise LabelError('not a COCO data set: it has no list of "images"')
                labels.counted(file, "JSON files that are not COCO data sets, not read")
            elif document.get("annotations") is None:
                labels.counted(file, "COCO files with no annotations, left out as not yet labelled")
            else:
                _read_document(document, file, labels)


def _read_document(document: dict, file: Path, labels: Labels) -> None:
    annotations = _records(document, "annotations")
    names = _categories(document, annotations, file, labels)
    split = split_named(file.stem) or labels.tree.split_of(file)
    entries: dict[str, Entry | None] = {}
    for image in _records(document, "images"):
        with labels.reading(file, f"image {image.get('id')}"):
            key = id_key(image.get("id"))
            if key in entries:
                raise LabelError("two images have this id, so their boxes cannot be told apart")
            entries[key] = None
            entries[key] = _entry(image, file, split, labels)
    for index, annotation in enumerate(annotations):
        place = f"annotation {annotation.get('id', f'number {index + 1}')}"
        with labels.reading(file, place):
            key, category = (
                id_key(annotation.get("image_id")),
                id_key(annotation.get("category_id")),
            )
            if key not in entries:
                raise LabelError(f'image_id {key} is not among the "images"')
            if category not in names:
                raise LabelError(f'category_id {category} is not among the "categories"')
            if entry := entries[key]:
                entry.shapes.append(_shape(annotation, names[category], labels, file, place))
    found = [entry for entry in entries.values() if entry]
    if labels.need_pictures:
        _refuse_corners(found)
    labels.entries += found


def _records(document: dict, key: str) -> list[dict]:
    records = document.get(key) or []
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        raise LabelError(f'"{key}" is not a list of objects')
    return records


def id_key(value: object) -> str:
    """Scripts write the same id as 1, 1.0 and "1"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _categories(document: dict, annotations: list[dict], file: Path, labels: Labels) -> dict:
    categories = _records(document, "categories")
    used = {id_key(annotation.get("category_id")) for annotation in annotations}
    names: dict[str, str] = {}
    for category in sorted(categories, key=lambda each: id_key(each.get("id")).zfill(20)):
        key, name = id_key(category.get("id")), class_name(category.get("name"))
        # Roboflow lists the project itself as a first category, the parent of the real ones.
        is_parent = key == "0" and any(
            other is not category and other.get("supercategory") == name for other in categories
        )
        if key not in used and (is_parent or name.strip("_").lower() == "background"):
            labels.counted(file, "placeholder categories with no boxes, left out", name)
            continue
        if names.setdefault(key, name) != name:
            raise LabelError(f"category id {key} is both {names[key]} and {name}")
        labels.classes.append(name)
    ids = {name: int(key) for key, name in names.items() if re.fullmatch(r"-?[0-9]{1,18}", key)}
    known = labels.category_ids
    merged = known | ids
    clash = merged != ids | known or len(set(merged.values())) < len(merged)
    if clash and not labels.need_pictures:
        raise LabelError("numbers its categories unlike the other splits; give one split's file")
    labels.category_ids = merged
    return names


def _entry(image: dict, file: Path, split: str | None, labels: Labels) -> Entry | None:
    named = image.get("file_name") or image.get("coco_url")
    if not isinstance(named, str):
        if labels.need_pictures:
            raise LabelError('it has no "file_name"')
        named = id_key(image.get("id"))
    if "%" in named and not labels.tree.find(named, file.parent, split):
        named = unquote(named)  # Label Studio writes the URL that it serves the picture at.
    picture = labels.listed_picture(file, named, split)
    if picture is None:
        return None
    size = stated_size(image.get("width"), image.get("height"))
    split = split or labels.tree.split_of(picture)
    return Entry(picture, file, split, size=size, image_id=image.get("id"))


def _shape(annotation: dict, name: str, labels: Labels, file: Path, place: str) -> Shape:
    bbox, outline = annotation.get("bbox"), annotation.get("segmentation")
    if outline and (not bbox or bbox == [0, 0, 0, 0]):
        box = labels.enclosing(_outline(outline), file, place)
    elif isinstance(bbox, list) and len(bbox) == 4:
        x, y, width, height = (number(value, "a value of bbox") for value in bbox)
        box = x, y, x + width, y + height
        attributes = annotation.get("attributes")
        if isinstance(attributes, dict) and attributes.get("rotation"):
            angle = math.radians(number(attributes["rotation"], "rotation"))
            box = labels.enclosing(turned(box, angle), file, place)
    else:
        raise LabelError(f"bbox is {bbox!r:.60}, not [x, y, width, height]")
    difficult = flag(annotation.get("difficult"))
    crowd = flag(annotation.get("iscrowd")) and not difficult
    ignored = crowd or difficult or flag(annotation.get("ignore"))
    area = annotation.get("area")
    return Shape(name, box, place, ignored, crowd, area if isinstance(area, int | float) else None)


def _outline(segmentation: Any) -> list[float] | Box:
    if isinstance(segmentation, list):
        parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
        if not all(isinstance(part, list) for part in parts):
            raise LabelError("the segmentation is not a list of outlines")
        return [number(value, "a point of the outline") for part in parts for value in part]
    from hotcoco import mask

    try:
        if isinstance(segmentation["counts"], list):
            segmentation = mask.frPyObjects(segmentation, *segmentation["size"])
        x, y, width, height = map(float, mask.toBbox(segmentation))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise LabelError("it has no bbox, and its mask cannot be read") from None
    return x, y, x + width, y + height


def _refuse_corners(entries: list[Entry]) -> None:
    """Scripts often put two corners in ``bbox``. Read as a size, every box would be wrong."""
    total = overflowing = corner_areas = 0
    for entry in entries:
        width, height = entry.size or (math.inf, math.inf)
        for shape in entry.shapes:
            x1, y1, x2, y2 = shape.box
            third, fourth = x2 - x1, y2 - y1
            if not (x1 < third <= width + 1 and y1 < fourth <= height + 1):
                return
            total += 1
            overflowing += x2 > 1.1 * width or y2 > 1.1 * height
            as_corners = (third - x1) * (fourth - y1)
            corner_areas += x1 + y1 > 1 and abs((shape.area or 0) - as_corners) < 0.5
    if total > 1 and (corner_areas == total or overflowing >= max(2, total / 5)):
        raise LabelError("each bbox looks like [x1, y1, x2, y2]; COCO's is [x, y, width, height]")


def write(dataset: Dataset, names: Mapping[Sample, str], out: Path) -> dict[Sample, Path]:
    """Write the labels, and say where each picture belongs. A COCO set keeps its ids."""
    ids = [dataset.category_ids.get(name) for name in dataset.classes]
    if ids != sorted({id for id in ids if id is not None}):
        ids = list(range(1, len(ids) + 1))
    categories = [{"id": id, "name": name} for id, name in zip(ids, dataset.classes, strict=True)]
    (out / "annotations").mkdir()
    places = {}
    for split, samples in dataset.splits.items():
        image_ids = [sample.image_id for sample in samples]
        if None in image_ids or len(set(map(id_key, image_ids))) < len(samples):
            image_ids = list(range(1, len(samples) + 1))
        images: list[dict] = []
        annotations: list[dict] = []
        for sample, image_id in zip(samples, image_ids, strict=True):
            places[sample] = out / split / names[sample]
            size = {"width": sample.width, "height": sample.height}
            images.append({"id": image_id, "file_name": names[sample], **size})
            for record in _annotations(sample, ids):
                annotations.append({"id": len(annotations) + 1, "image_id": image_id, **record})
        document = {"info": {}, "licenses": [], "categories": categories}
        document |= {"images": images, "annotations": annotations}
        (out / "annotations" / f"instances_{split}.json").write_text(json.dumps(document))
    return places


def _annotations(sample: Sample, category_ids: list) -> list[dict]:
    boxes = sample.boxes.astype(float).round(3)
    sizes = areas(boxes) if sample.areas is None else sample.areas
    return [
        {
            "category_id": category_ids[class_id],
            "bbox": [x1, y1, round(x2 - x1, 3), round(y2 - y1, 3)],
            "area": round(area, 6),
            # iscrowd is the only mark that COCO's own scorer ignores a box for.
            "iscrowd": int(ignored),
            **({"difficult": 1} if ignored and not crowd else {}),
        }
        for (x1, y1, x2, y2), class_id, area, ignored, crowd in zip(
            boxes.tolist(),
            sample.class_ids,
            sizes.tolist(),
            sample.ignored,
            sample.crowd,
            strict=True,
        )
    ]
