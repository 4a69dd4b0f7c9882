"""A run's folder: what was asked, how far it has come, and what it made."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.dataclasses import dataclass
from torch import Tensor

from keelsight.core.errors import InputError, UsageError
from keelsight.core.files import check_version, locked, replacing
from keelsight.datasets.dataset import Dataset
from keelsight.datasets.fingerprints import fingerprint
from keelsight.training.loop import Progress
from keelsight.training.plan import Plan
from keelsight.training.recipe import Augmentation, Recipe, make_recipe
from keelsight.training.tensor_files import read_tensors, write_tensors

# What an older format lacks, such as `window`, `expansion` or `turn`, has a default to suit it.
FORMAT_VERSION = 4


@dataclass(frozen=True)
class Run:
    """``run.json``. ``data`` is where the set lay; ``digest`` tells whether it has changed."""

    data: str
    digest: str
    plan: Plan
    format: int = FORMAT_VERSION


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model.onnx"
        self.float_model = path / "model-float.onnx"
        self.weights = path / "weights.safetensors"
        self.report = path / "report.html"
        self._run = path / "run.json"
        self._checkpoint = path / "checkpoint.safetensors"

    @contextmanager
    def held(self) -> Iterator[None]:
        if not self._run.exists() and any(self.path.glob("[!.]*")):
            raise UsageError(f"{self.path}: not empty, and not a run; choose another folder")
        with locked(self.path, "another process is using this run"):
            yield

    def read(self) -> Run:
        if not self._run.is_file():
            raise InputError(f"{self.path}: not a run folder; `keelsight train` makes one")
        try:
            stored = json.loads(self._run.read_bytes())
            check_version(self.path, "run", stored["format"], FORMAT_VERSION)
            return TypeAdapter(Run).validate_python(stored)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._run}: damaged") from None

    def claim(self, asked: Run) -> Plan:
        """The plan to follow: the stored one, if this folder holds a run of the same command."""
        # Until a checkpoint stands there is nothing to lose, and a mistyped command can be mended.
        if self._checkpoint.exists() or self.weights.exists():
            stored = self.read()
            if difference := _difference(stored, asked):
                raise UsageError(f"{self.path}: holds a run {difference}; choose another folder")
            asked = replace(asked, plan=stored.plan, format=stored.format)
        with replacing(self._run) as partial:
            partial.write_text(json.dumps(asdict(asked), indent=2), "utf-8")
        return asked.plan

    def save_checkpoint(self, tensors: dict[str, Tensor], progress: Progress) -> None:
        write_tensors(self._checkpoint, tensors, asdict(progress))

    def load_checkpoint(self) -> tuple[dict[str, Tensor], Progress]:
        if not self._checkpoint.exists():
            return {}, Progress()
        tensors, facts = read_tensors(self._checkpoint)
        return tensors, Progress(**facts)

    def drop_checkpoint(self) -> None:
        self._checkpoint.unlink(missing_ok=True)


def digest(dataset: Dataset) -> str:
    """Changes with any picture, box or class that training uses, but not with where they lie."""
    hashed = hashlib.sha256(json.dumps(dataset.classes).encode())
    for split in ("train", "val"):
        for sample in dataset.splits.get(split, ()):
            labels = (sample.boxes.astype(float).round(1), sample.class_ids, sample.ignored)
            facts = [split, fingerprint(sample), *(column.tolist() for column in labels)]
            hashed.update(json.dumps(facts).encode())
    return hashed.hexdigest()


def _difference(stored: Run, asked: Run) -> str:
    was, now = _settings(stored.plan.recipe), _settings(asked.plan.recipe)
    unsaid = {}
    if stored.format < 3 and now["network"] in ("keel-n", "keel-s"):
        # What a command left unsaid then took Recipe's default, and now takes keel's own.
        own = _settings(make_recipe(None, network=now["network"]))
        plain = _settings(Recipe(now["network"], start=own["start"]))
        unsaid = {name: (plain[name], own[name]) for name in own}
    for name, old in was.items():
        if old != now[name] and (old, now[name]) != unsaid.get(name):
            return f"with {name} {'unset' if old is None else old}"
    return "on other pictures or labels" if stored.digest != asked.digest else ""


def _settings(recipe: Recipe) -> dict[str, Any]:
    settings = asdict(replace(recipe, augmentation=recipe.augmentation or Augmentation()))
    augmentation = settings.pop("augmentation")
    return settings | augmentation
