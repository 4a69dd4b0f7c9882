"""The deck or the water as a flat surface: picture points to places in metres."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

HORIZON_MARGIN = 0.02  # of the picture's height; nearer than that, a pixel is too many metres
_THINNEST = 0.005  # how near to one line the points may come, as a share of their spread
_WORST_FIT = 0.02  # of the picture's diagonal


@dataclass(frozen=True, eq=False)
class Plane:
    """``matrix`` takes pixels to homogeneous metres, whose last number is 0 on the horizon."""

    matrix: np.ndarray
    picture: tuple[int, int]

    @classmethod
    def fit(cls, pixels: np.ndarray, metres: np.ndarray, picture: tuple[int, int]) -> Plane:
        """Raises ``ValueError`` with the cause if the points fix no plane."""
        if len(pixels) < 4:
            raise ValueError(f"it takes four or more points, and there are {len(pixels)}")
        for points, where in ((pixels, "in the picture"), (metres, "in metres")):
            if _too_straight(points):
                raise ValueError(
                    f"{where}, the points repeat or lie along one line; "
                    "it takes four with no three in line"
                )
        # OpenCV fits in single precision, too coarse for a map grid's seven digits.
        origin = metres.mean(0)
        to_pixels, _ = cv2.findHomography(metres - origin, pixels)
        mixed_up = "check that each pixel has its own place, in the same order"
        if to_pixels is None:
            raise ValueError(f"no flat surface looks like that; {mixed_up}")
        back = _lifted(metres - origin) @ to_pixels.T
        if (back[:, 2] <= 0).any():
            raise ValueError(f"no flat surface looks like that; {mixed_up}")
        miss = np.linalg.norm(back[:, :2] / back[:, 2:] - pixels, axis=1).max()
        if miss > _WORST_FIT * np.hypot(*picture):
            raise ValueError(f"the best fit misses a point by {miss:.0f} pixels; {mixed_up}")
        shift = np.array([[1, 0, origin[0]], [0, 1, origin[1]], [0, 0, 1]])
        plane = cls(shift @ np.linalg.inv(to_pixels), picture)
        if np.isnan(plane.locate(pixels)).all():
            raise ValueError("all the points are too near the horizon that they imply")
        return plane

    def locate(self, pixels: np.ndarray) -> np.ndarray:
        """Places in metres, shape (n, 2). NaN above the horizon or too near it."""
        mapped = _lifted(pixels) @ self.matrix.T
        trusted = mapped[:, 2:] > HORIZON_MARGIN * self.picture[1] * np.hypot(*self.matrix[2, :2])
        return mapped[:, :2] / np.where(trusted, mapped[:, 2:], np.nan)

    def point_below(self, focal_length: float) -> np.ndarray:
        """The place straight below a camera of that focal length, in pixels."""
        width, height = self.picture
        lens = np.array([[focal_length, 0, width / 2], [0, focal_length, height / 2], [0, 0, 1]])
        # The horizon gives the plane's normal, and the normal's own pixel is the nadir.
        below = self.matrix @ lens @ lens.T @ self.matrix[2]
        return below[:2] / below[2]

    def directions(self, pixels: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Which way each pixel lies from the camera at ``origin``, even above the horizon."""
        mapped = _lifted(pixels) @ self.matrix.T
        return mapped[:, :2] - origin * mapped[:, 2:]

    def bearings(self, directions: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Degrees clockwise, seen from above, from where the camera at ``origin`` points."""
        width, height = self.picture
        centre = np.array([width / 2, height / 2, 1])
        looks_down = self.matrix[2] @ centre > 5 * width * np.hypot(*self.matrix[2, :2])
        ahead = self.directions(centre[None, :2] * (1, 0 if looks_down else 1), origin)[0]
        # The user's axes may turn either way; the picture's are known.
        right = np.array([-ahead[1], ahead[0]]) * np.sign(np.linalg.det(self.matrix))
        return np.degrees(np.arctan2(directions @ right, directions @ ahead))


def _lifted(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones((len(points), 1))], axis=1)


def _too_straight(points: np.ndarray) -> bool:
    """Whether all the points, or all but one, lie along a line."""
    points = np.unique(points, axis=0)
    if len(points) < 4:
        return True
    for left_out in range(len(points)):
        rest = np.delete(points, left_out, axis=0)
        length, breadth = np.linalg.svd(rest - rest.mean(0), compute_uv=False)
        if breadth < _THINNEST * length:
            return True
    return False
