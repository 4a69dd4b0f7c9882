"""Training windows: one picture or a mosaic of four, each varied by itself."""

from typing import NamedTuple

import cv2
import numpy as np

from keelsight.core import boxes as box_ops
from keelsight.runtime.fitting import PAD_VALUE
from keelsight.training.recipe import Augmentation

MIN_VISIBLE = 0.3  # a box with less of itself in view is ignored
MIN_SIDE = 2.0
NO_PATCH = (0, 0, 0, 0)


class Labelled(NamedTuple):
    pixels: np.ndarray
    boxes: np.ndarray
    class_ids: np.ndarray
    ignored: np.ndarray


class Placement(NamedTuple):
    """Where a picture went: its point ``p`` lies at ``p * gain + shift``, if that is in ``pane``.

    ``p`` runs from 0 to 1 across the picture; the rest is in pixels of the window. ``hidden`` is
    the black patch, as a box within the pane. A ``transposed`` picture had its axes swapped first.
    """

    pane: tuple[int, int, int, int]
    gain: np.ndarray
    shift: np.ndarray
    hidden: tuple[int, ...] = NO_PATCH
    transposed: bool = False


def compose(
    pictures: list[tuple[Labelled, float]],
    window: tuple[int, int],
    settings: Augmentation,
    rng: np.random.Generator,
) -> tuple[Labelled, list[Placement]]:
    """Fill a window from one or four pictures, each with the scale at which detection sees it."""
    width, height = window
    panes = [(0, 0, width, height)]
    if len(pictures) == 4:
        x, y = (rng.uniform(0.3, 0.7, 2) * window).astype(int).tolist()
        panes = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    canvas = np.empty((height, width, 3), np.uint8)
    parts, placements = [], []
    for (upright, scale), pane in zip(pictures, panes, strict=True):
        left, top, right, bottom = pane
        room = (right - left, bottom - top)
        turns = rng.integers(4) if settings.turn and rng.random() < settings.turn else 0
        transposed = bool(turns % 2)
        picture = _transposed(upright) if transposed else upright
        gain, shift = _pose(picture, scale, room, settings, rng)
        # A quarter turn is a transposition and a flip; a half turn is two flips.
        flipped = np.array([turns in (1, 2), turns in (2, 3)])
        gain, shift = np.where(flipped, -gain, gain), np.where(flipped, room - shift, shift)
        pixels = _relight(_warp(upright.pixels, gain, shift, room, transposed), settings, rng)
        hidden = _occlude(pixels, rng) if rng.random() < settings.occlusion else NO_PATCH
        canvas[top:bottom, left:right] = pixels
        boxes, *flags = _labels_in_view(picture, gain, shift, room, hidden)
        parts.append((boxes + np.array([left, top] * 2, np.float32), *flags))
        extent = gain * picture.pixels.shape[1::-1]
        placements.append(Placement(pane, extent, shift + pane[:2], hidden, transposed))
    columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Labelled(canvas, *columns), placements


def _transposed(picture: Labelled) -> Labelled:
    pixels, boxes = picture.pixels.swapaxes(0, 1), picture.boxes[:, [1, 0, 3, 2]]
    return picture._replace(pixels=pixels, boxes=boxes)


def _pose(
    picture: Labelled,
    scale: float,
    pane: tuple[int, int],
    settings: Augmentation,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The gain and shift that take the picture's pixels to the pane's."""
    stretch = settings.stretch ** rng.uniform(-0.5, 0.5)
    gain = scale * settings.zoom ** rng.uniform(-1, 1) * np.array([stretch, 1 / stretch])
    extent = gain * picture.pixels.shape[1::-1]
    shift = _place(picture.boxes[~picture.ignored] * np.tile(gain, 2), extent, pane, rng)
    if rng.random() < settings.mirror:
        gain[0], shift[0] = -gain[0], pane[0] - shift[0]
    return gain, shift


def _warp(
    pixels: np.ndarray, gain: np.ndarray, shift: np.ndarray, pane: tuple[int, int], transposed: bool
) -> np.ndarray:
    axes = np.diag(gain)[:, ::-1] if transposed else np.diag(gain)
    # OpenCV puts a pixel's centre on whole numbers; boxes put its corner there.
    matrix = np.column_stack([axes, shift + (gain - 1) / 2])
    return cv2.warpAffine(pixels, matrix, pane, borderValue=(PAD_VALUE,) * 3)


def _labels_in_view(
    picture: Labelled,
    gain: np.ndarray,
    shift: np.ndarray,
    pane: tuple[int, int],
    hidden: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes that show in the pane, their classes, and which of them to ignore."""
    whole = np.sort(picture.boxes.reshape(-1, 2, 2) * gain + shift, axis=1).reshape(-1, 4)
    boxes = box_ops.clip(whole, *pane)
    visible = box_ops.areas(boxes) - box_ops.intersections(boxes, np.array([hidden], float))[:, 0]
    in_view = box_ops.areas(boxes) > 0
    # Whatever fills the pane is in plain view, however much of it lies outside.
    unclear = visible < MIN_VISIBLE * np.minimum(box_ops.areas(whole), pane[0] * pane[1])
    ignored = picture.ignored | unclear | (box_ops.sides(boxes).min(1) < MIN_SIDE)
    return boxes[in_view].astype(np.float32), picture.class_ids[in_view], ignored[in_view]


def _place(
    boxes: np.ndarray, extent: np.ndarray, pane: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Where the picture's corner goes. Most crops hold an object; the rest teach background."""
    slack = np.array(pane) - extent
    if len(boxes) == 0 or rng.random() < 0.2:
        return slack * rng.random(2)
    box = boxes[rng.integers(len(boxes))]
    flush_near, flush_far = -box[:2], np.array(pane) - box[2:]
    shift = flush_near + (flush_far - flush_near) * rng.random(2)
    return np.where(slack > 0, slack * rng.random(2), np.clip(shift, np.minimum(slack, 0), 0))


def _relight(pixels: np.ndarray, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    if settings.colour:
        saturation = 1 + settings.colour * rng.uniform(-1, 1)
        tint = 1 + 0.15 * settings.colour * rng.uniform(-1, 1, (3, 1))
        pixels = cv2.transform(pixels, tint * (saturation * np.eye(3) + (1 - saturation) / 3))
    if settings.speckle:
        # An echo's noise multiplies it, so shadows stay dark.
        noise = rng.standard_normal(pixels.shape[:2], np.float32) * rng.uniform(0, settings.speckle)
        pixels = cv2.multiply(pixels, cv2.merge([1 + noise] * 3), dtype=cv2.CV_8U)
    brightness, gamma = np.exp(settings.light * rng.uniform(-1, 1, 2))
    curve = 255 * brightness * np.linspace(0, 1, 256) ** gamma
    return cv2.LUT(pixels, curve.round().clip(0, 255).astype(np.uint8))


def _occlude(pixels: np.ndarray, rng: np.random.Generator) -> tuple[int, ...]:
    """Paint a black patch, and return its box."""
    pane = np.array(pixels.shape[1::-1])
    size = pane * rng.uniform(0.1, 0.35, 2)
    corner = (pane - size) * rng.random(2)
    left, top, right, bottom = patch = np.concatenate([corner, corner + size]).astype(int)
    pixels[top:bottom, left:right] = 0
    return tuple(patch.tolist())
