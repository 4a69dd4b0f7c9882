"""``keelsight sonar``: a recording's facts, and its frames as pictures to label."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import cv2

from keelsight.core.errors import InputError
from keelsight.core.files import check_folder, replacing
from keelsight.core.parallel import ordered_map
from keelsight.media.sonar import PingFrame
from keelsight.sonar.geometry_files import Stored, write_geometry
from keelsight.sonar.ping import Ping
from keelsight.sonar.points import point_cloud, write_ply

_READINGS = ("latitude", "longitude", "heading_deg", "pitch_deg", "roll_deg")
# The speed of sound drifts; a change of more than this was the operator's.
_SAME_SETTING = 0.02


def recording_facts(frames: Iterable[PingFrame]) -> dict[str, Any]:
    """The ranges span all frames. ``settings`` has a row for each change of range or beams."""
    settings: list[dict[str, Any]] = []
    known: dict[str, Any] = dict.fromkeys(
        ("sonar", "unix_time", "sound_speed_m_s", "frequency_hz", *_READINGS)
    )
    count, duration, nearest, farthest = 0, None, math.inf, 0.0
    for count, frame in enumerate(frames, start=1):  # noqa: B007
        setting = _setting(frame.ping)
        if not settings or not all(
            math.isclose(value, settings[-1][name], rel_tol=_SAME_SETTING)
            for name, value in setting.items()
        ):
            settings.append({"first_frame": frame.index, **setting})
        nearest = min(nearest, setting["range_min_m"])
        farthest = max(farthest, setting["range_max_m"])
        duration = duration if frame.time is None else frame.time
        known |= {name: getattr(frame.ping, name) for name in known if known[name] is None}
    start = known.pop("unix_time")
    return {
        "sonar": known.pop("sonar"),
        "frames": count,
        **{name: settings[0][name] for name in ("beams", "samples", "fov_deg")},
        "range_min_m": nearest,
        "range_max_m": farthest,
        "start": start and datetime.fromtimestamp(start, UTC).isoformat(),
        "duration_s": duration,
        "frames_per_s": round((count - 1) / duration, 3) if duration and duration > 0 else None,
        **{
            name: value and round(value, 7 if "tude" in name else 3)
            for name, value in known.items()
        },
        "settings": settings,
    }


def saving(
    frames: Iterable[PingFrame], folder: Path, every: int = 1, clouds: bool = False
) -> Iterator[PingFrame]:
    """Pass the frames on, saving one in ``every`` as ``RECORDING_NUMBER.png``."""
    check_folder(folder)

    def save(frame: PingFrame) -> PingFrame:
        if frame.index % every == 0:
            path = folder / f"{Path(frame.source).stem.lstrip('.')}_{frame.index:06d}.png"
            save_frame(frame, path)
            if clouds:
                ping = frame.ping
                write_ply(path.with_suffix(".ply"), point_cloud(ping.echoes, ping.geometry))
        return frame

    return ordered_map(save, frames)


def save_frame(frame: PingFrame, path: Path) -> None:
    """Write a grey PNG with its geometry beside it. Another picture is never replaced."""
    grey = cv2.extractChannel(frame.image, 0)
    encoded = cv2.imencode(".png", grey)[1].tobytes()
    if path.exists() and path.read_bytes() != encoded:
        raise InputError(f"{path}: is another picture, which may have labels; use another folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_geometry(
        path,
        Stored(frame.geometry, frame.righted),
        recording=Path(frame.source).name,
        frame=frame.index,
        **{name: getattr(frame.ping, name) for name in ("time", "unix_time", *_READINGS)},
    )
    with replacing(path) as partial:
        partial.write_bytes(encoded)


def _setting(ping: Ping) -> dict[str, Any]:
    geometry = ping.geometry
    port, starboard = geometry.sector
    return {
        "beams": len(geometry.bearings),
        "samples": geometry.samples,
        "fov_deg": round(starboard - port, 2),
        "range_min_m": round(geometry.range_min_m or 0.0, 6),
        "range_max_m": round(geometry.range_max_m or 0.0, 6),
    }
