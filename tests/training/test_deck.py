from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import keelsight
from keelsight.core.boxes import sides
from keelsight.datasets.anchors import COCO_ANCHORS
from keelsight.training import runs
from keelsight.training.batches import Batches
from keelsight.training.plan import make_plan
from keelsight.training.recipe import make_recipe
from keelsight.training.weights import Trained
from tests.training.fans import fan_set
from tests.training.sets import blob_set

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture(scope="module")
def specks(tmp_path_factory):
    return blob_set(tmp_path_factory.mktemp("specks"), 6, 1, size=(320, 192), sides=(18, 24))


def plan_for(root, **settings):
    return make_plan(make_recipe(None, **settings), keelsight.open_dataset(root))


def enhancements(plan):
    mosaic = plan.augmentation.mosaic > 0
    return mosaic, "anchors" in plan.options, plan.recipe.suppression == "adaptive"


def test_each_enhancement_is_switched_by_itself(blobs):
    assert enhancements(plan_for(blobs, network="yolov3")) == (False, False, False)
    assert enhancements(plan_for(blobs, network="yolov3-deck")) == (True, True, True)
    switches = {"augmentation": {"mosaic": 0}, "anchors": "published", "suppression": "hard"}
    for name, off in switches.items():
        plan = plan_for(blobs, network="yolov3-deck", **{name: off})
        assert enhancements(plan) == tuple(other != name for other in switches)
        assert plan.augmentation.occlusion > 0


@pytest.mark.parametrize("name", ["yolov3-deck", "yolov3f"])
def test_the_papers_recipes_open(name):
    assert make_recipe(RECIPES / f"{name}.yaml").network == name


def test_objects_of_one_size_still_get_nine_anchors(tmp_path):
    plan = plan_for(blob_set(tmp_path, 2, 1, sides=(20, 21)), network="yolov3-deck", size=96)
    assert np.shape(plan.options["anchors"]) == (9, 2)
    assert [20, 20] in plan.options["anchors"]


@pytest.mark.parametrize(
    ("settings", "tiled"),
    [
        ({"size": 96}, True),
        ({"size": 96, "tiled": False}, False),
        ({"size": 240}, False),  # the objects are large enough
        ({"size": 240, "tiled": True}, True),
        ({}, False),  # the size is chosen to suit them
    ],
)
def test_tiling_comes_on_where_small_objects_need_it(specks, settings, tiled):
    assert plan_for(specks, **settings).tiled == tiled


def test_sonar_is_tiled_only_when_asked(tmp_path):
    assert not plan_for(fan_set(tmp_path), size=48).tiled


def test_tiled_training_crops_at_full_resolution_with_a_few_overviews(specks):
    still = {"zoom": 1, "stretch": 1, "light": 0, "colour": 0}
    plan = plan_for(specks, network="yolov3-deck", size=96, batch=60, augmentation=still)
    batch = Batches(keelsight.open_dataset(specks).splits["train"], plan).make(0, mosaics=False)
    assert plan.window == (96, 96)
    assert 18 <= np.min(plan.options["anchors"]) <= np.max(plan.options["anchors"]) < 24
    longer = sides(np.concatenate([target.boxes for target in batch.targets])).max(1)
    assert 0.6 < (longer >= 17.9).mean() < 1
    widths = [round(abs(placed.gain[0])) for [(_, placed)] in batch.origins]
    assert set(widths) == {96, 320}


def test_a_run_remembers_its_tiles_anchors_and_bare_start(specks, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(runs, "publish", lambda *_, **settings: published.append(settings))
    monkeypatch.setattr(runs, "detect_all", lambda _, samples, conf: [empty] * len(samples))
    published, empty = [], keelsight.Detections.empty(("red", "green"))
    settings = {"size": 96, "epochs": 0.01, "batch": 2, "options": {"width": 0.125}}
    keelsight.train(specks, tmp_path, model="yolov3-deck", **settings)
    trained = Trained.load(tmp_path / "weights.safetensors")
    assert "yolov3-deck starts from nothing" in caplog.text
    assert trained.info.card.training.endswith("starting from nothing")
    assert trained.info.tiled
    assert torch.equal(trained.network.anchors, torch.tensor(trained.options["anchors"]))
    assert not np.allclose(trained.options["anchors"], COCO_ANCHORS)
    assert published == [{"int8": True, "suppression": "adaptive"}]


def test_augment_draws_boxes_and_a_point_map_beside_each_sonar_sample(tmp_path, cli):
    data = fan_set(tmp_path / "set")
    result = cli("augment", data, "--model", "yolov3f", "--count", 1, "--out", tmp_path / "out")
    picture, points = np.hsplit(np.array(Image.open(result.out.strip())), 2)
    coloured = [(np.ptp(half, axis=2) > 20).mean() for half in (picture, points)]
    assert 0 < coloured[0] < 0.1 < coloured[1]
    assert cli("augment", data, "--out", data / "out").status == 2


def test_features_draws_a_row_for_each_part_and_stride(blobs, tmp_path, cli):
    picture = blobs / "images" / "val" / "0.png"
    assert cli("features", "ships", picture, "--out", tmp_path).status == 0
    sheet = np.array(Image.open(tmp_path / "0-features.png"))
    rows = np.vsplit(sheet, 5 + 3 + 3)  # backbone, neck and head
    assert len({row.tobytes() for row in rows}) == len(rows)
    assert all((row[:3] == 255).all() and (row[3:-3] != 255).any() for row in rows)
    missing = cli("features", tmp_path / "nowhere", picture, "--out", tmp_path)
    assert (missing.status, "no such weights" in missing.err) == (1, True)
