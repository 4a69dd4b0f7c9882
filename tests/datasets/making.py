"""Tiny data sets, made on the spot."""

import io
import json

import cv2
import numpy as np
from PIL import Image

BOAT = ["boat", 10, 20, 46, 36]
BOAT_ROW = "0 0.29166667 0.4375 0.375 0.25\n"


def view(seed, width=96, height=64):
    """Smooth shapes that differ with the seed."""
    coarse = np.random.default_rng(seed).uniform(30, 200, (12, 12)).astype(np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def speckled(pixels, seed):
    return pixels * np.random.default_rng(seed).gamma(6, 1 / 6, pixels.shape)


def encoded(pixels, format="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, format, **options)
    return file.getvalue()


def make(root, files):
    """Write text, bytes, JSON or pixels. A whole number stands for that seed's picture."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int):
            content = view(content)
        if isinstance(content, np.ndarray):
            content = encoded(content, "PNG" if name.endswith(".png") else "JPEG")
        if isinstance(content, dict):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def voc_object(name="boat", x1=10, y1=20, x2=46, y2=36, extra=""):
    corners = f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
    return f"<object><name>{name}</name>{extra}<bndbox>{corners}</bndbox></object>"


def voc(*parts, size=(96, 64)):
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return "\n".join(["<annotation>", sides, *(parts or [voc_object()]), "</annotation>"])


def coco(name="a.jpg", **changes):
    return {
        "images": [{"id": 1, "file_name": name, "width": 96, "height": 64}],
        "categories": [{"id": 1, "name": "boat"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 20, 36, 16]} | changes
        ],
    }


def boxes_of(dataset):
    return {
        sample.path.stem: [
            [dataset.classes[id], *box]
            for id, box in zip(sample.class_ids, sample.boxes.round(2).tolist(), strict=True)
        ]
        for sample in dataset.samples
    }


def sides_of(dataset):
    return {each.path.stem: split for split, samples in dataset.splits.items() for each in samples}
