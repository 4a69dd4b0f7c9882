"""From a recording with targets at known places to metres, through the command and Python."""

import json
import math

import av
import cv2
import numpy as np
import pytest

from keelsight.core.errors import InputError
from keelsight.media.sonar import SonarSetup, picture_kind
from keelsight.runtime.detector import load
from keelsight.sonar.ping import Ping
from tests import recordings
from tests.helpers import blob_model, blob_picture, write_video
from tests.recordings import WRITERS, Shot, Target, write_aris

KINDS = ("sonar-fan", "sonar-polar")
BEAM_DEG = 0.225  # the narrowest in any of the recordings
SHOTS = [
    Shot((Target(4.2, -9.5), Target(8.1, 6.0, 0.6))),
    Shot((Target(17.3, -3.0, 1.0), Target(12.0, 11.0, 0.8)), range_max_m=20),
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    made = {kind: recordings.sonar_model(folder / f"{kind}.onnx", kind) for kind in KINDS}
    return made | {"camera": blob_model(folder / "camera.onnx")}


@pytest.fixture
def detect(cli, models):
    def run(source, kind, *flags):
        result = cli("detect", source, "--model", models[kind], "--json", *flags)
        assert result.status == 0, result.err
        return [json.loads(line) for line in result.out.splitlines()]

    return run


def assert_found(detections, shot, beam_deg=BEAM_DEG):
    """Within one range cell and one beam."""
    cell = (shot.range_max_m - 0.75) / 400
    detections = sorted(detections, key=lambda found: found["bearing_deg"])
    for found, (metres, bearing, diameter) in zip(detections, shot.targets, strict=True):
        assert found["range_m"] == pytest.approx(metres, abs=cell)
        assert found["bearing_deg"] == pytest.approx(bearing, abs=beam_deg)
        place = metres * math.cos(math.radians(bearing)), metres * math.sin(math.radians(bearing))
        assert math.dist((found["x_m"], found["y_m"]), place) < cell + metres * beam_deg / 57
        assert [found["width_m"], found["length_m"]] == pytest.approx([diameter] * 2, rel=0.15)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", WRITERS)
def test_targets_to_port_and_starboard_through_a_change_of_range(detect, tmp_path, name, kind):
    WRITERS[name](tmp_path / name, SHOTS)
    lines = detect(tmp_path, kind)
    assert [(line["frame"], line["time"]) for line in lines] == [(0, 0), (1, 0.1)]
    for line, shot in zip(lines, SHOTS, strict=True):
        assert_found(line["detections"], shot)


@pytest.mark.parametrize("kind", KINDS)
def test_an_upside_down_head_is_corrected_exactly_once(cli, detect, tmp_path, kind):
    path = write_aris(tmp_path / "dive.aris", SHOTS[:1], upside_down=True)
    cli("sonar", path, "--out", tmp_path / "righted", "--upside-down")
    cli("sonar", path, "--out", tmp_path / "raw")
    for source in (path, tmp_path / "righted", tmp_path / "raw"):
        assert_found(detect(source, kind, "--upside-down")[0]["detections"], SHOTS[0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("view", ["fan", "polar"])
def test_saved_frames_give_metres_and_boxes_in_their_own_pixels(cli, detect, tmp_path, view, kind):
    cli(
        "sonar", write_aris(tmp_path / "a.aris", SHOTS[:1]), "--out", tmp_path / "o", "--view", view
    )
    (line,) = detect(tmp_path / "o", kind)
    assert_found(line["detections"], SHOTS[0])
    lit = (cv2.imread(line["source"], 0) > 150).view(np.uint8)
    blobs = cv2.connectedComponentsWithStats(lit)[2][1:, :4]
    boxes = sorted([x, y, x + width, y + height] for x, y, width, height in blobs.tolist())
    found = sorted(each["box"] for each in line["detections"])
    assert np.array(found) == pytest.approx(np.array(boxes), abs=4)


def test_an_exported_fan_gives_bearings_and_with_its_range_metres(cli, detect, tmp_path):
    path = recordings.write_oculus_log(tmp_path / "a.oculus", SHOTS[:1])
    cli("sonar", path, "--out", tmp_path / "o")
    (tmp_path / "o/a_000000.sonar").unlink()
    plain = detect(tmp_path / "o", "sonar-fan")[0]["detections"]
    assert set(plain[0]) == {"class", "score", "box", "bearing_deg"}
    assert_found(detect(tmp_path / "o", "sonar-fan", "--range", 10)[0]["detections"], SHOTS[0])


def test_polar_pictures_take_their_geometry_from_xml_or_flags(detect, tmp_path):
    shot = Shot((Target(4, -40, 0.8), Target(7, 25, 1)))
    path = recordings.write_uatd(tmp_path, shot.targets)
    assert_found(detect(path, "sonar-fan")[0]["detections"], shot, 0.5)
    (tmp_path / "annotations/00001.xml").unlink()
    stated = detect(path, "sonar-fan", "--range", 10, "--fov", 120)
    assert_found(stated[0]["detections"], shot, 0.5)
    plain = detect(path, "sonar-polar")[0]["detections"]
    assert [set(found) for found in plain] == [{"class", "score", "box"}] * 2


def test_live_pings(models):
    bearings = recordings.oculus_bearings()
    echoes = recordings.echoes(SHOTS[0].targets, np.arange(400) / 40, bearings)
    ping = Ping.from_beams(echoes, range_max_m=10, bearings_deg=bearings)
    detector = load(models["sonar-fan"])
    assert_found(detector(ping).records(), SHOTS[0])
    inverted = detector.with_settings(sonar=SonarSetup(upside_down=True))
    ((frame, found),) = inverted.stream([ping.upside_down()])
    assert_found(found.records(), SHOTS[0])
    assert (frame.ping.echoes == echoes).all()
    with pytest.raises(InputError, match="trained on camera"):
        load(models["camera"])(ping)


def test_the_wrong_kind_of_model_is_refused_once_for_each_source(cli, models, tmp_path):
    photograph = np.full((96, 128, 3), (60, 120, 200), np.uint8)
    cv2.imwrite(str(tmp_path / "sea.png"), photograph)
    write_video(tmp_path / "sea.mp4", [photograph] * 3)
    write_aris(tmp_path / "dive.aris", SHOTS)
    for kind, refused, frames in [("camera", ["dive.aris"], 4), ("sonar-fan", ["sea."] * 2, 2)]:
        result = cli("detect", tmp_path, "--model", models[kind], "--json")
        assert (result.status, result.out.count("\n")) == (1, frames)
        for line, name in zip(result.err.splitlines(), refused, strict=True):
            assert name in line and "trained on" in line


def test_sonar_flags_are_refused_with_a_camera_model(cli, models, tmp_path):
    blob_picture(path=tmp_path / "a.png")
    result = cli("detect", tmp_path, "--model", models["camera"], "--range", 10)
    assert result.status == 2 and "sonar" in result.err


def test_a_recording_is_drawn_as_a_video_with_rings_even_without_a_clock(detect, tmp_path):
    path = recordings.write_oculus_capture(tmp_path / "dive.raw", [Shot()], version=0)
    path.write_bytes(path.read_bytes() + recordings.oculus_message(Shot(), 1, 0, fov_deg=130))
    detect(path, "sonar-fan", "--out", tmp_path / "out")
    with av.open(str(tmp_path / "out/dive.mp4")) as video:
        narrow, wide = (frame.to_ndarray(format="rgb24") for frame in video.decode())
    # Only the grid has colour. A column just off the middle crosses the rings at 2, 4, 6 and 8 m.
    rows = np.flatnonzero(np.ptp(narrow[40:900, 530], axis=1) > 20) + 40
    assert all(np.abs(rows - 1020 * (1 - metres / 10)).min() < 3 for metres in (2, 4, 6, 8))
    assert wide[:200].max() < 10  # the wider fan keeps its shape


@pytest.mark.parametrize("kind", KINDS)
def test_a_converted_set_keeps_its_geometry_and_is_scored_by_either_kind(
    cli, models, tmp_path, kind
):
    for number, bearing in enumerate((-40, 30)):
        recordings.write_uatd(tmp_path / "uatd", [Target(6, bearing, 1.2)], name=f"0000{number}")
    for source, copy, format in [("uatd", "coco", "coco"), ("coco", "yolo", "yolo")]:
        assert cli("convert", tmp_path / source, tmp_path / copy, "--to", format).status == 0
    assert picture_kind(sorted((tmp_path / "yolo").rglob("*.bmp"))) == "sonar-polar"
    result = cli("eval", tmp_path / "yolo", "--model", models[kind], "--split", "train", "--json")
    assert json.loads(result.out)["ap75"] == pytest.approx(1)
