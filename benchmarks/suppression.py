"""What each kind of suppression adds to a model's time on a crowded frame.

    python benchmarks/suppression.py [MODEL]

The model really runs, on a 1280x720 array at 640 px. Its outputs are then replaced by a generated
crowd, so that the figure does not depend on what the model has learned.
"""

import sys
import time

import numpy as np

from keelsight.core.suppression import Suppression
from keelsight.runtime.detector import Detector
from keelsight.runtime.engines import choose_engine
from keelsight.runtime.model_file import read_model

CANDIDATES_EACH, CALLS = 10, 100
RULES = {
    "hard": Suppression(),
    "soft": Suppression("soft", sigma=0.3),
    "adaptive": Suppression("soft", sigma=0.1, omega=0.0002),
}


def crowd(objects, classes, cells):
    """Outputs in which each object, all of one class, has several candidates over 0.25."""
    random = np.random.default_rng(0)
    corners = random.uniform(0, [600, 320], (objects, 2))
    truth = np.hstack([corners, corners + random.uniform(12, 40, (objects, 2))])
    count = objects * CANDIDATES_EACH
    boxes, scores = np.zeros((cells, 4), np.float32), np.zeros((cells, classes), np.float32)
    boxes[:count] = truth.repeat(CANDIDATES_EACH, 0) + random.normal(0, 1, (count, 4))
    scores[:count, 0] = random.uniform(0.25, 0.95, count)
    return boxes, scores


def main(model="ships"):
    file = read_model(model)
    engine, picture = choose_engine()(file), np.zeros((720, 1280, 3), np.uint8)
    print("| Objects |", " | ".join(f"{name}, ms" for name in RULES), "| adaptive adds |")
    print("|---" * (len(RULES) + 2) + "|")
    for objects in (20, 50, 150):
        outputs = crowd(objects, len(file.info.classes), cells=5040)
        base = Detector(lambda image, outputs=outputs: engine(image) and outputs, file.info)
        times = {name: [] for name in RULES}
        for name in list(RULES) * CALLS:
            detector = base.with_settings(size=640, conf=0.25, suppression=RULES[name])
            start = time.perf_counter()
            detector(picture)
            times[name].append(1000 * (time.perf_counter() - start))
        medians = {name: np.median(values) for name, values in times.items()}
        cells = " | ".join(f"{median:.2f}" for median in medians.values())
        print(f"| {objects} | {cells} | {medians['adaptive'] / medians['hard'] - 1:.0%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
