"""Distilling DINOv2 into keel's neck.

A few hundred boxes say little about what tells a ferry from a freighter; a foundation model's
features say much, at every place in every picture. They are computed once and follow each
picture into the training windows, so a step costs hardly more than without them.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from keelsight.core.errors import UsageError
from keelsight.datasets.dataset import Sample
from keelsight.nets.keel import STRIDES, Keel
from keelsight.nets.network import Network
from keelsight.nets.pretrained import timm_model
from keelsight.runtime.fitting import fitted_size
from keelsight.training.augment import Placement
from keelsight.training.batches import Batch
from keelsight.training.plan import spread
from keelsight.training.team import Team

TEACHER = "vit_small_patch14_reg4_dinov2.lvd142m"
PATCHES = 24  # along a picture's longer side
WIDTH = 128  # principal components kept
STRIDE = STRIDES[1]


class Teacher(nn.Module):
    """Call it after the network has seen a batch, for the loss on that batch."""

    def __init__(self, network: Network, samples: Sequence[Sample], team: Team) -> None:
        super().__init__()
        if not isinstance(network, Keel):
            raise UsageError("teacher: only the keel networks can learn from one")
        self.project = nn.Conv2d(sum(network.widths[1:]), WIDTH, 1)
        self._features = _describe(samples, team)
        self._maps: list[Tensor] = []
        network.neck.register_forward_hook(self._keep)

    def forward(self, batch: Batch) -> Tensor:
        cells = self._maps[1].shape[2:]
        joined = torch.cat([functional.interpolate(level, cells) for level in self._maps[1:]], 1)
        guess = functional.normalize(self.project(joined).float().permute(0, 2, 3, 1), dim=-1)
        wanted = torch.zeros(guess.shape)
        for window, origins in zip(wanted, batch.origins, strict=True):
            for index, placement in origins:
                _paste(self._features[index], placement, window)
        wanted = wanted.to(guess.device)
        return (wanted.norm(dim=-1) - (guess * wanted).sum(-1)).mean()

    def _keep(self, _neck: nn.Module, _inputs: object, maps: list[Tensor]) -> None:
        self._maps = maps


def _paste(features: Tensor, placement: Placement, window: Tensor) -> None:
    """Write a picture's features into the cells of its pane. Padding stays zero."""
    left, top, right, bottom = (round(edge / STRIDE) for edge in placement.pane)
    cells = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), -1)
    places = ((cells + 0.5) * STRIDE - placement.shift) / placement.gain
    grid = torch.from_numpy(2 * places - 1).float()
    grid = grid.flip(-1) if placement.transposed else grid
    sampled = functional.grid_sample(
        features.float().permute(2, 0, 1)[None], grid[None], "bilinear", "border", False
    )
    inside = (grid.abs() <= 1).all(-1, keepdim=True)
    window[top:bottom, left:right] = sampled[0].permute(1, 2, 0) * inside


@torch.no_grad()
def _describe(samples: Sequence[Sample], team: Team) -> list[Tensor]:
    """Each picture's unit feature vectors, (rows, columns, WIDTH)."""
    model = timm_model(TEACHER, pretrained=True, dynamic_img_size=True)
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    model.eval().to(team.device, team.dtype)
    patch = model.patch_embed.patch_size[0]
    maps = []
    for sample in samples:
        columns, rows = fitted_size(sample.width, sample.height, PATCHES)
        pixels = torch.tensor(sample.frame().scaled(columns * patch, rows * patch))
        image = ((pixels / 255 - mean) / std).permute(2, 0, 1)[None]
        tokens = model.forward_features(image.to(team.device, team.dtype))
        maps.append(tokens[0, model.num_prefix_tokens :].reshape(rows, columns, -1).half().cpu())
    some = torch.cat([features.flatten(0, 1) for features in spread(maps, 256)]).float()
    centre = some.mean(0)
    variances, axes = torch.linalg.eigh(some.T.cov())
    # Half-whitened, or sea against sky would drown the differences between boats.
    basis = axes[:, -WIDTH:] / variances[-WIDTH:].clamp(min=1e-6) ** 0.25
    return [functional.normalize((m.float() - centre) @ basis, dim=-1).half() for m in maps]
