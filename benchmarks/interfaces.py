"""Time small and large pictures through Python and the command line: interfaces.py DATA

Each input is made from DATA/harbour's first picture. Beside the whole job stand the two parts that
keelsight cannot hasten, decoding and the network, so that what is left over shows.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import keelsight
from keelsight.media.images import ImageFrame
from keelsight.runtime.engines import choose_engine
from keelsight.runtime.fitting import network_inputs
from keelsight.runtime.model_file import read_model

PICTURES = {
    "thumbnail.jpg": (160, 90),
    "720p.jpg": (1280, 720),
    "720p.png": (1280, 720),
    "4K.jpg": (3840, 2160),
}
CROWD = 500


def milliseconds(work, times):
    def once():
        start = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - start)

    work()
    return statistics.median(once() for _ in range(times))


def command(*arguments):
    line = [Path(sys.executable).with_name("keelsight"), *map(str, arguments)]
    return milliseconds(lambda: subprocess.run(line, check=True, capture_output=True), 3)


def print_row(name, path, conf=None):
    detector = keelsight.load(conf=conf)
    engine = choose_engine()(read_model("ships"))
    inputs = network_inputs(ImageFrame(path), detector.info)
    parts = (
        lambda: detector(path),
        lambda: network_inputs(ImageFrame(path), detector.info),
        lambda: engine(*inputs),
    )
    flags = ["--conf", conf] if conf else []
    cells = [f"{milliseconds(part, 25):.1f}" for part in parts]
    for output in (["--json"], ["--out", path.parent / "drawn"]):
        cells.append(f"{command('detect', path, *flags, *output):.0f}")
    print("|", " | ".join([name, *cells]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    pixels = cv2.imread(min((parser.parse_args().data / "harbour" / "JPEGImages").glob("*.jpg")))
    print("| Milliseconds | Python call | Its decoding | Its network | `detect --json` | `--out` |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, size in PICTURES.items():
            cv2.imwrite(path := Path(folder, name), cv2.resize(pixels, size))
            print_row(name, path)
        path = Path(folder, "720p.jpg")
        scores = np.sort(keelsight.load(conf=0)(path).scores)
        print_row(
            f"720p.jpg, with a threshold that gives {CROWD} boxes", path, float(scores[-CROWD])
        )
    print(f"\n`keelsight --help`: {command('--help'):.0f} ms")


if __name__ == "__main__":
    main()
