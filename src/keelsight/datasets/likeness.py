"""Telling when two pictures show the same thing at nearly the same moment."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from keelsight.core.boxes import centres, sides
from keelsight.core.errors import InputError
from keelsight.core.parallel import ordered_map
from keelsight.datasets.dataset import Sample
from keelsight.datasets.fingerprints import fingerprint_bytes
from keelsight.datasets.notes import Note, unusable
from keelsight.media.frame import Frame
from keelsight.media.images import ImageFrame

log = logging.getLogger("keelsight")


class Closeness(NamedTuple):
    """How alike two pictures must be in what they show, and in where their objects are."""

    view: float
    objects: float


TWINS = Closeness(view=0.8, objects=0.7)
# To group too much costs a split little, so it also joins pictures that would not be reported.
SAME_SCENE = Closeness(view=0.6, objects=0.4)
_SAME_PICTURE = 0.99
_GRID = 16
_LAYOUT = 24
_THUMBNAIL = 64
_TILE = 2048
_BATCH = 16


def describe(frame: Frame) -> np.ndarray:
    """256 numbers whose dot product with another picture's is their likeness, at most 1.

    They hold the middle band of detail. Finer detail is speckle and compression noise, and coarser
    is lighting. From ``TWINS.view`` up, two pictures show the same view.
    """
    width, height = frame.size
    shrink = 1 << max(min(width, height) // 48, 1).bit_length() - 1
    grey = cv2.cvtColor(frame.scaled(-(-width // shrink), -(-height // shrink)), cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
    inside = _inside(grey)
    weight, values = _pooled(inside), _pooled(grey * inside)
    detail = values - weight * _blurred(values) / (_blurred(weight) + 1e-6)
    # Many pictures share one strong edge, a horizon or a wall: it must not outvote the rest.
    detail /= np.sqrt(np.abs(detail) + 1)
    return _unit((detail - detail.mean()).ravel(), least=0.5)


def _inside(grey: np.ndarray) -> np.ndarray:
    """0 on the plain border round a sonar's fan or a letterbox, which is alike in every picture."""
    last = _THUMBNAIL - 1
    corners = (0, 0), (0, last), (last, 0), (last, last)
    shades = sorted(int(grey[corner]) for corner in corners)
    border = np.zeros((_THUMBNAIL + 2, _THUMBNAIL + 2), np.uint8)
    if min(shades[2] - shades[0], shades[3] - shades[1]) <= 2:
        for y, x in corners:
            if abs(int(grey[y, x]) - shades[1]) <= 2:
                flags = 4 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
                cv2.floodFill(grey, border, (x, y), (0,), (2,), (2,), flags)
    inside = cv2.erode(1 - border[1:-1, 1:-1], np.ones((3, 3), np.uint8))
    # With little left, it was a plain background and not a border.
    return inside if 5 * cv2.countNonZero(inside) > inside.size else np.ones_like(inside)


def _pooled(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels.astype(np.float32), (_GRID, _GRID), interpolation=cv2.INTER_AREA)


def _blurred(cells: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(cells, (7, 7), 1.1)


def _unit(vector: np.ndarray, least: float) -> np.ndarray:
    return vector / np.float32(max(float(vector @ vector) ** 0.5, least))


def _layout(sample: Sample) -> np.ndarray:
    """Where the objects are, as a soft map. Its last number stands for having none."""
    layout = np.zeros(_LAYOUT**2 + 1, np.float32)
    if not len(sample.boxes):
        layout[-1] = 1
        return layout
    cells = sample.boxes * _LAYOUT / ((sample.width, sample.height) * 2)
    spread = np.maximum(sides(cells).T[:, :, None] / 2, 0.4)
    offsets = centres(cells).T[:, :, None] - np.arange(0.5, _LAYOUT)
    across, down = np.exp(-0.5 * (offsets / spread) ** 2) / np.sqrt(spread)
    layout[:-1] = (down.T @ across).ravel()
    return _unit(layout, least=1e-9)


@dataclass(frozen=True)
class Survey:
    """One pass over some pictures. The rows belong to ``samples``, those that could be decoded."""

    samples: list[Sample]
    fingerprints: list[str]
    looks: np.ndarray
    layouts: np.ndarray
    damaged: list[Note]

    def twins(
        self, rows: np.ndarray, columns: np.ndarray | None, close: Closeness
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Tiles of (rows, columns, likeness), with 0 for pairs that are not that ``close``.

        Twins show the same view with objects in the same places, so a fixed camera's pictures of
        different traffic are not twins. Without ``columns``, each pair of ``rows`` is met once.
        """
        codes = np.array([int(each, 16) for each in self.fingerprints], np.int64)
        others = rows if columns is None else columns
        for top in range(0, len(rows), _TILE):
            down = rows[top : top + _TILE]
            looks = self.looks[down]
            for left in range(top if columns is None else 0, len(others), _TILE):
                across = others[left : left + _TILE]
                likeness = looks @ self.looks[across].T
                # Blank pictures look like nothing, yet their copies are twins.
                copies = np.flatnonzero(np.isin(codes[down], codes[across]))
                likeness[copies] = np.where(
                    codes[down[copies], None] == codes[across], 1, likeness[copies]
                )
                near = np.flatnonzero(likeness.max(axis=1) >= close.view)
                if len(near):
                    likeness = likeness[near]
                    agree = self.layouts[down[near]] @ self.layouts[across].T >= close.objects
                    likeness *= (likeness >= _SAME_PICTURE) | (agree & (likeness >= close.view))
                    yield down[near], across, likeness

    def nearest(
        self, rows: np.ndarray, columns: np.ndarray, close: Closeness = TWINS
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, its closest twin among ``columns`` (or -1) and their likeness."""
        twin, best = np.full(len(self.samples), -1), np.zeros(len(self.samples), np.float32)
        for down, across, likeness in self.twins(rows, columns, close):
            top = likeness.max(axis=1)
            better = top > best[down]
            twin[down[better]] = across[likeness.argmax(axis=1)[better]]
            best[down[better]] = top[better]
        return twin[rows], best[rows]


def survey(samples: Sequence[Sample]) -> Survey:
    """Read and decode each picture once, on every core."""
    if len(samples) > 5000:
        log.info("Looking at %s pictures", f"{len(samples):,}")
    looks = np.empty((len(samples), _GRID**2), np.float32)
    layouts = np.empty((len(samples), _LAYOUT**2 + 1), np.float32)
    sound: list[Sample] = []
    fingerprints, damaged = [], []
    batches = (samples[start : start + _BATCH] for start in range(0, len(samples), _BATCH))
    for batch in ordered_map(lambda some: [(each, _look(each)) for each in some], batches):
        for sample, result in batch:
            if isinstance(result, Note):
                damaged.append(result)
                continue
            looks[len(sound)], layouts[len(sound)] = result[1], _layout(sample)
            fingerprints.append(result[0])
            sound.append(sample)
    return Survey(sound, fingerprints, looks[: len(sound)], layouts[: len(sound)], damaged)


def _look(sample: Sample) -> tuple[str, np.ndarray] | Note:
    try:
        content = sample.read_bytes()
        return fingerprint_bytes(content), describe(ImageFrame(content, str(sample.path)))
    except (InputError, OSError) as error:
        return unusable(sample.path, error)
