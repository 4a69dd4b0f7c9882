"""Following objects from frame to frame, by their boxes alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from keelsight.core import boxes as box_ops
from keelsight.core.detections import Detections
from keelsight.scene.motion import BoxFilter, common_shift, find_jolt

_WEAK_SHARE = 0.5  # of a class's threshold: such a detection continues a track but starts none
_CONFIRMING_HITS = 3  # until then a track may be a blip, and chooses after the others
_MEMORY_S = 3.0  # the longest that a hidden object keeps its id
_SHORTEST_MEMORY_S = 0.3
_SHORTEST_MEMORY_FRAMES = 2
_UNTIMED_STEP_S = 1 / 25
_CLASS_MEMORY = 0.9
_RECORD = np.dtype([("id", int), ("hits", int), ("misses", int), ("born", float), ("seen", float)])


class Tracker:
    """Gives each object of one camera an id. ``thresholds`` are the detector's, one per class.

    Feed it everything that the detector finds down to ``weak_thresholds``.
    """

    def __init__(self, thresholds: Sequence[float] | np.ndarray) -> None:
        self._thresholds = np.asarray(thresholds, np.float32)
        self.weak_thresholds = self._thresholds * _WEAK_SHARE
        self._next_id = 1
        self._time = 0.0
        self.forget()

    @property
    def ids(self) -> set[int]:
        """The objects still followed, whether in view or hidden."""
        return set(self._tracks["id"].tolist())

    def forget(self) -> None:
        """Drop every track, as after a gap in the pictures. Ids are never used again."""
        self._tracks = np.zeros(0, _RECORD)
        self._votes = np.zeros((0, len(self._thresholds)))
        self._filter = BoxFilter()

    def update(self, found: Detections, time: float | None = None) -> Detections:
        """Every detection that reaches its threshold, and the weaker ones that continue a track.

        They gain the column ``track``. Box and class are the track's, steadied over the last
        frames. ``time`` is in seconds.
        """
        step = _UNTIMED_STEP_S if time is None else max(time - self._time, 0)
        self._time = self._time + step if time is None else time
        self._drop_stale()
        self._filter.predict(step)

        strong = found.scores >= self._thresholds[found.class_ids]
        owners = self._match(found, strong)
        rows = np.flatnonzero(owners >= 0)
        boxes = found.boxes[rows]
        self._filter.shift(common_shift(self._filter.boxes[owners[rows]], boxes))
        self._filter.correct(owners[rows], boxes)

        new = strong & (owners < 0)
        owners[new] = self._start(found.boxes[new])
        return self._label(found[owners >= 0], owners[owners >= 0])

    def _drop_stale(self) -> None:
        tracks = self._tracks
        # The longer an object was followed, the longer it is waited for.
        patience = np.clip(2 * (tracks["seen"] - tracks["born"]), _SHORTEST_MEMORY_S, _MEMORY_S)
        kept = self._time - tracks["seen"] <= patience
        kept |= tracks["misses"] <= _SHORTEST_MEMORY_FRAMES
        if not kept.all():
            self._tracks, self._votes = tracks[kept], self._votes[kept]
            self._filter.keep(kept)

    def _match(self, found: Detections, strong: np.ndarray) -> np.ndarray:
        """For each detection the row of its track, or -1."""
        owners = np.full(len(found), -1)
        if not len(found) or not len(self._tracks):
            return owners
        fresh = self._tracks["misses"] == 0
        confirmed = self._tracks["hits"] >= _CONFIRMING_HITS
        overlap = box_ops.iou(self._filter.boxes, found.boxes)
        jolt = find_jolt(self._filter.boxes[fresh], found.boxes, overlap[fresh])
        if jolt is not None:
            self._filter.shift(jolt)
            overlap = box_ops.iou(self._filter.boxes, found.boxes)
        same_class = self._votes.argmax(1)[:, None] == found.class_ids
        # Another class on the very same spot is the detector wavering; elsewhere it is not.
        overlap = np.where(same_class, overlap, overlap - 0.3)
        free = np.ones(len(fresh), bool)

        def assign(likeness: np.ndarray, tracks: np.ndarray, columns: np.ndarray) -> None:
            chosen = linear_sum_assignment(np.maximum(likeness, 0), maximize=True)
            good = likeness[chosen] > 0
            owners[columns[chosen[1][good]]] = tracks[chosen[0][good]]
            free[tracks[chosen[0][good]]] = False

        for which, candidates, least in (
            (confirmed, strong, 0.2),
            (~confirmed, strong, 0.2),
            (confirmed, ~strong, 0.4),
        ):
            tracks = np.flatnonzero(which & free)
            columns = np.flatnonzero(candidates & (owners < 0))
            if len(tracks) and len(columns):
                assign(overlap[tracks][:, columns] - least, tracks, columns)

        # Small or fast objects, and those that were hidden, may not overlap their forecast at all.
        tracks, columns = np.flatnonzero(free), np.flatnonzero(strong & (owners < 0))
        if len(tracks) and len(columns):
            nearness = self._filter.nearness(tracks, found.boxes[columns])
            assign(nearness * same_class[tracks][:, columns], tracks, columns)
        return owners

    def _start(self, boxes: np.ndarray) -> np.ndarray:
        """Open a track on each box and return their rows."""
        rows = len(self._tracks) + np.arange(len(boxes))
        if len(boxes):
            new = np.zeros(len(boxes), _RECORD)
            new["id"] = self._next_id + np.arange(len(boxes))
            new["born"] = self._time
            self._next_id += len(boxes)
            self._tracks = np.concatenate([self._tracks, new])
            self._votes = np.vstack([self._votes, np.zeros((len(boxes), self._votes.shape[1]))])
            self._filter.add(boxes)
        return rows

    def _label(self, found: Detections, rows: np.ndarray) -> Detections:
        tracks = self._tracks
        tracks["misses"] += 1
        tracks["misses"][rows] = 0
        tracks["hits"][rows] += 1
        tracks["seen"][rows] = self._time
        self._votes[rows] *= _CLASS_MEMORY
        self._votes[rows, found.class_ids] += found.scores
        steadied = replace(
            found, boxes=self._filter.boxes[rows], class_ids=self._votes[rows].argmax(1)
        )
        return steadied.with_columns(track=tracks["id"][rows])
