"""Telling a camera that cannot see from a scene with nothing in it."""

from collections import deque

import cv2
import numpy as np

SAMPLE_SIZE = (320, 180)
FROZEN_AFTER_S = 5.0
_RECOVERY_S = 1.0
_CAPTION_ROWS = 22  # at the top and the foot, where a camera writes its name and a running clock
_DARK_LEVEL = 24
_LEAST_DETAIL = 8
_LEAST_CHANGE = 6


class Health:
    """Judges one camera by grey samples of its pictures, picked out with their noise intact."""

    def __init__(self) -> None:
        self._fault: str | None = None
        self._fault_time = 0.0
        self._previous: np.ndarray | None = None
        self._reference: np.ndarray | None = None
        self._repeats: deque[tuple[float, bool]] = deque()
        self._changed = 0.0

    def fault(self, sample: np.ndarray, time: float) -> str | None:
        """``dark``, ``covered``, ``frozen`` or None. A fault clears only after a good second."""
        sample = sample[_CAPTION_ROWS:-_CAPTION_ROWS]
        coarse = cv2.resize(sample, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        frozen = self._is_frozen(sample, coarse, time)
        if np.count_nonzero(coarse > _DARK_LEVEL) < coarse.size / 200:
            self._fault, self._fault_time = "dark", time
        elif cv2.norm(coarse, cv2.blur(coarse, (5, 5)), cv2.NORM_INF) < _LEAST_DETAIL:
            self._fault, self._fault_time = "covered", time
        elif frozen:
            self._fault, self._fault_time = "frozen", time
        elif time - self._fault_time >= _RECOVERY_S:
            self._fault = None
        return self._fault

    def _is_frozen(self, sample: np.ndarray, coarse: np.ndarray, time: float) -> bool:
        """Nothing has moved, and there is none of the noise that a working sensor has.

        A frozen picture that is encoded again still stirs a little at each key frame.
        """
        if (
            self._reference is None
            or cv2.norm(coarse, self._reference, cv2.NORM_INF) > _LEAST_CHANGE
        ):
            self._reference, self._changed = coarse, time
        if self._previous is not None:
            stirred = cv2.norm(sample, self._previous, cv2.NORM_L1) / sample.size
            self._repeats.append((time, stirred < 0.01))
            while self._repeats[0][0] < time - FROZEN_AFTER_S:
                self._repeats.popleft()
        self._previous = sample
        if time - self._changed < FROZEN_AFTER_S:
            return False
        return sum(repeat for _, repeat in self._repeats) > 0.6 * len(self._repeats)
