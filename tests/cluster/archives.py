"""A small archive, and results read back in a form that can be compared."""

import json

from PIL import Image
from pyarrow import parquet

from tests.helpers import blob_picture, write_video

SCENE = """
picture: [128, 96]
plane:
  - {pixel: [0, 0], metres: [0, 0]}
  - {pixel: [120, 0], metres: [30, 0]}
  - {pixel: [120, 80], metres: [30, 20]}
  - {pixel: [0, 80], metres: [0, 20]}
camera: {position_m: [15, 40]}
zones:
  lane: [[30, 10], [70, 10], [70, 80], [30, 80]]
rules:
  - {class: red, enters: lane}
  - {class: red, within_m: 8, of: green, moving_mps: 0}
"""


def crossing(frames):
    """A red square goes to and fro, past a green one."""
    lefts = (abs(2 * step % 200 - 100) for step in range(frames))
    return [
        blob_picture([("red", (left, 20, left + 24, 44)), ("green", (50, 52, 70, 72))])
        for left in lefts
    ]


def write_archive(folder):
    for name in ("port", "stern"):
        (folder / name).mkdir(parents=True)
        write_video(folder / f"{name}.mp4", crossing(30))
    for number, pixels in enumerate(crossing(6)):
        for name in ("port", "stern"):
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


def lines(text):
    return _comparable(map(json.loads, text.splitlines()))


def stored(out):
    if any(out.glob("*.parquet")):
        return _comparable(parquet.read_table(out).to_pylist())
    return lines("".join(path.read_text() for path in out.glob("*.jsonl")))


def stamps(out):
    return {path.name: path.stat().st_mtime_ns for path in out.glob("part-*")}


def _comparable(rows):
    return sorted(map(_without_nulls, rows), key=lambda row: (row["source"], row["frame"]))


def _without_nulls(value):
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value
