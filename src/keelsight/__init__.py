"""Find objects at sea: on deck, on the water and in forward-looking sonar."""

from typing import TYPE_CHECKING, Any

from keelsight.core.extras import import_part

if TYPE_CHECKING:
    from keelsight.core.detections import Detections
    from keelsight.core.errors import InputError, KeelsightError, UsageError
    from keelsight.datasets.reading import open_dataset
    from keelsight.jobs.evaluate import evaluate
    from keelsight.runtime.detector import Detector, load
    from keelsight.sonar.ping import Ping
    from keelsight.training.runs import export, train

__all__ = [
    "Detections",
    "Detector",
    "InputError",
    "KeelsightError",
    "Ping",
    "UsageError",
    "evaluate",
    "export",
    "load",
    "open_dataset",
    "train",
]

# Each name is imported when it is first used, so that detection never waits for torch.
_HOMES = {
    "core.detections": ("Detections",),
    "core.errors": ("InputError", "KeelsightError", "UsageError"),
    "datasets.reading": ("open_dataset",),
    "jobs.evaluate": ("evaluate",),
    "runtime.detector": ("Detector", "load"),
    "sonar.ping": ("Ping",),
    "training.runs": ("export", "train"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_part(home), name)
    raise AttributeError(f"module 'keelsight' has no attribute {name!r}")
