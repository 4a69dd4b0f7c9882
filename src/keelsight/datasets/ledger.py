"""The side that each picture of a folder was given, so that it keeps it when the set grows.

No rule alone can promise that: one new frame can join two old scenes. The user's folder is never
written to, so the record lives with the user's other application state.
"""

import hashlib
import json
import logging
import os
import tempfile
from pathlib import Path

from keelsight.core.errors import InputError
from keelsight.datasets.dataset import SPLITS

log = logging.getLogger("keelsight")

FORMAT_VERSION = 1


class Ledger:
    """``sides`` maps fingerprints to splits. Other settings have a ledger of their own."""

    def __init__(self, root: Path, settings: object) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
        name = hashlib.sha256(json.dumps([str(root.resolve()), settings]).encode()).hexdigest()
        folder = Path(state) if state else Path.home() / ".local" / "state"
        self.path = folder / "keelsight" / "splits" / f"{name[:16]}.json"
        self.sides: dict[str, str] = {}

    def load(self) -> None:
        try:
            stored = json.loads(self.path.read_bytes())
            if stored["version"] > FORMAT_VERSION:
                raise InputError(f"{self.path}: written by a newer keelsight; upgrade to use it")
            self.sides = {picture: split for split in SPLITS for picture in stored[split]}
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.path}: damaged; delete it to split this set afresh") from None

    def record(self, sides: dict[str, str]) -> None:
        if sides.items() <= self.sides.items():
            return
        self.sides |= sides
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
