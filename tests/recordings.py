"""Writers of ARIS and Oculus files with round targets at known places.

They follow the makers' layouts and share no code with the readers. The targets are white on dark
speckle, so ``sonar_model`` finds them.
"""

import struct
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from keelsight.core.suppression import Suppression
from tests.helpers import blob_model

START = 1_700_000_000.0
SOUND_SPEED = 1500.0
# An ARIS 3000's 128 beams are even to within a tenth of a beam. From port to starboard.
ARIS_BEARINGS = np.linspace(-15.04, 15.04, 128)


class Target(NamedTuple):
    range_m: float
    bearing_deg: float  # starboard positive
    diameter_m: float = 0.4


@dataclass(frozen=True)
class Shot:
    """One ping. ``time`` is Unix seconds; without it, pings are 0.1 s apart from ``START``."""

    targets: tuple[Target, ...] = ()
    range_max_m: float = 10.0
    time: float | None = None
    heading_deg: float = 0.0
    latitude: float = 0.0  # only ARIS records a position
    longitude: float = 0.0


def sonar_model(path, kind="sonar-fan", size=512, **info):
    """A model file that finds the targets, as the class ``target``."""
    info = {"channels": 1, "input_kind": kind, "suppression": Suppression(iou=0.001)} | info
    return blob_model(path, ("target",), size=size, **info)


def echoes(targets, ranges, bearings_deg, seed=0):
    """(samples, beams) bytes for beams in the order given."""
    pixels = np.random.default_rng(seed).integers(15, 50, (len(ranges), len(bearings_deg)), "u1")
    places = np.outer(ranges, np.exp(1j * np.radians(bearings_deg)))
    for range_m, bearing_deg, diameter_m in targets:
        centre = range_m * np.exp(1j * np.radians(bearing_deg))
        offset = np.abs(places - centre) / (diameter_m / 2)
        pixels[offset <= 1] = 255 - 40 * offset[offset <= 1]  # the best box is the middle one
    return pixels


def aris_frame(shot, index=0, samples=400, range_min_m=0.75, upside_down=False):
    """An ARIS 3000 frame. Its clock counts whole microseconds, so the range is approximate."""
    delay = round(range_min_m * 2e6 / SOUND_SPEED)
    period = round((shot.range_max_m - range_min_m) * 2e6 / SOUND_SPEED / samples)
    clock = round(_time(shot, index) * 1e6)
    header = bytearray(1024)
    struct.pack_into("<IQI4xQ", header, 0, index, clock, 0x05464444, clock)
    struct.pack_into("<3f2d", header, 160, shot.heading_deg, -10, 0, shot.latitude, shot.longitude)
    for offset, value in {436: 9, 452: period, 468: samples, 476: delay, 484: 1, 516: 1}.items():
        struct.pack_into("<I", header, offset, value)
    struct.pack_into("<f", header, 464, SOUND_SPEED)
    ranges = (delay + np.arange(samples) * period) * SOUND_SPEED / 2e6
    columns = ARIS_BEARINGS if upside_down else ARIS_BEARINGS[::-1]  # the first is the rightmost
    return bytes(header) + echoes(shot.targets, ranges, columns, index).tobytes()


def write_aris(path, shots, samples=400, **options):
    header = struct.pack("<4sI8xI4xI", b"DDF\x05", 0, 128, samples).ljust(1024, b"\0")
    frames = (aris_frame(shot, index, samples, **options) for index, shot in enumerate(shots))
    return _write(path, header, frames)


def oculus_bearings(beams=256, fov_deg=60.0):
    """Even in sine, to a hundredth of a degree."""
    sines = np.linspace(-1, 1, beams) * np.sin(np.radians(fov_deg / 2))
    return np.degrees(np.arcsin(sines)).round(2)


def oculus_message(
    shot,
    index=0,
    version=2,
    samples=400,
    beams=256,
    fov_deg=60.0,
    sample_bytes=1,
    row_gain=False,
    upside_down=False,
):
    bearings, step = oculus_bearings(beams, fov_deg), shot.range_max_m / samples
    pixels = echoes(
        shot.targets, np.arange(samples) * step, -bearings if upside_down else bearings, index
    )
    wide = np.full((samples, beams, sample_bytes), 0x5A, np.uint8)
    wide[..., -1] = pixels
    gains = np.full((samples, 4 * row_gain), 0xEE, np.uint8)
    image = np.hstack([gains, wide.reshape(samples, -1)]).tobytes()

    head = bytearray(2048)
    ping_id, frequency, speed, shape, place, table = (
        (89, 97, 145, 161, 190, 202) if version == 2 else (53, 61, 85, 97, 110, 122)
    )
    struct.pack_into("<H4xHHI", head, 0, 0x4F53, 0x23, version, len(head) + len(image) - 16)
    head[20] = 1 | 2 * (sample_bytes > 1) | 4 * row_gain
    struct.pack_into("<I", head, ping_id, 1000 + index)
    struct.pack_into("<d", head, frequency, 1.2e6)
    struct.pack_into("<d", head, speed, SOUND_SPEED)
    struct.pack_into("<BdHH", head, shape, sample_bytes - 1, step, samples, beams)
    struct.pack_into("<II", head, place, len(head), len(image))
    struct.pack_into(f"<{beams}h", head, table, *(bearings * 100).round().astype(int))
    if version == 2:
        struct.pack_into("<3d", head, 121, shot.heading_deg, -10, 0)
        struct.pack_into("<d", head, 153, 60 + _time(shot, index) - START)
    return bytes(head) + image


def oculus_status_message():
    """A message that holds no image."""
    return struct.pack("<H4xHHI2x", 0x4F53, 0x80, 0, 8) + bytes(8)


def write_oculus_capture(path, shots, **options):
    messages = (oculus_message(shot, index, **options) for index, shot in enumerate(shots))
    return _write(path, oculus_status_message(), messages)


def oculus_log_header(encryption=0):
    return struct.pack("<II16sHH12xd", 0x11223344, 48, b"Oculus", 1, encryption, START)


def oculus_log_item(payload, time=START, kind=10, compression=0):
    size = len(payload)
    head = struct.pack("<IIH6xdH2xII4x", 0xAABBCCDD, 40, kind, time, compression, size, size)
    return head + payload


def write_oculus_log(path, shots, **options):
    items = (
        oculus_log_item(oculus_message(shot, index, **options), _time(shot, index))
        for index, shot in enumerate(shots)
    )
    return _write(path, oculus_log_header() + oculus_log_item(b"settings", kind=1), items)


def write_uatd(folder, targets, range_m=10.0, name="00001"):
    """A polar picture of 120 degrees with its UATD-style XML, whose boxes are the targets'."""
    ranges, bearings = np.arange(400) / 40, np.arange(240) / 2 - 59.75
    objects = ""
    for target in targets:
        x, y, width, height = cv2.boundingRect(echoes([target], ranges, bearings) // 150)
        corners = {"xmin": x, "ymin": y, "xmax": x + width, "ymax": y + height}
        box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners.items())
        objects += f"<object><name>target</name><bndbox>{box}</bndbox></object>"
    xml = (
        f"<annotation><sonar><range>{range_m}</range><azimuth>120</azimuth>"
        "<elevation>12</elevation><soundspeed>1498.1</soundspeed><frequency>1200k</frequency>"
        f"</sonar><file><filename>{name}</filename></file>"
        "<size><width>240</width><height>400</height><channel>3</channel></size>"
        f"{objects}</annotation>"
    )
    _write(folder / "annotations" / f"{name}.xml", xml.encode(), [])
    picture = cv2.imencode(".bmp", echoes(targets, ranges, bearings))[1]
    return _write(folder / "images" / f"{name}.bmp", picture.tobytes(), [])


WRITERS = {
    "dive.aris": write_aris,
    "dive.raw": write_oculus_capture,
    "dive.oculus": write_oculus_log,
}


def _time(shot, index):
    return START + index / 10 if shot.time is None else shot.time


def _write(path, header, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(header)
        file.writelines(records)
    return path
