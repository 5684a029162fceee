"""The feature statistics that a head is fitted on. Their sums over sites are the pooled ones."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from hyperderm.data import Sample
from hyperderm.network import Network
from hyperderm.network.inference import class_numbers, outputs_of
from hyperderm.system.compute import autocast
from hyperderm.wire.requests import Refit, upper_triangle
from hyperderm.wire.schema import Answer

_ROWS_IN_A_PRODUCT = 512  # small products would spend their time re-reading the accumulator


def feature_moments(
    batches: Iterable[NDArray[np.float32]],
    labels: NDArray[np.intp],
    class_weights: NDArray[np.float64],
    width: int,
) -> dict[str, NDArray[np.float64]]:
    """Each class's sum of features, and the upper triangle of their weighted outer products."""
    sums = torch.zeros(len(class_weights), width, dtype=torch.float64)
    second = torch.zeros(width, width, dtype=torch.float64)
    pending: list[NDArray[np.float32]] = []
    added = 0
    for batch in batches:
        pending.append(batch)
        waiting = sum(map(len, pending))
        if waiting >= _ROWS_IN_A_PRODUCT or added + waiting == len(labels):
            features = torch.from_numpy(np.concatenate(pending)).double()
            classes = labels[added : added + waiting]
            sums.index_add_(0, torch.from_numpy(classes), features)
            second.addmm_(features.T * torch.from_numpy(class_weights[classes]), features)
            pending, added = [], added + waiting
    return {"class_sums": sums.numpy(), "second_moment": second.numpy()[upper_triangle(width)]}


def refit_answer(request: Refit, network: Network, samples: Sequence[Sample]) -> Answer:
    backbone, device = network.backbone, network.feature_mean.device
    labels, weights = class_numbers(samples, request.model_taxonomy), request.class_weights
    features = outputs_of(network, samples, lambda outputs: outputs.features)
    with autocast(device, request.recipe):
        moments = feature_moments(features, labels, weights, backbone.width)
    on_diagonal = np.eye(backbone.width, dtype=bool)[upper_triangle(backbone.width)]
    statistics: dict[str, ArrayLike] = {
        "train_counts": np.bincount(labels, minlength=len(weights)),
        "class_sums": moments["class_sums"],
        "squares": moments["second_moment"][on_diagonal],
    }
    return Answer(
        statistics, {"second_moment": request.scale.encode_term(moments["second_moment"])}
    )
