"""Sound Metrics ARIS recordings, as the maker's file SDK lays them out."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from keelsight.core.errors import InputError
from keelsight.sonar.ping import MAX_SIDE, Ping
from keelsight.sonar.records import DamagedError, RecordFile, attitude, walk, wall_clock

SIGNATURE = b"DDF\x05"
_SIGNATURE_AT = 12
_HEADER_BYTES = 1024
_MODELS = {0: "ARIS 1800", 1: "ARIS 3000", 2: "ARIS 1200"}
_BEAMS_BY_PING_MODE = dict(enumerate([48] * 2 + [96] * 3 + [64] * 3 + [128] * 4, start=1))
# A lens spaces its beams unevenly. By (beams, telephoto): the terms in 1, u, u^3 and u^5 of the
# bearing, for u from -1 (port) to 1. They follow the maker's tables to within 0.05 degrees.
_LENSES = {
    (48, False): (0.0, 16.09, -3.331, 0.82),
    (96, False): (-0.026, 16.322, -3.262, 0.757),
    (64, False): (0.0, 15.008, -0.059, -0.061),
    (128, False): (0.0, 15.132, -0.065, -0.054),
    (48, True): (0.0, 7.51, -0.128, -0.045),
    (96, True): (0.0, 7.591, -0.125, -0.049),
}


def read_aris(path: Path, file: RecordFile) -> Iterator[Ping]:
    beams, samples = struct.unpack_from("<I4xI", file.read(0, _HEADER_BYTES), 16)
    usual_shape = samples, beams

    def read_frame(offset: int) -> tuple[int, Ping]:
        nonlocal usual_shape
        header = file.read(offset, _HEADER_BYTES)
        shape = _shape(header)
        length = _HEADER_BYTES + shape[0] * shape[1]
        echoes = file.read(offset + _HEADER_BYTES, length - _HEADER_BYTES)
        if shape != usual_shape:
            file.expect(SIGNATURE, offset + length + _SIGNATURE_AT)
        usual_shape = shape
        return length, _ping(header, np.frombuffer(echoes, np.uint8).reshape(shape))

    return walk(path, file, _HEADER_BYTES, read_frame, SIGNATURE, _SIGNATURE_AT)


@cache
def beam_bearings(beams: int, telephoto: bool) -> np.ndarray:
    """The centre of each beam, from port to starboard."""
    if (beams, telephoto) not in _LENSES:
        return beam_bearings(beams, False) / 2
    return np.linspace(-1, 1, beams)[:, None] ** [0, 1, 3, 5] @ _LENSES[beams, telephoto]


def _shape(header: bytes) -> tuple[int, int]:
    if not header.startswith(SIGNATURE, _SIGNATURE_AT):
        raise DamagedError("no frame begins there")
    mode, samples = struct.unpack_from("<I28xI", header, 436)
    if mode not in _BEAMS_BY_PING_MODE:
        raise DamagedError(f"unknown ping mode {mode}")
    if not 2 <= samples <= MAX_SIDE:
        raise DamagedError(f"a frame claims {samples:,} samples per beam")
    return samples, _BEAMS_BY_PING_MODE[mode]


def _ping(header: bytes, echoes: np.ndarray) -> Ping:
    computer_clock, sonar_clock = struct.unpack_from("<Q8xQ", header, 4)
    heading, pitch, roll, latitude, longitude = struct.unpack_from("<3f2d", header, 160)
    period, sound_speed, delay, telephoto, model = struct.unpack_from("<I8xf8x3I", header, 452)
    if not struct.unpack_from("<I", header, 516)[0]:
        raise InputError(
            "ARIS frames whose samples are not reordered cannot be read; record with ARIScope"
        )
    if not 1000 < sound_speed < 2000:
        raise DamagedError(f"a speed of sound of {sound_speed:g} m/s")
    samples, beams = echoes.shape
    # The window that the header also stores can be 1% off.
    metres_per_microsecond = sound_speed / 2e6
    clock = wall_clock(computer_clock / 1e6) or wall_clock(sonar_clock / 1e6)
    has_fix = (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 180
    return Ping.from_beams(
        echoes[:, ::-1],  # stored from starboard to port
        range_min_m=delay * metres_per_microsecond,
        range_max_m=(delay + samples * period) * metres_per_microsecond,
        bearings_deg=beam_bearings(beams, bool(telephoto)),
        time=clock,
        unix_time=clock,
        latitude=latitude if has_fix else None,
        longitude=longitude if has_fix else None,
        sound_speed_m_s=sound_speed,
        sonar=_MODELS.get(model, "ARIS") + (" with telephoto lens" if telephoto else ""),
        **attitude(heading, pitch, roll),
    )
