"""Darknet-53 at any width. The layers are timm's, so that its ImageNet weights load."""

from dataclasses import replace

from timm.models.cspnet import model_cfgs
from torch import Tensor, nn

from keelsight.nets.pretrained import fit_stem, timm_model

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
        fit_stem(source, self.stem.conv, self.stem.bn, channels, normalised=pretrained)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[-3:]
