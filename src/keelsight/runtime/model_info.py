"""All that a model file says about itself, stored as JSON in the ONNX metadata."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from keelsight.core.errors import InputError
from keelsight.core.files import check_version
from keelsight.core.suppression import Suppression

FORMAT_VERSION = 3  # format 2 lacks the suppression's `quorum`, and format 1 its `vote` too
METADATA_KEY = "keelsight"
MIN_SIZE, MAX_SIZE = 32, 8192
Points = Literal["none", "map", "mask"]


@dataclass(frozen=True)
class Card:
    """Where a model came from. ``scores`` were measured on this file, on the validation split."""

    data: str = ""
    terms: str = ""
    training: str = ""
    scores: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelInfo:
    """``size`` is the longer side that pictures are scaled to.

    ``fit`` says how: ``pad`` keeps their shape and pads to a multiple of ``stride``, ``stretch``
    makes them square. With ``tiled``, a picture much larger than ``size`` is also searched at full
    resolution, in tiles of that size. ``thresholds`` has a confidence for each class.
    ``trained_on`` and ``tuned_on`` hold the fingerprints of the pictures that set the weights and
    the thresholds. Unless ``points`` is ``none``, the file has a second input of that name: a
    sonar's point map, or only the mask of where its points are.
    """

    network: str
    classes: tuple[str, ...]
    size: int
    thresholds: tuple[float, ...]
    stride: int = 32
    channels: int = 3
    fit: Literal["pad", "stretch"] = "pad"
    tiled: bool = False
    input_kind: Literal["camera", "sonar-fan", "sonar-polar"] = "camera"
    precision: Literal["float32", "int8"] = "float32"
    suppression: Suppression = field(default_factory=Suppression)
    card: Card = field(default_factory=Card)
    trained_on: tuple[str, ...] = ()
    tuned_on: tuple[str, ...] = ()
    points: Points = "none"

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **asdict(self)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str, source: str) -> ModelInfo:
        try:
            fields: dict[str, Any] = json.loads(text)
            check_version(source, "model", fields.pop("format"), FORMAT_VERSION)
            fields = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
            fields["suppression"] = Suppression(**fields["suppression"])
            fields["card"] = Card(**fields["card"])
            return cls(**fields)._checked()
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{source}: its keelsight metadata is damaged ({error})") from None

    def _checked(self) -> ModelInfo:
        """A stranger's file must not be able to ask for any amount of memory."""
        texts = (self.network, *self.classes, self.card.data, self.card.terms, self.card.training)
        valid = {
            "text": all(isinstance(text, str) for text in texts),
            "scores": all(isinstance(value, int | float) for value in self.card.scores.values()),
            "thresholds": 0 < len(self.thresholds) == len(self.classes)
            and all(0 <= threshold <= 1 for threshold in self.thresholds),
            "size": isinstance(self.size, int) and MIN_SIZE <= self.size <= MAX_SIZE,
            "stride": isinstance(self.stride, int) and 1 <= self.stride <= 512,
            "fit": self.fit in ("pad", "stretch"),
            "points": self.points in get_args(Points),
        }
        for name, good in valid.items():
            if not good:
                raise ValueError(f"bad {name}")
        return self
