"""Time small and large inputs through Python, HTTP and the command line.

    python benchmarks/interfaces.py DATA WORK

The inputs are made in WORK from DATA/harbour and DATA/video; speed.py's --folder takes each folder.
Beside the whole job stand its decoding and its network, so that what is left over shows.
"""

import argparse
import statistics
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import av
import cv2
import numpy as np
from serving import post, server
from speed_worker import pictures

import keelsight
from keelsight.media.images import ImageFrame
from keelsight.runtime.engines import choose_engine
from keelsight.runtime.fitting import network_inputs
from keelsight.runtime.model_file import read_model

FOLDERS = {
    "thumbnail": (".jpg", (160, 90)),
    "720p": (".jpg", (1280, 720)),
    "720p-png": (".png", (1280, 720)),
    "4K": (".jpg", (3840, 2160)),
}
COPIES, CROWD, LOOPS = 60, 500, 10
CROWD_SIZE = 640  # at its own size the model has too few cells for so many boxes
COLUMNS = ("Python call", "Its decoding", "Its network", "HTTP", "`detect --json`", "`--out`")


def milliseconds(work, times):
    def once():
        start = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - start)

    return statistics.median(once() for _ in range(times))


def command(*arguments, times=3):
    line = [Path(sys.executable).with_name("keelsight"), *map(str, arguments)]
    return milliseconds(lambda: subprocess.run(line, check=True, capture_output=True), times)


def make_folder(folder, sources, suffix, size):
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        if not (path := folder / f"{source.stem}{suffix}").exists():
            cv2.imwrite(path, cv2.resize(cv2.imread(source), size))
    return pictures(folder)[0]


def make_long_video(source, path):
    """The same packets again and again, so that it decodes as the original does."""
    with av.open(source) as clip, av.open(path, "w") as long:
        original = clip.streams.video[0]
        stream = long.add_stream_from_template(original)
        for loop in range(LOOPS):
            clip.seek(0)
            for packet in filter(lambda packet: packet.size, clip.demux(original)):
                packet.pts += loop * original.duration
                packet.dts += loop * original.duration
                packet.stream = stream
                long.mux(packet)
        return original.frames


def print_row(name, path, drawn, **settings):
    flags = [f"--{setting}={value}" for setting, value in settings.items()]
    detector, engine = keelsight.load(**settings), choose_engine()(read_model("ships"))
    inputs, content = network_inputs(ImageFrame(path), detector.info), path.read_bytes()
    with server(flags) as (port, _), closing(HTTPConnection("127.0.0.1", port)) as line:
        parts = (
            lambda: detector(path),
            lambda: network_inputs(ImageFrame(path), detector.info),
            lambda: engine(*inputs),
            lambda: post(line, content),
        )
        cells = [f"{milliseconds(part, 41):.1f}" for part in parts]
    for output in (["--json"], ["--out", drawn]):
        cells.append(f"{command('detect', path, *flags, *output):.0f}")
    print("|", " | ".join([name, *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    data, work, drawn = arguments.data, arguments.work, arguments.work / "drawn"
    sources = pictures(data / "harbour" / "JPEGImages")[::5][:COPIES]
    firsts = {name: make_folder(work / name, sources, *form) for name, form in FOLDERS.items()}
    print("| Milliseconds |", " | ".join(COLUMNS), "|\n|---" + "|--:" * len(COLUMNS) + "|")
    for name, path in firsts.items():
        print_row(name, path, drawn)
    scores = np.sort(keelsight.load(conf=0, size=CROWD_SIZE)(firsts["720p"]).scores)
    conf = float(scores[-CROWD])
    print_row(f"720p, {CROWD} boxes", firsts["720p"], drawn, conf=conf, size=CROWD_SIZE)

    clip, long = data / "video" / "marina.mp4", work / "long.mp4"
    frames = make_long_video(clip, long)
    rate = 1000 * LOOPS * frames / command("detect", long, "--json", times=1)
    print(f"\n`detect --json` on {LOOPS * frames} frames of 1080p: {rate:.0f} frames/s")
    rate = 1000 * frames / command("detect", clip, "--out", drawn, times=1)
    print(f"`detect --out` on {frames} of them: {rate:.0f} frames/s")
    print(f"`keelsight --help`: {command('--help'):.0f} ms")


if __name__ == "__main__":
    main()
