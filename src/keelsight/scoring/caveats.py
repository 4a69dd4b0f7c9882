"""Sentences that qualify a score. They name no folder, since reports are passed on."""

from collections.abc import Sequence

import numpy as np

from keelsight.core.text import counted
from keelsight.scoring.evaluation import ModelFacts
from keelsight.scoring.matching import Matching


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def unmatched_classes(matching: Matching, reported: Sequence[str], is_model: bool) -> list[str]:
    """``reported`` are the classes that a model knows, or that a file of predictions has."""
    labelled = [matching.classes[class_id] for class_id in np.flatnonzero(matching.class_boxes)]
    notes = []
    if lacking := [name for name in labelled if name not in reported]:
        notes.append(
            f"The model has no class named {listed(lacking)}, so those objects count as missed; "
            "--class OLD=NEW renames a class, and --class OLD= leaves it out"
            if is_model
            else f"Nothing is predicted for {listed(lacking)}, so those objects count as missed"
        )
    if extra := [name for name in reported if name not in matching.classes]:
        notes.append(f"The labels have no class named {listed(extra)}, so those are not scored")
    return notes


def over_cap(matching: Matching, cap: int, model_cap: int | None = None) -> list[str]:
    labelled, notes = matching.labelled, []
    counts = np.zeros((len(matching.samples), len(matching.classes)), int)
    np.add.at(counts, (labelled.picture, labelled.class_ids), ~labelled.ignored)
    limits = [
        (counts.max(1), cap, "objects of one class than the detection cap", "COCO's AP and AR are"),
        (counts.sum(1), model_cap, "objects than the model's detection cap", "every figure is"),
    ]
    for objects, limit, what, figures in limits:
        if limit is not None and (over := int((objects > limit).sum())):
            most, name = objects.max(), matching.samples[objects.argmax()].path.name
            notes.append(
                f"{counted(over, 'picture')} {'has' if over == 1 else 'have'} more {what} of "
                f"{limit} ({name} has {most}), so {figures} too low; "
                f"--max-detections {2 * most} raises the cap"
            )
    return notes


def seen_before(model: ModelFacts, pictures: int, own_thresholds: bool, unsplit: bool) -> list[str]:
    notes = []
    if model.trained_on:
        notes.append(
            f"The model was trained on {model.trained_on:,} of the {counted(pictures, 'picture')} "
            "scored, so every figure is better than it will be on new ones"
            + (
                "; --split val scores only the others"
                if unsplit and model.trained_on < pictures
                else ""
            )
        )
    if model.tuned_on and own_thresholds:
        notes.append(
            f"The model's thresholds were chosen on {model.tuned_on:,} of the "
            f"{counted(pictures, 'picture')} scored, so misses and false alarms look a little "
            "better than they will be on new ones; a test split gives fair figures"
        )
    return notes
