"""Strict reading of YAML that people type: every refusal names the line and the key.

Values stay text until they are asked for, so a zone called ``no`` or a heading of ``045`` means
what it says, and a key given twice is noticed.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import yaml

from keelsight.core.errors import InputError

_MAX_ENTRIES = 200


@dataclass(frozen=True)
class Entry:
    node: yaml.Node
    source: str
    key: str = ""

    @classmethod
    def parse(cls, text: str | bytes, source: str) -> Entry:
        try:
            node = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
            raise InputError(f"{source}: {line}not valid YAML: {error.problem}") from None
        except (yaml.YAMLError, RecursionError):
            raise InputError(f"{source}: not YAML text; save it as UTF-8") from None
        if node is None:
            raise InputError(f"{source}: it is empty")
        return cls(node, source)

    def error(self, cause: str) -> InputError:
        key = f"{self.key}: " if self.key else ""
        return InputError(f"{self.source}: line {self.node.start_mark.line + 1}: {key}{cause}")

    def items(self) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for key, value in self._content(yaml.MappingNode, "keys with values, as in 'key: value'"):
            label = Entry(key, self.source, self.key)
            if label.text() in entries:
                raise label.error(f"{label.text()!r} is given twice")
            entries[label.text()] = Entry(value, self.source, label.text())
        return entries

    def fields(self, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Entry]:
        """The entries of a mapping with known keys. One left blank is absent."""
        entries = {key: entry for key, entry in self.items().items() if entry.node.value}
        for key, _ in self.node.value:
            Entry(key, self.source, self.key).choice([*required, *optional], "key")
        for key in required:
            if key not in entries:
                raise self.error(f"{key} is missing")
        return entries

    def members(self) -> list[Entry]:
        nodes = self._content(yaml.SequenceNode, "a list")
        return [Entry(node, self.source, self.key) for node in nodes]

    def one_or_more(self) -> list[Entry]:
        return self.members() if isinstance(self.node, yaml.SequenceNode) else [self]

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("expected a single value")
        text = " ".join(self.node.value.split())
        if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
            raise self.error(f"{text!r} holds a character that cannot be shown")
        return text

    def choice(self, known: Sequence[str], kind: str) -> str:
        if self.text() not in known:
            choices = ", ".join(known) or "none"
            raise self.error(f"unknown {kind} {self.text()!r} (known: {choices})")
        return self.text()

    def number(self, low: float = -1e8, high: float = 1e8) -> float:
        try:
            value = float(self.text())
        except ValueError:
            raise self.error(f"{self.text()!r} is not a plain number, such as 2.5") from None
        if not low <= value <= high:
            raise self.error(f"{self.text()} is not between {low:g} and {high:g}")
        return value

    def pair(self, low: float = -1e8, high: float = 1e8) -> tuple[float, float]:
        if not isinstance(self.node, yaml.SequenceNode) or len(self.node.value) != 2:
            raise self.error("expected two numbers in brackets, such as [640, 12.5]")
        first, second = self.members()
        return first.number(low, high), second.number(low, high)

    def _content(self, kind: type[yaml.Node], expected: str) -> list:
        if not isinstance(self.node, kind):
            raise self.error(f"expected {expected}")
        if len(self.node.value) > _MAX_ENTRIES:
            raise self.error(f"over the limit of {_MAX_ENTRIES} entries")
        return self.node.value
