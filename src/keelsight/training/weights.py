"""Trained weights: storing them, and starting another run from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from keelsight.core.errors import InputError, UsageError
from keelsight.nets.keel import Keel
from keelsight.nets.network import Network
from keelsight.nets.table import entry
from keelsight.runtime.model_file import BUNDLED
from keelsight.runtime.model_info import ModelInfo
from keelsight.training.batches import Batches
from keelsight.training.plan import Plan
from keelsight.training.pruning import prune
from keelsight.training.tensor_files import read_tensors, write_tensors

PRUNING_WINDOWS = 128


@dataclass(frozen=True)
class Trained:
    """``options`` are those that the network was built with; ``history`` is for the report."""

    network: Network
    info: ModelInfo
    options: dict[str, Any]
    history: list[dict[str, Any]]

    def save(self, path: Path, halved: bool = False) -> None:
        """``halved`` stores the filters in half precision. Norms' statistics need every digit."""
        tensors = {
            name: tensor.half() if halved and tensor.ndim > 1 else tensor
            for name, tensor in self.network.state_dict().items()
        }
        facts = {"info": self.info.to_json(), "options": self.options, "history": self.history}
        write_tensors(path, tensors, facts)

    @classmethod
    def load(cls, path: Path) -> Trained:
        tensors, facts = read_tensors(path)
        if "info" not in facts:
            raise InputError(f"{path}: a checkpoint, not the weights of a finished run")
        info, options = ModelInfo.from_json(facts["info"], str(path)), facts["options"]
        network = entry(info.network).build(len(info.classes), info.channels, False, **options)
        network.load_state_dict(tensors)
        return cls(network.eval(), info, options, facts["history"])


def with_reachable_start(plan: Plan) -> Plan:
    """The plan, made ``bare`` if its network goes without the ImageNet weights that it lacks."""
    recipe = plan.recipe
    if plan.start == "imagenet" and not entry(recipe.network).can_be_pretrained(**recipe.options):
        return replace(plan, bare=True)
    return plan


def read_start(plan: Plan) -> Trained | None:
    """The trained model that the run starts from, if any."""
    if plan.start in ("imagenet", "nothing"):
        return None
    return Trained.load(find_weights(plan.start, "imagenet", "nothing"))


def bare_network(plan: Plan, pretrained: bool = False, **options: Any) -> Network:
    torch.manual_seed(plan.recipe.seed)
    try:
        return entry(plan.recipe.network).build(
            len(plan.classes), plan.channels, pretrained, **plan.options | options
        )
    except TypeError as error:
        raise UsageError(f"options: {error}") from None


def starting_network(plan: Plan, source: Trained | None, batches: Batches) -> Network:
    """The network before its first step. A keel that is thinner than its start is pruned to fit."""
    wider = (
        {} if plan.start == "nothing" else _wider(source.options if source else {}, plan.options)
    )
    network = bare_network(plan, plan.start == "imagenet", **wider)
    if source:
        name = plan.recipe.network
        if type(source.network) is not type(network) and source.info.network != name:
            raise UsageError(f"{plan.start}: holds {source.info.network}, not {name}")
        _carry_over(source, network, plan.classes)
    if wider and isinstance(network, Keel) and isinstance(thin := bare_network(plan), Keel):
        steps = range(math.ceil(PRUNING_WINDOWS / plan.recipe.batch))
        counts = [span.width for span in thin.spans()]
        prune(network, counts, (batches.make(step).inputs(torch.device("cpu")) for step in steps))
    return network


def find_weights(start: str, *other_names: str) -> Path:
    """``other_names`` are what else the caller would have taken, for the message."""
    bundled = {path.stem: path for path in BUNDLED.glob("*.safetensors")}
    if start in bundled:
        return bundled[start]
    for path in (Path(start) / "weights.safetensors", Path(start)):
        if path.is_file():
            return path
    names = ", ".join([*bundled, *other_names])
    raise InputError(f"{start}: no such weights; give a finished run's folder, or one of {names}")


def _wider(start: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """The options in which a keel's start has more channels than are wanted."""
    wider = {}
    if wanted.get("expansion", 1) < start.get("expansion", 1):
        wider["expansion"] = start.get("expansion", 1)
    if wanted.get("slim") and not start.get("slim"):
        wider["slim"] = False
    return wider


@torch.no_grad()
def _carry_over(source: Trained, network: Network, classes: Sequence[str]) -> None:
    """Copy every weight. A class keeps its outputs if its name stays; a new one starts afresh."""
    old_rows, new_rows = source.network.class_rows(), network.class_rows()
    old_weights = source.network.state_dict()
    pairs = [(-1, -1)] + [
        (source.info.classes.index(name), class_id)
        for class_id, name in enumerate(classes)
        if name in source.info.classes
    ]
    for name, weight in network.state_dict().items():
        if name.endswith("point_weight") and name not in old_weights:
            continue  # a camera's model has no filters for a point map
        if source.options.get("levels") == 2 and name not in old_weights:
            continue  # the third level starts afresh
        if name not in old_weights:
            raise UsageError(f"start: it has no {name}; use the options that it was built with")
        layer, old = name.rpartition(".")[0], old_weights[name]
        if layer in new_rows and old.shape[1:] == weight.shape[1:]:
            was, now = torch.tensor(old_rows[layer]), torch.tensor(new_rows[layer])
            for old_class, new_class in pairs:
                weight[now == new_class] = old[was == old_class]
        else:
            weight.copy_(_refit(old, weight.shape, name))


def _refit(old: Tensor, shape: torch.Size, name: str) -> Tensor:
    if old.shape == shape:
        return old
    if old.ndim == 4 and len(old) == shape[0] and {old.shape[1], shape[1]} == {1, 3}:
        return old.sum(1, keepdim=True) / shape[1]  # the same answer to a grey picture
    raise UsageError(f"start: its {name} has another shape; use the options that it was built with")
