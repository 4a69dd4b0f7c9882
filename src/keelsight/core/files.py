"""Keeping what users store whole: atomic writes, locks and format versions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from keelsight.core.errors import InputError, UsageError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes ``path`` only if the block ends well."""
    partial = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out}: --out needs a folder, and this is a file")


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Make the folder, and keep other processes out. The system frees the lock if this one dies."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise UsageError(f"{folder}: {refusal}") from None
    with held:
        yield


def check_version(source: object, kind: str, stored: int, newest: int) -> None:
    if stored > newest:
        raise InputError(
            f"{source}: {kind} format {stored} is newer than this keelsight reads ({newest}); "
            "upgrade keelsight"
        )
