"""One contender of speed.py, in its own process: SIDE MODEL SIZE TASK [ARGUMENT...].

Ultralytics is imported only here, and only in the peer's environment.
"""

import json
import shutil
import sys
import time
from itertools import islice
from pathlib import Path

import cv2

ARRAYS, CALLS, WARM_UP, CALIBRATION = 50, 200, 20, 16


class Keelsight:
    decoding = cv2.IMREAD_COLOR_RGB

    def __init__(self, model, size):
        from keelsight.runtime.detector import load

        self.detector = load(model, size=int(size) or None)

    def one(self, picture):
        return self.detector(picture).boxes

    def stream(self, source):
        return (found.boxes for _, found in self.detector.stream(source))


class Ultralytics:
    decoding = cv2.IMREAD_COLOR_BGR

    def __init__(self, model, size):
        from ultralytics import YOLO

        self.model = YOLO(model, task="detect")
        self.settings = {"imgsz": json.loads(size), "device": "cpu", "verbose": False}

    def one(self, picture):
        return self.model.predict(picture, **self.settings)[0].boxes.xyxy

    def stream(self, source):
        results = self.model.predict(source, stream=True, **self.settings)
        return (result.boxes.xyxy for result in results)


def serve_rates(side, folder, video):
    """Answer each row's name on standard input with its frames a second."""
    arrays = [cv2.imread(str(path), side.decoding) for path in pictures(folder)[:ARRAYS]]
    jobs = {
        "folder": lambda: side.stream(folder),
        "arrays": lambda: (side.one(arrays[call % len(arrays)]) for call in range(CALLS)),
        "video": lambda: side.stream(video),
    }
    warm = set()
    print("ready", flush=True)
    for row in map(str.strip, sys.stdin):
        if row not in warm:
            warm.add(row)
            list(islice(jobs[row](), WARM_UP))
        start = time.perf_counter()
        frames = sum(1 for _ in jobs[row]())
        print(frames / (time.perf_counter() - start), flush=True)


def pictures(folder):
    return sorted(path for path in Path(folder).iterdir() if path.suffix in (".jpg", ".png"))


def export_peer(network, size, folder, classes, cache):
    """Each INT8 export worth trying on this folder, by name: its path and its input size."""
    from PIL import Image

    shapes = set()
    for path in pictures(folder):
        with Image.open(path) as image:
            sides = (round(side * size / max(image.size)) for side in image.size[::-1])
            shapes.add(tuple(side + -side % 32 for side in sides))
    # A fixed shape runs fastest, but pictures of mixed shapes may gain more from less padding.
    shape = shapes.pop() if len(shapes) == 1 else (size, size)
    exports = {}
    for name, dynamic in [(network, False)] + [(f"{network}-dynamic", True)] * bool(shapes):
        target = Path(cache) / f"{name}-{classes}-{shape[0]}x{shape[1]}_int8_openvino_model"
        if not target.exists():
            print(f"Exporting {target.name}", file=sys.stderr)
            build_export(network, int(classes), shape, dynamic, folder, target)
        exports[name] = [str(target), json.dumps(shape)]
    return exports


def build_export(network, classes, shape, dynamic, folder, target):
    import tempfile
    from contextlib import chdir

    from ultralytics import YOLO
    from ultralytics.nn.tasks import yaml_model_load

    base = network.removesuffix("-nms-free")
    samples = [path.resolve() for path in pictures(folder)[:CALIBRATION]]
    with tempfile.TemporaryDirectory() as work, chdir(work):
        for kind in ("images", "labels"):
            Path(kind).mkdir()
        for path in samples:
            shutil.copyfile(path, f"images/{path.name}")
            Path(f"labels/{path.stem}.txt").write_text("0 0.5 0.5 0.1 0.1\n")
        data = {"path": work, "train": "images", "val": "images", "nc": classes}
        Path("data.yaml").write_text(json.dumps(data))
        Path(f"{base}.yaml").write_text(
            json.dumps(yaml_model_load(f"{base}.yaml") | {"nc": classes})
        )
        head = {} if base == network else {"nms": False}
        made = YOLO(Path(f"{base}.yaml").resolve()).export(
            format="openvino", quantize=8, imgsz=shape, dynamic=dynamic, data="data.yaml", **head
        )
        shutil.move(made, target)


def main(side, model, size, task, *arguments):
    if task == "export":
        print(json.dumps(export_peer(model, int(size), *arguments)))
        return
    contender = {"keelsight": Keelsight, "ultralytics": Ultralytics}[side](model, size)
    if task == "rates":
        serve_rates(contender, *arguments)
    else:
        print(json.dumps(contender.one(*arguments).tolist()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
