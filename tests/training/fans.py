"""A small YOLO data set of sonar fans with bright discs and bars in them."""

import cv2
import numpy as np

from keelsight.sonar.geometry import Fan

FAN = Fan.filling((-45.0, 45.0), 0.0, 128)


def fan_set(root, train=4, val=2):
    rng = np.random.default_rng(0)
    water = FAN.covers(*FAN.grid())
    for split, count in (("train", train), ("val", val)):
        for folder in ("images", "labels"):
            (root / folder / split).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels, lines = rng.integers(30, 90, water.shape, np.uint8) * water, []
            for side in (-1, 1):
                place = FAN.pixel(rng.uniform(0.55, 0.8), side * rng.uniform(16, 26))
                x, y = (int(value) for value in place)
                class_id, across = int(rng.integers(2)), int(rng.integers(7, 13))
                down = across // (1 + class_id)
                if class_id:
                    pixels[y - down : y + down + 1, x - across : x + across + 1] = 220
                else:
                    cv2.circle(pixels, (x, y), across, 220, -1)
                numbers = np.array([x + 0.5, y + 0.5, 2 * across + 1, 2 * down + 1])
                lines.append(" ".join(map(str, [class_id, *numbers / (FAN.size * 2)])))
            cv2.imwrite(str(root / "images" / split / f"{number}.png"), pixels)
            (root / "labels" / split / f"{number}.txt").write_text("\n".join(lines))
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [disc, bar]\n")
    return root
