"""The point cloud of YOLOv3F (Wang Fei et al., 2022), for training and deployment alike."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from keelsight.core.files import replacing
from keelsight.sonar.geometry import Geometry, to_cartesian


def point_map(pixels: np.ndarray, geometry: Geometry) -> np.ndarray:
    """(height, width, 3) floats: (x, y, 0) where the echo is above the median, and 0 elsewhere.

    ``pixels`` are grey or RGB bytes at any size. x (ahead) and y (to starboard) are fractions of
    the greatest range. Warp the map by nearest neighbour, and negate y when you mirror it.
    """
    places, _, kept = _strong_echoes(pixels, geometry)
    return cv2.copyTo(places, kept.view(np.uint8), np.zeros_like(places))


def point_cloud(pixels: np.ndarray, geometry: Geometry) -> np.ndarray:
    """The same points as rows of x, y, z and intensity: in metres, where the range is known."""
    places, grey, kept = _strong_echoes(pixels, geometry)
    return np.column_stack([places[kept] * (geometry.range_max_m or 1.0), grey[kept]])


def write_ply(path: Path, cloud: np.ndarray) -> None:
    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment x ahead, y to starboard, z down",
        f"element vertex {len(cloud)}",
        *(f"property float {name}" for name in ("x", "y", "z", "intensity")),
        "end_header\n",
    ]
    with replacing(path) as partial:
        partial.write_bytes("\n".join(header).encode() + cloud.astype("<f4").tobytes())


def _strong_echoes(
    pixels: np.ndarray, geometry: Geometry
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    places, seen = _places(geometry.resized(grey.shape[1], grey.shape[0]).shape_only())
    # The median is over the water alone, not the black around a fan.
    counts = cv2.calcHist([grey], [0], seen.view(np.uint8), [256], [0, 256]).cumsum(dtype=float)
    return places, grey, seen & (grey > int(np.searchsorted(counts, counts[-1] / 2)))


@lru_cache(8)
def _places(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    reach, bearing = geometry.grid()
    places = np.stack(to_cartesian(reach, bearing), axis=2).astype(np.float32)
    seen = geometry.covers(reach, bearing) | (geometry.kind == "sonar-polar")
    return places, seen
