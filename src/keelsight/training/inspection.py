"""Pictures of what a network is trained on, and of what it makes of a picture."""

from collections.abc import Callable
from itertools import count as steps
from itertools import islice
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from keelsight.datasets.dataset import Dataset
from keelsight.media.frame import Frame, resize
from keelsight.media.images import to_rgb
from keelsight.media.sonar import SonarSetup, as_kind, for_model
from keelsight.nets.network import Network
from keelsight.report.drawing import class_colour, draw_boxes, draw_text
from keelsight.runtime.fitting import fitted_size, network_inputs
from keelsight.training.batches import Batch, Batches
from keelsight.training.export import torch_engine
from keelsight.training.plan import Plan
from keelsight.training.weights import Trained

IGNORED_COLOUR = (255, 255, 255)
WINDOW_SIDE, WINDOW_COLUMNS = 416, 4
MAP_SIDE, MAPS_SHOWN = 240, 6
GAP = 3


def augmented_sheet(plan: Plan, dataset: Dataset, count: int) -> np.ndarray:
    """The first windows of the run with their boxes, each beside its point map if it has one."""
    batches = map(Batches(dataset.splits["train"], plan).make, steps())
    windows = (_window(batch, row, plan) for batch in batches for row in range(len(batch.targets)))
    return _sheet([cell for cells in islice(windows, count) for cell in cells], WINDOW_COLUMNS)


def feature_sheet(trained: Trained, frame: Frame) -> np.ndarray:
    """A row for each part and stride: the mean response, then the channels that vary most."""
    info = trained.info
    frame = for_model(frame, info.input_kind, SonarSetup())
    if info.input_kind != "camera":
        frame = as_kind(frame, info.input_kind)
    inputs = network_inputs(frame, info)
    padded = np.array(inputs[0].shape[2:0:-1])
    filled = np.array(fitted_size(*frame.size, info.size, info.fit)) / padded
    picture = frame.scaled(*fitted_size(*frame.size, MAP_SIDE))
    cells = []
    for title, features in feature_maps(trained.network, inputs).items():
        columns, rows = np.ceil(filled * features.shape[:0:-1]).astype(int)
        features = features[:, :rows, :columns]
        mean = cv2.addWeighted(_heat(np.abs(features).mean(0), picture), 0.65, picture, 0.35, 0)
        draw_text(mean, title, (0, 0))
        cells.append(mean)
        # A narrow layer repeats its channels, so that every row is as long.
        for channel in np.resize(np.argsort(-features.std((1, 2))), MAPS_SHOWN):
            cells.append(_heat(features[channel], picture))
            draw_text(cells[-1], f"channel {channel}", (0, 0))
    return _sheet(cells, 1 + MAPS_SHOWN)


def feature_maps(network: Network, inputs: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
    """The last map (channels, rows, columns) that each part of the network makes at each stride."""
    maps, side = {}, max(inputs[0].shape[1:3])

    def keeper(part: str) -> Callable[[nn.Module, Any, Any], None]:
        def keep(_layer: nn.Module, _inputs: Any, output: Any) -> None:
            # A second stage's regions come as a batch, and are no maps of the picture.
            if isinstance(output, Tensor) and output.ndim == 4 and len(output) == 1:
                stride = 2 ** round(np.log2(side / max(output.shape[2:])))
                maps[f"{part}, stride {stride}"] = output[0]

        return keep

    hooks = [
        layer.register_forward_hook(keeper(name.replace("_", " ")))
        for name, part in network.named_children()
        if "predict" not in name
        for layer in part.modules()
    ]
    torch_engine(network)(*inputs)
    for hook in hooks:
        hook.remove()
    return {title: features.to("cpu", torch.float32).numpy() for title, features in maps.items()}


def _window(batch: Batch, row: int, plan: Plan) -> list[np.ndarray]:
    size = fitted_size(*plan.window, WINDOW_SIDE)
    layers = [to_rgb(batch.pixels[row].numpy().squeeze())]
    if batch.points is not None:
        # Ahead is blue, port red and starboard green.
        ahead, aside, _ = batch.points[row].permute(2, 0, 1).numpy()
        aside = aside / max(batch.points[..., 1].abs().max().item(), 1e-6)
        layers.append(cv2.convertScaleAbs(cv2.merge([-aside, aside, ahead]).clip(0), alpha=255))
    boxes, class_ids, ignored = (column.numpy() for column in batch.targets[row])
    boxes = np.concatenate([boxes, ignored]) * size[0] / plan.window[0]
    colours = [*map(class_colour, class_ids), *[IGNORED_COLOUR] * len(ignored)]
    captions = [*(plan.classes[class_id] for class_id in class_ids), *[""] * len(ignored)]
    cells = [resize(layer, *size).copy() for layer in layers]
    for cell in cells:
        draw_boxes(cell, boxes, colours, captions)
    return cells


def _heat(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    low, high = np.percentile(values, (1, 99.9))
    levels = (255 * (values - low) / max(high - low, 1e-9)).clip(0, 255).astype(np.uint8)
    shrinks = values.shape[1] > like.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_NEAREST_EXACT
    levels = cv2.resize(levels, like.shape[1::-1], interpolation=method)
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)


def _sheet(cells: list[np.ndarray], columns: int) -> np.ndarray:
    columns = min(columns, len(cells))
    cells = cells + [np.full_like(cells[0], 255)] * (-len(cells) % columns)
    framed = [np.pad(cell, ((GAP, GAP), (GAP, GAP), (0, 0)), constant_values=255) for cell in cells]
    return np.vstack([np.hstack(framed[at : at + columns]) for at in range(0, len(cells), columns)])
