"""The processes of one run: this one alone, or those that torchrun started."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import distributed

Value = TypeVar("Value")
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Team:
    """Only the leader reads and writes the run folder. ``dtype`` is the fastest to train in."""

    device: torch.device
    dtype: torch.dtype
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def leaders(self, value: Value) -> Value:
        """The leader's value, in every process."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)


@contextmanager
def assemble() -> Iterator[Team]:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        fast_halves = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device = torch.device("cpu")
        fast_halves = torch.cpu._is_avx512_bf16_supported()
        _keep_freed_memory()
    dtype = torch.bfloat16 if fast_halves else torch.float32
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield Team(device, dtype)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, dtype, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _keep_freed_memory() -> None:
    """glibc hands every large tensor back to the kernel, which costs a quarter of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
