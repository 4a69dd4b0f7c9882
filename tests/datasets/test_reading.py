import base64
import json
import math

import numpy as np
import pytest
from PIL import Image

from keelsight.cli.options import parse_classes
from keelsight.core.errors import InputError, UsageError
from keelsight.datasets import parsing
from keelsight.datasets.formats.voc import write_voc_file
from keelsight.datasets.reading import open_dataset
from tests.datasets.making import (
    BOAT,
    BOAT_ROW,
    boxes_of,
    coco,
    encoded,
    make,
    sides_of,
    view,
    voc,
    voc_object,
)

YAML = "train: images/train\nnames: [boat]\n"
CORNERS = [[10, 20], [46, 20], [46, 36], [10, 36]]


def yolo(rows):
    return {"a.jpg": 1, "a.txt": rows, "classes.txt": "boat\n"}


def labelme(*shapes, **changes):
    shapes = [{"label": "boat"} | shape for shape in shapes]
    return {"shapes": shapes, "imagePath": "..\\old\\a.jpg"} | changes


def cvat(inside):
    return {"images/a.jpg": 1, "annotations.xml": f"<annotations>{inside}</annotations>"}


def cvat_image(shape):
    return cvat(f'<image name="a.jpg" width="96" height="64">{shape}</image>')


def turned_picture(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return encoded(view(1, 64, 96), exif=exif)


ONE_BOAT = {
    "yolo tabs and float class": yolo("0.0\t0.29166667\t0.4375\t0.375\t2.5e-1"),
    "yolo header and comment": yolo(f"class x y w h\n# by hand\n\n{BOAT_ROW}"),
    "yolo semicolons": yolo("0;0,29166667;0,4375;0,375;0,25"),
    "yolo comma and space": yolo(BOAT_ROW.replace(" ", ", ")),
    "yolo confidence": yolo(BOAT_ROW.strip() + " 0.87"),
    "yolo class by name": yolo("boat" + BOAT_ROW[1:]),
    "yolo outline": yolo("0 " + " ".join(f"{x / 96} {y / 64}" for x, y in CORNERS)),
    "yolo pose": yolo(BOAT_ROW.strip() + " .1 .1 2")
    | {"d.yaml": "names: [boat]\nkpt_shape: [1, 3]"},
    "yolo empty box": yolo(BOAT_ROW + "0 .5 .5 0 .1"),
    "yolo label with no picture": yolo(BOAT_ROW) | {"gone.txt": BOAT_ROW},
    "yolo suffix kept": {"a.JPG": 1, "a.jpg.txt": BOAT_ROW, "obj.names": "boat"},
    "yolo another machine": {
        "data.yaml": "path: C:\\x\ntrain: /x/images/train\nval: gone\nnames: {0: boat}",
        "images/train/a.jpg": 1,
        "labels/train/a.txt": BOAT_ROW,
    },
    "yolo train is val": {
        "set/data.yaml": YAML + "val: images/train",
        "set/images/train/a.jpg": 1,
        "set/labels/train/a.txt": BOAT_ROW,
    },
    "darknet": {
        "obj.names": "boat",
        "train.txt": "data\\obj\\a.jpg",
        "obj/a.jpg": 1,
        "obj/a.txt": BOAT_ROW,
    },
    "label studio yolo": {
        "images/a.jpg": 1,
        "labels/a.txt": BOAT_ROW,
        "classes.txt": "boat",
        "notes.json": {"categories": [{"id": 0, "name": "boat"}], "info": {}},
    },
    "voc renamed": {
        "a.png": 1,
        "b.jpg": 2,
        "a.xml": voc("<filename>b.jpg</filename>", voc_object()),
    },
    "voc found by filename": {"a.jpg": 1, "7.xml": voc("<filename>a</filename>", voc_object())},
    "voc parts": {
        "a.jpg": 1,
        "a.xml": voc(voc_object(" boat\n", extra=voc_object("mast").replace("object", "part"))),
    },
    "voc namespace": {"a.jpg": 1, "a.xml": voc().replace("<annotation", '<annotation xmlns="x"')},
    "voc utf-16": {"a.jpg": 1, "a.xml": voc().encode("utf-16")},
    "voc turned": {
        "a.jpg": 1,
        "a.xml": voc(
            "<object><name>boat</name><robndbox><cx>28</cx><cy>28</cy><w>16</w><h>36</h>"
            f"<angle>{math.pi / 2}</angle></robndbox></object>"
        ),
    },
    "voc size swapped": {"a.jpg": 1, "a.xml": voc(size=(64, 30))},
    "voc picture halved": {
        "a.jpg": 1,
        "a.xml": voc(voc_object("boat", 20, 40, 92, 72), size=(192, 128)),
    },
    "voc before exif 6": {
        "a.jpg": turned_picture(6),
        "a.xml": voc(voc_object("boat", 20, 50, 36, 86), size=(64, 96)),
    },
    "voc before exif 8": {
        "a.jpg": turned_picture(8),
        "a.xml": voc(voc_object("boat", 28, 10, 44, 46), size=(64, 96)),
    },
    "voc after exif": {"a.jpg": turned_picture(6), "a.xml": voc()},
    "coco text values": {"a.jpg": 1, "x.json": coco(image_id="1", bbox=["10", "20", "36", "16"])},
    "coco negative size": {"a.jpg": 1, "x.json": coco(bbox=[46, 36, -36, -16])},
    "coco outline": {"a.jpg": 1, "x.json": coco(bbox=[], segmentation=[[10, 20, 46, 20, 20, 36]])},
    "coco mask": {
        "a.jpg": 1,
        "x.json": coco(
            bbox=None, segmentation={"size": [64, 96], "counts": [660, *[16, 48] * 35, 16, 3228]}
        ),
    },
    "coco url": {"images/a.jpg": 1, "x.json": coco("/data/local-files/?d=set%5Ca.jpg")},
    "coco beside results": {"a.jpg": 1, "x.json": coco(), "found.json": '[{"image_id": 1}]'},
    "coco whole and split": {"a.jpg": 1, "all.json": coco(), "train.json": coco()},
    "labelme dragged backwards": {
        "a.jpg": 1,
        "a.json": labelme(
            {"shape_type": "rectangle", "points": CORNERS[2::-2]},
            {"shape_type": "point", "points": [[1, 1]]},
        ),
    },
    "labelme parts of one object": {
        "a.jpg": 1,
        "a.json": labelme(
            {"points": [[10, 20], [15, 20], [12, 30]], "group_id": 0},
            {"points": [[40, 25], [46, 36], [30, 30]], "group_id": 0},
        ),
    },
    "labelme embedded": {
        "a.json": labelme(
            {"points": CORNERS}, imageData=base64.b64encode(encoded(view(1))).decode()
        )
    },
    "cvat turned": cvat_image(
        '<box label="boat" xtl="20" ytl="10" xbr="36" ybr="46" rotation="90"/>'
    ),
    "cvat polygon": cvat_image(
        '<polygon label="boat" points="10,20;46,20;20,36"/><tag label="x"/>'
    ),
    "cvat ellipse": cvat_image('<ellipse label="boat" cx="28" cy="28" rx="18" ry="8"/>'),
    "cvat mask": cvat_image('<mask label="boat" left="10" top="20" width="36" height="16"/>'),
}


@pytest.mark.parametrize("case", ONE_BOAT)
def test_ordinary_variations_read_alike(tmp_path, case):
    dataset = open_dataset(make(tmp_path, ONE_BOAT[case]))
    assert boxes_of(dataset) == {"a": [BOAT]}
    assert len(dataset.samples) == 1
    assert dataset.samples[0].frame().image.shape == (64, 96, 3)


AS_CORNERS = coco(bbox=[50, 30, 90, 60])
AS_CORNERS["annotations"] *= 2
REFUSED = {
    r"a\.txt, line 2: 46 is not a fraction": yolo(BOAT_ROW + "0 10 20 46 36"),
    r"a\.txt, line 1: class 1 is not in": yolo("1 .5 .5 .1 .1"),
    r"line 1: the class is -1": yolo("-1 .5 .5 .1 .1"),
    r"line 1: 4 values": yolo("0 .5 .5 .1"),
    r"line 1: a coordinate is 'nan'": yolo("0 nan .5 .1 .1"),
    r"line 1: commas stand both": yolo("0,0,5,0,5,0,1,0,1"),
    r"line 1: 6 values": yolo("0 .99 .5 .5 .4 .4"),
    r"a\.txt: not UTF-8": yolo(BOAT_ROW.encode("utf-16")),
    r"a\.txt: could label": yolo(BOAT_ROW) | {"a.png": 2},
    r"no box could be read": yolo(""),
    r"1 pictures but no labels": {"a.jpg": 1},
    r"data\.yaml: its train pictures": {"data.yaml": YAML},
    r"data\.yaml, line 2: not valid YAML": {"data.yaml": "names: [a]\ntrain: a: b"},
    r"100 YAML aliases": {"data.yaml": "names: &a [a]\nb: [" + "*a," * 101 + "]"},
    r"50 levels": {"data.yaml": "names: " + "[" * 5000},
    r"a\.xml: declares XML entities": {
        "a.jpg": 1,
        "a.xml": '<!DOCTYPE a [<!ENTITY e "x">]>' + voc(),
    },
    r"a\.xml, line \d: not valid XML": {"a.jpg": 1, "a.xml": voc()[:-20]},
    r"a\.xml, line 3: <xmin> is missing": {"a.jpg": 1, "a.xml": voc(voc_object(x1=""))},
    r"a\.xml, line 3: a class has no name": {"a.jpg": 1, "a.xml": voc(voc_object(""))},
    r"a\.xml: it says 192x128": {"a.jpg": 1, "a.xml": voc(size=(192, 128))},
    r"x\.json, annotation 1: category_id 7": {"a.jpg": 1, "x.json": coco(category_id=7)},
    r"x\.json, annotation 1: image_id 7": {"a.jpg": 1, "x.json": coco(image_id=7)},
    r"x\.json, annotation 1: .* fractions": {"a.jpg": 1, "x.json": coco(bbox=[0.1, 0.1, 0.3, 0.3])},
    r"x\.json: each bbox looks like": {"a.jpg": 1, "x.json": AS_CORNERS},
    r"x\.json, line 1: not valid JSON": {"a.jpg": 1, "x.json": json.dumps(coco())[:-9]},
    r"two images have this id": {"a.jpg": 1, "x.json": coco() | {"images": coco()["images"] * 2}},
    r"y\.json: a\.jpg has other boxes": {
        "a.jpg": 1,
        "x.json": coco(),
        "y.json": coco(bbox=[1] * 4),
    },
    r"a\.json, shape 1: its points": {"a.jpg": 1, "a.json": labelme({"points": [1, 2]})},
}


@pytest.mark.parametrize("message", REFUSED)
def test_ambiguous_labels_are_refused_by_file_and_cause(tmp_path, message):
    with pytest.raises(InputError, match=message):
        open_dataset(make(tmp_path, REFUSED[message]))


def test_a_label_file_over_the_limit_is_refused(tmp_path):
    with (make(tmp_path, yolo("")) / "a.txt").open("wb") as file:
        file.truncate(parsing.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 64 MB"):
        open_dataset(tmp_path)


def test_no_label_file_is_background_in_yolo_and_unlabelled_in_voc(tmp_path, caplog):
    first = open_dataset(make(tmp_path / "yolo", yolo(BOAT_ROW) | {"b.jpg": 2}))
    second = open_dataset(make(tmp_path / "voc", {"a.jpg": 1, "a.xml": voc(), "b.jpg": 2}))
    assert boxes_of(first) == {"a": [BOAT], "b": []}
    assert boxes_of(second) == {"a": [BOAT]}
    assert "taken as background: 1" in caplog.text
    assert "not yet labelled, left out: 1" in caplog.text


def test_yaml_names_stay_text(tmp_path):
    make(tmp_path, yolo(BOAT_ROW) | {"data.yaml": "names: [no, 007]"})
    assert open_dataset(tmp_path / "data.yaml").classes == ("no", "007")


def test_classes_are_matched_by_name_across_splits(tmp_path):
    files = {"train/a.jpg": 1, "train/a.txt": BOAT_ROW, "train/classes.txt": "boat\nbuoy"}
    files |= {"val/b.jpg": 2, "val/b.txt": "1" + BOAT_ROW[1:], "val/classes.txt": "buoy\nboat"}
    dataset = open_dataset(make(tmp_path, files))
    assert boxes_of(dataset) == {"a": [BOAT], "b": [BOAT]}
    assert sides_of(dataset) == {"a": "train", "b": "val"}


def test_roboflow_paths_mean_the_set_and_not_its_neighbour(tmp_path):
    files = {"set/data.yaml": "train: ../train/images\nnames: [boat]", "train/images/b.jpg": 2}
    make(tmp_path, files | {"set/train/images/a.jpg": 1, "set/train/labels/a.txt": BOAT_ROW})
    assert boxes_of(open_dataset(tmp_path / "set")) == {"a": [BOAT]}


def test_numbers_that_repeat_between_folders_keep_their_own_labels(tmp_path):
    for name in ("UATD_Training", "UATD_Test_1", "UATD_Test_2"):
        sonar = "<sonar><range>25</range></sonar><file><filename>1</filename></file>"
        files = {"images/1.png": 1, "annotations/1.xml": voc(sonar, voc_object(name))}
        make(tmp_path / name, files)
    dataset = open_dataset(tmp_path)
    assert [len(samples) for samples in dataset.splits.values()] == [1, 2]
    for sample in dataset.samples:
        assert dataset.classes[sample.class_ids[0]] == sample.path.parts[-3]


def test_a_label_whose_picture_is_gone_does_not_take_its_namesake(tmp_path):
    files = {"one/images/1.jpg": 1, "one/images/2.jpg": 2, "one/labels/2.txt": BOAT_ROW}
    files |= {"two/images/3.jpg": 3, "two/labels/1.txt": BOAT_ROW, "classes.txt": "boat"}
    assert boxes_of(open_dataset(make(tmp_path, files))) == {"1": [], "2": [BOAT], "3": []}


def test_image_sets_give_the_splits(tmp_path):
    files = {f"VOC2007/JPEGImages/{name}.jpg": 1 for name in "abcd"}
    files |= {f"VOC2007/Annotations/{name}.xml": voc() for name in "abcd"}
    lists = {"trainval": "a\r\nb\r\n", "val": "b.jpg", "test": "c", "boat_val": "a -1"}
    files |= {f"VOC2007/ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    sides = sides_of(open_dataset(make(tmp_path, files)))
    assert sides == {"a": "train", "b": "val", "c": "test", "d": "train"}


def test_cvat_tracks(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="10" ytl="20" xbr="46" ybr="36"/>'
    track = f'<track label="boat">{box.format(0, 0)}{box.format(1, 1)}</track>'
    files = {f"images/frame_00000{index}.PNG": encoded(view(1), "PNG") for index in (0, 1)}
    make(tmp_path, files | {"annotations.xml": f"<annotations>{track}</annotations>"})
    assert boxes_of(open_dataset(tmp_path)) == {"frame_000000": [BOAT], "frame_000001": []}


def test_coco_truth_needs_no_pictures_and_stays_exact(tmp_path):
    make(tmp_path, {"truth.json": coco(bbox=[90, 20, 36, 16], area=7, iscrowd=1)})
    dataset = open_dataset(tmp_path / "truth.json", need_pictures=False)
    (sample,) = dataset.samples
    assert (sample.image_id, dataset.category_ids) == (1, {"boat": 1})
    assert (sample.boxes.tolist(), sample.areas.tolist()) == ([[90, 20, 126, 36]], [7])
    assert sample.ignored.all() and sample.crowd.all()


def test_classes_are_renamed_merged_and_dropped(tmp_path):
    objects = [voc_object(name, x1) for x1, name in enumerate(["boat", "ship", "gull"])]
    make(tmp_path, {"a.jpg": 1, "a.xml": voc(*objects)})
    dataset = open_dataset(tmp_path, classes=parse_classes(["boat=hull", "ship=hull", "gull="]))
    assert dataset.classes == ("hull",)
    assert dataset.samples[0].class_ids.tolist() == [0, 0]
    with pytest.raises(UsageError, match="no class is named bot"):
        open_dataset(tmp_path, classes={"bot": None})
    with pytest.raises(UsageError, match="OLD=NEW"):
        parse_classes(["boat"])


def test_drafts_are_left_out(tmp_path, caplog):
    dataset = open_dataset(make(tmp_path, {"a.jpg": 1, "a.xml": voc(), "b.jpg": 2}))
    (sample,) = dataset.samples
    write_voc_file(tmp_path / "b.xml", sample, ["boat"], picture_name="b.jpg", drafted_by="ships")
    assert list(boxes_of(open_dataset(tmp_path))) == ["a"]
    assert "model-labelled drafts" in caplog.text


def test_the_real_sets(shared):
    for name, counts in {"harbour": [331, 63], "aircraft": [236, 34], "debris": [693, 219]}.items():
        dataset = open_dataset(shared / "data" / name)
        assert [len(samples) for samples in dataset.splits.values()] == counts
        assert not dataset.notes


def test_the_shared_cases(shared, cli, tmp_path):
    for case in sorted((shared / "cases").glob("*/")):
        expected = json.loads((case / "expected.json").read_bytes())
        result = cli("convert", case, tmp_path / case.name, "--to", "coco")
        if "problem" in expected:
            assert result.status == 1 and expected["problem"]["file"] in result.err, case.name
            continue
        found = boxes_of(open_dataset(tmp_path / case.name))
        assert result.status == 0 and found.keys() == expected["boxes"].keys(), case.name
        for stem, boxes in expected["boxes"].items():
            for got, wanted in zip(sorted(found[stem]), sorted(boxes), strict=True):
                assert got[0] == wanted[0], case.name
                assert np.allclose(got[1:], wanted[1:], atol=0.01), case.name
