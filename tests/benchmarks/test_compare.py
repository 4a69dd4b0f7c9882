from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from benchmarks import compare
from keelsight.core.detections import Detections
from keelsight.datasets.dataset import Sample
from keelsight.runtime.detector import load
from keelsight.scoring.scores import score
from keelsight.training.recipe import LENGTHS, make_recipe
from tests.training.sets import blob_set

SHIPPED = sorted((Path(__file__).parents[2] / "recipes" / "comparisons").glob("*.yaml"))
TINY = {
    "title": "Blobs",
    "data": "blobs",
    "classes": {"red": "warm"},
    "ious": [0.5, 0.7],
    "common": {"start": "nothing", "epochs": 500, "batch": 4},
    "reduction": {"epochs": 1, "size": 64, "options": {"width": 0.05}},
    "rows": {
        "keel": {"network": "keel-n", "data": "blobs"},
        "keel, soft": {"from": "keel", "suppression": "soft"},
        "narrow": {"network": "yolov3", "start": "imagenet"},
        "narrow, soft": {"from": "narrow", "suppression": "soft"},
    },
}


def command(folder, comparison):
    (folder / "tiny.yaml").write_text(yaml.safe_dump(comparison, sort_keys=False))
    return [str(folder), str(folder / "tiny.yaml"), "--out", str(folder / "out")]


def test_a_comparison_runs_and_resumes(tmp_path):
    blob_set(tmp_path / "blobs", train=20, val=4)
    compare.main([*command(tmp_path, TINY), "--only", "keel"])
    out = tmp_path / "out" / "tiny-reduced"
    assert [path.parent.name for path in out.glob("*/model.onnx")] == ["keel-seed-0"]
    assert load(out / "keel-seed-0").info.precision == "float32"
    assert not (out / "table.md").exists()

    compare.main(command(tmp_path, TINY))
    text = (out / "table.md").read_text()
    for words in ("| keel, soft |", "mAP at 0.7", "| warm |", "Not run: narrow,", "epochs: 1"):
        assert words in text
    assert "| narrow" not in text
    assert "keel, soft" in (out / "report.html").read_text()

    soft = load(out / "keel-soft-seed-0")
    assert soft.info.suppression.kind == "soft"
    dataset = compare.open_dataset(tmp_path / "blobs", classes=TINY["classes"])
    seen = compare.evaluate_detector(soft, dataset, "val").model
    assert soft.info.tuned_on
    assert (seen.trained_on, seen.tuned_on) == (0, 0)

    written = {path: path.stat().st_mtime_ns for path in out.glob("*/model.onnx")}
    compare.main(command(tmp_path, TINY))
    assert len(written) == 2
    assert written == {path: path.stat().st_mtime_ns for path in written}

    with pytest.raises(SystemExit):
        compare.main(command(tmp_path, TINY | {"classes": {"red": "hot"}}))


def test_figures_are_those_of_the_detections():
    """Three boats, two of them overlapped. One of those is found, and the lone one loosely."""
    boxes = np.array([[0, 0, 20, 20], [5, 0, 25, 20], [50, 50, 70, 70]], np.float32)
    ids, unmarked = np.zeros(3, int), np.zeros(3, bool)
    sample = Sample(Path("a.png"), 100, 100, boxes, ids, unmarked, unmarked)
    near = np.array([[0, 0, 20, 20], [50, 50, 70, 62]], np.float32)
    found = Detections(near, np.array([0.9, 0.8], np.float32), ids[:2], ("boat",))
    scores = score([sample], ["boat"], [found])
    facts = {**scores.as_dict(), "frames_per_second": 12.5}
    tables = compare.figures(SimpleNamespace(scores=scores, as_dict=lambda: facts), (0.5, 0.7))
    cells = {name: compare.cell([value]) for name, value in tables["Overall"].items()}
    assert [cells[name] for name in ("mAP at 0.5", "mAP at 0.7", "Frames/s")] == [
        "66.7",
        "33.3",
        "12.5",
    ]
    assert tables["COCO AP by size and crowding"]["Recall of overlapped boxes"] == 0.5
    assert compare.cell([0.1, 0.3]) == "20.0 (10.0 to 30.0)"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"a": {"from": "b"}}, "no row above"),
        ({"a": {}, "b": {"epoch": 3}}, "epoch: no such setting"),
        ({"a b": {}, "A-b": {}}, "two rows"),
    ],
)
def test_a_mistake_is_refused_before_anything_trains(tmp_path, capsys, rows, cause):
    blob_set(tmp_path / "blobs", train=2, val=1)
    with pytest.raises(SystemExit):
        compare.main(command(tmp_path, TINY | {"rows": rows}))
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.stem)
@pytest.mark.parametrize("full", [False, True])
def test_the_shipped_comparisons_make_recipes(file, full):
    comparison = compare.read_comparison(file)
    for row in comparison.rows.values():
        if "from" not in row:
            recipe = make_recipe(None, **compare.row_settings(comparison, file, row, full))
            assert (recipe.start, comparison.data) != ("ships", "ships")  # it has seen them
            for length in () if full else comparison.reduction.keys() & LENGTHS:
                assert getattr(recipe, length) == comparison.reduction[length]
