import json
import shutil
import subprocess
import sys

import pytest

import keelsight
from keelsight.training.publish import MAX_AP_LOSS
from keelsight.training.run_folder import RunFolder
from tests.helpers import blob_picture
from tests.training.sets import blob_set

SAME = ("--size", 96, "--epochs", 120)


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_trained_model_finds_objects_in_a_new_picture(finished):
    found = keelsight.load(finished)(blob_picture([("green", (50, 20, 74, 44))], (96, 64)))
    assert found.labels[0] == "green"
    assert found.boxes[0] == pytest.approx([50, 20, 74, 44], abs=4)


def test_the_folder_holds_both_models_the_weights_and_the_report(finished):
    assert set(contents(finished)) == {
        "model.onnx", "model-float.onnx", "weights.safetensors", "report.html", "run.json",
    }  # fmt: skip
    deployed, exact = (
        keelsight.load(finished / n).info for n in ("model.onnx", "model-float.onnx")
    )
    assert exact.precision == "float32"
    assert deployed.card.scores["ap"] >= exact.card.scores["ap"] - MAX_AP_LOSS - 1e-4


def test_the_card_gives_the_score_that_eval_measures(cli, blobs, finished):
    measured = json.loads(cli("eval", blobs, "--model", finished, "--json").out)["ap"]
    assert measured > 0.5
    assert keelsight.load(finished).info.card.scores["ap"] == pytest.approx(measured, abs=1e-3)


def test_what_users_pass_on_holds_no_local_path(blobs, finished):
    for name in ("model.onnx", "model-float.onnx", "weights.safetensors", "report.html"):
        content = (finished / name).read_bytes()
        for path in (blobs.parent, keelsight.__path__[0]):
            assert str(path).encode() not in content


def test_the_same_command_leaves_a_finished_run_as_it_is(cli, blobs, run):
    before = contents(run)
    result = cli("train", blobs, "--out", run, *SAME)
    assert (result.status, result.out.strip()) == (0, str(run / "model.onnx"))
    assert contents(run) == before


def test_another_command_is_refused(cli, blobs, run):
    before = contents(run)
    result = cli("train", blobs, "--out", run, *SAME, "--seed", 3)
    assert result.status == 2
    assert "holds a run with seed 0" in result.err
    assert contents(run) == before


def test_changed_labels_are_refused(cli, blobs, run, tmp_path):
    changed = shutil.copytree(blobs, tmp_path / "changed")
    (changed / "labels/train/0.txt").write_text("0 0.5 0.5 0.2 0.2")
    assert "other pictures or labels" in cli("train", changed, "--out", run, *SAME).err


def test_a_folder_of_other_files_is_refused(cli, blobs, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert cli("train", blobs, "--out", tmp_path).status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_two_runs_cannot_share_a_folder(cli, blobs, run):
    with RunFolder(run).held():
        assert "another process" in cli("train", blobs, "--out", run, *SAME).err


def test_a_newer_run_is_refused_with_advice(cli, run):
    stored = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(stored | {"format": stored["format"] + 1}))
    assert "upgrade keelsight" in cli("export", run).err


def test_export_takes_other_settings(cli, blobs, run, tmp_path):
    moved = shutil.copytree(blobs, tmp_path / "moved")
    result = cli("export", run, "--data", moved, "--size", 128, "--no-int8", "--recall", 1)
    assert result.status == 0
    info = keelsight.load(run).info
    assert (info.size, info.precision) == (128, "float32")
    assert json.loads(cli("eval", blobs, "--model", run, "--json").out)["recall"] == 1


def test_a_cut_off_picture_is_named_and_left_out(cli, blobs, tmp_path):
    data = shutil.copytree(blobs, tmp_path / "data")
    picture = data / "images/train/3.png"
    picture.write_bytes(picture.read_bytes()[:100])
    result = cli("train", data, "--out", tmp_path / "run", "--epochs", 2, "--size", 64)
    assert "3.png" in result.err
    assert len(keelsight.load(tmp_path / "run").info.tuned_on) == 8
    assert "15 training and 8 validation" in result.err


def test_a_grey_set_with_no_validation_split_trains_by_the_clock(cli, tmp_path):
    data = blob_set(tmp_path / "data", train=12, val=0, colours=("white",))
    result = cli("train", data, "--out", tmp_path / "run", "--minutes", 0.01, "--size", 64)
    assert result.status == 0
    assert "split by scene" in result.err
    assert "0.01 minutes" in result.err
    info = keelsight.load(tmp_path / "run").info
    assert info.channels == 1
    assert info.tuned_on
    assert not set(info.tuned_on) & set(info.trained_on)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--epochs", 1, "--minutes", 1), "not both"),
        (("--epochs", 0), "epochs"),
        (("--size", 5), "size"),
        (("--model", "keel-x"), "choose from keel-n"),
    ],
)
def test_a_wrong_call_makes_no_folder(cli, blobs, tmp_path, flags, cause):
    result = cli("train", blobs, "--out", tmp_path / "run", *flags)
    assert result.status == 2
    assert cause in result.err
    assert not (tmp_path / "run").exists()


def test_train_without_its_extra_names_the_cure(blobs, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from keelsight.cli.main import main; main()"
    command = [sys.executable, "-c", code, "train", blobs, "--out", tmp_path / "run"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1
    assert "keelsight[train]" in result.stderr
