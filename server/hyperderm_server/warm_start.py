"""Fit the head before any round, on draws from Gaussians that match the summed statistics."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hyperderm.network import Network
from hyperderm.sampling import drawn_prior, logit_adjustment
from hyperderm.settings import Settings

_BATCH, _NOISE_DRAWS, _LR = 128, 4096, 3e-3


class Gaussians(NamedTuple):
    """A mean for each class, and one covariance within classes, of the raw features."""

    counts: Tensor
    means: Tensor
    covariance: Tensor

    @classmethod
    def from_sums(cls, sums: Mapping[str, NDArray[np.float64]]) -> "Gaussians":
        """Classes with no training image are dropped."""
        present = sums["train_counts"] > 0
        counts = torch.from_numpy(sums["train_counts"][present])
        means = torch.from_numpy(sums["class_sums"][present]) / counts[:, None]
        upper = np.zeros((means.shape[1],) * 2)
        upper[np.triu_indices_from(upper)] = sums["second_moment"]
        second = torch.from_numpy(upper + np.triu(upper, 1).T)
        return cls(counts, means, (second - (means.T * counts) @ means) / counts.sum())

    def overall_mean_and_spread(self) -> tuple[Tensor, Tensor]:
        shares = self.counts / self.counts.sum()
        mean = shares @ self.means
        variance = self.covariance.diagonal() + shares @ (self.means - mean).square()
        return mean, variance.clamp_min(0).sqrt()


def warm_start(network: Network, gaussians: Gaussians, settings: Settings) -> None:
    mean, spread = gaussians.overall_mean_and_spread()
    # The floor keeps a feature that is dead now from being blown up when training wakes it.
    scale = spread + 0.01 * spread.mean() + 1e-8
    network.feature_mean.copy_(mean)
    network.feature_scale.copy_(scale)

    counts = gaussians.counts.long().tolist()
    prior = torch.from_numpy(drawn_prior(settings, counts))
    adjustment = torch.from_numpy(logit_adjustment(settings, counts)).float()
    if settings.adjust_logits:  # equal draws give the same balanced logits, with less noise
        prior, adjustment = torch.ones_like(prior), torch.zeros_like(adjustment)
    means, noise = gaussians.means.float(), _noise(gaussians, scale)
    optimizer = torch.optim.Adam(network.head_parameters(), _LR, fused=True)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, settings.warm_start_steps)
    for _ in range(settings.warm_start_steps):
        labels = torch.multinomial(prior, _BATCH, replacement=True)
        features = means[labels] + noise[torch.randint(len(noise), (_BATCH,))]
        loss, _ = network.head.loss(network.head_input(features), labels, adjustment, settings)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        decay.step()


def _noise(gaussians: Gaussians, scale: Tensor) -> Tensor:
    """Draws from the covariance, shrunk toward its diagonal the more the fewer the images."""
    width = len(scale)
    shrinkage = max(0.02, 0.3 * width / (width + float(gaussians.counts.sum())))
    standard = gaussians.covariance / scale / scale[:, None]
    root = torch.linalg.cholesky(standard.lerp(torch.eye(width).double(), shrinkage))
    noise: Tensor = torch.randn(_NOISE_DRAWS, width) @ (root.T * scale).float()
    return noise
