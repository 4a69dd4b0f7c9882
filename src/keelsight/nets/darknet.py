"""Darknet-53 at any width. The layers are timm's, so that its ImageNet weights load."""

from dataclasses import replace

import torch
from timm.models.cspnet import model_cfgs
from torch import Tensor, nn

from keelsight.nets.pretrained import timm_model

WEIGHTS = "darknet53.c2ns_in1k"


def narrowed(channels: int, width: float) -> int:
    return max(2 * round(channels * width / 2), 4)


class Darknet53(nn.Module):
    """Maps at strides 8, 16 and 32, with as many channels as ``widths`` says."""

    def __init__(self, channels: int, width: float, pretrained: bool) -> None:
        super().__init__()
        full = model_cfgs["darknet53"]
        widths = tuple(narrowed(count, width) for count in full.stages.out_chs)
        source = timm_model(
            WEIGHTS,
            pretrained,
            stem=replace(full.stem, out_chs=narrowed(32, width)),
            stages=replace(full.stages, out_chs=widths),
        )
        self.stem, self.stages, self.widths = source.stem.conv1, source.stages, widths[2:]
        with torch.no_grad():
            weight = self.stem.conv.weight
            if pretrained:
                # ImageNet's normalisation moves into the first layer, so bytes go straight in.
                mean, std = (
                    torch.tensor(source.pretrained_cfg[key]).view(3, 1, 1)
                    for key in ("mean", "std")
                )
                weight /= std
                self.stem.bn.running_mean += (weight * mean).sum((1, 2, 3))
            if channels == 1:
                self.stem.conv.in_channels = 1
                self.stem.conv.weight = nn.Parameter(weight.sum(1, keepdim=True))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[-3:]
