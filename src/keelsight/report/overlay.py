"""A scene's zones, its open events and a camera's trouble, drawn in place on a frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from keelsight.core.detections import Detections
from keelsight.report.drawing import draw_text, text_size

if TYPE_CHECKING:
    from keelsight.scene.events import Event
    from keelsight.scene.scene import Scene

_CALM = (235, 235, 235)
_ALARM = (225, 30, 30)
_WARNING = (255, 170, 0)
_MOST_LINES = 6


def draw_scene(image: np.ndarray, scene: Scene, found: Detections, active: Sequence[Event]) -> None:
    line = max(round(max(image.shape[:2]) / 640), 1)
    scale = np.divide(image.shape[1::-1], scene.picture)
    entered = {event.zone for event in active}
    for name, outline in scene.zones.items():
        corners = (outline * scale).round().astype(np.int32)
        colour = _ALARM if name in entered else _CALM
        cv2.polylines(image, [corners], True, colour, line, cv2.LINE_AA)
        draw_text(image, name, tuple(corners[corners[:, 1].argmax()]), colour)

    rows = {track: row for row, track in enumerate(found.extras["track"].tolist())}
    feet = scene.footprints(found.boxes).mean(1).round().astype(int).tolist()
    for event in active:
        ends = [feet[rows[track]] for track in (event.track, event.other_track) if track in rows]
        for end in ends:
            cv2.line(image, ends[0], end, _ALARM, line, cv2.LINE_AA)
            cv2.circle(image, end, 3 * line, _ALARM, cv2.FILLED, cv2.LINE_AA)

    lines = [f"{event.rule}: {event.who}" for event in active[:_MOST_LINES]]
    if len(active) > _MOST_LINES:
        lines.append(f"and {len(active) - _MOST_LINES} more")
    top = 0
    for text in lines:
        top = draw_text(image, text, (0, top), _ALARM)[3]


def draw_warning(image: np.ndarray, text: str) -> None:
    """A frame around the whole picture, so that it cannot pass for a sound one."""
    height, width = image.shape[:2]
    cv2.rectangle(image, (0, 0), (width - 1, height - 1), _WARNING, text_size(image))
    draw_text(image, text, (0, height), _WARNING, 2 * text_size(image), above=True)
