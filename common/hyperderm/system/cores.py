"""How many cores this process may use. The data layer asks too, so this needs no PyTorch."""

import os


def cores_up_to(most: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, most or cores or 1)
