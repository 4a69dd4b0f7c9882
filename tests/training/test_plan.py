import cv2
import numpy as np
import pytest

import keelsight
from keelsight.core.errors import UsageError
from keelsight.training.batches import Batches
from keelsight.training.plan import make_plan
from keelsight.training.recipe import Augmentation, make_recipe
from tests.training.sets import blob_set


def plan_for(root, **settings):
    dataset = keelsight.open_dataset(root)
    return make_plan(make_recipe(None, **settings), dataset), dataset.splits["train"]


def test_large_objects_get_a_small_input_and_whole_pictures(tmp_path):
    plan, _ = plan_for(blob_set(tmp_path, 3, 1, size=(1280, 1280), sides=(500, 600)))
    assert plan.size == 416
    assert min(plan.window) >= 192


def test_small_objects_are_enlarged_and_train_on_crops(tmp_path):
    plan, _ = plan_for(blob_set(tmp_path, 3, 1, size=(1280, 720), sides=(8, 14)))
    assert (plan.size, plan.window) == (1536, (192, 192))
    plan, _ = plan_for(blob_set(tmp_path / "small", 3, 1, size=(320, 240), sides=(8, 14)))
    assert plan.size == 1.4 * 320


def test_the_coarsest_level_goes_unless_a_class_is_large(tmp_path):
    root = blob_set(tmp_path, 20, 1, size=(320, 240))
    plan, _ = plan_for(root)
    assert (plan.options["levels"], "with two levels" in plan.describe()) == (2, True)
    assert plan_for(root, options={"levels": 3})[0].options["levels"] == 3
    assert "levels" not in plan_for(root, network="keel-s")[0].options
    with (root / "labels" / "train" / "0.txt").open("a") as labels:
        labels.write("\n2 0.5 0.5 0.6 0.2")
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [a, b, ship]")
    assert "levels" not in plan_for(root)[0].options


def test_only_pictures_with_no_up_are_turned(tmp_path):
    def turn(root):
        return plan_for(root)[0].augmentation.turn

    root = blob_set(tmp_path, 200, 1)
    assert turn(root) == 1
    assert "turns them every way" in next(plan_for(root)[0].warnings())
    assert plan_for(root, network="yolov3")[0].augmentation.turn == 0
    assert turn(blob_set(tmp_path / "few", 20, 1)) == 0
    for path in (root / "images" / "train").iterdir():
        pixels = cv2.imread(path)
        pixels[:8] = 255  # a sky
        cv2.imwrite(path, pixels)
    assert turn(root) == 0


def test_a_class_that_is_always_tall_stops_the_turning(tmp_path):
    root = blob_set(tmp_path, 200, 1)
    for path in (root / "labels" / "train").iterdir():
        path.write_text(path.read_text() + "\n2 0.5 0.5 0.05 0.4")
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [a, b, crew]")
    assert plan_for(root)[0].augmentation.turn == 0


@pytest.mark.parametrize("name", ["ships", "harbour", "aircraft", "debris"])
def test_of_the_real_sets_only_the_aerial_one_is_turned(shared, name):
    assert plan_for(shared / "data" / name)[0].augmentation.turn == (name == "aircraft")


def test_a_recipe_can_narrow_the_window(blobs):
    plan, samples = plan_for(blobs, size=192, window=96)
    assert Batches(samples, plan).make(0).pixels.shape[1:3] == (96, 96)
    with pytest.raises(UsageError, match="ssd300 sees only whole pictures"):
        plan_for(blobs, network="ssd300", window=96)


def test_the_size_that_the_user_gives_stands(blobs):
    assert plan_for(blobs, size=200)[0].size == 200


def test_flags_override_a_recipe_file(tmp_path):
    file = tmp_path / "recipe.yaml"
    file.write_text("epochs: 9\nrate: 1e-3\nsize: 64\naugmentation: {mosaic: 0}")
    recipe = make_recipe(file, minutes=2, size=128, seed=None)
    assert (recipe.epochs, recipe.minutes, recipe.size, recipe.rate) == (None, 2, 128, 0.001)
    assert recipe.augmentation.mosaic == 0


def test_a_misspelt_setting_is_named(tmp_path):
    file = tmp_path / "recipe.yaml"
    file.write_text("augmentation: {mosiac: 0}")
    with pytest.raises(UsageError, match=r"recipe\.yaml: augmentation\.mosiac: no such setting"):
        make_recipe(file)


@pytest.mark.parametrize("turn", [0, 1])
def test_boxes_stay_on_their_objects_through_augmentation(blobs, turn):
    augmentation = Augmentation(light=0, colour=0, turn=turn)
    plan, samples = plan_for(blobs, size=160, augmentation=augmentation)
    batches, checked = Batches(samples, plan), 0
    for batch in map(batches.make, range(4)):
        for pixels, target in zip(batch.pixels.numpy(), batch.targets, strict=True):
            for box, class_id in zip(target.boxes.numpy(), target.class_ids, strict=True):
                left, top, right, bottom = np.rint(box + np.array([2, 2, -2, -2])).astype(int)
                assert (pixels[top:bottom, left:right, class_id] > 200).all()
                checked += 1
    assert checked > 100


def test_a_boosted_class_is_drawn_more_often(tmp_path):
    blobs = blob_set(tmp_path, colours=("red", "green", "blue"))

    def share_of_green(**settings):
        plan, samples = plan_for(blobs, size=64, batch=400, **settings)
        drawn = [i for window in Batches(samples, plan).make(0).origins for i, _ in window]
        return np.mean([1 in samples[index].class_ids for index in drawn])

    assert share_of_green(boost=["green"]) > share_of_green() + 0.05
