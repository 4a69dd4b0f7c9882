"""A recipe's optimisers, and their learning rate as the run goes on."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from keelsight.training.muon import Muon
from keelsight.training.recipe import Recipe

WARM_UP_STEPS, WARM_UP_SHARE = 100, 0.08
# Each takes the share of the run that is done, so a schedule scales with the run.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": lambda done: min(1, 0.01 + (1 - done) / 0.7),
    "cosine": lambda done: 0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2,
    "step": lambda done: 1 if done < 0.8 else 0.1,
}


class Optimisers:
    """Filters decay, and go to Muon if the recipe says so. Biases and norms do neither."""

    def __init__(
        self, model: nn.Module, backbone: nn.Module, recipe: Recipe, dtype: torch.dtype
    ) -> None:
        self._recipe = recipe
        self._weights = {name: w for name, w in model.named_parameters() if w.requires_grad}
        pretrained = set(backbone.parameters())
        # Muon is for hidden layers that mix channels: not the first, depthwise or output ones.
        hidden = {
            weight
            for name, weight in self._weights.items()
            if weight.ndim > 1 and weight.shape[1] > 4 and "predict" not in name
        }

        def groups(wanted: Callable[[Tensor], bool], decay: float) -> list[dict[str, Any]]:
            weights = [weight for weight in self._weights.values() if wanted(weight)]
            return [
                {
                    "params": [weight for weight in weights if (weight in pretrained) == inside],
                    "share": recipe.backbone_rate if inside else 1,
                    "weight_decay": decay,
                }
                for inside in (True, False)
            ]

        self._all: list[torch.optim.Optimizer]
        if recipe.optimiser == "muon":
            others = groups(lambda weight: weight not in hidden, 0)
            self._all = [
                Muon(groups(lambda weight: weight in hidden, recipe.weight_decay), dtype),
                torch.optim.AdamW(others, betas=(0.9, 0.99), fused=True),
            ]
            return
        every = groups(lambda weight: weight.ndim > 1, recipe.weight_decay)
        every += groups(lambda weight: weight.ndim <= 1, 0)
        if recipe.optimiser == "sgd":
            self._all = [torch.optim.SGD(every, momentum=0.9)]
        else:
            self._all = [torch.optim.AdamW(every, fused=True)]

    def step(self, step: int, done: float) -> None:
        warmth = min(1, max((step + 1) / WARM_UP_STEPS, done / WARM_UP_SHARE))
        rate = self._recipe.rate * warmth * SCHEDULES[self._recipe.schedule](done)
        for optimiser in self._all:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["share"]
            optimiser.step()
            optimiser.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": value
            for optimiser in self._all
            for name, weight in self._weights.items()
            for key, value in optimiser.state.get(weight, {}).items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        owners = {
            weight: optimiser
            for optimiser in self._all
            for group in optimiser.param_groups
            for weight in group["params"]
        }
        for path, value in tensors.items():
            name, key = path.split("/")
            weight = self._weights[name]
            # Fused steps need the state laid out in memory as the weight is.
            like = torch.empty_like(weight).copy_(value) if value.ndim else value.to(weight.device)
            owners[weight].state[weight][key] = like
