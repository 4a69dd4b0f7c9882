"""Time keelsight and Ultralytics side by side, from file to boxes.

    python benchmarks/speed.py DATA          # DATA holds harbour/JPEGImages and video/marina.mp4
    python benchmarks/speed.py --folder PICTURES --model RUN --size 0 --peer-size 320 --rows folder

The peer runs in an environment of its own, as OpenVINO INT8, its fastest export on a CPU. It is
built from its YAML with no more padding than it needs, and each row takes whichever of its
networks does best there. Its weights are untrained, so it finds nothing and suppresses nothing.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import ExitStack
from pathlib import Path

from speed_worker import pictures

PEER = ["ultralytics==8.4.190", "openvino", "nncf"]
NETWORKS = ["yolo26n", "yolo26n-nms-free", "yolo11n"]
WORKER = str(Path(__file__).with_name("speed_worker.py"))
TITLES = {
    "folder": "folder of pictures, frames/s",
    "arrays": "one array at a time, frames/s",
    "video": "video, frames/s",
    "first": "new process to first result, s",
    "memory": "peak memory for that, MB",
    "first cold": "the same, the first time ever, s",
    "memory cold": "peak memory for that, MB",
}
WARM, COLD = ("first", "memory"), ("first cold", "memory cold")
RATES = ("folder", "arrays", "video")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, nargs="?", default=Path("../shared/data"))
    add("--folder", type=Path, help="a folder of pictures (default: DATA/harbour/JPEGImages)")
    add("--video", type=Path, help="default: DATA/video/marina.mp4")
    add("--model", default="ships")
    add("--size", type=int, default=640, help="our input size; 0 keeps the model's own")
    add("--peer-size", type=int, default=640)
    add("--peer-classes", default="80", help="as in its YAML; with fewer it is faster")
    add("--rows", nargs="+", choices=[*RATES, "first"], default=[*RATES, "first"])
    add("--peers", nargs="*", choices=NETWORKS, default=NETWORKS, help="none: time only ours")
    add("--runs", type=int, default=3, help="each figure is the median of this many")
    add("--peer-python", type=Path, help="an environment with the peer (default: make one)")
    add("--cache", type=Path, default=Path.home() / ".cache" / "keelsight-benchmark")
    arguments = parser.parse_args()
    arguments.folder = arguments.folder or arguments.data / "harbour" / "JPEGImages"
    arguments.video = arguments.video or arguments.data / "video" / "marina.mp4"
    if not arguments.folder.is_dir() or not pictures(arguments.folder):
        parser.error(f"{arguments.folder}: no .jpg or .png files")
    return arguments


def make_peer_environment(folder):
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing the peer in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEER], check=True)
        ready.touch()
    return python


def contenders(arguments):
    """For each name, the command that starts a worker for it."""
    ours = [sys.executable, WORKER, "keelsight", arguments.model, str(arguments.size)]
    commands = {"keelsight": ours}
    if not arguments.peers:
        return commands
    cache = arguments.cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    python = arguments.peer_python or make_peer_environment(cache / "environment")
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(cache))
    os.environ.update(YOLO_VERBOSE="false", OPENVINO_TELEMETRY_OPTOUT="1")
    classes = arguments.peer_classes
    peer = [python, WORKER, "ultralytics"]
    for network in arguments.peers:
        export = [network, str(arguments.peer_size), "export", arguments.folder, classes, cache]
        for name, (model, size) in json.loads(output([*peer, *export])).items():
            commands[name] = [*peer, model, size]
    return commands


def output(command):
    return subprocess.check_output(command, text=True).splitlines()[-1]


def time_rates(commands, arguments, figures):
    """The contenders take turns, so that a slow minute on the machine slows them all."""
    with ExitStack() as stack:
        workers = {}
        for name, command in commands.items():
            serve = [*command, "rates", arguments.folder, arguments.video]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            workers[name] = stack.enter_context(subprocess.Popen(serve, text=True, **pipes))
            workers[name].stdout.readline()  # it is ready, and idle from here on
        for row in [row for row in RATES if row in arguments.rows] * arguments.runs:
            for name, worker in workers.items():
                print(row, file=worker.stdin, flush=True)
                figures[row][name].append(float(worker.stdout.readline()))
                print(f"{row}, {name}: {figures[row][name][-1]:.0f} frames/s", file=sys.stderr)


def time_first_results(commands, arguments, figures):
    """Ours is the real command, both with and without a compiled model from an earlier run."""
    picture = pictures(arguments.folder)[0]
    size = ["--size", str(arguments.size)] if arguments.size else []
    ours = [Path(sys.executable).with_name("keelsight"), "detect", picture, "--json", *size]
    ours += ["--model", arguments.model]
    peers = {name: [*commands[name], "first", picture] for name in commands if name != "keelsight"}
    if not set(RATES) & set(arguments.rows):
        for command in peers.values():
            output(command)  # nobody is timed reading their libraries from a cold disk
    for _ in range(arguments.runs):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"KEELSIGHT_CACHE": cache}
            for rows in (COLD, WARM):
                for row, value in zip(rows, first_result(ours, environment), strict=True):
                    figures[row]["keelsight"].append(value)
        for name, command in peers.items():
            for row, value in zip(COLD + WARM, first_result(command) * 2, strict=True):
                figures[row][name].append(value)


def first_result(command, environment=None):
    """Seconds until the first line, and the process's peak megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        json.loads(process.stdout.readline())
        seconds = time.perf_counter() - start
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def print_figures(figures):
    print("| Work | keelsight | Peer's best | Times better | Every peer |\n|---|---|---|---|---|")
    for row, runs in figures.items():
        if not runs["keelsight"]:
            continue
        medians = {name: statistics.median(values) for name, values in runs.items()}
        digits = 2 if row.startswith("first") else 0
        ours, spread = medians.pop("keelsight"), sorted(runs["keelsight"])
        cells = [f"{ours:.{digits}f} ({spread[0]:.{digits}f} to {spread[-1]:.{digits}f})"]
        if medians:
            best = (max if row in RATES else min)(medians.values())
            cells += [f"{best:.{digits}f}", f"{ours / best if row in RATES else best / ours:.2f}"]
            cells.append(", ".join(f"{name} {value:.{digits}f}" for name, value in medians.items()))
        print("|", " | ".join([TITLES[row], *cells]), "|")


def main():
    arguments = parse_arguments()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling torch anew would slow the peer
    commands = contenders(arguments)
    figures = {row: {name: [] for name in commands} for row in TITLES}
    if set(RATES) & set(arguments.rows):
        time_rates(commands, arguments, figures)
    if "first" in arguments.rows:
        time_first_results(commands, arguments, figures)
    print_figures(figures)


if __name__ == "__main__":
    main()
