"""The flags of ``detect`` that put objects on the chart."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from keelsight.core.errors import UsageError

if TYPE_CHECKING:
    from keelsight.jobs.detect import Output
    from keelsight.runtime.model_info import ModelInfo
    from keelsight.scene.scene import Scene

MIN_FRAMES = 3
JOIN_M = 1.0

ContactsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="List each object once, in CSV or GeoJSON.")
]
MinFramesOption = Annotated[
    int, typer.Option(metavar="N", min=1, help="Frames that a track needs to be a contact.")
]
JoinOption = Annotated[
    float, typer.Option(metavar="METRES", min=0, help="Sonar contacts this close are one object.")
]
NmeaOption = Annotated[
    str | None,
    typer.Option(metavar="TO", help="Send targets to a file, udp://HOST:PORT or tcp://HOST:PORT."),
]
NmeaClassOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A class to send; repeat it for more. Default: vessels."),
]
NavigationOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A CSV of time, latitude, longitude, heading.")
]
MountOption = Annotated[
    float,
    typer.Option(
        metavar="DEGREES",
        min=-360,
        max=360,
        help="Where the sensor points, clockwise from the bow.",
    ),
]
OffsetOption = Annotated[
    tuple[float, float],
    typer.Option(metavar="FORWARD STARBOARD", help="Metres from the antenna to the sensor."),
]
StartOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="When the video began, as 2026-03-14T09:30:00Z.")
]
ClockOffsetOption = Annotated[
    float, typer.Option(metavar="SECONDS", help="Add this to the source's clock.")
]


@dataclass(frozen=True)
class ChartFlags:
    contacts: Path | None
    min_frames: int
    join: float
    nmea: str | None
    nmea_classes: list[str] | None
    navigation: Path | None
    mount: float
    offset: tuple[float, float]
    start: str | None
    clock_offset: float

    @property
    def wanted(self) -> bool:
        return self.contacts is not None or self.nmea is not None

    def outputs(
        self, info: ModelInfo, scene: Scene | None, inputs: Sequence[object]
    ) -> list[Output]:
        """Everything is checked before a file is touched or a connection is made."""
        if not self.wanted:
            return []
        self._check_against(scene, inputs)
        from keelsight.jobs.contacts import ContactList
        from keelsight.jobs.nmea import NmeaFeed, target_classes
        from keelsight.jobs.plotting import Platform, Plot, Plotting
        from keelsight.scene.navigation import Mounting
        from keelsight.scene.navigation_file import read_navigation

        ranged = info.input_kind != "camera" or (scene and scene.camera_position is not None)
        if (self.nmea or self.navigation) and not ranged:
            raise UsageError(
                "a camera's objects need a range to go on the chart; "
                "give --scene, with a plane and the camera's field of view"
            )
        navigation = read_navigation(self.navigation) if self.navigation else None
        if len(inputs) > 1 and (self.start or (navigation and navigation.clock == "elapsed")):
            raise UsageError("--start, or navigation timed from the start, fits only one source")
        mounting, place = Mounting(self.mount, *self.offset), scene.place if scene else None
        platform = Platform(navigation, place, mounting, self._start_time(), self.clock_offset)
        classes = target_classes(info.classes, self.nmea_classes or ()) if self.nmea else ()
        plots: list[Plot] = []
        if self.contacts:
            plots.append(ContactList(self.contacts, self.min_frames, self.join))
        if self.nmea:
            plots.append(NmeaFeed(self.nmea, classes))
        return [Plotting(platform, plots)]

    def check(self) -> None:
        mounted = self.mount or any(self.offset)
        if not self.wanted and (self.navigation or mounted or self.start or self.clock_offset):
            raise UsageError("positions and clocks are for --contacts or --nmea; give one of those")
        if self.nmea_classes and not self.nmea:
            raise UsageError("--nmea-class says what to send; give --nmea too")
        numbers = self.mount, *self.offset, self.clock_offset, self.join
        if not all(math.isfinite(each) and abs(each) < 2e9 for each in numbers):
            raise UsageError("--mount, --offset, --clock-offset and --join take ordinary numbers")

    def _check_against(self, scene: Scene | None, inputs: Sequence[object]) -> None:
        if (self.mount or any(self.offset)) and not self.navigation and scene and scene.place:
            raise UsageError(f"{scene.source}: places the camera, so --mount and --offset cannot")
        written = [os.path.realpath(each) for each in (self.contacts, self.nmea) if each]
        read = self.navigation, scene and scene.source, *inputs
        taken = {os.path.realpath(str(each)) for each in read if each}
        for path in written:
            if path in taken:
                raise UsageError(f"{path}: this command already uses that file; name another")
            taken.add(path)

    def _start_time(self) -> float | None:
        from keelsight.scene.spellings import parse_times

        if self.start is None:
            return None
        try:
            times, clock = parse_times([self.start])
            if clock != "unix":
                raise ValueError("needs a date and a time, such as 2026-03-14T09:30:00Z")
        except ValueError as error:
            raise UsageError(f"--start {self.start!r} {error}") from None
        return float(times[0])
