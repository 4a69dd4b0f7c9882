"""Reading a scene file. docs/watch.md describes the format."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from keelsight.core.errors import InputError
from keelsight.scene.entries import Entry
from keelsight.scene.plane import Plane
from keelsight.scene.scene import NearRule, Place, Scene, ZoneRule

FORMAT_VERSION = 1
MAX_BYTES = 100_000
MOVING_MPS = 0.5
_LENS_KEYS = ("field_of_view_deg", "position_m")
_PLACE_KEYS = ("latitude", "longitude", "heading_deg")


def read_scene(path: str | Path, classes: Sequence[str]) -> Scene:
    """``classes`` are the model's; a rule may name no other."""
    return parse_scene(scene_bytes(path), classes, str(path))


def scene_bytes(path: str | Path) -> bytes:
    """The file's content, or just enough of a large one for ``parse_scene`` to refuse it."""
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def parse_scene(text: str | bytes, classes: Sequence[str], source: str = "scene") -> Scene:
    """A scene from the text of its file. ``source`` names it in messages."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{source}: over the limit of {MAX_BYTES:,} bytes for a scene file")
    root = Entry.parse(text, source)
    version = root.items().get("format")
    if version and version.number(1) > FORMAT_VERSION:
        raise version.error(
            f"{version.text()} is newer than this keelsight reads ({FORMAT_VERSION}); "
            "upgrade keelsight"
        )
    fields = root.fields(["picture"], ["format", "view", "plane", "camera", "zones", "rules"])
    width, height = (round(side) for side in fields["picture"].pair(1, 1e6))
    picture = width, height
    plane = _plane(fields["plane"], picture) if "plane" in fields else None
    outlines = fields["zones"].items() if "zones" in fields else {}
    zones = {name: _zone(outline, picture) for name, outline in outlines.items()}

    rules: dict[str, ZoneRule | NearRule] = {}
    for entry in fields["rules"].members() if "rules" in fields else []:
        rule = _rule(entry, classes, list(zones), plane)
        if rules.setdefault(rule.name, rule) is not rule:
            raise entry.error(f"two rules have the name {rule.name!r}")
    overhead = "view" in fields and fields["view"].choice(["side", "overhead"], "view") != "side"
    camera = _camera(fields["camera"], width, plane) if "camera" in fields else (None, None, None)
    return Scene(source, picture, plane, overhead, *camera, zones, tuple(rules.values()))


def _pixel(entry: Entry, picture: tuple[int, int]) -> tuple[float, float]:
    x, y = entry.pair()
    # A little room, for an outline that is meant to run past the edge.
    if max(abs(x / picture[0] - 0.5), abs(y / picture[1] - 0.5)) > 0.6:
        raise entry.error(f"[{x:g}, {y:g}] is outside the {picture[0]}x{picture[1]} picture")
    return x, y


def _plane(entry: Entry, picture: tuple[int, int]) -> Plane:
    points = [point.fields(["pixel", "metres"]) for point in entry.members()]
    pixels = np.array([_pixel(point["pixel"], picture) for point in points])
    metres = np.array([point["metres"].pair() for point in points])
    try:
        return Plane.fit(pixels, metres, picture)
    except ValueError as error:
        raise entry.error(str(error)) from None


def _zone(entry: Entry, picture: tuple[int, int]) -> np.ndarray:
    outline = np.array([_pixel(corner, picture) for corner in entry.members()], np.float32)
    if len(outline) < 3 or cv2.contourArea(cv2.convexHull(outline)) < 4:
        raise entry.error("a zone takes three or more corners, in pixels, that enclose an area")
    if _crosses_itself(outline):
        raise entry.error("the outline crosses itself; give the corners in order around the zone")
    return outline


def _crosses_itself(outline: np.ndarray) -> bool:
    corners = outline[:, 0] + 1j * outline[:, 1].astype(float)
    edges = np.roll(corners, -1) - corners
    side = ((corners - corners[:, None]) * edges[:, None].conj()).imag.round(3)
    straddles = side * np.roll(side, -1, axis=1) < 0
    return bool((straddles & straddles.T).any())


def _camera(
    entry: Entry, width: int, plane: Plane | None
) -> tuple[float | None, np.ndarray | None, Place | None]:
    fields = entry.fields([], [*_LENS_KEYS, *_PLACE_KEYS])
    focal_length = position = place = None
    if "field_of_view_deg" in fields:
        angle = math.radians(fields["field_of_view_deg"].number(0.1, 170))
        focal_length = width / 2 / math.tan(angle / 2)
        position = plane.point_below(focal_length) if plane else None
    if "position_m" in fields:
        if plane is None:
            raise fields["position_m"].error("this is a place on the plane, and there is no plane")
        position = np.array(fields["position_m"].pair())
    if any(key in fields for key in _PLACE_KEYS):
        entry.fields(_PLACE_KEYS, _LENS_KEYS)
        place = Place(
            fields["latitude"].number(-90, 90),
            fields["longitude"].number(-180, 180),
            fields["heading_deg"].number(-180, 360) % 360,
        )
    return focal_length, position, place


def _rule(
    entry: Entry, classes: Sequence[str], zones: list[str], plane: Plane | None
) -> ZoneRule | NearRule:
    def named(names: Entry) -> tuple[str, ...]:
        return tuple(name.choice(classes, "class") for name in names.one_or_more())

    fields = entry.fields(["class"], ["name", "enters", "within_m", "of", "moving_mps"])
    subjects = named(fields["class"])
    name = fields["name"].text() if "name" in fields else ""
    if ("enters" in fields) == ("within_m" in fields):
        raise entry.error("a rule takes either enters, or within_m and of")
    if "enters" in fields:
        entry.fields(["class", "enters"], ["name"])
        zone = fields["enters"].choice(zones, "zone")
        return ZoneRule(name or f"{' or '.join(subjects)} in {zone}", subjects, zone)
    entry.fields(["class", "within_m", "of"], ["name", "moving_mps", "enters"])
    if plane is None:
        raise fields["within_m"].error("distances need a plane, and this scene has none")
    others = named(fields["of"])
    return NearRule(
        name or f"{' or '.join(subjects)} near {' or '.join(others)}",
        subjects,
        fields["within_m"].number(0),
        others,
        fields["moving_mps"].number(0) if "moving_mps" in fields else MOVING_MPS,
    )
