"""The feature statistics behind the warm start. Their sums over sites are the pooled ones."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray

_ROWS_IN_A_PRODUCT = 512  # small products would spend their time re-reading the accumulator


def feature_moments(
    batches: Iterable[NDArray[np.float32]], labels: NDArray[np.intp], classes: int, width: int
) -> dict[str, NDArray[np.float64]]:
    """Each class's sum of features, and the upper triangle of the sum of their outer products."""
    sums = torch.zeros(classes, width, dtype=torch.float64)
    second = torch.zeros(width, width, dtype=torch.float64)
    pending: list[NDArray[np.float32]] = []
    added = 0
    for batch in batches:
        pending.append(batch)
        waiting = sum(map(len, pending))
        if waiting >= _ROWS_IN_A_PRODUCT or added + waiting == len(labels):
            features = torch.from_numpy(np.concatenate(pending)).double()
            sums.index_add_(0, torch.from_numpy(labels[added : added + waiting]), features)
            second.addmm_(features.T, features)
            pending, added = [], added + waiting
    return {"class_sums": sums.numpy(), "second_moment": second.numpy()[np.triu_indices(width)]}
