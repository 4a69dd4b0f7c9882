"""What is known about one camera's view: its plane, its zones and the rules that apply there."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from keelsight.core.errors import InputError
from keelsight.scene.plane import Plane


@dataclass(frozen=True)
class Place:
    """Where a fixed camera stands (WGS 84), and where it points, clockwise from true north."""

    latitude: float
    longitude: float
    heading_deg: float


@dataclass(frozen=True)
class ZoneRule:
    """An object of one of ``classes`` stands in ``zone``."""

    name: str
    classes: tuple[str, ...]
    zone: str


@dataclass(frozen=True)
class NearRule:
    """An object of ``classes`` is close to one of ``others`` that makes ``moving_mps`` or more."""

    name: str
    classes: tuple[str, ...]
    within_m: float
    others: tuple[str, ...]
    moving_mps: float


@dataclass(frozen=True, eq=False)
class Scene:
    """Every pixel here is one of ``picture``, the size that the scene was drawn on.

    ``camera_position`` is the place on the plane below the camera. ``overhead`` says that objects
    are seen from above, so that they stand on their whole box and not on its lower edge.
    """

    source: str
    picture: tuple[int, int]
    plane: Plane | None = None
    overhead: bool = False
    focal_length: float | None = None
    camera_position: np.ndarray | None = None
    place: Place | None = None
    zones: Mapping[str, np.ndarray] = field(default_factory=dict)
    rules: tuple[ZoneRule | NearRule, ...] = ()

    def scale_from(self, size: tuple[int, int], source: str) -> np.ndarray:
        """The factors that turn a frame's pixels into the scene's."""
        scale = np.divide(self.picture, size)
        if not math.isclose(*scale, rel_tol=0.02):
            raise InputError(
                f"{source}: its {size[0]}x{size[1]} picture is not the shape of the "
                f"{self.picture[0]}x{self.picture[1]} one that {self.source} was drawn on"
            )
        return scale

    def footprints(self, boxes: np.ndarray) -> np.ndarray:
        """The four corners of what each box stands on, shape (n, 4, 2)."""
        top = 1 if self.overhead else 3
        return boxes[:, [[0, top], [2, top], [2, 3], [0, 3]]]
