"""Published weights, from the Hugging Face hub or its cache."""

from typing import Any

import timm
import torch
from torch import nn

from keelsight.core.errors import InputError


def timm_model(name: str, pretrained: bool, **options: Any) -> Any:
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except OSError:  # the hub client's errors are all of this kind
        raise InputError(
            f"timm/{name}: these weights are not cached and could not be downloaded; "
            "connect once, or choose another --start"
        ) from None


@torch.no_grad()
def fit_stem(source: Any, stem: nn.Conv2d, norm: Any, channels: int, normalised: bool) -> None:
    """Make a timm model's first layer take ``channels`` of plain pixels.

    If it was trained on ``normalised`` ones, that moves into the layer, so bytes go straight in.
    """
    if normalised:
        mean, std = (torch.tensor(source.pretrained_cfg[key]) for key in ("mean", "std"))
        stem.weight.div_(std[:, None, None])
        norm.running_mean += (stem.weight * mean[:, None, None]).sum((1, 2, 3))
    if channels == 1:
        stem.in_channels, stem.weight.data = 1, stem.weight.sum(1, keepdim=True)
