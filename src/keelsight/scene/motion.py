"""How boxes move in the picture: each by itself, and all together when the camera sways."""

import numpy as np

from keelsight.core import boxes as box_ops

# Standard deviations, in units of the box's own sides, for centre x, y, width and height.
_FIRST_JITTER = np.array([0.05, 0.05, 0.1, 0.1])
_WANDER = np.array([0.15, 0.15, 0.15, 0.15])  # of the value, over a second
_SWERVE = np.array([0.4, 0.4, 0.05, 0.05])  # of its rate, over a second
_FIRST_RATE = np.array([10.0, 10.0, 0.2, 0.2])  # a second
_SMALLEST_SIDE = 16  # pixels: tinier boxes jitter no less
_JITTER_MEMORY = 0.9
_MOST_DOUBT = 4.0
_GATE = 4.0  # standard deviations
_SIZE_RATIO = 1.5


class BoxFilter:
    """Constant-velocity Kalman filters for many boxes at once.

    The four coordinates are independent, so a covariance is three numbers and no matrix is needed.
    Each learns how much its detections jitter, to follow clean ones closely and smooth noisy ones.
    """

    def __init__(self) -> None:
        # Value, rate, the value's variance, their covariance, the rate's variance,
        # the detections' variance, the last surprise.
        self._state = np.zeros((7, 0, 4))

    @property
    def boxes(self) -> np.ndarray:
        centre, half = self._state[0, :, :2], np.maximum(self._state[0, :, 2:], 1) / 2
        return np.concatenate([centre - half, centre + half], axis=1, dtype=np.float32)

    def add(self, boxes: np.ndarray) -> None:
        new = np.zeros((7, len(boxes), 4))
        new[0] = _coordinates(boxes)
        new[2] = new[5] = (_FIRST_JITTER * _scale(new[0])) ** 2
        new[4] = (_FIRST_RATE * _scale(new[0])) ** 2
        self._state = np.concatenate([self._state, new], axis=1)

    def keep(self, rows: np.ndarray) -> None:
        self._state = self._state[:, rows]

    def shift(self, offset: np.ndarray) -> None:
        self._state[0, :, :2] += offset

    def predict(self, seconds: float) -> None:
        value, rate, variance, covariance, rate_variance = self._state[:5]
        noise = _scale(value) ** 2 * seconds
        value += rate * seconds
        variance += seconds * (2 * covariance + seconds * rate_variance) + _WANDER**2 * noise
        covariance += seconds * rate_variance
        rate_variance += _SWERVE**2 * noise

    def correct(self, rows: np.ndarray, boxes: np.ndarray) -> None:
        state = self._state[:, rows]
        value, rate, variance, covariance, rate_variance, jitter, last_surprise = state
        surprise = _coordinates(boxes) - value
        # A wrong forecast is wrong the same way twice running; jitter is not.
        jitter += (1 - _JITTER_MEMORY) * ((surprise - last_surprise) ** 2 / 2 - jitter)
        # So trust such a forecast less, and it will keep up with a turn or a rolling camera.
        state[2:5] *= np.clip(surprise * last_surprise / (variance + jitter), 1, _MOST_DOUBT)
        last_surprise[:] = surprise
        total = variance + jitter + 1e-6
        gain, rate_gain = variance / total, covariance / total
        value += gain * surprise
        rate += rate_gain * surprise
        rate_variance -= rate_gain * covariance
        covariance *= 1 - gain
        variance *= 1 - gain
        self._state[:, rows] = state

    def nearness(self, rows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """1 for a box on a row's forecast, down to 0 for one out of reach or of another size."""
        value, _, variance = self._state[:3, rows]
        scale = _scale(value)[:, :2]
        reach = np.clip(_GATE * np.sqrt(variance[:, :2]), scale, 3 * scale.max(1, keepdims=True))
        across, down = _offsets(value[:, :2], box_ops.centres(boxes))
        distance = np.hypot(across / reach[:, :1], down / reach[:, 1:])
        return np.maximum(1 - distance, 0) * _alike(value[:, 2:], box_ops.sides(boxes))


def common_shift(expected: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The part of matched boxes' surprise that they share, which is the camera's doing."""
    if len(boxes) < 2:
        return np.zeros(2)
    surprise = box_ops.centres(boxes) - box_ops.centres(expected)
    shared = _middle(surprise)
    scatter = _middle(np.abs(surprise - shared))
    return shared * shared**2 / (shared**2 + 36 * scatter**2 / len(boxes) + 1e-9)


def find_jolt(expected: np.ndarray, boxes: np.ndarray, overlap: np.ndarray) -> np.ndarray | None:
    """One shift that puts most boxes back on their forecasts, if they are off and there is one."""
    fit = overlap.max(1).sum()
    if len(expected) < 2 or fit > 0.6 * len(expected):
        return None
    sample = expected[:: 1 + len(expected) // 24]
    across, down = _offsets(box_ops.centres(sample), box_ops.centres(boxes))
    reach = 6 * max(float(box_ops.sides(sample).mean()), _SMALLEST_SIDE)
    distance = np.hypot(across, down)
    distance[~_alike(box_ops.sides(sample), box_ops.sides(boxes))] = np.inf
    pairs = np.argsort(distance, axis=None)[: 4 * len(sample)]
    pairs = pairs[distance.flat[pairs] < reach]
    if len(pairs) < 2:
        return None
    # Each near pair of like boxes proposes a shift, and votes for those close to its own.
    shifts = np.stack([across.flat[pairs], down.flat[pairs]], axis=1)
    tolerance = box_ops.sides(sample)[pairs // len(boxes)] / 2 + 1
    across, down = _offsets(shifts, shifts)
    votes = np.maximum(1 - np.hypot(across / tolerance[:, 0], down / tolerance[:, 1]), 0)
    backing = votes[votes.sum(1).argmax()]
    jolt = backing @ shifts / backing.sum()
    moved = box_ops.iou(expected + np.tile(jolt, 2), boxes).max(1)
    agreed = (moved > 0.4).sum() >= max(2, len(expected) / 2)
    return jolt if agreed and moved.sum() > 1.3 * fit else None


def _coordinates(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([box_ops.centres(boxes), box_ops.sides(boxes)], axis=1)


def _scale(coordinates: np.ndarray) -> np.ndarray:
    return np.maximum(coordinates[:, [2, 3, 2, 3]], _SMALLEST_SIDE)


def _offsets(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return second[:, 0] - first[:, :1], second[:, 1] - first[:, 1:]


def _alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # Two pixels of slack, because the sides of a tiny box are mostly rounding.
    wider, taller = _offsets(np.log(np.abs(first) + 2), np.log(np.abs(second) + 2))
    return np.maximum(np.abs(wider), np.abs(taller)) < np.log(_SIZE_RATIO)


def _middle(values: np.ndarray) -> np.ndarray:
    """``np.median`` of each column, at a fifth of its cost."""
    ordered = np.sort(values, axis=0)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
