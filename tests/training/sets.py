"""Small YOLO data sets of coloured rectangles, and networks about to learn them."""

import numpy as np

from keelsight.training.batches import Batches
from keelsight.training.weights import read_start, starting_network
from tests.helpers import blob_picture


def blob_set(root, train=16, val=8, size=(96, 64), sides=(16, 30), colours=("red", "green")):
    rng = np.random.default_rng(0)
    width, height = size
    for split, count in (("train", train), ("val", val)):
        for number in range(count):
            blobs, lines = [], []
            for half in range(2):
                class_id = int(rng.integers(len(colours)))
                w, h = rng.integers(*sides, 2)
                x = half * width // 2 + rng.integers(width // 2 - w)
                y = rng.integers(height - h)
                blobs.append((colours[class_id], (x, y, x + w, y + h)))
                numbers = np.array([x + w / 2, y + h / 2, w, h]) / (size * 2)
                lines.append(" ".join(map(str, [class_id, *numbers])))
            blob_picture(blobs, size, root / "images" / split / f"{number}.png")
            labels = root / "labels" / split / f"{number}.txt"
            labels.parent.mkdir(parents=True, exist_ok=True)
            labels.write_text("\n".join(lines))
    splits = "train: images/train\n" + ("val: images/val\n" if val else "")
    (root / "data.yaml").write_text(f"{splits}names: [{', '.join(colours)}]\n")
    return root


def started(plan, dataset):
    return starting_network(plan, read_start(plan), Batches(dataset.splits["train"], plan))
