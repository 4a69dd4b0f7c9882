"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from rich import progress as bars
from rich.console import Console

from keelsight.training.batches import Batches
from keelsight.training.learner import Learner
from keelsight.training.plan import Plan
from keelsight.training.team import Team

log = logging.getLogger("keelsight")

CHECKPOINT_SECONDS = 30
RECORDS = 20  # points on the loss curve
SCORE_EVERY = 4  # every so many of them has an AP too
SCORING_SHARE = 0.05  # unless that would take more of the run's time than this
PLAIN_END = 0.15  # the run ends on single pictures, as detection sees them


@dataclass
class Progress:
    """How far a run has come. ``recent`` sums the losses, and the steps, since the last record."""

    step: int = 0
    seconds: float = 0.0
    recent: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)

    def done(self, plan: Plan) -> float:
        """The share of the run that is over."""
        if plan.steps:
            return self.step / plan.steps
        return min(self.seconds / (60 * (plan.recipe.minutes or 0)), 1)


def fit(
    learner: Learner,
    batches: Batches,
    plan: Plan,
    progress: Progress,
    team: Team,
    validate: Callable[[], float],
    save: Callable[[], None],
) -> None:
    """Train on from ``progress`` to the end. Only the leader calls ``validate`` and ``save``."""
    rows = slice(team.rank, None, team.size)
    started, due = time.monotonic() - progress.seconds, time.monotonic() + CHECKPOINT_SECONDS
    done, may_score = progress.done(plan), 0.0
    with ThreadPoolExecutor(1) as loader, _bar(team) as bar:
        task = bar.add_task("training", total=1)
        coming = loader.submit(batches.make, progress.step, done < 1 - PLAIN_END, rows)
        while done < 1:
            batch, step = coming.result(), progress.step
            progress.step += 1
            coming = loader.submit(
                batches.make, step + 1, progress.done(plan) < 1 - PLAIN_END, rows
            )
            torch.manual_seed(np.random.default_rng([plan.recipe.seed, step]).integers(2**62))
            for name, value in {"steps": 1, **learner.learn(batch, step, done)}.items():
                progress.recent[name] = progress.recent.get(name, 0) + value
            progress.seconds = team.leaders(time.monotonic() - started)
            before, done = done, progress.done(plan)
            bar.update(task, completed=done)
            if not team.leads:
                continue
            if _passes(before, done, RECORDS):
                ap, now = None, time.monotonic()
                if _passes(before, done, RECORDS // SCORE_EVERY) and now >= may_score:
                    ap = validate()
                    may_score = now + (time.monotonic() - now) / SCORING_SHARE
                _record(progress, plan, ap, bar.console)
            if (now := time.monotonic()) > due or done >= 1:
                save()
                # A large network takes seconds to save, so it waits as many times longer.
                due = time.monotonic() + CHECKPOINT_SECONDS * max(time.monotonic() - now, 1)


def _passes(before: float, done: float, marks: int) -> bool:
    return math.floor(done * marks) > math.floor(before * marks)


def _record(progress: Progress, plan: Plan, ap: float | None, console: Console) -> None:
    steps = progress.recent.pop("steps")
    losses = {name: total / steps for name, total in progress.recent.items()}
    epoch, minutes = progress.step / plan.steps_per_epoch, progress.seconds / 60
    progress.history.append({"epoch": epoch, "minutes": minutes, "losses": losses, "ap": ap})
    progress.recent.clear()
    line = f"epoch {epoch:5.1f}  loss {sum(losses.values()):6.3f}"
    line += f"  {minutes * (1 / progress.done(plan) - 1):5.1f} min left"
    line += "" if ap is None else f"  AP {100 * ap:.1f}"
    # A log line would tear the bar; with no terminal there is no bar, and the lines stand for it.
    if not console.is_terminal:
        log.info("%s", line)
    elif ap is not None:
        console.print(line, highlight=False)


def _bar(team: Team) -> bars.Progress:
    console = Console(stderr=True)
    return bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not (team.leads and console.is_terminal),
    )
