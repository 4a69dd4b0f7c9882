"""The pictures on which a model does worst, with its mistakes drawn."""

import base64
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

from keelsight.core.errors import InputError
from keelsight.core.parallel import ordered_map
from keelsight.report.drawing import Colour, draw_boxes
from keelsight.scoring.mistakes import Mistakes

COLOURS: dict[str, Colour] = {
    "missed": (255, 48, 96),
    "false alarm": (255, 208, 0),
    "found": (0, 214, 255),
    "ignored": (170, 170, 170),
}
_LONGER_SIDE = 1280
_MOST_TAGS = 10
_DIMMED = 0.7  # so that the outlines show on any background


@dataclass(frozen=True)
class WorstPicture:
    name: str
    boxes: int
    missed: int
    false_alarms: int
    jpeg_base64: str


def worst_pictures(mistakes: Mistakes, count: int) -> list[WorstPicture]:
    """Most mistakes first. Predictions can be scored with no pictures, and then there are none."""
    missed, false_alarms = mistakes.per_picture()
    wrong = missed + false_alarms
    worst = np.lexsort((-missed, -wrong))[: min(count, np.count_nonzero(wrong))]

    def drawn(picture: int) -> WorstPicture | None:
        try:
            jpeg = simplejpeg.encode_jpeg(_draw(mistakes, picture), quality=78)
        except InputError:
            return None
        return WorstPicture(
            mistakes.matching.samples[picture].path.name,
            int(mistakes.matching.picture_boxes[picture]),
            int(missed[picture]),
            int(false_alarms[picture]),
            base64.b64encode(jpeg).decode(),
        )

    return [picture for picture in ordered_map(drawn, worst.tolist()) if picture]


def _draw(mistakes: Mistakes, picture: int) -> np.ndarray:
    matching = mistakes.matching
    labelled, detected, names = matching.labelled, matching.detected, matching.classes
    frame = matching.samples[picture].frame()
    longer = max(frame.size)
    # Small pictures are enlarged, or the tags would cover them.
    scale = min(max(longer, 640), _LONGER_SIDE) / longer
    image = frame.scaled(*(max(round(side * scale), 1) for side in frame.size))
    image = cv2.convertScaleAbs(image, alpha=_DIMMED)
    here, seen = labelled.picture == picture, detected.picture == picture
    missed, false = (
        np.flatnonzero(here & mistakes.missed),
        np.flatnonzero(seen & mistakes.false_alarm),
    )
    tags = [f"missed {names[labelled.class_ids[row]]}" for row in missed]
    tags += [f"{names[detected.class_ids[row]]}? {detected.scores[row]:.2f}" for row in false]
    groups = {
        "missed": labelled.boxes[missed],
        "false alarm": detected.boxes[false],
        "found": detected.boxes[seen & mistakes.hit],
        "ignored": labelled.boxes[here & labelled.ignored],
    }
    colours = [COLOURS[kind] for kind, boxes in groups.items() for _ in boxes]
    boxes = np.concatenate(list(groups.values())) * scale
    # Tags on every mistake in a crowd would hide the very objects that were missed.
    step = len(tags) // _MOST_TAGS + 1
    tags = [tag if row % step == 0 else "" for row, tag in enumerate(tags)]
    draw_boxes(image, boxes, colours, tags + [""] * (len(boxes) - len(tags)), weight=2)
    return image
