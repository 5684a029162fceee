"""Keeping Python's garbage collector from searching through what cannot be garbage."""

import atexit
import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """What imports make is never garbage; searching it for some takes seconds."""
    gc.disable()
    # PyTorch imports Triton if it can. We run none of its kernels, and from 3.9 on it reports
    # its frozen objects as leaks, in a page of text at exit.
    hidden = sys.modules.setdefault("triton", None) is None  # type: ignore[arg-type]
    logging.getLogger("torch.utils.flop_counter").disabled = True  # it would say that it found none
    try:
        yield
    finally:
        if hidden:
            sys.modules.pop("triton", None)
        gc.freeze()
        gc.enable()
        atexit.register(_thaw_for_triton)


def _thaw_for_triton() -> None:
    """A later import may have brought it in after all."""
    if "triton" in sys.modules:
        gc.unfreeze()


@contextmanager
def lasting_records() -> Iterator[None]:
    """Search only young objects, or the cost of each record rises with the number before it."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 2**30)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
