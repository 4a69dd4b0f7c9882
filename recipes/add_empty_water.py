"""Copy the ships set, adding pictures with no boat: python recipes/add_empty_water.py DATA OUT

The pictures are crops of DATA/harbour. Every other camera gives crops to learn from. The rest give
the test split, in which `keelsight detect OUT/images/test` should find nothing.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import simplejpeg

from keelsight.core.boxes import intersections
from keelsight.datasets.dataset import Sample
from keelsight.datasets.reading import open_dataset
from keelsight.datasets.writing import write_dataset

CROP = np.array([448, 304])
COUNTS = {"train": 90, "test": 200}


def empty_crops(samples, vessel, count, rng):
    none = np.zeros(0, bool)
    while count:
        sample = samples[rng.integers(len(samples))]
        left, top = corner = rng.integers((sample.width, sample.height) - CROP)
        right, bottom = corner + CROP
        crop = np.array([[left, top, right, bottom]], float)
        if intersections(sample.boxes[sample.class_ids == vessel], crop).any():
            continue
        pixels = np.ascontiguousarray(sample.frame().image[top:bottom, left:right])
        labels = np.zeros((0, 4), np.float32), np.zeros(0, int), none, none
        name = Path(f"empty-{count}-{sample.path.name}")
        yield Sample(name, *CROP.tolist(), *labels, embedded=simplejpeg.encode_jpeg(pixels, 90))
        count -= 1


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
arguments = parser.parse_args()

ships, harbour = (open_dataset(arguments.data / name) for name in ("ships", "harbour"))
pictures = harbour.splits["train"]
cameras = sorted({sample.path.name.partition("_")[0] for sample in pictures})
splits, rng = dict(ships.splits), np.random.default_rng(0)
for turn, (split, count) in enumerate(COUNTS.items()):
    own = [sample for sample in pictures if sample.path.name.startswith(tuple(cameras[turn::2]))]
    crops = empty_crops(own, harbour.classes.index("vessel"), count, rng)
    splits[split] = (*splits.get(split, ()), *crops)
write_dataset(replace(ships, splits=splits), arguments.out, "yolo")
