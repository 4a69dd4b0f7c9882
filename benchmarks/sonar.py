"""Speed and memory of the sonar path, from a recording to detections in metres.

    python benchmarks/sonar.py DATA [--model M] [--size N] [--gigabytes X]

DATA holds ``sonar-raw/three_pings_8bit.raw`` (Oculus, 256 x 703) and ``sonar-raw/sample.aris``,
which are repeated to make long recordings. Weights hardly affect speed, so any model serves: a
copy of it is marked as trained on fans. Needs the ``train`` extra, for onnx.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import onnx

from keelsight.media.sonar import read_recording
from keelsight.runtime.detector import load
from keelsight.runtime.fitting import fitted_size
from keelsight.runtime.model_file import read_model
from keelsight.runtime.model_info import METADATA_KEY
from keelsight.sonar.recordings import read_pings

FRAMES = 900


def as_fan_model(model: str, size: int, path: Path) -> Path:
    file = read_model(model)
    info = replace(file.info, input_kind="sonar-fan", size=size)
    graph = onnx.load_from_string(file.content)
    onnx.helper.set_model_props(graph, {METADATA_KEY: info.to_json()})
    onnx.save(graph, path)
    print(f"{info.network}, {info.precision}, at {size} px")
    return path


def lengthen(sample: Path, frames: int, folder: Path) -> Path:
    content, path = sample.read_bytes(), folder / sample.name
    header = 1024 if sample.suffix == ".aris" else 0
    with path.open("wb") as file:
        file.write(content[:header])
        for _ in range(frames // sum(1 for _ in read_pings(sample))):
            file.write(content[header:])
    return path


def time_command(recording: Path, frames: int, *arguments: object) -> None:
    command = [sys.executable, "-m", "keelsight", *map(str, arguments), str(recording)]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    print(
        f"keelsight {arguments[0]:6} {recording.stat().st_size / 1e9:5.2f} GB, start-up included "
        f"{frames / (time.perf_counter() - start):7.0f} frames/s, peak {usage.ru_maxrss >> 10} MB"
    )


def time_frames(name: str, results) -> None:
    stamps = [time.perf_counter() for _ in results][30:]
    print(f"  {name:40}{(len(stamps) - 1) / (stamps[-1] - stamps[0]):9.0f} frames/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="ships")
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--gigabytes", type=float, default=2.0)
    arguments = parser.parse_args()
    oculus = arguments.data / "sonar-raw/three_pings_8bit.raw"

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = as_fan_model(arguments.model, arguments.size, folder / "model.onnx")
        # The commands go first: a child's peak memory starts from its parent's.
        for frames in (FRAMES, 3 * round(arguments.gigabytes * 1e9 / oculus.stat().st_size)):
            recording = lengthen(oculus, frames, folder)
            time_command(recording, frames, "sonar")
            time_command(recording, frames, "detect", "--json", "--model", model)

        detector = load(model)
        for sample in (oculus, oculus.with_name("sample.aris")):
            recording = lengthen(sample, FRAMES, folder)
            print(sample.name)
            time_frames("reading", read_pings(recording))
            frames = read_recording(recording)
            fans = (frame.scaled(*fitted_size(*frame.size, arguments.size)) for frame in frames)
            time_frames("reading and fan conversion", fans)
            time_frames("both and detection, streamed", detector.stream(recording))
            time_frames(
                "both and detection, a ping at a time", map(detector, read_pings(recording))
            )


if __name__ == "__main__":
    main()
