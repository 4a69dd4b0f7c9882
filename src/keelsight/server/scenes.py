"""Scene files as the server holds them: checked, and with their text, to be handed back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from keelsight.core.errors import InputError
from keelsight.media.frame import Frame
from keelsight.scene.scene_file import parse_scene, scene_bytes


class SceneFile:
    def __init__(self, content: bytes, classes: Sequence[str], source: str = "scene") -> None:
        self.content = content
        self.scene = parse_scene(content, classes, source)
        self.outline = {
            "picture": self.scene.picture,
            "zones": {name: corners.tolist() for name, corners in self.scene.zones.items()},
            "rules": [rule.name for rule in self.scene.rules],
        }

    @classmethod
    def read(cls, path: Path, classes: Sequence[str]) -> SceneFile:
        return cls(scene_bytes(path), classes, str(path))

    def entries(self) -> dict[str, Any]:
        """The file's keys and values for an editor, with each value still as it was typed."""
        return yaml.load(self.content, yaml.BaseLoader)

    def misfit(self, frame: Frame) -> InputError | None:
        try:
            self.scene.scale_from(frame.size, frame.source)
        except InputError as error:
            return error
        return None
