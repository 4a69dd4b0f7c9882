from collections import Counter

import numpy as np
import pytest

from keelsight.datasets.checking import check_dataset
from keelsight.datasets.reading import open_dataset
from keelsight.datasets.splitting import split_by_scene, with_validation
from tests.datasets.making import make, sides_of, speckled, view, voc, voc_object


def add(root, pictures, name="boat"):
    for stem, pixels in pictures.items():
        make(root, {f"{stem}.jpg": pixels, f"{stem}.xml": voc(voc_object(name))})
    return open_dataset(root)


def scenes(seeds, frames=range(3)):
    return {f"{seed}_{i}": speckled(view(seed), (seed, i)) for seed in seeds for i in frames}


def assert_whole(sides):
    by_scene = {(stem.split("_")[0], side) for stem, side in sides.items()}
    assert len(by_scene) == len(dict(by_scene))


def test_scenes_stay_whole_and_rare_classes_reach_every_side(tmp_path):
    add(tmp_path, scenes(range(20)))
    dataset = split_by_scene(add(tmp_path, scenes(range(20, 23)), "diver"))
    assert_whole(sides_of(dataset))
    counts = Counter(sides_of(dataset).values())
    assert counts.total() == 69 and 6 <= counts["val"] <= 16 and 6 <= counts["test"] <= 16
    assert check_dataset(dataset).class_counts()["diver"] == {"train": 3, "val": 3, "test": 3}


def test_a_pattern_joins_pictures_that_look_different(cli, tmp_path):
    add(tmp_path / "set", {f"dive{seed % 5}_{seed}": seed for seed in range(30)})
    assert cli("split", tmp_path / "set", tmp_path / "out", "--pattern", r"^dive\d").status == 0
    dataset = open_dataset(tmp_path / "out")
    assert_whole(sides_of(dataset))
    assert (dataset.format, len(dataset.splits), len(dataset.samples)) == ("voc", 3, 30)


@pytest.mark.parametrize("option", [("--pattern", "("), ("--pattern", "zz"), ("--val", 0.9)])
def test_wrong_options_are_refused(cli, tmp_path, option):
    add(tmp_path / "set", {"a": 1, "b": 2})
    assert cli("split", tmp_path / "set", tmp_path / "out", *option).status == 2


@pytest.mark.parametrize("later", ["set", "copy"])
def test_adding_pictures_moves_none_of_the_old(tmp_path, later):
    before = sides_of(split_by_scene(add(tmp_path / "set", scenes(range(8), [1, 2]))))
    add(tmp_path / later, scenes(range(8), range(4)))
    after = sides_of(split_by_scene(add(tmp_path / later, scenes(range(8, 20)), "buoy")))
    assert before.items() < after.items()
    assert_whole(after)


def test_a_large_set_keeps_its_sides_with_no_record(tmp_path, monkeypatch):
    before = split_by_scene(add(tmp_path / "one", {seed: seed for seed in range(150)}))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other"))
    after = split_by_scene(add(tmp_path / "two", {seed: seed for seed in range(200)}))
    assert sides_of(before).items() < sides_of(after).items()


def test_a_new_picture_between_two_sides_is_left_out(tmp_path, caplog):
    before = sides_of(split_by_scene(add(tmp_path, {f"x{i}": i for i in range(3)}), pattern="x."))
    assert sorted(before.values()) == ["test", "train", "val"]
    # It has the name of one scene and the looks of another.
    names = {side: stem for stem, side in before.items()}
    bridge = {f"{names['train']}_new": speckled(view(int(names["val"][1])), 0)}
    assert sides_of(split_by_scene(add(tmp_path, bridge), pattern="x.")) == before
    assert "would join scenes on two sides, left out: 1" in caplog.text


def test_training_validates_on_the_val_of_split(tmp_path, monkeypatch):
    dataset = add(tmp_path / "set", scenes(range(12)))
    ours = with_validation(dataset)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other"))
    assert ours.splits["val"] == split_by_scene(dataset).splits["val"]
    assert list(ours.splits) == ["train", "val"] and len(ours.samples) == 36
    assert with_validation(ours) is ours


def test_a_test_split_is_left_alone(tmp_path):
    add(tmp_path / "test", {"held": 9})
    add(tmp_path / "train", {seed: seed for seed in range(5)})
    dataset = with_validation(open_dataset(tmp_path))
    assert [sample.path.stem for sample in dataset.splits["test"]] == ["held"]
    assert len(dataset.splits["train"]) + len(dataset.splits["val"]) == 5


@pytest.mark.parametrize(("count", "sizes"), [(1, [1, 1]), (2, [1, 1]), (3, [2, 1]), (5, [4, 1])])
def test_tiny_sets(tmp_path, count, sizes):
    dataset = with_validation(add(tmp_path, {seed: seed for seed in range(count)}))
    assert [len(samples) for samples in dataset.splits.values()] == sizes


def test_one_still_scene_holds_out_its_last_frames_and_says_so(tmp_path, caplog):
    dataset = with_validation(add(tmp_path, scenes([1], range(20))))
    assert [each.path.stem for each in dataset.splits["val"]] == ["1_17", "1_18", "1_19"]
    assert len(dataset.samples) == 20 and "scores will be too good" in caplog.text


def test_one_moving_shot_is_cut_with_a_gap(tmp_path):
    shore = np.hstack([view(seed) for seed in range(3)])
    frames = {f"f{x}": shore[:, x : x + 96] for x in range(80)}
    first = split_by_scene(add(tmp_path, frames))
    assert len(first.splits) == 3 and len(first.samples) > 65
    assert not check_dataset(first).leaks
    assert sides_of(split_by_scene(open_dataset(tmp_path))) == sides_of(first)
