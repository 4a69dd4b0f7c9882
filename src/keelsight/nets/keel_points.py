"""keel with a sonar's point map as three more input channels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from keelsight.nets.keel import Keel


class WideStem(nn.Conv2d):
    """The points' filters start at zero, so the network starts as the one without them."""

    def __init__(self, stem: nn.Conv2d) -> None:
        super().__init__(stem.in_channels, stem.out_channels, 3, 2, 1, bias=False)
        self.weight = stem.weight
        self.point_weight = nn.Parameter(torch.zeros(stem.out_channels, 3, *stem.kernel_size))

    def forward(self, inputs: Tensor) -> Tensor:
        weight = torch.cat([self.weight, self.point_weight], 1)
        return functional.conv2d(inputs, weight, None, self.stride, self.padding)


class KeelWithPoints(Keel):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        first: Any = self.get_submodule("backbone.stages.0")
        first[0] = WideStem(first[0])

    def forward(self, images: Tensor, points: Tensor) -> list[Tensor]:  # type: ignore[override]
        return super().forward(torch.cat([images, points], 1))
