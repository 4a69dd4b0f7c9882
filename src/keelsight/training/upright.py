"""Whether a set's pictures have an up, or were taken from straight above."""

from collections.abc import Sequence

import numpy as np

from keelsight.datasets.dataset import Sample

FEWEST_PICTURES = 50
LEANING = 0.3  # the most by which a sign may favour one side, as a share of its cases


def seen_from_above(samples: Sequence[Sample], thumbnails: np.ndarray) -> bool:
    """True only if nothing favours a direction, since turning an upright picture teaches falsely.

    An upright camera has a top that is brighter, bluer or emptier than its bottom, or the reverse,
    and its classes are tall or wide.
    """
    if len(samples) < FEWEST_PICTURES:
        return False
    signs = list(np.sign([_top_less_bottom(pixels) for pixels in thumbnails.astype(float)]).T)
    boxes = np.concatenate([sample.boxes for sample in samples])
    class_ids = np.concatenate([sample.class_ids for sample in samples])
    wide = np.sign(boxes @ [-1, 1, 1, -1])
    signs += [wide[class_ids == class_id] for class_id in np.unique(class_ids)]
    return all(abs(sign.mean()) <= LEANING for sign in signs)


def _top_less_bottom(pixels: np.ndarray) -> np.ndarray:
    """The difference between a picture's halves in light, in blueness and in detail."""
    light = pixels.mean(2)
    cues = np.stack([light, pixels[..., 2] - pixels[..., 0], np.hypot(*np.gradient(light))])
    top, bottom = np.split(cues, 2, axis=1)
    return (top - bottom).mean((1, 2))
