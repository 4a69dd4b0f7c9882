"""One model's scores on one split, with all that a reader needs in order to trust them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from keelsight.runtime.model_info import ModelInfo
from keelsight.scoring.intervals import spread_around
from keelsight.scoring.mistakes import Mistakes
from keelsight.scoring.scores import Scores
from keelsight.scoring.thresholds import recall_thresholds

WHOLE_SET = "all"  # stands for the split, in a set that has none


@dataclass(frozen=True)
class ModelFacts:
    """``trained_on`` and ``tuned_on`` count the scored pictures that the model has seen."""

    info: ModelInfo
    megabytes: float | None
    frames_per_second: float
    cores: int
    max_detections: int
    trained_on: int
    tuned_on: int


@dataclass(frozen=True)
class Evaluation:
    """``model`` is None for a file of predictions. ``notes`` qualify the figures.

    ``name``, ``data`` and ``notes`` hold no local paths: they go into reports that are passed on.
    ``unusable`` counts the pictures that could not be read, and were left out.
    """

    name: str
    data: str
    split: str
    scores: Scores
    notes: tuple[str, ...] = ()
    model: ModelFacts | None = None
    wanted_recall: float | None = None
    unusable: int = 0

    @property
    def ap(self) -> float:
        return self.scores.ap

    @property
    def ap50(self) -> float:
        return self.scores.ap50

    def as_dict(self) -> dict[str, Any]:
        """What ``keelsight eval --json`` prints."""
        return self._figures

    @cached_property
    def _figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"model": self.name, "data": self.data, "split": self.split}
        if model := self.model:
            figures |= {
                "network": model.info.network,
                "size": model.info.size,
                "arithmetic": model.info.precision,
                "megabytes": model.megabytes,
                "frames_per_second": model.frames_per_second,
                "cores": model.cores,
                "trained_on_images": model.trained_on,
                "tuned_on_images": model.tuned_on,
            }
        figures |= {"ap_interval": self.scores.ap_interval, **self.scores.as_dict()}
        if self.wanted_recall is not None:
            figures["for_recall"] = self._for_recall(self.wanted_recall)
        return figures | {"warnings": list(self.notes)}

    def _for_recall(self, recall: float) -> dict[str, Any]:
        matching = self.scores.matching
        mistakes = Mistakes(matching, recall_thresholds(matching, recall)[0])
        classes = {}
        for class_id, name in enumerate(matching.classes):
            tally = mistakes.tally(class_id)
            reached = tally["recall"] >= recall - 1e-9 if tally["boxes"] else None
            threshold = mistakes.thresholds[class_id]
            classes[name] = {"threshold": threshold, "reached": reached, **tally}
        return {"wanted": recall, **mistakes.tally(), "classes": classes}


def side_by_side(evaluations: Sequence[Evaluation]) -> list[dict[str, Any]]:
    """Each one's figures, with its gain in AP over the first where they scored the same pictures.

    Both are resampled with the same draws, so the gain's interval is far narrower than an AP's.
    """
    first = evaluations[0].scores
    pictures = [sample.path for sample in first.matching.samples]
    rows = [evaluations[0].as_dict()]
    for other in evaluations[1:]:
        row = other.as_dict()
        if [sample.path for sample in other.scores.matching.samples] == pictures:
            gain, gains = other.ap - first.ap, other.scores.resampled_ap - first.resampled_ap
            row = row | {"ap_gain": gain, "ap_gain_interval": spread_around(gain, gains, -1)}
        rows.append(row)
    return rows
