"""What the user asks of a training run. Whatever is left as None is chosen from the data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from keelsight.core.errors import InputError, UsageError
from keelsight.nets.table import entry
from keelsight.runtime.model_info import MAX_SIZE, MIN_SIZE, Points

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
SuppressionName = Literal["hard", "soft", "adaptive"]
LENGTHS = ("epochs", "minutes", "steps")
_STRICT = ConfigDict(extra="forbid")


@dataclass(frozen=True, config=_STRICT)
class Augmentation:
    """``mosaic``, ``mirror``, ``turn`` and ``occlusion`` are chances; ``zoom`` and ``stretch`` are
    greatest factors; the rest are strengths. None leaves it to the pictures."""

    mosaic: Share = 0.5
    zoom: Positive = 1.6
    stretch: Positive = 1.2
    mirror: Share = 0.5
    light: Amount = 0.35
    colour: Share = 0.5
    speckle: Amount | None = None
    occlusion: Share = 0.0
    turn: Share | None = 0.0


@dataclass(frozen=True, config=_STRICT)
class Recipe:
    """docs/training.md explains each field."""

    network: str = "keel-n"
    options: dict[str, Any] = field(default_factory=dict)
    start: str = "imagenet"
    classes: dict[str, str | None] = field(default_factory=dict)
    size: Annotated[int, Field(ge=MIN_SIZE, le=MAX_SIZE)] | None = None
    window: Annotated[int, Field(ge=64, le=MAX_SIZE)] | None = None
    epochs: Positive | None = None
    minutes: Positive | None = None
    steps: Annotated[int, Field(ge=1)] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    batch: Annotated[int, Field(ge=1)] = 16
    optimiser: Literal["muon", "adam", "sgd"] = "muon"
    schedule: Literal["linear", "cosine", "step"] = "linear"
    rate: Positive = 4e-3
    backbone_rate: Amount = 0.1
    weight_decay: Amount = 0.05
    balance: Share = 0.5
    boost: tuple[str, ...] = ()
    teacher: Amount = 0.0
    augmentation: Augmentation | None = None
    anchors: Literal["published", "fitted"] = "published"
    suppression: SuppressionName | None = None
    tiled: bool | None = None
    points: Points = "none"
    int8: bool = True
    data: str = ""
    terms: str = ""


def make_recipe(file: Path | None, **settings: Any) -> Recipe:
    """The network's own recipe, changed by the file, changed by the settings that are not None."""
    given = {name: value for name, value in settings.items() if value is not None}
    asked = _read(file) if file else {}
    if given.keys() & LENGTHS:
        asked.update(dict.fromkeys(LENGTHS))
    asked.update(given)
    if len(lengths := [name for name in LENGTHS if asked.get(name)]) > 1:
        raise UsageError(f"give {lengths[0]} or {lengths[1]}, not both")
    defaults = entry(str(asked.get("network", Recipe.network))).recipe
    if isinstance(asked.get("augmentation"), dict):
        asked["augmentation"] = {**defaults.get("augmentation", {}), **asked["augmentation"]}
    try:
        return parse_recipe({**defaults, **asked})
    except ValidationError as error:
        fault = error.errors()[0]
        where = f"{file}: " if file and fault["loc"][0] not in given else ""
        cause = "no such setting" if fault["type"].startswith("unexpected") else fault["msg"]
        raise UsageError(f"{where}{'.'.join(map(str, fault['loc']))}: {cause}") from None


def parse_recipe(fields: Mapping[str, Any]) -> Recipe:
    return TypeAdapter(Recipe).validate_python(fields)


def _read(file: Path) -> dict[str, Any]:
    try:
        fields = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{file}: not valid YAML ({' '.join(str(error).split())})") from None
    if not isinstance(fields, dict):
        raise InputError(f"{file}: a recipe is a list of `setting: value` lines")
    return fields
