"""Tracking quality and cost, beside the ByteTrack of the ``trackers`` package.

    python benchmarks/tracking.py DATA [--model M]

DATA holds ``tracks/SEQUENCE/{det,gt}.txt`` and ``video/NAME.{mp4,gt.txt}``. ``trackers`` supplies
the yardstick and the metrics. It requires an OpenCV that clashes with ours, so keep it apart:

    pip install --no-deps --target PEER trackers supervision "pydeprecate<0.17" defusedxml \\
        requests urllib3 charset_normalizer idna certifi tqdm
    PYTHONPATH=PEER python benchmarks/tracking.py DATA
"""

import argparse
import time
from pathlib import Path

import numpy as np
import supervision
from scipy.optimize import linear_sum_assignment
from trackers import ByteTrackTracker
from trackers.eval import compute_clear_metrics, compute_hota_metrics, compute_identity_metrics

from keelsight.core import boxes as box_ops
from keelsight.core.detections import Detections
from keelsight.runtime.detector import load
from keelsight.scene.tracker import Tracker

TUD_RATE = 25
TUD_THRESHOLD = 0.7  # the files name none; this is the score at which ByteTrack starts a track


def ours(frames, thresholds, rate):
    tracker = Tracker(thresholds)
    for index, found in enumerate(frames):
        tracked = tracker.update(found, index / rate)
        yield tracked.extras["track"], tracked.boxes


def bytetrack(frames, rate, **settings):
    tracker = ByteTrackTracker(frame_rate=rate, **settings)
    for found in frames:
        tracked = tracker.update(
            supervision.Detections(found.boxes, confidence=found.scores, class_id=found.class_ids)
        )
        kept = tracked.tracker_id >= 0
        yield tracked.tracker_id[kept], tracked.xyxy[kept]


def read_mot(path):
    rows = np.loadtxt(path, delimiter=",")
    rows[:, 2:6] = box_ops.from_xywh(rows[:, 2:6])
    return [rows[rows[:, 0] == frame] for frame in range(1, int(rows[:, 0].max()) + 1)]


def report(sequence, name, truth, results):
    true_ids, ids, overlaps = [], [], []
    for rows, (tracks, boxes) in zip(truth, results, strict=True):
        overlap, counted = box_ops.iou(rows[:, 2:6], boxes), rows[:, 6] != 0
        # As in MOTChallenge, a box on an ignored object is neither right nor wrong.
        row, column = linear_sum_assignment(overlap * (overlap >= 0.5), maximize=True)
        kept = np.ones(len(tracks), bool)
        kept[column[~counted[row] & (overlap[row, column] >= 0.5)]] = False
        true_ids.append(rows[counted, 1].astype(int))
        ids.append(tracks[kept])
        overlaps.append(overlap[counted][:, kept])
    scores = {}
    for metrics in (compute_hota_metrics, compute_clear_metrics, compute_identity_metrics):
        scores |= metrics(true_ids, ids, overlaps)
    figures = "".join(f"{100 * scores[key]:7.1f}" for key in ("HOTA", "MOTA", "IDF1"))
    print(f"{sequence:16}{name:34}{figures}{scores['IDSW']:10}")


def crowd(count, sway, frames=500):
    """Objects that drift over a 1080p picture, a twentieth of them missed in each frame."""
    random = np.random.default_rng(0)
    corners = random.uniform(0, (1920, 1080), (count, 2))
    sides, rates = random.uniform(15, 60, (count, 2)), random.normal(0, 1, (count, 2))
    for index in range(frames):
        at = corners + index * rates + random.normal(0, sway, 2)
        boxes = np.hstack([at, at + sides]) + random.normal(0, 0.7, (count, 4))
        scores = random.uniform(0.4, 1, count).astype(np.float32)
        found = Detections(boxes.astype(np.float32), scores, np.zeros(count, int), ("object",))
        yield found[random.random(count) > 0.05]


def milliseconds(results):
    stamps = [time.perf_counter() for _ in results]
    return 1000 * np.mean(np.diff(stamps))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="ships")
    arguments = parser.parse_args()

    print(f"{'':50}   HOTA   MOTA   IDF1  switches")
    for folder in sorted((arguments.data / "tracks").glob("*/")):
        truth = read_mot(folder / "gt.txt")
        frames = [
            Detections(rows[:, 2:6], rows[:, 6], np.zeros(len(rows), int), ("person",))
            for rows in read_mot(folder / "det.txt")
        ]
        report(folder.name, "keelsight", truth, ours(frames, [TUD_THRESHOLD], TUD_RATE))
        report(folder.name, "ByteTrack", truth, bytetrack(frames, TUD_RATE))

    for count, sway in ((10, 0), (100, 0), (100, 15), (1000, 0)):
        frames = list(crowd(count, sway, 500 if count < 1000 else 50))
        print(
            f"{count} objects, {sway} px of shake: {milliseconds(ours(frames, [0.5], 25)):.2f} ms "
            f"a frame; ByteTrack {milliseconds(bytetrack(frames[:50], 25)):.2f} ms"
        )

    detector = load(arguments.model)
    thresholds = detector.thresholds
    detector = detector.with_settings(conf=Tracker(thresholds).weak_thresholds)
    for video in sorted((arguments.data / "video").glob("*.mp4")):
        truth = read_mot(video.with_suffix(".gt.txt"))
        times, frames = zip(*((f.time, found) for f, found in detector.stream(video)), strict=True)
        rate = (len(times) - 1) / (times[-1] - times[0])
        level = float(np.median(thresholds))
        fitted = {"track_activation_threshold": level, "high_conf_det_threshold": level}
        report(video.stem, "keelsight", truth, ours(frames, thresholds, rate))
        report(video.stem, "ByteTrack", truth, bytetrack(frames, rate))
        report(
            video.stem, "ByteTrack, the model's threshold", truth, bytetrack(frames, rate, **fitted)
        )


if __name__ == "__main__":
    main()
