"""When a process keeps the memory that it has freed, and when it hands it back."""

import ctypes
import mmap
import platform
import sys

import psutil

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


def drop_library_pages() -> None:
    """Importing PyTorch for CUDA reads 300 MB of its libraries, and little of that is used again.

    Unchanged pages stay in the system's file cache, and come back when they are needed.
    """
    for each in psutil.Process().memory_maps(grouped=False) if _GLIBC else ():
        is_unchanged = "w" not in each.perms and not each.anonymous and not each.swap
        if _GLIBC and ".so" in each.path and is_unchanged and each.rss:
            start, end = (int(address, 16) for address in each.addr.split("-"))
            _GLIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
