import re

import numpy as np
import pytest
from lxml import etree
from PIL import Image

import keelsight
from keelsight.jobs import refinding
from keelsight.media.images import ImageFrame
from keelsight.media.sonar import SonarSetup, with_geometry
from tests.helpers import blob_model, blob_picture, write_video
from tests.recordings import Shot, Target, sonar_model, write_aris, write_oculus_capture


@pytest.fixture(autouse=True)
def _own_ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return blob_model(tmp_path_factory.mktemp("model") / "blobs.onnx")


def view(number, noise=0):
    """A grey pattern of its own, with a red square."""
    cells = np.random.default_rng(number).integers(0, 100, (6, 8, 1))
    grain = np.random.default_rng(noise).integers(0, 6, (96, 128, 1))
    pixels = (cells.repeat(16, 0).repeat(16, 1) + grain).repeat(3, 2).astype(np.uint8)
    pixels[16:32, 16:32] = (255, 0, 0)
    return pixels


def film(path, views):
    path.parent.mkdir(exist_ok=True)
    return write_video(path, [view(number, noise) for noise, number in enumerate(views)])


def picked(folder, suffix=".jpg"):
    return sorted(int(re.search(r"frame(\d+)", p.name)[1]) for p in folder.glob(f"*{suffix}"))


def save_as_labelimg_does(draft, target=None, name="boat"):
    """It writes a new file from the boxes alone."""
    old = etree.parse(draft)
    boxes = "".join(
        f"<object><name>{name}</name>{etree.tostring(box).decode()}</object>"
        for box in old.iter("bndbox")
    )
    text = f"<annotation><filename>{old.findtext('filename')}</filename>{boxes}</annotation>"
    (target or draft).write_text(text)


def test_rare_views_are_picked_and_a_second_round_adds_others(cli, tmp_path):
    views = [0] * 60 + [1] + [2] * 30 + [3] * 2 + [4] * 5 + [5]
    video, data = film(tmp_path / "berth.mp4", views), tmp_path / "data"
    run = cli("label", video, "--out", data, "--count", 3)
    assert (run.status, run.out) == (0, f"Picked 3 of 99 frames: {data}\n")
    assert len({views[index] for index in picked(data)}) == 3
    cli("label", video, "--out", data, "--count", 3)
    assert [views[index] for index in picked(data)] == [0, 1, 2, 3, 4, 5]
    for index in picked(data):
        saved = np.asarray(Image.open(data / f"berth_frame{index:06d}.jpg"), int)
        assert np.abs(saved - view(views[index])).mean() < 5


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".h264"])
def test_a_long_video_gives_the_same_frames_by_seeking(cli, tmp_path, monkeypatch, suffix):
    def short_groups(stream):
        stream.codec_context.gop_size = 10

    pictures = [view(number // 9, number) for number in range(45)]
    video = write_video(tmp_path / f"a{suffix}", pictures, prepare=short_groups)
    cli("label", video, "--out", tmp_path / "read", "--count", 4)
    monkeypatch.setattr(refinding, "_FRAMES_PER_SEEK", 1)
    if suffix in (".mp4", ".mkv"):  # these have an index, so no second reading is needed
        find = refinding.find_again
        monkeypatch.setattr("keelsight.jobs.label.find_again", lambda *a: find(*a[:2], None))
    cli("label", video, "--out", tmp_path / "sought", "--count", 4)
    read, sought = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("read", "sought")
    )
    assert len(read) == 8
    assert sought == read


def test_no_frame_is_picked_twice(cli, tmp_path):
    video, data = film(tmp_path / "a.mp4", [0, 0, 0, 1, 1]), tmp_path / "data"
    cli("label", video, video, "--out", data, "--count", 4)
    run = cli("label", video, "--out", data, "--count", 4)
    assert picked(data) == [0, 1, 2, 3, 4]
    assert "The rest repeat" in run.err


def test_the_model_s_doubt_decides_between_equals(cli, model, tmp_path):
    for number in range(12):
        pixels = view(number)
        pixels[16:32, 16:32] = (150 if number in (3, 8) else 255, 0, 0)
        (tmp_path / "in").mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "in" / f"quay {number}.png")
    cli("label", tmp_path / "in", "--out", tmp_path / "data", "--count", 2, "--model", model)
    names = sorted(path.name for path in (tmp_path / "data").glob("*.png"))
    assert names == ["quay 3.png", "quay 8.png"]
    assert (tmp_path / "data" / names[0]).read_bytes() == (tmp_path / "in" / names[0]).read_bytes()


def test_drafts_stay_out_until_saved_exported_or_accepted(cli, model, tmp_path):
    video, data = film(tmp_path / "a.mp4", range(5)), tmp_path / "data"
    assert "5 model-labelled boxes" in cli("label", video, "--out", data, "--model", model).out
    drafts = sorted(data.glob("*.xml"))
    assert "model-labelled by blobs" in drafts[0].read_text()
    with pytest.raises(keelsight.InputError, match="drafts"):
        keelsight.open_dataset(data)

    save_as_labelimg_does(drafts[0])
    (data / "Annotations").mkdir()
    save_as_labelimg_does(drafts[1], data / "Annotations" / drafts[1].name)  # as CVAT exports
    assert cli("accept", drafts[2].with_suffix(".jpg")).out == "Accepted 1 draft\n"
    dataset = keelsight.open_dataset(data)
    assert sorted(dataset.classes[s.class_ids[0]] for s in dataset.samples) == [
        "boat",
        "boat",
        "red",
    ]
    assert np.allclose([sample.boxes for sample in dataset.samples], [16, 16, 32, 32], atol=1)

    assert cli("accept", data).out == "Accepted 2 drafts\n"
    assert len(keelsight.open_dataset(data).samples) == 5
    assert "model-labelled" in drafts[2].read_text()


def test_a_picture_that_nothing_has_labelled_is_not_accepted_as_empty_in_bulk(cli, tmp_path):
    data = tmp_path / "data"
    cli("label", film(tmp_path / "a.mp4", range(2)), "--out", data)
    run = cli("accept", data)
    assert run.out == "Accepted 0 drafts\n"
    assert "left 2 drafts" in run.err
    assert cli("accept", data / "a_frame000000.xml").out == "Accepted 1 draft\n"
    assert cli("accept", data / "absent.xml").status == 1


def test_no_file_is_replaced(cli, model, tmp_path):
    data = tmp_path / "data"
    cli("label", film(tmp_path / "monday/a.mp4", [0, 1]), "--out", data, "--model", model)
    save_as_labelimg_does(data / "a_frame000000.xml")
    (data / "A_FRAME000002.xml").write_text("<annotation>its picture is elsewhere</annotation>")
    before = {path: path.read_bytes() for path in data.iterdir()}
    cli("label", film(tmp_path / "tuesday/a.mp4", [2, 3, 4]), "--out", data, "--model", model)
    assert {path: path.read_bytes() for path in before} == before
    assert len(list(data.glob("a_frame*-2.jpg"))) == 3


def test_a_devkit_keeps_its_layout_and_other_formats_are_refused(cli, tmp_path):
    video = film(tmp_path / "a.mp4", [0])
    for name in ("JPEGImages", "Annotations"):
        (tmp_path / "voc" / name).mkdir(parents=True)
    cli("label", video, "--out", tmp_path / "voc")
    assert (tmp_path / "voc/JPEGImages/a_frame000000.jpg").exists()
    assert (tmp_path / "voc/Annotations/a_frame000000.xml").exists()

    blob_picture(path=tmp_path / "yolo/images/a.jpg")
    (tmp_path / "yolo/labels").mkdir()
    (tmp_path / "yolo/labels/a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    run = cli("label", video, "--out", tmp_path / "yolo")
    assert run.status == 2
    assert "--to voc" in run.err


def test_bad_sources_are_reported_and_the_rest_used(cli, model, tmp_path):
    (tmp_path / "bad.jpg").write_text("no")
    dive = write_aris(tmp_path / "dive.aris", [Shot()] * 3)
    sources = tmp_path / "bad.jpg", dive, film(tmp_path / "a.mp4", [0, 1])
    run = cli("label", *sources, "--out", tmp_path / "data", "--model", model)
    assert (run.status, run.err.count("error:")) == (1, 2)
    assert len(list((tmp_path / "data").iterdir())) == 4
    assert cli("label", "0", "--out", tmp_path / "data").status == 2


@pytest.mark.parametrize("kind", ["sonar-fan", "sonar-polar"])
def test_sonar_frames_show_targets_and_keep_their_geometry(cli, tmp_path, kind):
    shots = [Shot()] * 60
    shots[20:23] = [Shot((Target(4, -12),))] * 3
    shots[40:43] = [Shot((Target(8, 15),))] * 3
    dive = write_oculus_capture(tmp_path / "dive.raw", shots, version=1, upside_down=True)
    model, data = sonar_model(tmp_path / "m.onnx", kind, size=256), tmp_path / "data"
    cli("label", dive, "--out", data, "--count", 3, "--model", model, "--upside-down")
    assert cli("accept", data).out == "Accepted 3 drafts\n"
    places = []
    for sample in keelsight.open_dataset(data).samples:
        geometry = with_geometry(ImageFrame(sample.path), SonarSetup()).geometry
        for box in sample.boxes:
            reach, bearing = geometry.locate(*box.reshape(2, 2).mean(0))
            places.append((reach * geometry.range_max_m, bearing))
    assert np.allclose(places, [(4, -12), (8, 15)], atol=0.5)


def sides(cli, data, out):
    assert cli("split", data, out).status == 0
    splits = keelsight.open_dataset(out).splits
    return {sample.path.stem: name for name, samples in splits.items() for sample in samples}


def test_split_keeps_each_recording_on_one_side(cli, model, tmp_path):
    for number in range(6):
        film(tmp_path / f"in/dive_{number}.mp4", range(6 * number, 6 * number + 6))
    (tmp_path / "in/quay").mkdir()
    for number in range(6):
        Image.fromarray(view(50 + number)).save(tmp_path / f"in/quay/{number:04d}.png")
    cli("label", tmp_path / "in", "--out", tmp_path / "data", "--model", model)
    cli("accept", tmp_path / "data")
    found = sides(cli, tmp_path / "data", tmp_path / "split")
    assert len(found) == 42
    assert len({(stem.split("_frame")[0], side) for stem, side in found.items()}) == 7
    assert {"train", "val"} <= set(found.values())


def test_a_single_recording_is_cut_in_time_and_can_grow(cli, model, tmp_path):
    video, data = film(tmp_path / "a.mp4", range(30)), tmp_path / "data"
    rounds = []
    for count in (20, 6):
        cli("label", video, "--out", data, "--model", model, "--count", count)
        cli("accept", data)
        rounds.append(sides(cli, data, tmp_path / f"split{count}"))
    assert [rounds[0][s] for s in sorted(rounds[0])] == ["train"] * 14 + ["test"] * 3 + ["val"] * 3
    assert len(rounds[1]) == 26
    assert rounds[0].items() <= rounds[1].items()
