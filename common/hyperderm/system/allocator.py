"""When a process keeps the memory that it has freed, and when it hands it back."""

import ctypes
import platform
import sys

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """By default each large tensor is mapped afresh, and page faults take a third of a step."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def release_memory() -> None:
    """Hand freed memory back, so that an idle process holds no activations."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
