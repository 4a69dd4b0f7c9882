"""``detect --contacts``: a row for each object, as CSV or GeoJSON, with its thumbnail."""

import csv
import json
import logging
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from keelsight.core.errors import UsageError
from keelsight.core.files import replacing
from keelsight.core.text import counted, iso_time, printable
from keelsight.jobs.detect import Result
from keelsight.jobs.sequences import PerSequence
from keelsight.media.frame import Frame, resize
from keelsight.scene.contacts import Contact, Moment, Sighting, TrackLog, join_contacts

log = logging.getLogger("keelsight")

COLUMNS = (
    *("id", "class", "confidence", "latitude", "longitude", "spread_m", "position_time"),
    *("first_time", "last_time", "first_utc", "last_utc", "first_source", "last_source", "frames"),
    *("thumbnail", "source", "frame", "range_m", "bearing_deg"),
)
_THUMBNAIL_SIDE = 192
_THUMBNAIL = re.compile(r"contact-[0-9]+\.jpg")


class ContactList:
    """Gathers the contacts of a run, and writes them when it ends, however it ends."""

    def __init__(self, path: Path, min_frames: int, join_m: float) -> None:
        if path.suffix.lower() not in (".csv", ".geojson", ".json") or path.is_dir():
            raise UsageError(f"{path}: --contacts needs a file that ends in .csv or .geojson")
        # Its name holds the suffix, so that a CSV and a GeoJSON list do not share it.
        self._thumbnails = path.with_name(f"{path.stem}-{path.suffix[1:]}-thumbnails")
        self._thumbnails.mkdir(parents=True, exist_ok=True)
        self._path, self._min_frames, self._join_m = path, min_frames, join_m
        self._done: list[TrackLog] = []
        self._logs = PerSequence(partial(TrackLog, min_frames, join_m), self._finish)

    def add(self, result: Result, moment: Moment, sightings: list[Sighting]) -> None:
        tracks = self._logs[result]
        if result.frame.is_still:
            tracks.min_frames = 1  # the next picture need not show the same place
        tracks.update(moment, sightings, partial(_thumbnail, result.frame))

    def close(self) -> None:
        self._logs.close()
        if not self._done:
            return  # nothing could be read, which must not empty an earlier list
        contacts = join_contacts([c for each in self._done for c in each.contacts], self._join_m)
        names = [f"contact-{number:04d}.jpg" for number in range(1, len(contacts) + 1)]
        rows = [
            _row(number, contact, f"{self._thumbnails.name}/{name}")
            for number, (contact, name) in enumerate(zip(contacts, names, strict=True), 1)
        ]
        with replacing(self._path) as partial_file:
            (_write_csv if self._path.suffix.lower() == ".csv" else _write_geojson)(
                partial_file, rows
            )
        for old in self._thumbnails.iterdir():
            if _THUMBNAIL.fullmatch(old.name):
                old.unlink()
        for contact, name in zip(contacts, names, strict=True):
            (self._thumbnails / name).write_bytes(contact.best[2])
        placed = sum(row["latitude"] is not None for row in rows)
        where = printable(str(self._path))
        log.info("%s, %s with a position: %s", counted(len(rows), "contact"), f"{placed:,}", where)
        if blips := sum(each.blips for each in self._done):
            log.info(
                "Left out %s seen in fewer than %d frames (--min-frames)",
                counted(blips, "track"),
                self._min_frames,
            )

    def _finish(self, tracks: TrackLog) -> None:
        tracks.close()
        self._done.append(tracks)


def _thumbnail(frame: Frame, seen: Sighting) -> bytes:
    """The object with some of its surroundings, which in sonar hold its shadow."""
    box = np.reshape(seen.box, (2, 2))
    margin = max(float(np.ptp(box, axis=0).max()) / 3, 16)
    left, top = np.maximum(box[0] - margin, 0).astype(int)
    right, bottom = np.ceil(box[1] + margin).astype(int)
    crop = frame.image[top:bottom, left:right]
    scale = min(_THUMBNAIL_SIDE / max(crop.shape), 1)
    height, width = (max(round(side * scale), 1) for side in crop.shape[:2])
    return simplejpeg.encode_jpeg(np.ascontiguousarray(resize(crop, width, height)), quality=90)


def _row(number: int, contact: Contact, thumbnail: str) -> dict[str, Any]:
    first, last, (best, seen, _) = contact.first, contact.last, contact.best
    latitude, longitude = contact.position or (None, None)
    placed_at = contact.latest[0].time if contact.latest and not contact.fixes else None
    values = (
        *(number, contact.label, _rounded(contact.confidence, 4)),
        *(_rounded(latitude, 7), _rounded(longitude, 7), _rounded(contact.spread_m, 2)),
        *(_rounded(time, 3) for time in (placed_at, first.time, last.time)),
        *(None if moment.utc is None else iso_time(moment.utc) for moment in (first, last)),
        *(first.source, last.source, contact.frames),
        *(thumbnail, best.source, best.frame),
        *(_rounded(seen.range_m, 2), _rounded(seen.bearing_deg, 1)),
    )
    return dict(zip(COLUMNS, values, strict=True))


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None or math.isnan(value) else round(value, digits) + 0.0


def _write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    # Without the byte order mark, Excel garbles names that are not ASCII.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")
    if not isinstance(value, str):
        return value
    # Where the list separator is a semicolon, a cell begins after each of those too.
    return re.sub(r"(^|;)(?=[\s\"]*[=+@-])", r"\1'", printable(value))


def _write_geojson(path: Path, rows: list[dict[str, Any]]) -> None:
    features = []
    for row in rows:
        point = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
        geometry = None if row["latitude"] is None else point
        features.append(
            {"type": "Feature", "id": row["id"], "geometry": geometry, "properties": row}
        )
    collection = {"type": "FeatureCollection", "features": features}
    path.write_text(json.dumps(collection, indent=1) + "\n", encoding="utf-8")
