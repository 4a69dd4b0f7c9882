"""A short name for a picture's content, by which a model file remembers what it was shown."""

import hashlib

from keelsight.datasets.dataset import Sample


def fingerprint(sample: Sample) -> str:
    """Twelve hex digits that survive renaming, ``convert`` and ``split``.

    Model files store these, so the recipe must never change.
    """
    return fingerprint_bytes(sample.read_bytes())


def fingerprint_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
