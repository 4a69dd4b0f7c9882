import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from keelsight.datasets.fingerprints import fingerprint
from keelsight.datasets.reading import open_dataset
from keelsight.datasets.writing import WRITERS, write_dataset
from tests.datasets.making import BOAT, boxes_of, coco, encoded, make, view, voc, voc_object

NAMES = st.sampled_from(["boat", "no", "007", "渔船", "tug & <barge>", "a: b", "#1", "1", "it's"])
STEMS = ["a", "b 1", "港口", "a.png", "train", "classes", "x%20y"]
SPLITS = st.sampled_from(["train", "val", "test"])
BOXES = st.tuples(
    NAMES,
    st.tuples(st.floats(0, 60), st.floats(0, 30), st.floats(0.5, 36), st.floats(2, 34)),
    st.sampled_from([{}, {}, {"iscrowd": 1}, {"ignore": 1}]),
)
PICTURES = st.dictionaries(st.sampled_from(STEMS), st.tuples(SPLITS, st.lists(BOXES, max_size=4)))


def content(dataset):
    return dataset.classes, {
        (split, each.path.name, fingerprint(each)): sorted(
            zip(each.class_ids, each.boxes.tolist(), each.ignored, each.crowd, strict=True)
        )
        for split, samples in dataset.splits.items()
        for each in samples
    }


@settings(max_examples=40)
@given(PICTURES, st.lists(st.sampled_from(list(WRITERS)), min_size=2, max_size=4))
def test_round_trips_do_not_drift(tmp_path_factory, pictures, formats):
    root = tmp_path_factory.mktemp("set")
    pictures["first"] = "train", [("boat", (10, 20, 36, 16), {})]
    for index, (stem, (split, boxes)) in enumerate(pictures.items()):
        document = coco(f"{stem}.jpg")
        document["categories"] = [{"id": id, "name": box[0]} for id, box in enumerate(boxes)]
        document["annotations"] = [
            {"image_id": 1, "category_id": id, "bbox": box, **marks}
            for id, (_, box, marks) in enumerate(boxes)
        ]
        make(root / split, {f"{stem}.jpg": index, f"{index}.json": document})
    first = dataset = open_dataset(root)
    for format in formats:
        out = tmp_path_factory.mktemp(format)
        write_dataset(dataset, out, format)
        dataset = open_dataset(out)
        assert dataset.format == format
        assert content(dataset) == content(first)
        assert not dataset.notes


def test_pycocotools_reads_the_result(cli, tmp_path):
    difficult = voc_object("buoy", extra="<difficult>1</difficult>")
    make(tmp_path / "set", {"a.jpg": 1, "a.xml": voc(voc_object(), difficult)})
    assert cli("convert", tmp_path / "set", tmp_path / "out", "--to", "coco").status == 0
    truth = COCO(tmp_path / "out/annotations/instances_train.json")
    found = [(each["bbox"], each["area"], each["iscrowd"]) for each in truth.anns.values()]
    assert found == [([10, 20, 36, 16], 576, 0), ([10, 20, 36, 16], 576, 1)]
    assert (tmp_path / "out/train" / truth.imgs[1]["file_name"]).is_file()


@pytest.mark.parametrize("command", ["convert", "split"])
@pytest.mark.parametrize("format", WRITERS)
def test_paths_in_labels_write_nothing_outside_out(cli, tmp_path, command, format):
    files = {
        "a.jpg": 1,
        "b.jpg": 2,
        "x.json": coco("../../a.jpg"),
        "y.json": coco(f"{tmp_path}/b.jpg"),
    }
    make(tmp_path / "set", files)
    before, out = set(tmp_path.rglob("*")), tmp_path / "out"
    assert cli(command, tmp_path / "set", out, "--to", format).status == 0
    assert all(path.is_relative_to(out) for path in set(tmp_path.rglob("*")) - before)
    assert boxes_of(open_dataset(out)) == {"a": [BOAT], "b": [BOAT]}


def test_neither_the_set_nor_a_full_folder_is_written_to(cli, tmp_path):
    root = make(tmp_path / "set", {"a.jpg": 1, "a.xml": voc()})
    full = make(tmp_path / "full", {"mine.txt": "keep"})
    before = set(tmp_path.rglob("*"))
    for out, cause in ((root, "inside"), (root / "out", "inside"), (full, "already holds")):
        result = cli("convert", root, out, "--to", "yolo")
        assert result.status == 2 and cause in result.err
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("format", WRITERS)
def test_pictures_of_one_name_do_not_overwrite_each_other(tmp_path, format):
    files = {"one/a.jpg": 1, "one/a.xml": voc(), "two/A.png": 2, "two/A.xml": voc()}
    write_dataset(open_dataset(make(tmp_path / "set", files)), tmp_path / "out", format)
    assert boxes_of(open_dataset(tmp_path / "out")) == {"a": [BOAT], "two_A": [BOAT]}


def test_a_cut_off_picture_is_named_and_the_rest_are_written(cli, tmp_path):
    files = {"a.jpg": 1, "a.xml": voc(), "b.jpg": encoded(view(2))[:-400], "b.xml": voc()}
    result = cli("convert", make(tmp_path / "set", files), tmp_path / "out", "--to", "voc")
    assert result.status == 1 and "b.jpg: cut off" in result.err
    assert boxes_of(open_dataset(tmp_path / "out")) == {"a": [BOAT]}


def test_voc_keeps_a_sonar_block(tmp_path):
    make(
        tmp_path / "set",
        {
            "a.jpg": 1,
            "a.xml": voc("<sonar><range>9</range><azimuth>120</azimuth></sonar>", voc_object()),
        },
    )
    write_dataset(open_dataset(tmp_path / "set"), tmp_path / "out", "voc")
    assert "<range>9</range>" in (tmp_path / "out/Annotations/a.xml").read_text()
