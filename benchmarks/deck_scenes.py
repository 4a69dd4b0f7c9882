"""Generate a data set of drawn ship decks, with a chosen amount of occlusion.

    python benchmarks/deck_scenes.py OUT [--train 400] [--val 100] [--test 100] [--occlusion 0.4]

Everything in it is generated: it tests how a method copes with overlap, and says nothing about
real decks. A box holds the whole object, hidden parts too; one that is mostly hidden is ignored.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from keelsight.core.boxes import iou
from keelsight.datasets.dataset import SPLITS, Dataset, Sample
from keelsight.datasets.writing import write_dataset

WIDTH, HEIGHT = 1280, 720
OVERLAP = (0.3, 0.65)  # the IoU of an object that is placed against one of its class
LEAST_VISIBLE = 0.25

Part = tuple[np.ndarray, tuple[int, int, int]]


def mirrored(*half: tuple[float, float]) -> np.ndarray:
    """An outline from its starboard half. The nose is at x = 0.5 and the tail at -0.5."""
    return np.array([*half, *((x, -y) for x, y in reversed(half))])


def oval(x: float, y: float, long: float, wide: float) -> np.ndarray:
    turn = np.linspace(0, 2 * np.pi, 20)
    return np.stack([x + long * np.cos(turn), y + wide * np.sin(turn)], axis=1)


def slab(front: float, back: float, half_width: float) -> np.ndarray:
    return mirrored((front, half_width), (back, half_width))


def fighter(rng: np.random.Generator) -> Iterator[Part]:
    wing = (0.1, 0.06), (-0.16, 0.34), (-0.25, 0.34), (-0.22, 0.08)
    yield mirrored(*wing, (-0.33, 0.08), (-0.46, 0.2), (-0.5, 0.19), (-0.46, 0)), (150, 158, 168)
    yield mirrored((0.5, 0), (0.33, 0.04), (0, 0.07), (-0.47, 0.06)), (172, 180, 190)
    yield oval(0.26, 0, 0.08, 0.025), (40, 60, 85)


def radar_plane(rng: np.random.Generator) -> Iterator[Part]:
    yield mirrored((0.2, 0), (0.13, 0.58), (0.05, 0.58), (0.02, 0)), (190, 192, 190)
    yield slab(-0.4, -0.5, 0.2), (190, 192, 190)
    yield oval(0, 0, 0.5, 0.06), (205, 207, 205)
    for side in (-0.19, 0.19):
        yield oval(0.2, side, 0.12, 0.03), (90, 92, 95)
    yield oval(-0.1, 0, 0.19, 0.19), (232, 232, 226)


def helicopter(rng: np.random.Generator) -> Iterator[Part]:
    yield mirrored((0, 0.04), (-0.44, 0.015), (-0.45, 0.09), (-0.5, 0.09)), (105, 120, 112)
    yield oval(0.14, 0, 0.26, 0.085), (120, 136, 126)
    yield oval(0.32, 0, 0.05, 0.055), (40, 60, 85)
    phase = rng.uniform(0, np.pi)
    for blade in (phase, phase + np.pi / 2):
        yield slab(0.38, -0.38, 0.014) @ rotation(blade) + (0.12, 0), (28, 28, 30)


def tractor(rng: np.random.Generator) -> Iterator[Part]:
    for axle in (0.28, -0.28):
        yield slab(axle + 0.11, axle - 0.11, 0.3), (25, 25, 25)
    yield slab(0.5, -0.5, 0.24), (225, 185, 45) if rng.random() < 0.7 else (225, 225, 220)
    yield slab(-0.1, -0.36, 0.15), (60, 60, 62)


def crew(rng: np.random.Generator) -> Iterator[Part]:
    jerseys = (235, 210, 40), (50, 160, 70), (205, 50, 45), (55, 90, 205), (150, 70, 170)
    yield oval(0, 0, 0.3, 0.5), jerseys[rng.integers(len(jerseys))]
    yield oval(0.08, 0, 0.22, 0.22), (235, 230, 220)


# How each class is drawn, its length in pixels and how common it is.
CLASSES = {
    "fighter": (fighter, 150, 0.32),
    "radar plane": (radar_plane, 150, 0.08),
    "helicopter": (helicopter, 135, 0.12),
    "tractor": (tractor, 48, 0.16),
    "crew": (crew, 20, 0.32),
}


def rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def fill(canvas: np.ndarray, outline: np.ndarray, colour: object, smooth: bool = True) -> None:
    points = [np.round(outline * 16).astype(np.int32)]
    cv2.fillPoly(canvas, points, colour, cv2.LINE_AA if smooth else cv2.LINE_8, shift=4)


def empty_deck(rng: np.random.Generator) -> np.ndarray:
    """Stained plating with painted lines, and sea beyond its edges."""
    canvas = np.full((HEIGHT, WIDTH, 3), rng.uniform(60, 105) + rng.uniform(-4, 4, 3), np.uint8)
    turn, middle = rotation(rng.uniform(-0.5, 0.5)), np.array([WIDTH, HEIGHT]) / 2
    for y in rng.uniform(-330, 330, 4):
        colour = (215, 215, 210) if rng.random() < 0.6 else (210, 180, 60)
        dash = rng.choice([40, 80])
        for x in range(-900, 900, 80):
            fill(canvas, (slab(x, x + dash, 2) + np.array([0, y])) @ turn + middle, colour)
    for side in (0, HEIGHT):
        left, right = np.abs(side - rng.uniform(0, 40, 2))
        fill(canvas, np.array([(0, side), (WIDTH, side), (WIDTH, right), (0, left)]), (30, 70, 105))
    stains = cv2.resize(rng.normal(1, 0.07, (18, 32)), (WIDTH, HEIGHT), None, 0, 0, cv2.INTER_CUBIC)
    return (canvas * stains[..., None]).clip(0, 255).astype(np.uint8)


def place(
    rng: np.random.Generator, size: np.ndarray, boxes: np.ndarray, partner: int | None
) -> np.ndarray | None:
    """A box of this size on the deck: against its partner, and clear of all the others."""
    if partner is None:
        corners = rng.uniform((0, 40), (WIDTH, HEIGHT - 40) - size, (40, 2))
    else:
        corners = boxes[partner, :2] + rng.uniform(-0.5, 0.5, (40, 2)) * size
    tries = np.hstack([corners, corners + size])
    overlaps = iou(tries, boxes)
    good = (tries[:, :2] >= (0, 40)).all(axis=1) & (tries[:, 2:] <= (WIDTH, HEIGHT - 40)).all(
        axis=1
    )
    if partner is not None:
        good &= (overlaps[:, partner] >= OVERLAP[0]) & (overlaps[:, partner] <= OVERLAP[1])
        overlaps[:, partner] = 0
    good &= (overlaps == 0).all(axis=1)
    return tries[good.argmax()] if good.any() else None


def scene(rng: np.random.Generator, occlusion: float, name: str) -> Sample:
    """``occlusion`` is the share of objects that stand in an overlapping pair."""
    canvas, owner = empty_deck(rng), np.zeros((HEIGHT, WIDTH), np.uint8)
    zoom, slant = rng.uniform(0.65, 1.1), np.array([1, rng.uniform(0.7, 1)])
    shadow, kinds = rng.uniform(-5, 5, 2), list(CLASSES.values())
    boxes, class_ids, whole_areas = np.empty((0, 4)), [], []
    for _ in range(rng.integers(1, 20)):
        class_id = rng.choice(len(kinds), p=[kind[2] for kind in kinds])
        draw, length, _ = kinds[class_id]
        heading = rng.uniform(0, 2 * np.pi)
        for second in range(2 if rng.random() < occlusion / (2 - occlusion) else 1):
            pose = rotation(heading + rng.normal(0, 0.15)) * length * zoom * rng.uniform(0.92, 1.08)
            parts = [(outline @ pose * slant, colour) for outline, colour in draw(rng)]
            points = np.vstack([outline for outline, _ in parts])
            box = place(rng, np.ptp(points, axis=0), boxes, len(boxes) - 1 if second else None)
            if box is None:
                break
            boxes, shift = np.vstack([boxes, box]), box[:2] - points.min(axis=0)
            shade = rng.uniform(0.8, 1.1)
            for outline, _ in parts:
                fill(canvas, outline + shift + shadow * length / 150, (32, 33, 36))
            for outline, colour in parts:
                fill(canvas, outline + shift, [min(value * shade, 255) for value in colour])
                fill(owner, outline + shift, len(boxes), smooth=False)
            class_ids.append(class_id)
            whole_areas.append(np.count_nonzero(owner == len(boxes)))
    visible = np.bincount(owner.ravel(), minlength=len(boxes) + 1)[1:] / whole_areas
    grain = rng.standard_normal((HEIGHT, WIDTH, 1), np.float32) * 3
    canvas = (cv2.GaussianBlur(canvas, (3, 3), 0.6) + grain).clip(0, 255).astype(np.uint8)
    cv2.putText(canvas, "generated", (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    picture = cv2.imencode(".jpg", canvas[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
    return Sample(
        Path(name), WIDTH, HEIGHT, boxes, np.array(class_ids), visible < LEAST_VISIBLE,
        np.zeros(len(boxes), bool), embedded=picture,
    )  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    for split, count in zip(SPLITS, (400, 100, 100), strict=True):
        parser.add_argument(f"--{split}", type=int, default=count, help="how many pictures")
    parser.add_argument("--occlusion", type=float, default=0.4, help="the share that overlap")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not 0 <= options.occlusion <= 1:
        parser.error("--occlusion is a share, from 0 to 1")
    splits = {
        split: tuple(
            scene(
                np.random.default_rng([options.seed, side, index]),
                options.occlusion,
                f"generated/generated_{split}_{index:05}.jpg",
            )
            for index in range(getattr(options, split))
        )
        for side, split in enumerate(SPLITS)
        if getattr(options, split)
    }
    dataset = Dataset(Path("generated"), tuple(CLASSES), splits)
    write_dataset(dataset, options.out, "voc")
    overlapped = np.concatenate(
        [(iou(each.boxes, each.boxes) >= OVERLAP[0]).sum(axis=1) > 1 for each in dataset.samples]
    )
    summary = (
        f"Generated deck scenes, not photographs (seed {options.seed}): {len(dataset.samples)}"
        f" pictures and {len(overlapped)} boxes, of which {overlapped.mean():.0%} overlap another"
        f" of their class at IoU {OVERLAP[0]} or more."
    )
    (options.out / "README.md").write_text(summary + "\n")
    print(summary)


if __name__ == "__main__":
    main()
