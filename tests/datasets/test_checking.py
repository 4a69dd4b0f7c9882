import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from keelsight.datasets import likeness
from keelsight.datasets.checking import check_dataset
from keelsight.datasets.reading import open_dataset
from tests.datasets.making import encoded, make, speckled, view, voc, voc_object

SCENE = view(1, 192, 128)


def leaked(root, first, second, boxes=(10, 20, 46, 36)):
    files = {"train/a.jpg": first, "train/a.xml": voc(size=(0, 0)), "val/b.jpg": second}
    make(root, files | {"val/b.xml": voc(voc_object("boat", *boxes), size=(0, 0))})
    return check_dataset(open_dataset(root)).leaked_images


@pytest.mark.parametrize(
    "copy",
    [speckled(SCENE, 1), encoded(SCENE, quality=10), SCENE * 0.5 + 40, np.roll(SCENE, 2, axis=1)],
    ids=["speckle", "recompressed", "dimmed", "shifted"],
)
def test_altered_copies_are_twins(tmp_path, copy):
    assert leaked(tmp_path, speckled(SCENE, 0), copy) == 1


def test_a_rescaled_copy_is_a_twin(tmp_path):
    assert leaked(tmp_path, SCENE, cv2.resize(SCENE, (288, 192)), (15, 30, 69, 54)) == 1


def test_copies_of_a_blank_picture_are_twins(tmp_path):
    assert leaked(tmp_path, SCENE * 0, SCENE * 0) == 1


@pytest.mark.parametrize("shade", [0, 114, 255])
def test_a_shared_fan_does_not_make_twins(tmp_path, shade):
    fan = cv2.fillPoly(
        np.zeros((128, 192), np.uint8), [np.array([[15, 9], [177, 9], [96, 125]])], 1
    )
    first, second = (np.where(fan, 150 + view(seed, 192, 128) / 8, shade) for seed in (1, 2))
    assert leaked(tmp_path, first, second) == 0


def test_a_fixed_camera_with_other_traffic_is_no_twin(tmp_path):
    first, second = SCENE.copy(), SCENE.copy()
    first[20:36, 10:46] = second[80:96, 130:166] = 255
    assert leaked(tmp_path, first, second, (130, 80, 166, 96)) == 0


def test_twins_are_found_across_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(likeness, "_TILE", 3)
    for split, seeds in (("train", range(8)), ("val", range(6, 11))):
        for seed in seeds:
            files = {f"{seed}.jpg": speckled(view(seed), len(split)), f"{seed}.xml": voc()}
            make(tmp_path / split, files)
    leaks = check_dataset(open_dataset(tmp_path)).leaks
    assert {(leak.sample.path.stem, leak.twin.path.stem) for leak in leaks} == {
        ("6", "6"),
        ("7", "7"),
    }


def test_check_reports_everything_in_one_pass(cli, tmp_path):
    tiny = voc_object("[red]Boat", 1, 1, 2, 2)
    files = {"train/a.jpg": 1, "train/a.xml": voc(voc_object("boat", 46, 36, 10, 20), tiny)}
    files |= {"val/b.jpg": 1, "val/b.xml": voc(), "val/c.jpg": 3, "val/c.xml": "<annotation>"}
    root = make(
        tmp_path / "set", files | {"val/d.jpg": encoded(view(4))[:-400], "val/d.xml": voc()}
    )
    result = cli("check", root, "--json", "--size", 96, "--out", tmp_path / "out")
    facts = json.loads(result.out)
    assert result.status == 1
    assert [facts[key] for key in ("images", "boxes", "leaked_images", "too_small")] == [2, 3, 1, 1]
    assert [problem["file"][-5:] for problem in facts["problems"]] == ["c.xml", "d.jpg"]
    assert [repair["count"] for repair in facts["repairs"]] == [1]
    assert facts["classes"]["boat"]["boxes"] == {"train": 1, "val": 1}
    with Image.open(tmp_path / "out/twins.png") as sheet:
        assert np.asarray(sheet)[30:150, :480].mean() < 200
    text = cli("check", root).out
    assert "val/b.jpg  train/a.jpg" in text and "val has no boxes of: [red]Boat" in text


def test_check_of_a_set_with_nothing_readable_still_prints_json(cli, tmp_path):
    result = cli("check", make(tmp_path, {"a.jpg": 1, "a.xml": "<annotation>"}), "--json")
    assert result.status == 1 and json.loads(result.out)["images"] == 0


def test_sonar_split_by_scene_passes_and_split_at_random_is_flagged(shared):
    dataset = open_dataset(shared / "data/debris")
    assert check_dataset(dataset).leaked_images == 0
    shuffled = [dataset.samples[i] for i in np.random.default_rng(0).permutation(912)]
    mixed = replace(dataset, splits={"train": shuffled[200:], "val": shuffled[:200]})
    assert check_dataset(mixed).leaked_images > 170
