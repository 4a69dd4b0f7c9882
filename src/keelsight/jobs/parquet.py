"""Results as Parquet: a row for each frame, with the fields of its JSON line."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from keelsight.jobs.detect import Result

_ROWS_PER_GROUP = 4096
_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
_MEASURES = "range_m", "bearing_deg", "x_m", "y_m", "width_m", "length_m", "speed_mps", "course_deg"
_DETECTION = {"class": _TEXT, "score": _REAL, "box": pa.list_(_REAL), "track": _WHOLE}
_EVENT = {
    **dict.fromkeys(("id", "track", "other_track"), _WHOLE),
    **dict.fromkeys(("state", "rule", "class", "other_class", "zone", "reason"), _TEXT),
    **dict.fromkeys(("time", "since", "distance_m"), _REAL),
}
# The same in every file, whatever it holds, so that a folder reads as one table.
SCHEMA = pa.schema(
    {
        "source": _TEXT,
        "frame": _WHOLE,
        "time": _REAL,
        "width": _WHOLE,
        "height": _WHOLE,
        "detections": pa.list_(pa.struct(_DETECTION | dict.fromkeys(_MEASURES, _REAL))),
        "events": pa.list_(pa.struct(_EVENT)),
        "active": pa.list_(_WHOLE),
    }
)


class ParquetRows:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._writer = parquet.ParquetWriter(self._file, SCHEMA, compression="zstd")
        self._rows: list[dict[str, Any]] = []

    def write(self, result: Result) -> None:
        # Parquet's text is UTF-8, and a file's name need not be.
        source = os.fsencode(result.frame.source).decode(errors="backslashreplace")
        self._rows.append(result.record() | {"source": source})
        if len(self._rows) == _ROWS_PER_GROUP:
            self._flush()

    def close(self) -> None:
        with self._file, self._writer:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            self._writer.write_table(pa.Table.from_pylist(self._rows, SCHEMA))
        self._rows = []
