import re
from pathlib import Path

import numpy as np
import pytest

from keelsight.core.errors import InputError
from keelsight.scene.scene import NearRule, Place, ZoneRule
from keelsight.scene.scene_file import parse_scene, read_scene

CLASSES = ("person", "vehicle", "vessel")
MANUAL = (Path(__file__).parents[2] / "docs" / "watch.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
SQUARE = [[0, 0], [10, 0], [10, 10], [0, 10]]
TRAPEZIUM = [[200, 600], [1000, 600], [800, 300], [400, 300]]


def refusal(text):
    with pytest.raises(InputError) as raised:
        parse_scene(text, CLASSES, "quay.yaml")
    assert str(raised.value).startswith("quay.yaml: ") and "\n" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_manuals_example_as_notepad_saves_it(tmp_path, encoding):
    path = tmp_path / "quay.yaml"
    path.write_text(EXAMPLE, encoding, newline="\r\n")
    scene = read_scene(path, CLASSES)
    assert scene.place == Place(53.5436, 9.9661, 215)
    assert scene.rules == (
        ZoneRule("person in crane lane", ("person",), "crane lane"),
        NearRule("too close", ("person",), 3, ("vehicle",), 0.5),
    )
    assert scene.plane.locate(np.array([[284, 564]])) == pytest.approx(np.zeros((1, 2)), abs=1e-3)


def test_values_mean_what_they_say_whatever_yaml_makes_of_them():
    scene = parse_scene(
        "picture: [1280, 720]\ncamera: {latitude: 1e1, longitude: -3, heading_deg: 045}\nplane:\n"
        f"zones: {{no: {TRAPEZIUM}, 07: {TRAPEZIUM}}}\nrules: [{{class: 0, enters: no}}]",
        ["0"],
    )
    assert (scene.place, list(scene.zones)) == (Place(10, -3, 45), ["no", "07"])
    assert scene.rules[0].name == "0 in no"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format: 1", "format: 2\nlidar: yes", "line 1: format: 2 is newer"),
        ("zones:", "zone:", "unknown key 'zone' (known: picture,"),
        ("within_m", "within", "unknown key 'within'"),
        ("of: [vehicle]", "of: [truck]", "unknown class 'truck' (known: person, vehicle, vessel)"),
        ("of: [vehicle]", "of: []", "of is missing"),
        ("of: [vehicle]", "", "of is missing"),
        ("enters: crane lane", "enters: lane", "unknown zone 'lane'"),
        ("name: too close", "name: person in crane lane", "two rules have the name"),
        ("name: too close", 'name: "a\\e[2J"', "cannot be shown"),
        ("picture: [1280, 720]", "", "picture is missing"),
        ("picture: [1280, 720]", "picture: 1280x720", "expected two numbers"),
        ("picture: [1280, 720]", "picture: [640, 360]", "outside the 640x360 picture"),
        ("within_m: 3", "within_m: 2,5", "'2,5' is not a plain number"),
        ("within_m: 3", "within_m: nan", "not between"),
        ("metres: [10, 0]", "metres: [10,5, 0]", "expected two numbers"),
        ("latitude: 53.5436", "", "latitude is missing"),
        ("rules:", "zones:\nrules:", "'zones' is given twice"),
        ("  crane lane", "\tcrane lane", "not valid YAML"),
        ("[700, 250], [560, 250]", "[560, 250], [700, 250]", "crosses itself"),
        (", [700, 250], [560, 250]", "", "three or more corners"),
    ],
)
def test_mistakes_are_refused_with_their_cause(old, new, cause):
    assert old in EXAMPLE
    assert cause in refusal(EXAMPLE.replace(old, new))


@pytest.mark.parametrize(
    ("pixels", "metres", "cause"),
    [
        (TRAPEZIUM[:3], SQUARE[:3], "four or more points"),
        ([*TRAPEZIUM[:3], [600, 601]], SQUARE, "in the picture, the points repeat or lie along"),
        (TRAPEZIUM, [*SQUARE[:3], [5, 5]], "in metres, the points repeat or lie along"),
        (TRAPEZIUM, [*SQUARE[:3], [0, 0]], "in metres, the points repeat"),
        (TRAPEZIUM, [[10, 0], [0, 0], *SQUARE[2:]], "in the same order"),
        ([*TRAPEZIUM, [600, 400]], [*SQUARE, [8, 3]], "misses a point by"),
    ],
)
def test_points_that_fix_no_plane(pixels, metres, cause):
    points = [{"pixel": a, "metres": b} for a, b in zip(pixels, metres, strict=True)]
    assert cause in refusal(f"picture: [1280, 720]\nplane: {points}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing yet", "it is empty"),
        (b"\xff\xd8\xff\xe0", "save it as UTF-8"),
        ("- 1", "expected keys"),
        ("#" * 100_001, "over the limit"),
        ("picture: [9, 9]\nrules: [{class: person, within_m: 1, of: vessel}]", "need a plane"),
    ],
    ids=range(5),
)
def test_other_files(text, cause):
    assert cause in refusal(text)


def test_a_scene_fits_the_same_view_at_another_size_only():
    scene = parse_scene(EXAMPLE, CLASSES)
    assert scene.scale_from((640, 360), "cam").tolist() == [2, 2]
    with pytest.raises(InputError, match="cam: its 640x480 picture is not the shape"):
        scene.scale_from((640, 480), "cam")
