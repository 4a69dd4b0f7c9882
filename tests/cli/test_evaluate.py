import json

import pytest

import keelsight
from keelsight.datasets.fingerprints import fingerprint
from keelsight.datasets.reading import open_dataset
from tests.helpers import blob_model, blob_picture

RED, GREEN = (16, 16, 48, 48), (64, 40, 112, 88)


def labelled_set(root, splits=None, names=("red", "green")):
    """YOLO pictures that each have a red and a green square. No two pictures are the same."""
    shift = 0
    for split, count in (splits or {"train": 1, "val": 3}).items():
        (root / "labels" / split).mkdir(parents=True)
        for number in range(count):
            shift += 1
            red = (RED[0] + shift, RED[1], RED[2] + shift, RED[3])
            stem = f"{split}{number}"
            blob_picture([("red", red), ("green", GREEN)], path=root / f"images/{split}/{stem}.png")
            (root / f"labels/{split}/{stem}.txt").write_text(
                "".join(
                    f"{i} {(a + c) / 256} {(b + d) / 192} {(c - a) / 128} {(d - b) / 96}\n"
                    for i, (a, b, c, d) in enumerate([red, GREEN])
                )
            )
    folders = {split: f"images/{split}" for split in splits or ("train", "val")}
    (root / "data.yaml").write_text(json.dumps({**folders, "names": list(names)}))
    return root


@pytest.fixture
def data(tmp_path):
    return labelled_set(tmp_path / "squares")


@pytest.fixture
def model(tmp_path):
    return blob_model(tmp_path / "run/model.onnx")


@pytest.fixture
def scored(cli):
    def run(*arguments):
        result = cli("eval", *arguments, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out, parse_constant=pytest.fail)

    return run


def test_a_right_model_scores_full_marks(scored, data, model):
    figures = scored(data, "--model", model.parent)
    for key in ("ap", "ap50", "ap75", "ap_medium", "voc_map", "precision", "recall"):
        assert figures[key] == pytest.approx(1), key
    assert figures["ap_large"] is None
    assert (figures["model"], figures["split"], figures["images"]) == ("run", "val", 3)
    assert figures["classes"]["green"]["threshold"] == 0.5
    assert figures["frames_per_second"] > 0
    assert figures["warnings"] == []


def test_python_gives_what_the_command_gives(scored, data, model):
    evaluation = keelsight.evaluate(data, model=keelsight.load(model), size=64, conf=0.3)
    figures = scored(data, "--model", model, "--size", 64, "--conf", 0.3)
    assert evaluation.ap == figures["ap"]
    assert evaluation.as_dict()["classes"] == figures["classes"]
    assert figures["size"] == 64


def test_conf_changes_recall_and_not_ap(scored, data, model):
    figures = scored(data, "--model", model, "--conf", 0.99)
    assert (figures["ap"], figures["recall"], figures["precision"]) == (pytest.approx(1), 0, None)


def test_a_test_split_is_preferred(scored, cli, tmp_path, data, model):
    both = labelled_set(tmp_path / "both", {"train": 1, "val": 1, "test": 2})
    assert scored(both, "--model", model)["split"] == "test"
    assert scored(both, "--model", model, "--split", "val")["images"] == 1
    result = cli("eval", data, "--model", model, "--split", "test")
    assert (result.status, "no test split" in result.err) == (1, True)


def test_pictures_that_the_model_has_seen_are_owned_up_to(cli, tmp_path, data):
    first, *others = map(fingerprint, open_dataset(data).splits["val"])
    model = blob_model(tmp_path / "m.onnx", trained_on=(first,), tuned_on=tuple(others))
    said = cli("eval", data, "--model", model).err
    assert "trained on 1 of the 3" in said
    assert "thresholds were chosen on 2 of the 3" in said
    assert "thresholds" not in cli("eval", data, "--model", model, "--conf", 0.4).err
    assert "warning" not in cli("eval", data, "--model", model, "--split", "train").err


def test_val_of_an_unsplit_set_is_what_the_model_was_not_trained_on(scored, tmp_path):
    data = labelled_set(tmp_path / "whole", {"train": 4})
    marks = tuple(map(fingerprint, open_dataset(data).samples))
    model = blob_model(tmp_path / "m.onnx", trained_on=marks[:3])
    whole, held_out = (scored(data, "--model", model, *more) for more in ([], ["--split", "val"]))
    assert (whole["images"], whole["trained_on_images"]) == (4, 3)
    assert "--split val" in whole["warnings"][0]
    assert (held_out["images"], held_out["warnings"]) == (1, [])


def test_classes_with_no_match_are_named_and_can_be_mended(scored, tmp_path, model):
    data = labelled_set(tmp_path / "other", names=("red", "lime"))
    figures = scored(data, "--model", model)
    assert figures["ap"] == pytest.approx(0.5)
    assert "model has no class named lime" in figures["warnings"][0]
    assert "labels have no class named green" in figures["warnings"][1]
    for mends in (["lime=green"], ["green=lime"], ["lime=", "green="]):
        figures = scored(data, "--model", model, *(f"--class={mend}" for mend in mends))
        assert (figures["ap"], figures["warnings"]) == (pytest.approx(1), [])


def test_merged_classes_are_merged_in_the_model_too(scored, tmp_path, data):
    model = blob_model(tmp_path / "m.onnx", thresholds=(0.6, 0.3))
    figures = scored(data, "--model", model, "--class", "red=square", "--class", "green=square")
    (square,) = figures["classes"].values()
    assert (square["boxes"], square["missed"], square["threshold"]) == (6, 0, 0.3)


def test_a_model_for_other_things_is_refused(cli, tmp_path, model):
    result = cli("eval", labelled_set(tmp_path / "x", names=("cat", "dog")), "--model", model)
    assert result.status == 1
    assert "labels have cat, dog; the model has red, green" in result.err


def test_models_are_set_side_by_side(scored, cli, tmp_path, data, model):
    swapped = blob_model(tmp_path / "other/run/model.onnx", classes=("green", "red"))
    arguments = data, "--model", model, "--model", swapped
    first, second = scored(*arguments)["models"]
    assert second["model"] == "other/run" != first["model"]
    assert second["ap_gain"] == pytest.approx(-1)
    assert second["ap_gain_interval"] == pytest.approx([-1, -1])
    table = cli("eval", *arguments, "--out", tmp_path / "out").out
    assert "pictures/s" in table
    assert "-100.0" in table
    assert "Side by side" in (tmp_path / "out/report.html").read_text()


def test_thresholds_for_a_recall_are_shown(scored, cli, tmp_path, data):
    model = blob_model(tmp_path / "m.onnx", ("red", "blue"), thresholds=(0.99, 0.99))
    figures = scored(data, "--model", model, "--recall", 0.9)
    red, green = figures["for_recall"]["classes"].values()
    assert (figures["recall"], red["recall"], red["reached"]) == (0, 1, True)
    assert green["reached"] is False
    result = cli("eval", data, "--model", model, "--recall", 0.9, "--out", tmp_path / "out")
    assert "for recall 0.9" in result.out
    assert "green cannot reach a recall of 0.9" in result.err
    assert "no, at best 0%" in (tmp_path / "out/report.html").read_text()


def test_a_damaged_picture_is_left_out_and_shows_in_the_status(cli, tmp_path, data, model):
    damaged = data / "images/val/val1.png"
    damaged.write_bytes(damaged.read_bytes()[:-120])
    result = cli("eval", data, "--model", model, "--json", "--out", tmp_path / "out")
    figures = json.loads(result.out)
    assert (result.status, figures["images"], figures["ap"]) == (1, 2, pytest.approx(1))
    assert "val1.png" in result.err
    assert str(tmp_path) not in (tmp_path / "out/report.html").read_text()


def test_the_output_of_detect_can_be_scored(scored, cli, tmp_path, model):
    data = labelled_set(tmp_path / "both", {"train": 1, "val": 2, "test": 1})
    lines = tmp_path / "found.jsonl"
    lines.write_text(cli("detect", data / "images/val", "--model", model, "--json").out)
    figures = scored(data, "--predictions", lines)
    assert (figures["split"], figures["ap"]) == ("val", pytest.approx(1))
    assert "--conf 0.001" in figures["warnings"][0]


def test_only_a_report_of_eval_is_replaced(cli, tmp_path, data, model):
    for _ in range(2):
        assert cli("eval", data, "--model", model, "--out", tmp_path / "out").status == 0
    (model.parent / "report.html").write_text("training curves")
    assert cli("eval", data, "--model", model, "--out", model.parent).status == 2
    assert (model.parent / "report.html").read_text() == "training curves"


def test_names_cannot_steer_the_terminal(cli, tmp_path):
    names = ("[bold]red", "gr\x1b[2Jeen")
    data, model = labelled_set(tmp_path / "x", names=names), blob_model(tmp_path / "m.onnx", names)
    result = cli("eval", data, "--model", model)
    assert "[bold]red" in result.out
    assert "\x1b" not in result.out + result.err


@pytest.mark.parametrize(
    "option",
    [
        "--conf=25",
        "--conf=nan",
        "--recall=95",
        "--voc-iou=0",
        "--max-detections=1",
        "--split=dev",
        "--size=1",
        "--class=gull=bird",
    ],
)
def test_a_wrong_call_gets_one_line(cli, data, model, option):
    result = cli("eval", data, "--model", model, option)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


def test_something_to_score_is_needed(cli, data):
    assert cli("eval", data).status == 2


def test_coco100_gives_the_figures_of_pycocotools(scored, shared):
    folder = shared / "data/scoring/coco100"
    figures = scored(folder / "truth.json", "--predictions", folder / "predictions.json")
    expected = {
        **{"ap": 0.504581, "ap50": 0.696973, "ap75": 0.572982},
        **{"ap_small": 0.585626, "ap_medium": 0.519400, "ap_large": 0.501398},
        **{"ar1": 0.386813, "ar10": 0.593680, "ar": 0.595353},
        **{"ar_small": 0.639811, "ar_medium": 0.566421, "ar_large": 0.564291},
    }
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=1e-6)
