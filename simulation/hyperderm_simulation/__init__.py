"""One machine: partitions, site processes, centralized runs and comparisons."""

from importlib import import_module
from typing import TYPE_CHECKING

from hyperderm.system.offline import stay_offline

if TYPE_CHECKING:
    from hyperderm_simulation.api import Comparison, Run, compare, resume, simulate, train

stay_offline()

__all__ = ["Comparison", "Run", "compare", "resume", "simulate", "train"]


def __getattr__(name: str) -> object:
    """Imported on first use, so that `forking` can be imported without PyTorch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("hyperderm_simulation.api"), name)
