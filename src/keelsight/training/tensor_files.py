"""Tensors with a few facts about them, in safetensors files: loading one runs no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from keelsight.core.errors import InputError
from keelsight.core.files import replacing
from keelsight.runtime.model_info import METADATA_KEY


def write_tensors(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        partial.write_bytes(save(plain, {METADATA_KEY: json.dumps(facts)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            return file.get_tensors(), json.loads(file.metadata()[METADATA_KEY])
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path}: cut off, or not a keelsight weights file") from None
