"""Every network by name. Reading the table needs no torch; building one does."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from keelsight.core.errors import UsageError

if TYPE_CHECKING:
    from keelsight.nets.network import Network


@dataclass(frozen=True)
class Entry:
    """``builder`` is ``module.name`` in this folder, and ``options`` are its keyword arguments.

    ``recipe`` holds what this network's training changes in the default recipe.
    """

    summary: str
    builder: str
    options: Mapping[str, Any] = field(default_factory=dict)
    recipe: Mapping[str, Any] = field(default_factory=dict)
    fit: Literal["pad", "stretch"] = "pad"
    stride: int = 32

    def build(self, classes: int, channels: int, pretrained: bool, **options: Any) -> Network:
        module, name = self.builder.split(".")
        builder = getattr(importlib.import_module(f"keelsight.nets.{module}"), name)
        return builder(classes, channels, pretrained, **{**self.options, **options})


NETWORKS = {
    "keel-n": Entry(
        "the default: anchor-free, shaped for INT8 on a small CPU",
        "keel.Keel",
        recipe={"start": "ships"},
    ),
}


def entry(name: str) -> Entry:
    if name not in NETWORKS:
        raise UsageError(f"{name}: no such network; choose from {', '.join(NETWORKS)}")
    return NETWORKS[name]
