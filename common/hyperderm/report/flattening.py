"""Prototypes of any dimension, moved to two so that their distances change as little as may be."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from hyperderm.metrics.scores import Numbers
from hyperderm.network.geometry import Prototypes

_STEPS = 100


class Flattened(NamedTuple):
    points: Numbers
    """In the unit disk if the head is hyperbolic, else in the plane."""
    error: float
    """The mean relative change of the distances between prototypes."""


def flatten(prototypes: Prototypes) -> Flattened:
    """Multidimensional scaling in the head's own geometry, from the two principal components."""
    tangents, curvature = prototypes.tangents.detach().cpu().double(), prototypes.curvature
    rows, columns = torch.triu_indices(len(tangents), len(tangents), offset=1)

    def pair_distances(vectors: Tensor) -> Tensor:
        return Prototypes(vectors, curvature).distances()[rows, columns]

    true = pair_distances(tangents)

    def stress(flat: Numbers) -> tuple[float, Numbers]:
        with torch.enable_grad():
            vectors = torch.tensor(flat, requires_grad=True)
            loss = (pair_distances(vectors.view(-1, 2)) / true - 1).square().sum()
            return loss.item(), torch.autograd.grad(loss, vectors)[0].numpy()

    if tangents.shape[1] > 2:
        start = _principal_components(tangents.numpy()).ravel()
        fit = minimize(stress, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
        tangents = torch.tensor(fit.x).view(-1, 2)
    error = (pair_distances(tangents) / true - 1).abs().mean().item()
    points = Prototypes(tangents, curvature).points()
    return Flattened(points.numpy() * (curvature or 1) ** 0.5, error)


def _principal_components(vectors: Numbers) -> Numbers:
    left, sizes, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    return np.asarray(left[:, :2] * sizes[:2], dtype=np.float64)
