"""The directions that a network keeps of its features, from the summed statistics."""

import torch
from torch.nn.functional import pad

from hyperderm.network.projection import Projection
from hyperderm_server.head_fitting.discriminant import Discriminant, Gaussians

# A principal direction of variance v gets the spread _WIDEST √(v / (v + knee)). So the faint ones
# drown in training's noise, and those that blemishes and sites inflate are turned down.
_WIDEST, _KNEE_FOR_A_FEATURE = 4, 1 / 125
_OVERSAMPLING, _POWER_STEPS = 64, 4


def fit_projection(
    projection: Projection, standard: Gaussians, fisher: Discriminant
) -> tuple[Gaussians, Discriminant]:
    """Set it, and give the two as they are after it."""
    counts, means, within = standard
    features, first = len(within), projection.discriminant
    count, masses = projection.width - first, counts.sqrt() / counts.sqrt().sum()
    total = within.addmm(means.T * masses, means).float()
    rank = min(features, count + _OVERSAMPLING)
    axes, variances, _ = torch.svd_lowrank(total, rank, _POWER_STEPS)
    gains = _WIDEST / (variances[:count] + _KNEE_FOR_A_FEATURE * features).sqrt()

    kept = fisher.directions.shape[1]  # fewer than `first` if classes coincide
    discriminant, centres = (pad(each, (0, first - kept)) for each in fisher)
    projection.directions.copy_(torch.cat([discriminant, axes[:, :count] * gains], dim=1))
    projection.optimism.copy_(means @ discriminant - centres)

    spreads = torch.cat([torch.ones(first), variances[:count] * gains**2]).double()
    return (
        Gaussians(counts, means @ projection.directions.double(), spreads.diag()),
        Discriminant(torch.eye(projection.width, kept).double(), fisher.centres),
    )
