"""How site processes are made. Importing this module is cheap; it does not import PyTorch."""

import multiprocessing
import multiprocessing.forkserver
import sys
from collections.abc import Callable
from multiprocessing.context import ForkServerContext, SpawnContext
from multiprocessing.process import BaseProcess
from types import ModuleType

# Forks of one process that has imported PyTorch start at once and share its memory.
_CAN_FORK = sys.platform == "linux"
_CONTEXT: ForkServerContext | SpawnContext = (
    multiprocessing.get_context("forkserver") if _CAN_FORK else multiprocessing.get_context("spawn")
)


def preload() -> None:
    """Begin the sites' imports in the background, while this process does its own."""
    if _CAN_FORK:
        _CONTEXT.set_forkserver_preload(["hyperderm_simulation.engines.local.preloaded"])
        multiprocessing.forkserver.ensure_running()


def wait_until_ready() -> None:
    """Return once the background imports are done, as a first process then can start."""
    preload()
    start(int).join()


def start(target: Callable[..., object], *arguments: object) -> BaseProcess:
    process = _CONTEXT.Process(target=target, args=arguments, daemon=True)
    # Hidden, or each process would run the user's script again unless that guards its main.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        process.start()
    finally:
        sys.modules["__main__"] = main
    return process
