"""One ping, from a recording or from a live sonar."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from keelsight.core.errors import UsageError
from keelsight.sonar.geometry import Polar, even_bearings

MAX_SIDE = 16_384  # beams, or samples along one


@dataclass(frozen=True, eq=False)
class Ping:
    """``echoes`` is (samples, beams) bytes, nearest first. What the sonar did not say is None.

    ``time`` is seconds on any steady clock, and from the first ping in a recording. ``unix_time``
    is seconds since 1970 on the recording computer's clock. Attitude is the head's own.
    """

    echoes: np.ndarray
    geometry: Polar
    time: float | None = None
    unix_time: float | None = None
    latitude: float | None = None
    longitude: float | None = None
    heading_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    sound_speed_m_s: float | None = None
    frequency_hz: float | None = None
    sonar: str | None = None

    @classmethod
    def from_beams(
        cls,
        echoes: ArrayLike,
        *,
        range_max_m: float,
        range_min_m: float = 0.0,
        bearings_deg: ArrayLike | None = None,
        fov_deg: float | None = None,
        **facts: Any,
    ) -> Ping:
        """A ping from (samples, beams) unsigned integers, or floats from 0 to 1, nearest first.

        Give each beam's bearing (starboard positive, in either order), or the field of view of
        even beams that run from port to starboard.
        """
        echoes = np.asarray(echoes)
        try:
            if echoes.ndim != 2 or not 2 <= min(echoes.shape) <= max(echoes.shape) <= MAX_SIDE:
                raise ValueError(f"echoes must be (samples, beams), each from 2 to {MAX_SIDE:,}")
            if (bearings_deg is None) == (fov_deg is None):
                raise ValueError("give either bearings_deg or fov_deg")
            samples, beams = echoes.shape
            bearings = np.asarray(
                bearings_deg if fov_deg is None else even_bearings(fov_deg, beams), float
            )
            if bearings.shape != (beams,):
                raise ValueError(f"{bearings.size} bearings for {beams} beams (columns)")
            if bearings[0] > bearings[-1]:
                echoes, bearings = echoes[:, ::-1], bearings[::-1]
            geometry = Polar(
                # A picture of 48 beams by 2,000 samples would scale down to a sliver.
                size=(beams * -(-samples // (3 * beams)), samples),
                near=range_min_m / range_max_m if range_max_m else -1,
                range_max_m=float(range_max_m),
                bearings=tuple(bearings.tolist()),
                samples=samples,
            )
            return cls(np.ascontiguousarray(_to_bytes(echoes)), geometry, **facts)
        except ValueError as error:
            raise UsageError(f"ping: {error}") from None

    def upside_down(self) -> Ping:
        """The same ping from a head that is mounted upside down: port and starboard swap."""
        bearings = tuple(-bearing for bearing in reversed(self.geometry.bearings))
        echoes = np.ascontiguousarray(self.echoes[:, ::-1])
        return replace(self, echoes=echoes, geometry=replace(self.geometry, bearings=bearings))


def _to_bytes(echoes: np.ndarray) -> np.ndarray:
    # One scale for every ping: stretching each would turn empty water into bright noise.
    if echoes.dtype == np.uint8:
        return echoes
    if echoes.dtype.kind == "u" and echoes.itemsize <= 4:
        return (echoes >> 8 * (echoes.itemsize - 1)).astype(np.uint8)
    if echoes.dtype.kind == "f" and echoes.min() >= 0 and echoes.max() <= 1:
        return (echoes * 255).round().astype(np.uint8)
    raise ValueError("echoes must be uint8, uint16, uint32, or floats from 0 to 1")
