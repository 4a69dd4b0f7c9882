"""``train`` and ``export``, from the user's call to the run folder."""

import logging
import math
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from keelsight.core.errors import InputError, UsageError
from keelsight.datasets.checking import Check, check_dataset
from keelsight.datasets.dataset import Dataset
from keelsight.datasets.fingerprints import fingerprint
from keelsight.datasets.reading import open_dataset
from keelsight.datasets.splitting import with_validation
from keelsight.nets.table import entry
from keelsight.runtime.detector import Detector
from keelsight.runtime.model_info import Card, ModelInfo
from keelsight.scoring.scores import score
from keelsight.scoring.thresholds import DEFAULT_THRESHOLD, check_recall
from keelsight.training.batches import Batches
from keelsight.training.export import torch_engine
from keelsight.training.learner import Learner
from keelsight.training.loop import fit
from keelsight.training.plan import Plan, make_plan, spread
from keelsight.training.publish import detect_all, publish
from keelsight.training.recipe import Recipe, SuppressionName, make_recipe
from keelsight.training.run_folder import Run, RunFolder, digest
from keelsight.training.team import Team, assemble
from keelsight.training.weights import (
    Trained,
    bare_network,
    read_start,
    starting_network,
    with_reachable_start,
)

log = logging.getLogger("keelsight")

# The validation pictures that are scored while training runs: so many, of at most so many pixels.
WATCHED_PICTURES, WATCHED_PIXELS = 100, 20_000_000
WATCHED_CONF = 0.01  # a young network's fainter boxes are most of the work, and hardly move its AP
Location = str | os.PathLike[str]


def train(
    data: Location,
    out: Location,
    *,
    model: str | None = None,
    size: int | None = None,
    epochs: float | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    start: Location | None = None,
    classes: Mapping[str, str | None] | None = None,
    recipe: Location | None = None,
    **settings: Any,
) -> Path:
    """Train a network on a data set, and return the model file to deploy.

    ``recipe`` is a YAML file of settings, which the other arguments override. The same call
    resumes a run that was stopped; a different one is refused.
    """
    asked = make_recipe(
        Path(recipe) if recipe else None,
        network=model,
        size=size,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        start=start and os.fspath(start),
        classes=classes or None,
        **settings,
    )
    folder, given = RunFolder(Path(out)), open_dataset(data, classes=asked.classes)
    check = _checked(given)
    dataset = check.dataset
    plan = with_reachable_start(make_plan(asked, dataset))
    run = Run(str(Path(data).resolve()), digest(dataset), plan)
    with assemble() as team, folder.held() if team.leads else nullcontext():
        if asked.batch < team.size:
            raise UsageError(f"a batch of {asked.batch} is too small for {team.size} processes")
        plan = team.leaders(folder.claim(run) if team.leads else run.plan)
        if team.leads:
            _announce(plan, check, own_split="val" in given.splits)
        if not team.leaders(folder.weights.exists()):
            _train(plan, dataset, folder, team)
        if team.leads:
            folder.drop_checkpoint()
            if not folder.report.exists() or not folder.model.exists():
                trained = Trained.load(folder.weights)
                publish(trained, dataset, folder, int8=asked.int8, suppression=asked.suppression)
    return folder.model


def export(
    run: Location,
    *,
    data: Location | None = None,
    size: int | None = None,
    recall: float | None = None,
    int8: bool | None = None,
    suppression: SuppressionName | None = None,
) -> Path:
    """Write a finished run's model files and report again, and return the file to deploy.

    ``data`` is needed only if the data set has moved. ``recall`` asks for thresholds that reach it.
    ``int8`` and ``suppression`` replace the recipe's.
    """
    folder = RunFolder(Path(run))
    stored = folder.read()
    if recall is not None:
        check_recall(recall)
    if suppression not in (None, *get_args(SuppressionName)):
        raise UsageError(f"suppression is hard, soft or adaptive, not {suppression}")
    suppression = suppression or stored.plan.recipe.suppression
    int8 = stored.plan.recipe.int8 if int8 is None else int8
    if not folder.weights.exists():
        raise InputError(f"{run}: its training has not finished; repeat its `train` command")
    if data is None and not Path(stored.data).exists():
        raise InputError(f"{run}: its data set is no longer at {stored.data}; name it with --data")
    given = open_dataset(data or stored.data, classes=stored.plan.recipe.classes)
    dataset = _checked(given).dataset
    with folder.held():
        trained = Trained.load(folder.weights)
        if dataset.classes != trained.info.classes:
            raise InputError(
                f"{dataset.root}: its classes are not the run's ({', '.join(trained.info.classes)})"
            )
        detector = Detector(torch_engine(trained.network), trained.info).with_settings(size=size)
        publish(replace(trained, info=detector.info), dataset, folder, recall, int8, suppression)
    return folder.model


def _checked(given: Dataset) -> Check:
    """The check of the set with a validation split. Its ``dataset`` has no damaged pictures."""
    check = check_dataset(with_validation(given))
    for split in ("train", "val"):
        if not check.dataset.splits.get(split):
            raise InputError(f"{given.root}: no usable picture in {split}; see `keelsight check`")
    return check


def _announce(plan: Plan, check: Check, own_split: bool) -> None:
    dataset = check.dataset
    size = max(max(plan.seen_size(sample).tolist()) for sample in dataset.splits["train"])
    for warning in [*replace(check, size=size).warnings(), *plan.warnings()]:
        log.warning("warning: %s", warning)
    train, val = (len(dataset.splits[split]) for split in ("train", "val"))
    how = "" if own_split else ", split by scene"
    log.info("%d training and %d validation pictures%s", train, val, how)
    log.info("%s", plan.describe())


def _train(plan: Plan, dataset: Dataset, folder: RunFolder, team: Team) -> None:
    samples, val = dataset.splits["train"], dataset.splits["val"]
    room = math.ceil(WATCHED_PIXELS / max(plan.seen_size(sample).prod() for sample in val))
    watched = spread(val, min(WATCHED_PICTURES, room))
    source, batches = read_start(plan), Batches(samples, plan)
    origin = source.info if source else None
    info = _describe(plan, dataset, origin)
    tensors, progress = team.leaders(folder.load_checkpoint())
    network = bare_network(plan) if tensors else starting_network(plan, source, batches)
    learner = Learner(network, _followed(plan), samples, team)
    if tensors:
        learner.load_state_dict(tensors)
        log.info("resuming at step %d", progress.step)

    def validate() -> float:
        found = detect_all(Detector(torch_engine(learner.average), info), watched, WATCHED_CONF)
        return score(watched, plan.classes, found).ap

    def save() -> None:
        folder.save_checkpoint(learner.state_dict(), progress)

    fit(learner, batches, plan, progress, team, validate, save)
    if team.leads:
        start = plan.start if origin is None else f"a model of {origin.card.data}"
        card = replace(
            info.card, training=f"{plan.in_epochs(progress.step)}, starting from {start}"
        )
        trained = Trained(learner.average, replace(info, card=card), plan.options, progress.history)
        trained.save(folder.weights)


def _followed(plan: Plan) -> Recipe:
    """A backbone that turned out bare has nothing to keep, so it learns at the full rate."""
    return replace(plan.recipe, start="nothing", backbone_rate=1) if plan.bare else plan.recipe


def _describe(plan: Plan, dataset: Dataset, origin: ModelInfo | None) -> ModelInfo:
    recipe, samples = plan.recipe, dataset.splits["train"]
    seen = {*map(fingerprint, samples), *(origin.trained_on if origin else ())}
    return ModelInfo(
        network=recipe.network,
        classes=plan.classes,
        size=plan.size,
        thresholds=(DEFAULT_THRESHOLD,) * len(plan.classes),
        stride=entry(recipe.network).stride,
        channels=plan.channels,
        fit=entry(recipe.network).fit,
        tiled=plan.tiled,
        input_kind=plan.input_kind,
        points=recipe.points,
        card=Card(recipe.data or f"{len(samples)} labelled pictures", recipe.terms),
        trained_on=tuple(sorted(seen)),
    )
