"""Sonar frames: pings as pictures, and the geometry of pictures that came from a sonar."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from keelsight.core.errors import InputError, UsageError
from keelsight.media.frame import ArrayFrame, Frame
from keelsight.media.images import ImageFrame, to_rgb
from keelsight.sonar.conversion import convert_picture
from keelsight.sonar.geometry import Fan, Geometry, Polar, SonarKind, even_bearings
from keelsight.sonar.geometry_files import Stored, read_geometry
from keelsight.sonar.outline import fit_fan, is_blank_around
from keelsight.sonar.ping import Ping
from keelsight.sonar.points import point_map
from keelsight.sonar.recordings import read_pings

PictureKind = Literal["camera", "sonar-fan", "sonar-polar"]

_PICTURES_TO_LOOK_AT = 7
_NOMINAL_FOV_DEG = 120.0


@dataclass(frozen=True)
class SonarSetup:
    """What the user knows. Ranges and field of view serve pictures that do not store their own."""

    range_max_m: float | None = None
    range_min_m: float = 0.0
    fov_deg: float | None = None
    upside_down: bool = False

    def __post_init__(self) -> None:
        if self.range_max_m is None and self.range_min_m:
            raise UsageError("the nearest range needs the greatest range too")
        if self.range_max_m is not None and not 0 <= self.range_min_m < self.range_max_m < 1e5:
            span = f"{self.range_min_m:g} to {self.range_max_m:g} m"
            raise UsageError(f"the range must run outward from 0 m or more, not from {span}")
        if self.fov_deg is not None and not 1 <= self.fov_deg <= 180:
            raise UsageError(f"the field of view must be 1 to 180 degrees, not {self.fov_deg:g}")


class ConvertedFrame(Frame):
    """Pixels that lie as ``stored`` says, shown as ``geometry`` says."""

    geometry: Geometry

    def __init__(self, pixels: np.ndarray, stored: Geometry, kind: SonarKind, source: str) -> None:
        super().__init__(source)
        self.geometry = stored.as_kind(kind)
        self._pixels, self._stored = pixels, stored

    @property
    def size(self) -> tuple[int, int]:
        return self.geometry.size

    def scaled(self, width: int, height: int) -> np.ndarray:
        shown = self.geometry.resized(width, height)
        return to_rgb(convert_picture(self._pixels, self._stored, shown))


class PingFrame(ConvertedFrame):
    """A ping as a fan, unless ``kind`` says otherwise. ``ping`` has its clock, place and heading.

    ``righted`` says that the ping is already corrected for an upside-down head.
    """

    def __init__(
        self,
        ping: Ping,
        source: str = "ping",
        index: int = 0,
        kind: SonarKind = "sonar-fan",
        righted: bool = False,
    ) -> None:
        super().__init__(ping.echoes, ping.geometry, kind, source)
        self.ping, self.index, self.time, self.righted = ping, index, ping.time, righted

    @property
    def is_still(self) -> bool:
        return False


def read_recording(
    path: Path, kind: SonarKind = "sonar-fan", upside_down: bool = False
) -> Iterator[PingFrame]:
    for index, ping in enumerate(read_pings(path, upside_down=upside_down)):
        yield PingFrame(ping, str(path), index, kind, upside_down)


def for_model(frame: Frame, kind: PictureKind, setup: SonarSetup) -> Frame:
    """The frame as a model of that kind takes it, or ``InputError`` if it is the wrong kind."""
    if kind == "camera":
        if isinstance(frame, PingFrame):
            raise InputError(
                f"{frame.source}: this is sonar, and the model was trained on camera pictures; "
                "use a model trained on sonar frames (keelsight sonar --out saves them)"
            )
        return frame
    frame = with_geometry(frame, setup)
    if frame.geometry is None and _is_photograph(frame.image):
        raise InputError(
            f"{frame.source}: looks like a camera's picture, and the model was trained on sonar; "
            "if it is a sonar frame in false colour, give --fov"
        )
    return frame


def with_geometry(frame: Frame, setup: SonarSetup) -> Frame:
    """The frame with its ``geometry``, which stays None where nothing reveals it."""
    if isinstance(frame, PingFrame):
        if frame.righted or not setup.upside_down:
            return frame
        ping = frame.ping.upside_down()
        return PingFrame(ping, frame.source, frame.index, frame.geometry.kind, righted=True)
    frame = copy.copy(frame)
    geometry, righted = _stored(frame) or (_from_pixels(frame, setup), False)
    if geometry is not None and setup.upside_down and not righted:
        geometry = replace(geometry, mirrored=True)
    frame.geometry = geometry
    return frame


def as_kind(frame: Frame, kind: SonarKind) -> Frame:
    """What a model of that kind is given. A frame with no geometry has to serve as it is."""
    if frame.geometry is not None and frame.geometry.kind != kind:
        if isinstance(frame, PingFrame):
            return PingFrame(frame.ping, frame.source, frame.index, kind, frame.righted)
        return ConvertedFrame(frame.image, frame.geometry, kind, frame.source)
    if isinstance(frame, PingFrame):
        return frame
    decoded = ArrayFrame(frame.image, frame.source)  # fitting its outline has decoded it already
    decoded.geometry = frame.geometry
    return decoded


def frame_point_map(frame: Frame, kind: SonarKind, pixels: np.ndarray) -> np.ndarray:
    """The point map for ``pixels``, which are the frame at any size.

    Where the frame's geometry cannot be known, a nominal one of that kind stands in.
    """
    geometry = frame.geometry or with_geometry(frame, SonarSetup()).geometry
    geometry = geometry or _filling(frame.size, kind, _NOMINAL_FOV_DEG, 0.0)
    # The network sees the picture, not the mounting: its left is always negative y.
    return point_map(pixels, replace(geometry, mirrored=False))


def picture_kind(paths: Sequence[Path]) -> PictureKind:
    """What most of a handful of the pictures are, by their geometry files or a fan's outline."""
    kinds: Counter[PictureKind] = Counter()
    for path in paths[:: max(1, len(paths) // _PICTURES_TO_LOOK_AT)][:_PICTURES_TO_LOOK_AT]:
        with suppress(InputError):  # checking a data set reports its bad files
            geometry = with_geometry(ImageFrame(path), SonarSetup()).geometry
            kinds[geometry.kind if geometry else "camera"] += 1
    return kinds.most_common(1)[0][0] if kinds else "camera"


def _stored(frame: Frame) -> Stored | None:
    is_file = isinstance(frame, ImageFrame) and frame.is_file
    return read_geometry(Path(frame.source), frame.size) if is_file else None


def _from_pixels(frame: Frame, setup: SonarSetup) -> Geometry | None:
    geometry: Geometry | None = fit_fan(frame.image)
    if geometry is None and setup.fov_deg is not None:
        near = setup.range_min_m / (setup.range_max_m or 1)
        geometry = _filling(frame.size, "sonar-fan", setup.fov_deg, near)
        if not is_blank_around(frame.image, geometry):
            geometry = _filling(frame.size, "sonar-polar", setup.fov_deg, near)
    if geometry is None and setup.range_max_m is not None:
        raise InputError(f"{frame.source}: shows no fan's outline; give the field of view (--fov)")
    return geometry and replace(geometry, range_max_m=setup.range_max_m)


def _filling(size: tuple[int, int], kind: SonarKind, fov_deg: float, near: float) -> Geometry:
    if kind == "sonar-fan":
        return Fan.filling((-fov_deg / 2, fov_deg / 2), near, max(size)).resized(*size)
    bearings = even_bearings(fov_deg, max(size[0], 2))
    return Polar(size=size, near=near, bearings=bearings, samples=size[1])


def _is_photograph(rgb: np.ndarray) -> bool:
    """Whether it is in colour, without the black corners of a false-colour fan."""
    few = rgb[:: max(1, rgb.shape[0] // 32), :: max(1, rgb.shape[1] // 32)]
    return bool((np.ptp(few, axis=2) > 8).mean() > 0.25 and few[-1, [0, -1]].max() > 8)
