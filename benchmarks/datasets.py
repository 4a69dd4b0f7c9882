"""Time ``keelsight check``: pictures a second at 720p, and growth from 5,000 to 50,000 pictures.

    python benchmarks/datasets.py DATA SCRATCH [--prepare]

DATA is a set of 720p pictures. The timed sets are made in SCRATCH on the first run and kept.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from keelsight.datasets.reading import open_dataset


def make_set(root: Path, count: int, real: list[Path]) -> Path:
    """Ten boxes a picture, a fifth of the pictures in val. Without ``real``, all are different."""
    if (root / "data.yaml").exists():
        return root
    rng = np.random.default_rng(count)
    for folder in ("images/train", "images/val", "labels/train", "labels/val"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for index in range(count):
        split = "train" if index % 5 else "val"
        picture = root / "images" / split / f"{index}.jpg"
        if real:
            picture.write_bytes(real[index % len(real)].read_bytes())
        else:
            coarse = rng.integers(0, 256, (12, 16, 3), np.uint8)
            cv2.imwrite(str(picture), cv2.resize(coarse, (160, 90)), [cv2.IMWRITE_JPEG_QUALITY, 50])
        rows = [f"0 {x:.6f} {y:.6f} 0.05 0.08\n" for x, y in rng.uniform(0.1, 0.9, (10, 2))]
        (root / "labels" / split / f"{index}.txt").write_text("".join(rows))
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [boat]\n")
    return root


def time_check(root: Path) -> float:
    """Run the whole command, start-up included."""
    command = [Path(sys.executable).with_name("keelsight"), "check", root, "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        count = json.load(process.stdout)["images"]
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    memory = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{root.name:12} {seconds:6.1f} s {count / seconds:6.0f} pictures/s {memory:5.0f} MB")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--prepare", action="store_true", help="only make the sets")
    options = parser.parse_args()
    samples = open_dataset(options.data).samples
    real = [each.path for each in samples if (each.width, each.height) == (1280, 720)]
    if not real:
        parser.error(f"{options.data} has no 1280x720 pictures")
    sets = [make_set(options.scratch / "720p-2000", 2000, real)]
    sets += [make_set(options.scratch / f"small-{count}", count, []) for count in (5000, 50_000)]
    if not options.prepare:
        _, few, many = map(time_check, sets)
        print(f"50,000 pictures take {many / few:.1f} times as long as 5,000")


if __name__ == "__main__":
    main()
