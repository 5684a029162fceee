"""Setting a process up to compute: its device, threads and allocator."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from hyperderm.cores import cores_up_to
from hyperderm.errors import InputError
from hyperderm.settings import Machine, Recipe

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(machine: Machine) -> torch.device:
    if machine.device == "cpu":
        return torch.device("cpu")
    gpu = torch.accelerator.current_accelerator(check_available=True)
    found = gpu.type if gpu and gpu.type in ("cuda", "mps") else "cpu"
    if machine.device not in ("auto", found):
        raise InputError(f"PyTorch finds no {machine.device} device here; use --set device=cpu")
    return torch.device(found)


def low_precision(device: torch.device, recipe: Recipe) -> torch.dtype | None:
    """The backbone's type in training, if not float32. The head and all scoring stay in float32."""
    if recipe.mixed_precision and device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    # A CPU's bfloat16 gradients for depthwise weights are several times slower than float32's.
    suits_cpu = recipe.mixed_precision and recipe.freeze_batch_norm and recipe.freeze_depthwise
    # And they are wrong (PyTorch 2.14) for a strided convolution over a map of one pixel.
    suits_cpu &= min(recipe.image_size) * recipe.train_crop > 64
    if suits_cpu and device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    return None


def autocast(device: torch.device, recipe: Recipe) -> AbstractContextManager[object]:
    precision = low_precision(device, recipe)
    return torch.autocast(device.type, precision) if precision else nullcontext()


def usable_cores(machine: Machine) -> int:
    return cores_up_to(machine.cores)


def dedicate_process(threads: int) -> None:
    """Tune a process that does nothing but train and score."""
    torch.set_num_threads(threads)
    torch.backends.cudnn.deterministic = True
    if _GLIBC:
        # By default each large tensor is mapped afresh, and page faults take a third of a step.
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def one_thread() -> Iterator[None]:
    """For the server: its tensors are small, and the cores are the sites'."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def release_memory() -> None:
    """Hand freed memory back, so that an idle process holds no activations."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
    torch.cuda.empty_cache()
