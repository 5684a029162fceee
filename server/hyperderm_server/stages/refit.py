"""The last round: fit the head again, on the pooled statistics of the trained features.

No site's training sees the sites side by side. These statistics do.
"""

from typing import Any

import numpy as np
import torch

from hyperderm.network import Network
from hyperderm.network.flat import FlatWeights, Vector
from hyperderm.progress import log
from hyperderm.training.seeds import derive_seed
from hyperderm.wire.fixed_point import UpdateScale
from hyperderm.wire.requests import Refit
from hyperderm_server.aggregation.exchange import Aggregate, Broadcast
from hyperderm_server.federation import Federation
from hyperderm_server.head_fitting.discriminant import Gaussians
from hyperderm_server.head_fitting.fitting import fit_head

_SMALLEST_VARIANCE, _LARGEST_SQUARE = 0.01, 16  # of a standardized feature
_MOST_SITES_IN_16_BITS = 30  # each adds its own rounding


def refit(
    federation: Federation,
    sites: list[str],
    network: Network,
    flat: FlatWeights,
    weights: Vector,
    fields: dict[str, Any],
) -> tuple[Vector, Aggregate]:
    """The next weights, and the sum behind them. `sites` are the survey's, `fields` a request's."""
    settings, width = federation.settings, network.backbone.width
    scale = UpdateScale(
        bits=16 if len(sites) <= _MOST_SITES_IN_16_BITS else 32,
        bound=_LARGEST_SQUARE,
        total_weight=sum(fields["class_counts"].values()),
    )
    request = Refit(**fields, scale=scale)
    title, schema = f"round {request.round}", request.answer_schema(width)
    broadcast = Broadcast(title, request, {"weights": weights}, sites, schema)
    all_there = set(sites) <= set(federation.sites())
    aggregate = federation.exchange.sum(broadcast) if all_there else Aggregate(broadcast)
    counts = aggregate.statistics()["train_counts"]
    if not counts.all():
        log.warning("The head stays as it was trained, since its refit lacks some of the sites.")
    if not counts.all() or len(counts) == 1:
        return weights, aggregate

    flat.write(weights)
    torch.manual_seed(derive_seed(settings.seed, "refit"))
    fit_head(network, _gaussians(request, aggregate, network), settings, refit=True)
    # The two heads err in opposite ways on rare classes. Shared prototypes let them be averaged.
    return (weights + flat.read()) / 2, aggregate


def _gaussians(request: Refit, aggregate: Aggregate, network: Network) -> Gaussians:
    """Of the raw features."""
    sums, wire = aggregate.statistics(), request.scale
    sums["second_moment"] = wire.decode(aggregate.vectors["second_moment"], 1).astype(np.float64)
    counts, means, covariance = Gaussians.from_sums(sums, request.class_weights)
    # Training wakes a few features, whose products may have wrapped, and kills a few, of which
    # only rounding is left. Both count as noise.
    woken = torch.from_numpy(sums["squares"] > 0.99 * wire.bound * wire.total_weight)
    lost = woken | (covariance.diagonal() < _SMALLEST_VARIANCE)
    means[:, lost] = covariance[lost] = covariance[:, lost] = 0
    covariance.diagonal()[lost] = 1
    mean, scale = network.feature_mean.double(), network.feature_scale.double()
    return Gaussians(counts, means * scale + mean, covariance.mul_(scale).mul_(scale[:, None]))
