"""Finding a model file and checking it before an engine sees it.

ONNX lets a file name other files as its weights, and vendors' operators can load more. The plain
install has no ``onnx`` package, so this walks the protobuf itself and refuses both.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from keelsight.core.errors import InputError
from keelsight.runtime.model_info import METADATA_KEY, ModelInfo

BUNDLED = Path(__file__).parents[1] / "bundled"
MAX_BYTES = 2**31  # protobuf's own limit

# From onnx.proto: for each message, the numbers of the fields that can lead to a tensor or a node.
_CHILDREN = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_MODEL_METADATA, _NODE_DOMAIN, _TENSOR_EXTERNAL_DATA = 14, 7, 13


@dataclass(frozen=True)
class ModelFile:
    """``content`` is what was checked, so engines load it and never the path."""

    path: Path
    info: ModelInfo
    content: bytes = field(repr=False)


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.onnx"))


def find_model(model: str | os.PathLike[str]) -> Path:
    """The file that a bundled name, a run folder or a path stands for."""
    path = Path(model)
    # A data set in ./ships must not hide the bundled model, but a run there is the user's own.
    if (path / "model.onnx").is_file():
        return path / "model.onnx"
    if path.is_file():
        return path
    if str(model) in bundled_names():
        return BUNDLED / f"{model}.onnx"
    if path.is_dir():
        raise InputError(f"{model}: no model.onnx in this folder; has its training finished?")
    names = ", ".join(bundled_names())
    raise InputError(f"{model}: no such model file, run folder or bundled model ({names})")


def read_model(model: str | os.PathLike[str]) -> ModelFile:
    path = find_model(model)
    try:
        if path.stat().st_size >= MAX_BYTES:
            raise ValueError
        content = path.read_bytes()
        _refuse_outside_references(memoryview(content), "model", path)
        fields = _fields(memoryview(content))
        entries = [dict(_fields(value)) for number, value in fields if number == _MODEL_METADATA]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, IndexError, RecursionError):
        raise InputError(f"{path}: cut off, or not an ONNX model file") from None
    for entry in entries:
        if entry.get(1) == METADATA_KEY.encode():
            text = bytes(entry.get(2, b"")).decode(errors="replace")
            return ModelFile(path, ModelInfo.from_json(text, str(path)), content)
    raise InputError(f"{path}: not a keelsight model; `keelsight train` makes one")


def _refuse_outside_references(message: memoryview, kind: str, path: Path) -> None:
    for number, value in _fields(message):
        if number in _CHILDREN[kind]:
            _refuse_outside_references(value, _CHILDREN[kind][number], path)
        elif (kind, number) == ("tensor", _TENSOR_EXTERNAL_DATA):
            raise InputError(f"{path}: refers to other files; a model must hold its own weights")
        elif (kind, number) == ("node", _NODE_DOMAIN) and value not in (b"", b"ai.onnx"):
            raise InputError(f"{path}: uses operators that are not standard ONNX")


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and bytes of each length-delimited field. Numeric fields are skipped."""
    place = 0
    while place < len(message):
        key, place = _varint(message, place)
        wire_type = key & 7
        if wire_type == 0:
            _, place = _varint(message, place)
        elif wire_type == 2:
            length, start = _varint(message, place)
            place = start + length
            yield key >> 3, message[start:place]
        elif wire_type in (1, 5):
            place += 8 if wire_type == 1 else 4
        else:
            raise ValueError
        # Other parsers cut a longer key to 32 bits, and would see a field that this one did not.
        if place > len(message) or not 8 <= key < 2**32:
            raise ValueError


def _varint(message: memoryview, place: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = message[place]
        place += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, place
    raise ValueError
