"""Blueprint Oculus messages, alone, back to back in a capture, or in a ``.oculus`` log."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keelsight.core.errors import InputError
from keelsight.sonar.ping import Ping
from keelsight.sonar.records import (
    DamagedError,
    RecordFile,
    attitude,
    plausible,
    walk,
    wall_clock,
)

MESSAGE_MARKER = struct.pack("<H", 0x4F53)
LOG_MARKER = struct.pack("<I", 0x11223344)
_ITEM_MARKER = struct.pack("<I", 0xAABBCCDD)
_MESSAGE = struct.Struct("<2s4xHHI2x")  # marker, id, version, payload bytes
_ITEM = struct.Struct(
    "<4sIH6xdH6xI"
)  # marker, header bytes, type, time, compression, payload bytes
_IMAGE_MESSAGE, _FULL_RESULT_MESSAGE = 0x23, 0x22
_MESSAGE_ITEM = 10
_FLAGS_AT, _ROW_GAIN_FLAG, _ROW_GAIN_BYTES = 20, 0b100, 4


class _Offsets(NamedTuple):
    frequency: int
    sound_speed: int
    shape: int
    image: int
    bearings: int


_VERSION_1, _VERSION_2 = _Offsets(61, 85, 97, 110, 122), _Offsets(97, 145, 161, 190, 202)


def read_capture(path: Path, file: RecordFile) -> Iterator[Ping]:
    def read_message(offset: int) -> tuple[int, Ping | None]:
        length = _message_length(file.read(offset, _MESSAGE.size))
        message = file.read(offset, length)
        ping = parse_message(message)
        if ping is None or not _ends_with_its_image(message):
            file.expect(MESSAGE_MARKER, offset + length)
        return length, ping

    return walk(path, file, 0, read_message, MESSAGE_MARKER)


def read_log(path: Path, file: RecordFile) -> Iterator[Ping]:
    start, encryption = struct.unpack("<4xI18xH", file.read(0, 28))
    if encryption:
        raise InputError("encrypted Oculus logs cannot be read")

    def read_item(offset: int) -> tuple[int, Ping | None]:
        marker, header, kind, seconds, compression, size = _ITEM.unpack(
            file.read(offset, _ITEM.size)
        )
        if marker != _ITEM_MARKER or header < _ITEM.size:
            raise DamagedError("no log item begins there")
        payload = file.read(offset + header, size)
        if kind == _MESSAGE_ITEM and compression:
            raise InputError("compressed Oculus logs cannot be read")
        ping = parse_message(payload) if kind == _MESSAGE_ITEM else None
        if ping is None or not _ends_with_its_image(payload):
            file.expect(_ITEM_MARKER, offset + header + size)
        if ping is not None and wall_clock(seconds):
            ping = replace(ping, time=seconds, unix_time=seconds)
        return header + size, ping

    return walk(path, file, start, read_item, _ITEM_MARKER)


def parse_message(message: bytes) -> Ping | None:
    """The ping in one whole message, as the sonar sends it. Other messages give None."""
    if len(message) < _MESSAGE.size or len(message) < _message_length(message):
        raise DamagedError("an Oculus message is shorter than it claims")
    _, kind, version, _ = _MESSAGE.unpack_from(message)
    if kind == _FULL_RESULT_MESSAGE:
        raise InputError("Oculus full ping results (0x22) cannot be read, only simple ones (0x23)")
    if kind != _IMAGE_MESSAGE:
        return None
    if version > 2:
        raise InputError(f"Oculus messages of version {version} cannot be read")
    at = _offsets(message)
    if len(message) < at.bearings:
        raise DamagedError("an Oculus image message has no room for its header")

    depth, metres_per_row, rows, beams = struct.unpack_from("<BdHH", message, at.shape)
    start, size = struct.unpack_from("<II", message, at.image)
    gain_bytes = _ROW_GAIN_BYTES if message[_FLAGS_AT] & _ROW_GAIN_FLAG else 0
    width = depth + 1
    row_bytes = gain_bytes + beams * width
    fits = at.bearings + 2 * beams <= start <= len(message) - size
    if width > 4 or not fits or not size or size != rows * row_bytes:
        raise DamagedError(f"an image of {beams} beams by {rows} rows does not fit its message")
    image = np.frombuffer(message, np.uint8, size, start).reshape(rows, row_bytes)

    (frequency,) = struct.unpack_from("<d", message, at.frequency)
    (sound_speed,) = struct.unpack_from("<d", message, at.sound_speed)
    motion: dict[str, Any] = {}
    if version == 2:
        *angles, uptime = struct.unpack_from("<3d8xd", message, 121)
        motion = {"time": plausible(uptime, 0, 1e9), **attitude(*angles)}
    return Ping.from_beams(
        image[:, gain_bytes + depth :: width],  # each sample's most significant byte
        range_max_m=rows * metres_per_row,
        bearings_deg=np.frombuffer(message, "<i2", beams, at.bearings) / 100,
        sound_speed_m_s=plausible(sound_speed, 1000, 2000),
        frequency_hz=plausible(frequency, 1e4, 1e8),
        sonar="Oculus",
        **motion,
    )


def _offsets(message: bytes) -> _Offsets:
    return _VERSION_2 if _MESSAGE.unpack_from(message)[2] == 2 else _VERSION_1


def _ends_with_its_image(message: bytes) -> bool:
    return bool(sum(struct.unpack_from("<II", message, _offsets(message).image)) == len(message))


def _message_length(header: bytes) -> int:
    marker, _, _, payload = _MESSAGE.unpack_from(header)
    if marker != MESSAGE_MARKER:
        raise DamagedError("no Oculus message begins there")
    return int(_MESSAGE.size + payload)
