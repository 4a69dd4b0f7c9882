"""Every network by name. Reading the table needs no torch; building one does."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from keelsight.core.errors import UsageError

if TYPE_CHECKING:
    from keelsight.nets.network import Network


@dataclass(frozen=True)
class Entry:
    """``builder`` is ``module.name`` in this folder, and ``options`` are its keyword arguments.

    ``recipe`` holds what this network's training changes in the default recipe. ``anchored`` says
    that it takes nine ``anchors``, and ``anchor_grid`` that they are three scales by three ratios.
    ``with_points`` is the builder for a sonar's point map. ``recorded`` options are written into
    each run, so their defaults can change; stored weights depend on the others staying as they are.
    ``if_small`` options are recorded too, for a set whose objects are all small.
    ``suppression`` makes the rule whose constants are fitted, unless a recipe names another kind.
    """

    summary: str
    builder: str
    options: Mapping[str, Any] = field(default_factory=dict)
    recipe: Mapping[str, Any] = field(default_factory=dict)
    fit: Literal["pad", "stretch"] = "pad"
    stride: int = 32
    anchored: bool = False
    anchor_grid: bool = False
    with_points: str | None = None
    recorded: Mapping[str, Any] = field(default_factory=dict)
    if_small: Mapping[str, Any] = field(default_factory=dict)
    suppression: Mapping[str, Any] = field(default_factory=dict)

    def build(self, classes: int, channels: int, pretrained: bool, **options: Any) -> Network:
        wants_points = options.pop("points", False)
        builder = _imported(self.with_points if wants_points and self.with_points else self.builder)
        return builder(classes, channels, pretrained, **{**self.options, **options})

    def takes(self, option: str) -> bool:
        return option in inspect.signature(_imported(self.builder)).parameters

    def can_be_pretrained(self, **options: Any) -> bool:
        builder = _imported(self.builder)
        return not isinstance(builder, type) or builder.can_be_pretrained(  # type: ignore[attr-defined]
            **{**self.options, **options}
        )


def _imported(builder: str) -> Any:
    module, name = builder.split(".")
    return getattr(importlib.import_module(f"keelsight.nets.{module}"), name)


# Up to ten of keel's cells learn each box, so their mean is better than the best of them.
_VOTING = {"vote": True, "quorum": 8}
_KEEL = {
    "backbone_rate": 0.4,
    "augmentation": {
        "mosaic": 0.8,
        "zoom": 1.8,
        "stretch": 1.4,
        "light": 0.6,
        "speckle": 0,
        "turn": None,
    },
}
_YOLO = {"size": 416, "rate": 2e-3, "suppression": "hard"}
_YOLO_BASE = {**_YOLO, "balance": 0, "augmentation": {"mosaic": 0}}
# Muon would spend most of a step on layers 4096 wide. VGG16 has no norms, and bears a lower rate.
_ON_RESNET = {"optimiser": "adam", "rate": 4e-4, "backbone_rate": 0.25, "batch": 4}
_ON_VGG = {**_ON_RESNET, "rate": 2e-4, "backbone_rate": 0.15}
_RCNN = {"batch": 2, "anchors": "fitted", "suppression": "hard"}
_SSD = {**_ON_VGG, "batch": 8, "tiled": False, "suppression": "hard"}


NETWORKS = {
    "keel-n": Entry(
        "the default: anchor-free, shaped for INT8 on a small CPU",
        "keel.Keel",
        recipe={**_KEEL, "start": "ships"},
        stride=8,
        with_points="keel_points.KeelWithPoints",
        recorded={"expansion": 0.5, "slim": True},
        if_small={"levels": 2},
        suppression=_VOTING,
    ),
    "keel-s": Entry(
        "keel-n made deeper and wider, for those who can spare the time",
        "keel.Keel",
        {"widths": (64, 128, 192), "head": 96, "lean": False},
        recipe=_KEEL,
        stride=8,
        with_points="keel_points.KeelWithPoints",
        suppression=_VOTING,
    ),
    "yolov3": Entry(
        "Darknet-53 and three anchor heads, as published",
        "yolo.YoloV3",
        recipe=_YOLO_BASE,
        anchored=True,
    ),
    "yolov3-deck": Entry(
        "yolov3 for crowded decks: class-aware mosaic, fitted anchors, adaptive Soft-NMS",
        "yolo.YoloV3",
        recipe={
            **_YOLO,
            "augmentation": {"mosaic": 1, "occlusion": 0.5},
            "anchors": "fitted",
            "suppression": "adaptive",
        },
        anchored=True,
    ),
    "yolov3f": Entry(
        "yolov3 for sonar, with a second Darknet-53 on the point map",
        "yolo.YoloV3F",
        recipe={**_YOLO_BASE, "anchors": "fitted", "points": "map"},
        anchored=True,
        with_points="yolo.YoloV3F",
    ),
    "faster-rcnn-ship": Entry(
        "Faster R-CNN on ResNet-50, with a normalised 4096-4096 head, for ships",
        "faster_rcnn.ShipRcnn",
        recipe=_ON_RESNET | _RCNN,
        anchored=True,
        anchor_grid=True,
    ),
    "faster-rcnn-vgg16": Entry(
        "a baseline: the original Faster R-CNN",
        "faster_rcnn.VggRcnn",
        recipe=_ON_VGG | _RCNN,
        anchored=True,
        anchor_grid=True,
    ),
    "ssd300": Entry(
        "a baseline: SSD on VGG16, at 300 px",
        "ssd.Ssd300",
        recipe={**_SSD, "size": 300},
        fit="stretch",
        stride=1,
    ),
    "ssd512": Entry(
        "a baseline: SSD on VGG16, at 512 px",
        "ssd.Ssd512",
        recipe={**_SSD, "size": 512},
        fit="stretch",
        stride=1,
    ),
    "retinanet": Entry(
        "a baseline: ResNet-50, a feature pyramid and focal loss",
        "retinanet.RetinaNet",
        recipe={**_ON_RESNET, "suppression": "hard"},
    ),
}


def entry(name: str) -> Entry:
    if name not in NETWORKS:
        raise UsageError(f"{name}: no such network; choose from {', '.join(NETWORKS)}")
    return NETWORKS[name]
