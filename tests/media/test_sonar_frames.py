import json

import cv2
import numpy as np
import pytest

from keelsight.core.errors import InputError, UsageError
from keelsight.jobs.sonar import save_frame
from keelsight.media.frame import ArrayFrame
from keelsight.media.images import ImageFrame
from keelsight.media.sonar import (
    SonarSetup,
    frame_point_map,
    picture_kind,
    read_recording,
    with_geometry,
)
from tests.recordings import Shot, write_aris, write_uatd

NOISE = np.random.default_rng(0).integers(20, 255, (120, 160, 3), "u1")


def saved(folder, kind="sonar-fan"):
    (frame,) = read_recording(write_aris(folder / "dive.aris", [Shot()]), kind)
    save_frame(frame, folder / "a.png")
    return folder / "a.png", frame


def geometry_of(path, **setup):
    return with_geometry(ImageFrame(path), SonarSetup(**setup)).geometry


@pytest.mark.parametrize("kind", ["sonar-fan", "sonar-polar"])
def test_a_saved_frame_keeps_its_pixels_geometry_and_point_map(tmp_path, kind):
    path, frame = saved(tmp_path, kind)
    picture = ImageFrame(path)
    assert picture_kind([path]) == kind
    assert geometry_of(path, range_max_m=99) == frame.geometry
    assert (picture.image == frame.image).all()
    maps = [frame_point_map(each, kind, each.image) for each in (frame, picture)]
    assert maps[0].any() and (maps[0] == maps[1]).all()


def test_a_fan_is_known_by_its_outline_alone(tmp_path):
    path, frame = saved(tmp_path)
    path.with_suffix(".sonar").unlink()
    assert picture_kind([tmp_path / "missing.png", path]) == "sonar-fan"
    assert geometry_of(path).range_max_m is None
    assert geometry_of(path).sector == pytest.approx(frame.geometry.sector, abs=0.2)


def test_uatd_xml_gives_a_polar_geometry(tmp_path):
    path = write_uatd(tmp_path, [], range_m=24.99)
    geometry = geometry_of(path)
    assert picture_kind([path]) == "sonar-polar"
    assert (geometry.range_max_m, geometry.sector) == (24.99, (-60, 60))


@pytest.mark.parametrize("value", ["", "24,99", "-3", "nan"])
def test_a_bad_range_in_the_xml_is_named(tmp_path, value):
    with pytest.raises(InputError, match=f"00001.xml: .*<range>.*'{value}'"):
        geometry_of(write_uatd(tmp_path, [], range_m=value))


def test_photographs_are_camera_pictures_in_any_colour_or_border(tmp_path):
    bordered = cv2.copyMakeBorder(NOISE, 20, 20, 30, 30, cv2.BORDER_CONSTANT)
    thermal = NOISE[..., 0].astype(np.uint16) + 8000
    for index, pixels in enumerate([NOISE, NOISE[..., 0], thermal, bordered, NOISE[:1, :1]]):
        cv2.imwrite(str(tmp_path / f"{index}.png"), pixels)
        (tmp_path / f"{index}.xml").write_text("<annotation/>"[: 13 - index % 2])
        assert geometry_of(tmp_path / f"{index}.png") is None
        assert picture_kind([tmp_path / f"{index}.png"]) == "camera"
    assert picture_kind([]) == "camera"


@pytest.mark.parametrize("name", ["debris", "ships", "harbour", "aircraft"])
def test_the_kind_of_real_data_sets(shared, name):
    paths = sorted((shared / "data" / name).rglob("*.jpg"))
    assert picture_kind(paths) == ("sonar-fan" if name == "debris" else "camera")


def test_a_stated_field_of_view_serves_polar_frames_and_fans_with_no_outline():
    dark = np.zeros_like(NOISE)
    dark[30:40, 70:90] = 255
    setup = SonarSetup(range_max_m=10, range_min_m=1, fov_deg=80)
    for pixels, kind in [(NOISE, "sonar-polar"), (dark, "sonar-fan")]:
        geometry = with_geometry(ArrayFrame(pixels), setup).geometry
        assert (geometry.kind, geometry.sector, geometry.range_min_m) == (kind, (-40, 40), 1)
    with pytest.raises(InputError, match="--fov"):
        with_geometry(ArrayFrame(NOISE), SonarSetup(range_max_m=10))


@pytest.mark.parametrize("kind", ["sonar-fan", "sonar-polar"])
def test_a_picture_of_unknown_geometry_still_has_a_point_map(kind):
    points = frame_point_map(ArrayFrame(NOISE), kind, NOISE)
    assert points.shape == NOISE.shape
    assert points[:, :70, 1].max() == 0 and points[:, 90:, 1].max() > 0.5


@pytest.mark.parametrize(
    "setup", [{"range_max_m": 0}, {"range_min_m": 1}, {"fov_deg": 200}, {"fov_deg": float("nan")}]
)
def test_impossible_setups_are_refused(setup):
    with pytest.raises(UsageError):
        SonarSetup(**setup)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": 2}, "upgrade keelsight"),
        ({"size": [100, 100]}, "cropped"),
        ({"kind": "cone"}, "not a usable"),
        ({"apex": [0.5]}, "not a usable"),
        ({"radius": [0, 0]}, "not a usable"),
        ({"range_max_m": "far"}, "not a usable"),
    ],
)
def test_a_geometry_file_that_does_not_fit_is_refused(tmp_path, changes, words):
    path, _ = saved(tmp_path)
    file = path.with_suffix(".sonar")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    with pytest.raises(InputError, match=words):
        geometry_of(path)
