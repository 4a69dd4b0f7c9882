"""Compiled models kept on disk: reading one back takes a fraction of the time that compiling does.

The cache only ever saves time. If it cannot be read or written, nothing else changes.
"""

import hashlib
import os
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 200_000_000


def cache_path(*identity: bytes | str) -> Path | None:
    """Where the entry with this identity belongs, or None if ``KEELSIGHT_CACHE`` is empty."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "keelsight")
    folder = os.path.expanduser(os.environ.get("KEELSIGHT_CACHE", usual))  # noqa: PTH111
    if not folder or folder.startswith("~"):
        return None
    digest = hashlib.sha256()
    for part in identity:
        digest.update(part if isinstance(part, bytes) else f"\n{part}".encode())
    return Path(folder, f"{digest.hexdigest()[:32]}.compiled")


def read_entry(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        content = stored[4:]
        if content and stored[:4] == _checksum(content):
            with suppress(OSError):
                os.utime(path)
            return content
    return None


def write_entry(path: Path, content: bytes) -> None:
    """Store it, and drop the entries used longest ago that no longer fit."""
    partial = path.with_stem(uuid.uuid4().hex)  # other processes may be writing the same entry
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        try:
            partial.write_bytes(_checksum(content) + content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        entries = {entry: entry.stat() for entry in path.parent.glob("*.compiled")}
        total = 0
        for entry in sorted(entries, key=lambda entry: -entries[entry].st_mtime_ns):
            total += entries[entry].st_size
            if total > MAX_BYTES:
                entry.unlink()


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
