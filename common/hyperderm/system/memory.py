"""Handing memory back to the system. Without glibc these do nothing."""

import ctypes
import mmap
import platform

import psutil

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None

_LARGE_MAPPING = 2**21


def trim_heap() -> None:
    if GLIBC:
        GLIBC.malloc_trim(0)


def drop_library_pages() -> None:
    """Importing PyTorch for CUDA reads 300 MB of its libraries, and little of that is used again.

    Unchanged pages stay in the system's file cache, and come back when they are needed.
    """
    for each in psutil.Process().memory_maps(grouped=False) if GLIBC else ():
        is_unchanged = "w" not in each.perms and not each.anonymous and not each.swap
        if GLIBC and ".so" in each.path and is_unchanged and each.rss > _LARGE_MAPPING:
            start, end = (int(address, 16) for address in each.addr.split("-"))
            GLIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
