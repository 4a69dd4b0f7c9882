"""Time scoring on generated labels and detections of the size of COCO's validation split.

    python benchmarks/scoring.py [--pictures 5000] [--classes 80] [--detections 100] [--peer]
    python benchmarks/scoring.py DATA --model M

The second form times a real evaluation and its report. ``--peer`` adds pycocotools.
"""

import argparse
import contextlib
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from keelsight.datasets.reading import open_dataset
from keelsight.jobs.evaluate import evaluate
from keelsight.report.page import write_report
from keelsight.scoring.predictions import read_predictions
from keelsight.scoring.scores import score
from keelsight.scoring.thresholds import choose_thresholds

OBJECTS = 7  # in a picture, on average
COMMAND = [sys.executable, "-c", "from keelsight.cli.main import main; main()", "eval"]


def generate(folder: Path, pictures: int, classes: int, detections: int) -> tuple[Path, Path]:
    """Each object draws a few detections of varying fit. The rest fall anywhere."""
    random = np.random.default_rng(0)

    def boxes(count: int) -> np.ndarray:
        return np.hstack([random.uniform(0, 440, (count, 2)), random.uniform(8, 200, (count, 2))])

    annotations, results = [], []
    for image in range(pictures):
        truth = boxes(random.poisson(OBJECTS))
        names = random.integers(classes, size=len(truth))
        near = np.repeat(np.arange(len(truth)), random.poisson(2, len(truth)))[:detections]
        stray = detections - len(near)
        jitter = random.normal(0, 0.08, (len(near), 4)) * np.tile(truth[near, 2:], 2)
        found = np.vstack([truth[near] + jitter, boxes(stray)])
        found_names = np.append(names[near], random.integers(classes, size=stray))
        scores = np.append(random.beta(2, 2, len(near)), random.beta(1, 12, stray)).round(4)
        for box, name in zip(truth.round(2).tolist(), names.tolist(), strict=True):
            row = {"image_id": image, "category_id": name, "bbox": box, "area": box[2] * box[3]}
            annotations.append({"id": len(annotations) + 1, "iscrowd": 0, **row})
        rows = zip(found.round(2).tolist(), found_names.tolist(), scores.tolist(), strict=True)
        results += [
            {"image_id": image, "category_id": c, "bbox": b, "score": s} for b, c, s in rows
        ]
    size = {"width": 640, "height": 640}
    document = {
        "info": {},
        "images": [{"id": i, "file_name": f"{i}.jpg", **size} for i in range(pictures)],
        "categories": [{"id": i, "name": f"class {i}"} for i in range(classes)],
        "annotations": annotations,
    }
    files = folder / "truth.json", folder / "results.json"
    for file, content in zip(files, (document, results), strict=True):
        file.write_text(json.dumps(content))
    return files


def show(name: str, work, repeats: int = 3) -> None:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"{name:<48}{statistics.median(seconds):7.2f} s", flush=True)


def run_command(*arguments) -> None:
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)


def run_pycocotools(truth: Path, results: Path) -> None:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO(str(truth))
        run = COCOeval(labels, labels.loadRes(str(results)), "bbox")
        run.evaluate()
        run.accumulate()


def time_generated(options: argparse.Namespace, folder: Path) -> None:
    truth, results = generate(folder, options.pictures, options.classes, options.detections)
    dataset = open_dataset(truth, need_pictures=False)
    found = read_predictions(results, dataset, {}).for_samples(dataset.samples, "all")
    given = dataset.samples, dataset.classes, found
    print(f"{options.pictures:,} pictures, {sum(map(len, found)):,} detections; median of three")
    show("AP, as training asks for it", lambda: score(*given).ap)
    show("choosing thresholds", lambda: choose_thresholds(*given))
    show("every figure but AP's interval", lambda: score(*given).as_dict())
    show("AP's interval", lambda: score(*given).ap_interval)
    arguments = truth, "--predictions", results
    show("eval --json, from a new process", lambda: run_command(*arguments, "--json"))
    show("eval --out, from a new process", lambda: run_command(*arguments, "--out", folder))
    if options.peer:
        show("pycocotools, from the files (once)", lambda: run_pycocotools(truth, results), 1)


def time_real(options: argparse.Namespace, folder: Path) -> None:
    evaluation = evaluate(options.data, model=options.model)
    print(f"{evaluation.as_dict()['images']:,} pictures; median of three")
    show("write_report", lambda: write_report(folder / "alone.html", [evaluation]))
    arguments = options.data, "--model", options.model, "--out", folder
    show("eval --out, from a new process", lambda: run_command(*arguments))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--model", default="ships")
    parser.add_argument("--pictures", type=int, default=5000)
    parser.add_argument("--classes", type=int, default=80)
    parser.add_argument("--detections", type=int, default=100)
    parser.add_argument("--peer", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (time_real if given.data else time_generated)(given, Path(scratch))
