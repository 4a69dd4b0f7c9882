"""Each track's position, speed, range and bearing."""

from collections import deque

import numpy as np

from keelsight.scene.scene import Scene

_WINDOW_S = 1.5
_SHORTEST_SPAN_S = 0.4
_FEWEST_SIGHTINGS = 4
# A speed is given once its standard error is below either of these.
_SURE_MPS = 0.1
_SURE_SHARE = 0.2
_SLOWEST_COURSE_MPS = 0.25


class Survey:
    """Measures the tracks of one camera. It remembers their recent places, for their speeds."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._recent: deque[tuple[float, np.ndarray]] = deque()

    def measure(
        self, boxes: np.ndarray, tracks: np.ndarray, time: float | None
    ) -> dict[str, np.ndarray]:
        """The columns that the scene can give, with NaN for what cannot be trusted."""
        scene, plane, origin = self._scene, self._scene.plane, self._scene.camera_position
        feet = scene.footprints(boxes).mean(1)
        columns = {}
        if plane is not None:
            places = plane.locate(feet)
            velocities = self._velocities(places, tracks, time)
            speeds = np.hypot(*velocities.T)
            columns = {"x_m": places[:, 0], "y_m": places[:, 1], "speed_mps": speeds}
            if origin is not None:
                courses = plane.bearings(velocities, origin)
                columns["range_m"] = np.hypot(*(places - origin).T)
                columns["bearing_deg"] = plane.bearings(plane.directions(feet, origin), origin)
                columns["course_deg"] = np.where(speeds >= _SLOWEST_COURSE_MPS, courses, np.nan)
        elif scene.focal_length is not None:
            across = feet[:, 0] - scene.picture[0] / 2
            columns["bearing_deg"] = np.degrees(np.arctan2(across, scene.focal_length))
        return columns

    def _velocities(self, places: np.ndarray, tracks: np.ndarray, time: float | None) -> np.ndarray:
        """The slope of a straight line through each track's recent places."""
        unknown = np.full_like(places, np.nan)
        if time is None or not len(tracks):
            return unknown
        sightings = np.column_stack([tracks, np.full(len(tracks), time), places])
        self._recent.append((time, sightings[~np.isnan(places[:, 0])]))
        while len(self._recent) > _FEWEST_SIGHTINGS and self._recent[0][0] < time - _WINDOW_S:
            self._recent.popleft()

        past = np.concatenate([sightings for _, sightings in self._recent])
        order = np.argsort(tracks)
        rows = order[np.searchsorted(tracks[order], past[:, 0]) % len(tracks)]
        in_view = tracks[rows] == past[:, 0]
        rows, past = rows[in_view], past[in_view]
        t, x, y = past[:, 1] - time, past[:, 2] - places[rows, 0], past[:, 3] - places[rows, 1]
        count = np.bincount(rows, minlength=len(tracks))
        st, sx, sy, stt, stx, sty, squares = (
            np.bincount(rows, values, len(tracks)).astype(float)
            for values in (t, x, y, t * t, t * x, t * y, x * x + y * y)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = stt - st * st / count
            velocities = np.column_stack([stx - st * sx / count, sty - st * sy / count])
            velocities = velocities / spread[:, None]
            speeds = np.hypot(*velocities.T)
            scatter = squares - (sx * sx + sy * sy) / count - speeds**2 * spread
            error = np.sqrt(np.maximum(scatter, 0) / (count - 2) / spread)
            long_enough = 12 * spread / count >= _SHORTEST_SPAN_S**2
        sure = error <= np.maximum(_SURE_MPS, _SURE_SHARE * speeds)
        known = sure & long_enough & (count >= _FEWEST_SIGHTINGS)
        return np.where(known[:, None], velocities, unknown)
