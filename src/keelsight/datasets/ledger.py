"""The side that each picture of a folder was given, so that it keeps it when the set grows.

No rule alone can promise that: one new frame can join two old scenes. The user's folder is never
written to, so the record lives with the user's other application state.
"""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from keelsight.core.errors import InputError
from keelsight.core.files import check_version
from keelsight.datasets.dataset import SPLITS

log = logging.getLogger("keelsight")

FORMAT_VERSION = 1


class Ledger:
    """``sides`` maps fingerprints to splits. Other settings have a ledger of their own."""

    def __init__(self, root: Path, settings: object) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
        folder = Path(state) if state else Path.home() / ".local" / "state"
        name = f"{_digest(settings)}-{_digest(str(root.resolve()))}.json"
        self.path = folder / "keelsight" / "splits" / name
        self.sides: dict[str, str] = {}
        self._stored: dict[str, str] = {}

    def load(self, fingerprints: Iterable[str]) -> None:
        """A folder with no ledger takes over that of the largest set that it holds a copy of."""
        if self.path.exists():
            self.sides = self._stored = _read(self.path)
            return
        present = set(fingerprints)
        for other in sorted(self.path.parent.glob(f"{self.path.name.split('-')[0]}-*.json")):
            with suppress(InputError, OSError):
                sides = _read(other)
                if len(present & sides.keys()) >= 0.9 * len(sides) and len(sides) > len(self.sides):
                    self.sides = sides

    def record(self, sides: dict[str, str]) -> None:
        if sides.items() <= self._stored.items():
            return
        self.sides = self._stored = self.sides | sides
        lists = {
            split: [key for key, own in self.sides.items() if own == split] for split in SPLITS
        }
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # A file of its own, since every process of a parallel training run gets here at once.
            with tempfile.NamedTemporaryFile("w", dir=self.path.parent, delete=False) as file:
                json.dump({"version": FORMAT_VERSION, **lists}, file)
            Path(file.name).replace(self.path)
        except OSError as error:
            log.warning("warning: the split is not remembered (%s): %s", error.strerror, self.path)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def _read(path: Path) -> dict[str, str]:
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, "split", stored["version"], FORMAT_VERSION)
        return {picture: split for split in SPLITS for picture in stored[split]}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: damaged; delete it to split this set afresh") from None
