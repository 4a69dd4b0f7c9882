"""A tiny real model that finds coloured squares, and pictures and videos of them."""

import os
from fractions import Fraction

import av
import numpy as np
import onnx
from PIL import Image

from keelsight.runtime.model_info import METADATA_KEY, ModelInfo

os.environ["KEELSIGHT_CACHE"] = ""  # tests leave nothing in the home folder

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "white": (255, 255, 255)}

# Each pixel that is lit in a class's channel proposes the lit runs of its row and its column.
# A run starts after the last dark place before it, which is a running maximum, hence MaxPool.
_GRAPH = """
<ir_version: 9, opset_import: ["": 18]>
blobs (uint8[1, h, w, {channels}] image) => (float[n, 4] boxes, float[n, {count}] scores) {{
    zero = Constant<value_float = 0.0>()
    one = Constant<value_float = 1.0>()
    full = Constant<value_float = 255.0>()
    cut = Constant<value_float = 0.5>()
    channel = Constant<value_ints = [1]>()
    row_axis = Constant<value_int = 2>()
    column_axis = Constant<value_int = 3>()
    bytes = Cast<to = 1>(image)
    planes = Transpose<perm = [0, 3, 1, 2]>(bytes)
    pixels = Div(planes, full)
    mixed = Conv(pixels, mix)
    strength = Clip(mixed, zero, one)
    best = ReduceMax(strength, channel)
    lit = Greater(best, cut)
    solid = Cast<to = 1>(lit)
    blank = Mul(best, zero)
    ones = Add(blank, one)
    y_after = CumSum(ones, row_axis)
    x_after = CumSum(ones, column_axis)
    y_before = Sub(one, y_after)
    x_before = Sub(one, x_after)
    far = Constant<value_float = -100000.0>()
    sunk = Mul(solid, far)
    a = Add(x_after, sunk)
    b = Add(y_after, sunk)
    c = Add(x_before, sunk)
    d = Add(y_before, sunk)
    left = MaxPool<kernel_shape = [1, {reach}], pads = [0, {pad}, 0, 0], strides = [4, 4]>(a)
    top = MaxPool<kernel_shape = [{reach}, 1], pads = [{pad}, 0, 0, 0], strides = [4, 4]>(b)
    minus_right = MaxPool<kernel_shape = [1, {reach}], pads = [0, 0, 0, {pad}], strides = [4, 4]>(c)
    minus_foot = MaxPool<kernel_shape = [{reach}, 1], pads = [0, 0, {pad}, 0], strides = [4, 4]>(d)
    right = Neg(minus_right)
    foot = Neg(minus_foot)
    edges = Concat<axis = 1>(left, top, right, foot)
    edges_last = Transpose<perm = [0, 2, 3, 1]>(edges)
    by_four = Constant<value_ints = [-1, 4]>()
    boxes = Reshape(edges_last, by_four)
    inside = Mul(strength, solid)
    sampled = MaxPool<kernel_shape = [1, 1], strides = [4, 4]>(inside)
    sampled_last = Transpose<perm = [0, 2, 3, 1]>(sampled)
    by_class = Constant<value_ints = [-1, {count}]>()
    flat = Reshape(sampled_last, by_class)
    top_score = Constant<value_float = 0.9>()
    scores = Mul(flat, top_score)
}}
"""


def blob_model(path, classes=("red", "green"), **info):
    """Write a model file that finds rectangles which do not touch, with a score near 0.9.

    Whatever the classes are called, the first is red, the second green and the third blue; with
    ``channels=1`` the first is white. A rectangle must be 4 to 256 pixels across once the picture
    is scaled to ``size`` (128 by default). ``info`` sets any field of ``ModelInfo``.
    """
    defaults = {"network": "blobs", "size": 128, "thresholds": (0.5,) * len(classes)}
    model_info = ModelInfo(classes=tuple(classes), **defaults | info)
    count, channels = len(classes), model_info.channels
    reach = min(model_info.size, 256) + 1
    model = onnx.parser.parse_model(
        _GRAPH.format(channels=channels, count=count, reach=reach, pad=reach - 1)
    )
    mix = np.eye(count, channels) * 1.5 - 0.5
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(mix.astype(np.float32)[..., None, None], "mix")
    )
    onnx.helper.set_model_props(model, {METADATA_KEY: model_info.to_json()})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def blob_picture(blobs=(("red", (16, 16, 48, 48)),), size=(128, 96), path=None):
    """A dark RGB array of (width, height) with each ``(colour, box)`` on it, saved if asked."""
    pixels = np.full((size[1], size[0], 3), 20, np.uint8)
    for colour, box in blobs:
        left, top, right, bottom = (max(round(edge), 0) for edge in box)
        pixels[top:bottom, left:right] = COLOURS[colour]
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, quality=95, subsampling=0)
    return pixels


def write_video(path, pictures, rate=10, times=None, prepare=None, options=None):
    """Save RGB arrays as H.264. ``prepare`` may change the stream before the first frame."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", rate, {"crf": "10", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000) if times else 1 / Fraction(rate)
        if prepare:
            prepare(stream)
        for index, pixels in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = round(times[index] * 1000) if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
