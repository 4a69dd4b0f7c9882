"""What every network gives the training loop and the exporter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Target(NamedTuple):
    """One picture's boxes in input pixels. What lies in an ``ignored`` box teaches nothing."""

    boxes: Tensor
    class_ids: Tensor
    ignored: Tensor

    def excuses(self, boxes: Tensor) -> Tensor:
        """Which of the boxes lie mostly inside one of the ignored ones, if there are any."""
        boxes = right_way_out(boxes)
        low = torch.maximum(boxes[:, None, :2], self.ignored[:, :2])
        high = torch.minimum(boxes[:, None, 2:], self.ignored[:, 2:])
        inside = (high - low).clamp(min=0).prod(-1)
        return (2 * inside >= (boxes[:, None, 2:] - boxes[:, None, :2]).prod(-1)).any(1)


def right_way_out(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[:, :2], torch.maximum(boxes[:, 2:], boxes[:, :2] + 0.1)], 1)


class Network(nn.Module, ABC):
    """Three functions, none of which depends on the mode. ``backbone`` is the pretrained part."""

    backbone: nn.Module

    @abstractmethod
    def forward(self, images: Tensor) -> list[Tensor]:
        """Raw outputs for (batch, channels, height, width) pixels between 0 and 1.

        A network that is built with points takes their maps too, as a second argument.
        """

    @abstractmethod
    def loss(self, raw: list[Tensor], targets: Sequence[Target]) -> dict[str, Tensor]:
        """Named terms, which the loop adds up."""

    @abstractmethod
    def decode(self, raw: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Boxes (N, 4) and scores (N, classes) for a batch of one, before suppression."""

    @classmethod
    def can_be_pretrained(cls, **options: Any) -> bool:
        """False where ImageNet weights are out of reach, and it can as well start from nothing."""
        return True

    def early_layers(self) -> nn.Module:
        """Layers that stay as they were pretrained: their large maps are dear to train."""
        return nn.Sequential()

    def links(self) -> list[tuple[nn.BatchNorm2d, nn.Conv2d]]:
        """Each norm that feeds one layer alone, through a ReLU at most, with that layer."""
        return []

    def class_rows(self) -> dict[str, list[int]]:
        """For each layer with outputs per class, the class of each output, or -1 if it has none."""
        return {}
