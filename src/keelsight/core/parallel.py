"""Spreading work over the cores, in order and in bounded memory."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each gives a quota and its period, in cgroup v2 and v1. No limit is "max" or -1.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
_granted = math.inf


def core_count() -> int:
    """The cores that this process may use, which a container or ``taskset`` can limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_quota(), _granted))


def limit_cores(cores: int) -> None:
    """For a process that a scheduler has given only a share of the machine."""
    global _granted
    _granted = cores


@cache
def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> float:
    """How many cores' worth of time the container gets."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = (int(n) for name in names for n in (cgroup / name).read_text().split())
            if quota > 0:
                return quota / period
    return math.inf


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Generator[Result, None, None]:
    """``map`` on threads, reading only a few items ahead of the consumer."""
    workers = workers or core_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="keelsight")
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 3 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
