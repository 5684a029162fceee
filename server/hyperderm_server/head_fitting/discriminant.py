"""From the sites' summed feature statistics to the few directions that tell the classes apart."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from hyperderm.wire.requests import upper_triangle

_MARGIN = 1.5  # real classes are not Gaussians of one shape, and a lesion's images are alike


class Gaussians(NamedTuple):
    """A mean for each class, and one covariance within classes."""

    counts: Tensor
    means: Tensor
    covariance: Tensor

    @classmethod
    def from_sums(
        cls, sums: Mapping[str, NDArray[np.float64]], class_weights: ArrayLike = 1.0
    ) -> Self:
        """`class_weights` are those of the second moment. Classes with no image are dropped."""
        present = sums["train_counts"] > 0
        counts = torch.from_numpy(sums["train_counts"][present])
        means = torch.from_numpy(sums["class_sums"][present]) / counts[:, None]
        masses = torch.from_numpy(np.multiply(sums["train_counts"], class_weights)[present])
        second, upper = np.empty((means.shape[1],) * 2), upper_triangle(means.shape[1])
        second[upper] = second.T[upper] = sums["second_moment"]
        within = torch.from_numpy(second).addmm_(means.T * masses, means, alpha=-1)
        return cls(counts, means, within.div_(masses.sum()))

    def overall_mean_and_spread(self) -> tuple[Tensor, Tensor]:
        shares = self.counts / self.counts.sum()
        mean = shares @ self.means
        variance = self.covariance.diagonal() + shares @ (self.means - mean).square()
        return mean, variance.clamp_min(0).sqrt()

    def standardized(self, mean: Tensor, scale: Tensor) -> Self:
        covariance = self.covariance / scale / scale[:, None]
        return self._replace(means=(self.means - mean) / scale, covariance=covariance)


class Discriminant(NamedTuple):
    """Fisher's directions, scaled so that a class's unseen images spread by 1 along each."""

    directions: Tensor
    """Features x directions. There are fewer directions than classes."""
    centres: Tensor
    """Classes x directions: where each class's unseen images are expected."""


def discriminant(standard: Gaussians) -> Discriminant:
    """Training images look better separated than new ones will, the more so the rarer the class.

    A class's mean holds its own sampling error, and the covariance is narrowest where it was
    fitted. Both effects follow from the number of directions that were fitted.
    """
    counts, means, covariance = standard
    width, images = len(covariance), counts.sum()
    shrinkage = float(0.3 + 0.6 * width / (width + images))
    shrunk = covariance.lerp(torch.eye(width).double(), shrinkage)
    root, failed = torch.linalg.cholesky_ex(shrunk)
    if failed:  # features so faint that the wire's rounding outweighs them
        root = shrunk = covariance = torch.eye(width).double()
        shrinkage = 1
    inverse = torch.cholesky_inverse(root)
    toward_classes = inverse @ means.T

    fitted_directions = (inverse * covariance).sum()
    optimism = 1 / (1 - (1 - shrinkage) * fitted_directions / images).clamp_min(0.01)
    scores = means @ toward_classes
    own_error = _MARGIN * optimism * fitted_directions / counts
    scores -= own_error.minimum(0.6 * scores.diagonal()).diag()

    noise = toward_classes.T @ covariance.lerp(shrunk, 0.1) @ toward_classes
    variances, axes = torch.linalg.eigh(_MARGIN * optimism**2 * noise)
    real = variances > 1e-9 * variances.max() + 1e-12
    whitening = axes[:, real] / variances[real].sqrt()
    return Discriminant(toward_classes @ whitening, scores @ whitening)
