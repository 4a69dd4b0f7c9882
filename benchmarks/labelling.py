"""Whether picked frames train a better model than random ones, and how fast they are picked.

    python benchmarks/labelling.py worth DATA --work DIR [--epochs 40] [--start WEIGHTS]
    python benchmarks/labelling.py speed DATA --work DIR [--frames 50000] [--model M]

DATA holds ``debris``. ``worth`` trains on 100 frames of its train split, picked without a model or
drawn at random, with the set's own labels and the same number of steps, and scores on val.
``speed`` pans over its pictures to make a long video. The same command resumes in the same DIR.
"""

import argparse
import json
import logging
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

import keelsight
from keelsight.core.files import replacing
from keelsight.datasets.dataset import Dataset, Sample
from keelsight.datasets.writing import write_dataset
from keelsight.jobs.label import label


def choose(samples: tuple[Sample, ...], how: str, count: int, seed: int) -> tuple[Sample, ...]:
    """The seed also orders the frames for picking, which decides where that starts."""
    shuffled = random.Random(seed).sample(samples, len(samples))
    names = {sample.path.name for sample in shuffled[:count]}
    if how == "picked":
        with tempfile.TemporaryDirectory() as folder:
            done = label([str(sample.path) for sample in shuffled], Path(folder), count)
        names = {picture.name for picture in done.pictures}
    return tuple(sample for sample in samples if sample.path.name in names)


def train_row(whole: Dataset, how: str, seed: int, options: argparse.Namespace) -> dict:
    from keelsight.training.plan import make_plan
    from keelsight.training.recipe import make_recipe

    folder = options.work / f"{how}{options.count}-seed{seed}"
    chosen = choose(whole.splits["train"], how, options.count, seed)
    part = replace(whole, splits={"train": chosen, "val": whole.splits["val"]})
    if not (folder / "data").exists():
        write_dataset(part, folder / "data", "coco")
    # An epoch's length depends on the objects' sizes, so the whole set's is the measure for all.
    usual = make_plan(make_recipe(None), whole)
    share = options.count / len(whole.splits["train"])
    steps = round(options.epochs * usual.steps_per_epoch * share)
    own = make_plan(make_recipe(None, size=usual.size), part)
    run = folder / f"run-{steps}-steps-from-{Path(options.start or 'default').stem}"
    if not (run / "row.json").exists():
        epochs = (steps - 0.5) / own.steps_per_epoch  # which the plan rounds up
        model = keelsight.train(
            folder / "data", run, epochs=epochs, seed=seed, size=usual.size, start=options.start
        )
        scores = keelsight.evaluate(folder / "data", model=model, split="val")
        with replacing(run / "row.json") as partial:
            partial.write_text(json.dumps({"ap": scores.ap, "ap50": scores.ap50}))
    counts = {"frames": len(chosen), "boxes": sum(len(s.boxes) for s in chosen), "steps": steps}
    return counts | json.loads((run / "row.json").read_text())


def worth(whole: Dataset, options: argparse.Namespace) -> None:
    aps: dict[str, list[float]] = {"picked": [], "random": []}
    for seed in range(options.seeds):
        for how, scores in aps.items():
            row = train_row(whole, how, seed, options)
            scores.append(row["ap"])
            line = "{frames} frames, {boxes} boxes, {steps} steps: AP {ap:.3f}, AP50 {ap50:.3f}"
            print(f"{how} seed {seed}: {line.format(**row)}", flush=True)
    for how, scores in aps.items():
        print(
            f"{how}: mean AP {statistics.mean(scores):.3f}, {min(scores):.3f} to {max(scores):.3f}"
        )
    wins = sum(ours > theirs for ours, theirs in zip(*aps.values(), strict=True))
    print(f"picked is ahead with {wins} of {options.seeds} seeds")


def write_footage(samples: tuple[Sample, ...], frames: int, path: Path) -> None:
    """At 15 frames a second, each picture drifts for five seconds."""
    with replacing(path) as partial, av.open(str(partial), "w") as container:
        stream = container.add_stream("libx264", 15, {"preset": "ultrafast"})
        stream.width, stream.height = 320, 480
        for index in range(frames):
            if index % 75 == 0:
                picture = samples[index // 75 % len(samples)].frame().scaled(320, 480)
            moved = np.roll(picture, index % 75, axis=0)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(moved, "rgb24")))
        container.mux(stream.encode())


def speed(whole: Dataset, options: argparse.Namespace) -> None:
    video = options.work / f"footage-{options.frames}.mp4"
    if not video.exists():
        write_footage(whole.splits["train"], options.frames, video)
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in {
            "label": ["label", "--out", f"{folder}/1"],
            "label --model": ["label", "--out", f"{folder}/2", "--model", options.model],
            "detect": ["detect", "--json", "--model", options.model],
        }.items():
            command = [sys.executable, "-m", "keelsight", *arguments, str(video)]
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            if status:
                raise SystemExit(f"{command} failed")
            rate = options.frames / (time.perf_counter() - start)
            print(f"{name:14}{rate:6.0f} frames/s with start-up, peak {usage.ru_maxrss >> 10} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["worth", "speed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--epochs", type=float, default=40)
    parser.add_argument("--start", help="starting weights, as for keelsight train")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--frames", type=int, default=50_000)
    parser.add_argument("--model", default="ships")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("keelsight").setLevel(logging.INFO)
    options.work.mkdir(parents=True, exist_ok=True)
    whole = keelsight.open_dataset(options.data / "debris")
    (worth if options.what == "worth" else speed)(whole, options)


if __name__ == "__main__":
    main()
