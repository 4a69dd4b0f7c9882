"""Frames as small JPEGs. The page draws over them, since browsers open few of the formats."""

import base64

import numpy as np
import simplejpeg

from keelsight.core.detections import Detections
from keelsight.media.frame import Frame
from keelsight.report.fan import draw_on_fan
from keelsight.runtime.fitting import fitted_size

LARGEST_SIDE = 1920


def preview(frame: Frame, side: int) -> str:
    """Base64 of a JPEG whose longer side is at most ``side``. A sonar fan gets its range rings."""
    size = fitted_size(*frame.size, min(side, max(frame.size)))
    pixels = frame.scaled(*size)
    if frame.geometry is not None and frame.geometry.kind == "sonar-fan":
        pixels = draw_on_fan(pixels, frame.geometry.resized(*size), Detections.empty(()))
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 80, colorsubsampling="420")
    return base64.b64encode(jpeg).decode()
