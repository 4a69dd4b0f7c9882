"""A network in training: its optimisers, its running average, and one step of them."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from keelsight.core.errors import KeelsightError
from keelsight.datasets.dataset import Sample
from keelsight.nets.network import Network, Target
from keelsight.training.batches import Batch
from keelsight.training.optimisers import Optimisers
from keelsight.training.recipe import Recipe
from keelsight.training.teacher import Teacher
from keelsight.training.team import Team

MAX_GRADIENT = 10.0
AVERAGE_EVERY = 4
AVERAGE_SPAN = 0.05  # the average looks back over about this share of the steps so far


class Objective(nn.Module):
    """A batch's losses. They are inside ``forward`` because DDP sees only what happens there."""

    def __init__(self, network: Network, recipe: Recipe, samples: Sequence[Sample], team: Team):
        super().__init__()
        self.network = network
        self.teacher = Teacher(network, samples, team) if recipe.teacher else None
        self._teacher_weight = recipe.teacher
        self._team = team

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        device = self._team.device
        targets = [Target(*(column.to(device) for column in target)) for target in batch.targets]
        with self._team.autocast():
            losses = self.network.loss(self.network(*batch.inputs(device)), targets)
            if self.teacher:
                losses["teacher"] = self._teacher_weight * self.teacher(batch)
        return losses


class Learner:
    """``average`` is the network to score and export."""

    def __init__(self, network: Network, recipe: Recipe, samples: Sequence[Sample], team: Team):
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self._objective = Objective(network, recipe, samples, team).train()
        if recipe.start != "nothing":
            network.early_layers().eval().requires_grad_(False)
        for module in (self._objective, self.average):
            module.to(team.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._shared = DistributedDataParallel(self._objective) if team.size > 1 else None
        self._optimisers = Optimisers(self._objective, network.backbone, recipe, team.dtype)

    def learn(self, batch: Batch, step: int, done: float) -> dict[str, float]:
        losses = (self._shared or self._objective)(batch)
        total = torch.stack([*losses.values()]).sum()
        total.backward()
        gradient = nn.utils.clip_grad_norm_(self._objective.parameters(), MAX_GRADIENT)
        if not (total + gradient).isfinite():
            raise KeelsightError(
                f"the loss is not finite at step {step}; the last checkpoint is whole. "
                "Train again in a new folder, with a lower `rate` in a recipe"
            )
        self._optimisers.step(step, done)
        if step % AVERAGE_EVERY == 0:
            self._update_average(min(1, AVERAGE_EVERY / (AVERAGE_SPAN * (step + 1))))
        return {name: loss.item() for name, loss in losses.items()}

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{part}:{name}": tensor
            for part, holder in self._parts().items()
            for name, tensor in holder.state_dict().items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        for part, holder in self._parts().items():
            own = (name for name in tensors if name.startswith(f"{part}:"))
            holder.load_state_dict({name.partition(":")[2]: tensors[name] for name in own})

    def _parts(self) -> dict[str, nn.Module | Optimisers]:
        return {"model": self._objective, "average": self.average, "optimiser": self._optimisers}

    @torch.no_grad()
    def _update_average(self, weight: float) -> None:
        newest = self._objective.network.state_dict()
        for name, mean in self.average.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(newest[name], weight)
