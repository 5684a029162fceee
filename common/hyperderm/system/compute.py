"""Setting a process up to compute: its device, threads and allocator."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import conv2d

from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.settings import Machine, Recipe
from hyperderm.system.allocator import keep_freed_memory
from hyperderm.system.cores import cores_up_to


def choose_device(machine: Machine) -> torch.device:
    """The device to compute on. A GPU has been tried, and is set up to agree with a CPU."""
    if machine.device == "cpu":
        return torch.device("cpu")
    gpu = torch.accelerator.current_accelerator(check_available=True)
    found = gpu.type if gpu and gpu.type in ("cuda", "mps") else "cpu"
    if machine.device not in ("auto", found):
        raise InputError(f"PyTorch finds no {machine.device} device here; use --set device=cpu")
    return torch.device(found if found == "cpu" else _working_device(found, machine.device))


@cache
def _working_device(gpu: str, wanted: str) -> str:
    """PyTorch also lists GPUs that its build has no kernels for, so only a trial can tell."""
    if gpu == "cuda":
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # it keeps only 10 of float32's 23 bits
        # Its kernels need a C compiler.
        torch.backends.python_native.triton.disable()  # type: ignore[attr-defined]
    try:
        pixel = torch.ones(1, 1, 1, 1, device=gpu)
        conv2d(pixel, pixel).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        trouble = f"PyTorch {torch.__version__} cannot run on this GPU ({cause})"
        if wanted != "auto":
            raise InputError(
                f"{trouble}; install a build that can, or use --set device=cpu"
            ) from None
        log.warning("%s, so the CPU is used.", trouble)
        return "cpu"
    return gpu


def low_precision(device: torch.device, recipe: Recipe) -> torch.dtype | None:
    """The type of a backbone while it is trained, if not float32. The head stays in float32."""
    if recipe.mixed_precision and device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    # A CPU's bfloat16 gradients for depthwise weights are several times slower than float32's.
    suits_cpu = recipe.mixed_precision and recipe.freeze_batch_norm and recipe.freeze_depthwise
    # And they are wrong (PyTorch 2.14) for a strided convolution over a map of one pixel.
    suits_cpu &= min(recipe.image_size) * recipe.train_crop > 64
    return torch.bfloat16 if suits_cpu and _is_bfloat16_cpu(device) else None


def frozen_precision(device: torch.device, allows_bfloat16: bool) -> torch.dtype:
    """The type of a frozen backbone. A GPU is fast enough in float32."""
    return torch.bfloat16 if allows_bfloat16 and _is_bfloat16_cpu(device) else torch.float32


def _is_bfloat16_cpu(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def autocast(device: torch.device, recipe: Recipe) -> Iterator[None]:
    """The backbone's arithmetic in training."""
    with ExitStack() as stack:
        if precision := low_precision(device, recipe):
            stack.enter_context(torch.autocast(device.type, precision))
        if device.type == "cuda":  # fused attention sums its gradients in no fixed order
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield


def usable_cores(machine: Machine) -> int:
    return cores_up_to(machine.cores)


def lanes_for(device: torch.device, machine: Machine) -> int:
    """How many batches to run side by side, with one thread each.

    Up to twice the process's threads, so that a simulated site takes over a finished one's core.
    """
    threads = torch.get_num_threads() * (1 if machine.cores else 2)
    return min(threads, usable_cores(machine)) if device.type == "cpu" else 1


def dedicate_process(threads: int) -> None:
    """Tune a process that does nothing but train and score."""
    torch.set_num_threads(threads)
    keep_freed_memory()


@contextmanager
def one_thread() -> Iterator[None]:
    """For the server, whose cores are the sites', and for batches that run side by side."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
