"""Files as release 0.1.0 stored them. Mend the code that reads them; never write them again."""

import json
import shutil
import zlib
from dataclasses import asdict, replace
from pathlib import Path

import pytest

import keelsight
from keelsight.nets.table import entry
from keelsight.scene.scene_file import read_scene
from keelsight.training.batches import Batches
from keelsight.training.learner import Learner
from keelsight.training.loop import Progress
from keelsight.training.plan import make_plan
from keelsight.training.recipe import Recipe
from keelsight.training.run_folder import Run, RunFolder, digest
from keelsight.training.team import assemble
from keelsight.training.weights import Trained, bare_network
from tests.helpers import blob_picture
from tests.training.sets import blob_set

STORED = Path(__file__).with_name("format-1")


def assert_finds_the_red_square(model):
    found = keelsight.load(model, conf=0.5)(blob_picture([("red", (8, 20, 32, 44))], (96, 64)))
    assert found.labels[0] == "red"
    assert found.boxes[0] == pytest.approx([10, 20, 30, 42], abs=2)


def test_the_model_detects_with_its_own_settings():
    assert_finds_the_red_square(STORED / "model.onnx")
    info = keelsight.load(STORED).info
    assert (info.classes, info.size, info.thresholds) == (("red", "green"), 96, (0.56, 0.8))


def test_the_run_exports_again(tmp_path):
    run = shutil.copytree(STORED, tmp_path / "run")
    (run / "model.onnx").unlink()
    assert_finds_the_red_square(keelsight.export(run, data=blob_set(tmp_path), int8=False))


def test_the_scene_opens_whole():
    scene = read_scene(STORED / "scene.yaml", ("red", "green"))
    assert (scene.picture, list(scene.zones), len(scene.rules)) == ((1280, 720), ["crane lane"], 2)
    assert scene.plane and scene.place


@pytest.mark.parametrize(
    ("options", "checksum"),
    [
        ({}, 3372417407),
        ({"expansion": 0.5}, 4084185511),
        ({"expansion": 0.5, "slim": True}, 2037922996),
        ({"expansion": 0.5, "slim": True, "levels": 2}, 2146405161),
    ],
)
def test_keel_n_still_has_the_layers_that_stored_weights_fill(options, checksum):
    weights = entry("keel-n").build(2, 3, False, **options).state_dict()
    layout = [(name, tuple(weight.shape)) for name, weight in weights.items()]
    assert zlib.crc32(repr(layout).encode()) == checksum


@pytest.mark.parametrize(
    ("version", "options", "width"), [(1, {}, 960), (2, {"expansion": 0.5}, 480)]
)
def test_an_unfinished_keel_n_resumes_as_it_began(cli, tmp_path, version, options, width):
    dataset = keelsight.open_dataset(blob_set(tmp_path / "blobs"))
    plan = replace(make_plan(Recipe(start="ships", size=64, epochs=2), dataset), fitted=options)
    stored = asdict(Run("blobs", digest(dataset), plan, format=version))
    del stored["plan"]["augmentation"]["turn"]
    if version == 1:
        del stored["plan"]["recipe"]["window"], stored["plan"]["recipe"]["int8"]
    (run := tmp_path / "run").mkdir()
    (run / "run.json").write_text(json.dumps(stored))
    with assemble() as team:
        network = bare_network(plan)
        network.backbone.stages[0][:3].requires_grad_(False)  # they had no optimiser state
        learner = Learner(network, plan.recipe, [], team)
    learner.learn(Batches(dataset.splits["train"], plan).make(0), 0, 0)
    RunFolder(run).save_checkpoint(learner.state_dict(), Progress(step=1))

    command = ["train", dataset.root, "--out", run, "--size", 64, "--epochs", 2]
    result = cli(*command)
    assert (result.status, "resuming at step 1" in result.err) == (0, True)
    assert Trained.load(run / "weights.safetensors").network.spans()[-1].width == width
    assert cli(*command).status == 0
    (recipe := tmp_path / "recipe.yaml").write_text("backbone_rate: 0.2")
    assert "holds a run with backbone_rate 0.1" in cli(*command, "--recipe", recipe).err
