"""Boxes and text on RGB pictures."""

import math
import re
import threading
import unicodedata
from pathlib import Path

import cv2
import numpy as np

from keelsight.core.boxes import centres, sides
from keelsight.core.detections import Detections

Colour = tuple[int, int, int]
Box = tuple[int, int, int, int]

# Bright against water, steel and sonar's black, and far apart from one another.
PALETTE: tuple[Colour, ...] = (
    (255, 196, 0),
    (0, 214, 255),
    (255, 92, 168),
    (112, 230, 80),
    (255, 122, 41),
    (170, 140, 255),
    (0, 224, 176),
    (245, 70, 70),
    (64, 140, 255),
    (222, 240, 110),
    (240, 180, 240),
    (205, 160, 110),
)
# OpenCV's own font has Latin, Cyrillic, Hebrew and Arabic. Unifont has every other script.
_BEYOND_OPENCV = re.compile("[^\x20-\u017e\u0400-\u045f\u05d0-\u05ea\u0621-\u064a]")
_UNIFONT = Path(__file__).with_name("fonts") / "unifont.otf.gz"
_UNIFONT_SIZE = 14  # OpenCV sizes a font by its height above the baseline.
_fonts = threading.local()


def class_colour(class_id: int) -> Colour:
    return PALETTE[class_id % len(PALETTE)]


def text_size(image: np.ndarray) -> int:
    """A height of text, in pixels, that suits the picture."""
    return max(round(max(image.shape[:2]) / 90), 12)


def draw_text(
    image: np.ndarray,
    text: str,
    corner: tuple[float, float],
    background: Colour = (20, 24, 30),
    size: int | None = None,
    above: bool = False,
) -> Box:
    """Write one line on a filled tag, in place, and return the tag's box.

    ``corner`` is the tag's top left, or with ``above`` its bottom left. The tag is moved as far
    as it takes to stay inside the picture.
    """
    tag = _Tag(text, size or text_size(image))
    box = tag.placed(image, corner[0], corner[1] - above * tag.height)
    tag.draw(image, box, background)
    return box


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray,
    colours: list[Colour],
    captions: list[str],
    weight: int = 1,
) -> None:
    """Draw in place, the first rows on top.

    A tag goes above its box, or else below. It is left out where both places would hide an
    earlier tag or a small object.
    """
    line, size = max(round(max(image.shape[:2]) / 640), weight), text_size(image)
    rows = list(zip(boxes.round().astype(int).tolist(), colours, captions, strict=True))
    for (x1, y1, x2, y2), colour, _ in reversed(rows):
        cv2.rectangle(image, (x1, y1), (x2, y2), colour, line)
    taken = np.tile(centres(boxes)[sides(boxes)[:, 1] < 2 * size], 2)
    for (x1, y1, _, y2), colour, caption in rows:
        if not caption:
            continue
        tag = _Tag(caption, size)
        for top in (y1 - tag.height, y2):
            box = tag.placed(image, x1 - line // 2, top)
            if not ((taken[:, :2] < box[2:]) & (taken[:, 2:] > box[:2])).all(1).any():
                tag.draw(image, box, colour)
                taken = np.concatenate([taken, [box]])
                break


def draw_detections(rgb: np.ndarray, found: Detections) -> np.ndarray:
    """A copy of the picture with each object's box, class, confidence, track and range."""
    image = rgb.copy()
    colours = [class_colour(class_id) for class_id in found.class_ids.tolist()]
    draw_boxes(image, found.boxes, colours, captions(found))
    return image


def captions(found: Detections) -> list[str]:
    unknown = np.full(len(found), np.nan)
    tracks, ranges = (found.extras.get(name, unknown).tolist() for name in ("track", "range_m"))
    return [
        (f"#{track:.0f} " if track >= 0 else "")
        + f"{label} {score:.2f}"
        + (f"  {metres:.{1 if metres < 100 else 0}f} m" if math.isfinite(metres) else "")
        for label, score, track, metres in zip(
            found.labels, found.scores.tolist(), tracks, ranges, strict=True
        )
    ]


class _Tag:
    def __init__(self, text: str, size: int) -> None:
        self.text = "".join(
            c if c.isprintable() else " " for c in unicodedata.normalize("NFC", text)
        )
        self.font, self.size = _font(self.text, size)
        self.margin = self.size // 4
        length = cv2.getTextSize((0, 0), self.text, (0, 0), self.font, self.size)[2]
        self.width, self.height = length + 2 * self.margin, self.size + self.margin + 2

    def placed(self, image: np.ndarray, x: float, y: float) -> Box:
        left = max(min(round(x), image.shape[1] - self.width), 0)
        top = max(min(round(y), image.shape[0] - self.height), 0)
        return left, top, left + self.width, top + self.height

    def draw(self, image: np.ndarray, box: Box, background: Colour) -> None:
        left, top, right, bottom = box
        cv2.rectangle(image, (left, top), (right - 1, bottom - 1), background, cv2.FILLED)
        red, green, blue = background
        ink = (0, 0, 0) if 0.3 * red + 0.59 * green + 0.11 * blue > 115 else (255, 255, 255)
        start = left + self.margin, top + self.size + 1
        cv2.putText(image, self.text, start, ink, self.font, self.size)


def _font(text: str, size: int) -> tuple[cv2.FontFace, int]:
    name = "sans"
    if _BEYOND_OPENCV.search(text):
        # Unifont is drawn on a grid, and is sharp only at multiples of it.
        name, size = str(_UNIFONT), _UNIFONT_SIZE * max(round(size / _UNIFONT_SIZE), 1)
    faces = vars(_fonts)  # OpenCV changes a face as it draws, so threads cannot share one.
    if name not in faces:
        faces[name] = cv2.FontFace(name)
    return faces[name], size
