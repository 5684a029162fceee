"""The losses that bring the tree of diagnoses into training."""

import torch
from torch import Tensor


def distortion_loss(distances: Tensor, target: Tensor) -> Tensor:
    """Yu's Eq. 10: the mean of ((s d - D) / D)² over pairs of classes, at the best scale s."""
    return _relative_errors(distances, target).square().mean()


def distortion(distances: Tensor, target: Tensor) -> Tensor:
    """Yu's Eq. 8, the mean of |s d - D| / D, at the same scale."""
    return _relative_errors(distances, target).abs().mean()


def soft_labels(tree_distances: Tensor, beta: float) -> Tensor:
    """Bertinetto 2020: row k is the target for class k, ∝ exp(-β height / the tree's height)."""
    return torch.softmax(-beta * tree_distances / tree_distances.max().clamp_min(1), dim=1)


def _relative_errors(distances: Tensor, target: Tensor) -> Tensor:
    if len(target) < 2:
        return distances.new_zeros(1)
    rows, columns = torch.triu_indices(len(target), len(target), offset=1, device=target.device)
    ratios = distances[rows, columns] / target[rows, columns]
    scale = ratios.sum() / ratios.square().sum()  # Eq. 9
    return scale * ratios - 1
