import json

import pytest

from keelsight.core.errors import InputError
from keelsight.jobs.evaluate import evaluate
from tests.helpers import blob_picture

BOAT = {"image_id": 7, "category_id": 3, "bbox": [10, 10, 40, 40], "score": 0.9}
BUOY = {"image_id": 2, "category_id": 9, "bbox": [60, 10, 20, 20], "score": 0.8}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


@pytest.fixture
def score_file(tmp_path):
    """Score against a COCO file that has no pictures beside it."""

    def run(results, labelled=(BOAT, BUOY), **options):
        truth = {
            "images": [
                {"id": i, "file_name": f"p{i}.jpg", "width": 99, "height": 99} for i in (7, 2)
            ],
            "categories": [{"id": 9, "name": "buoy"}, {"id": 3, "name": "boat"}],
            "annotations": [{"id": i, **row} for i, row in enumerate(labelled, 1)],
        }
        data, file = write(tmp_path / "truth.json", truth), write(tmp_path / "found.json", results)
        return evaluate(data, predictions=file, **options).as_dict()

    return run


@pytest.mark.parametrize(
    "results",
    [
        [BOAT, BUOY],
        "\ufeff" + json.dumps([BUOY, BOAT], indent=2),
        [BOAT | {"image_id": "7", "category_id": 3.0, "score": "0.9"}, BUOY],
        [BOAT | {"image_id": "p7.jpg"}, BUOY | {"image_id": "C:\\deck\\p2.jpg"}],
        [BOAT | {"category_id": "boat"}, BUOY | {"category_id": "buoy"}],
        {"annotations": [BOAT, BUOY]},
        {
            "images": [{"id": 2, "file_name": "p7.jpg"}, {"id": 7, "file_name": "p2.jpg"}],
            "categories": [{"id": 9, "name": "boat"}, {"id": 3, "name": "buoy"}],
            "annotations": [
                BOAT | {"image_id": 2, "category_id": 9},
                BUOY | {"image_id": 7, "category_id": 3},
            ],
        },
    ],
)
def test_results_as_tools_write_them(score_file, results):
    figures = score_file(results)
    assert (figures["ap"], figures["warnings"]) == (pytest.approx(1), [])


def test_no_results_score_nothing(score_file, tmp_path):
    assert score_file([], out=tmp_path / "out")["ap"] == 0
    assert "Objects missed<b>2 of 2" in (tmp_path / "out/report.html").read_text()


def test_a_category_that_the_labels_lack_is_named(score_file):
    figures = score_file([BOAT, BUOY, BUOY | {"category_id": 4}])
    assert figures["ap"] == pytest.approx(1)
    assert "category 4" in figures["warnings"][0]


def test_renaming_keeps_the_meaning_of_every_id(score_file):
    merged = score_file([BOAT, BUOY], classes={"boat": "thing", "buoy": "thing"})
    assert merged["classes"]["thing"]["recall"] == 1
    dropped = score_file([BOAT, BUOY], classes={"buoy": None})
    assert (dropped["precision"], dropped["boxes"], dropped["warnings"]) == (1, 1, [])


def test_a_picture_over_the_cap_is_named_with_the_cure(score_file):
    many = [BOAT | {"bbox": [5 * i, 0, 4, 4]} for i in range(150)]
    capped, raised = (score_file(many, many, max_detections=cap) for cap in (100, 300))
    assert "detection cap of 100 (p7.jpg has 150)" in capped["warnings"][0]
    assert "--max-detections 300" in capped["warnings"][0]
    assert capped["ap"] < raised["ap"] == pytest.approx(1)
    assert raised["warnings"] == []


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        ("[{", "not valid JSON"),
        ("", "not valid JSON"),
        ({"images": []}, "neither COCO results.*annotations"),
        ([BOAT, {"image_id": 7}], r"category_id.*\[1\]"),
        ([BOAT | {"image_id": 8}], "image_id 8 fits no picture"),
        ([BOAT, BUOY | {"bbox": [1, 2, 3]}], r"length 4.*\[1\].bbox"),
        ([BOAT | {"bbox": [1, 2, -3, 4]}], "detection 1 has a box of negative size"),
        ([BOAT | {"score": "nan"}], "not a number"),
        ([BOAT | {"score": None}], r"null.*\[0\].score"),
        ('{"source": "p7.jpg", "detections": []}\n{"sou', "not valid JSON"),
        ('{"source": "a.mp4", "detections": []}\n' * 2, "only still pictures"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(score_file, results, cause):
    with pytest.raises(InputError, match=f"found.json.*{cause}"):
        score_file(results)


@pytest.fixture
def yolo(tmp_path):
    blob_picture(size=(100, 100), path=tmp_path / "yolo/images/007.png")
    write(tmp_path / "yolo/labels/007.txt", "0 0.3 0.3 0.4 0.4\n1 0.7 0.2 0.2 0.2\n")
    write(tmp_path / "yolo/classes.txt", "boat\nbuoy\n")
    return tmp_path / "yolo"


@pytest.mark.parametrize("first", [0, 1])
def test_yolo_classes_may_be_numbered_from_0_or_1(yolo, tmp_path, first):
    rows = [BOAT | {"category_id": first}, BUOY | {"image_id": 7, "category_id": first + 1}]
    assert evaluate(yolo, predictions=write(tmp_path / "r.json", rows)).ap == pytest.approx(1)


def test_a_numbering_that_could_be_either_is_refused(yolo, tmp_path):
    with pytest.raises(InputError, match="which class each category_id is"):
        evaluate(yolo, predictions=write(tmp_path / "r.json", [BOAT | {"category_id": 1}]))
