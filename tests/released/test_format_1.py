"""Files as release 0.1.0 stored them. Mend the code that reads them; never write them again."""

import shutil
import zlib
from pathlib import Path

import pytest

import keelsight
from keelsight.nets.table import entry
from keelsight.scene.scene_file import read_scene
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


def test_keel_n_still_has_the_layers_that_stored_weights_fill():
    weights = entry("keel-n").build(2, 3, False).state_dict()
    layout = [(name, tuple(weight.shape)) for name, weight in weights.items()]
    assert zlib.crc32(repr(layout).encode()) == 3372417407
