"""Fit the head with no image, on draws from Gaussians that match the summed statistics."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hyperderm.network import Network
from hyperderm.network.backbone import BatchNorm
from hyperderm.network.heads import LossInputs
from hyperderm.settings import Settings
from hyperderm.training.sampling import drawn_prior
from hyperderm_server.head_fitting.discriminant import Discriminant, Gaussians, discriminant
from hyperderm_server.head_fitting.projection import fit_projection

_BATCH = 128
_LR_ALONG_DIRECTIONS, _LR_IN_FULL = 1e-2, 3e-3
_NOISE_DRAWS = 4096

Draw = Callable[[Tensor], Tensor]
"""Gives made-up features for labels."""


def fit_head(network: Network, standard: Gaussians, settings: Settings) -> None:
    """The classes differ along Fisher's directions alone: in all others there is only noise."""
    fisher = discriminant(standard)
    if network.projection:
        standard, fisher = fit_projection(network.projection, standard, fisher)
    prior = torch.from_numpy(drawn_prior(settings, standard.counts.long().tolist()))
    if settings.adjust_logits:  # equal draws give the same balanced logits, with less noise
        prior = torch.ones_like(prior)
    if not (weights := network.input_weights(settings)):
        draws = _full_draws(standard, fisher)
        _train(network, lambda labels: network.neck(draws(labels)), prior, _LR_IN_FULL, settings)
        return

    directions, centres = map(Tensor.float, fisher)
    width, kept = weights[0].shape[1], directions.shape[1]
    neck = nn.Identity() if network.projection else network.neck
    # Draws are about as long as standardized features, which is what heads are built for.
    gain = 0.7 * (width / (centres.square().sum(dim=1).mean() + max(1, kept))).sqrt()

    def draw(labels: Tensor) -> Tensor:
        """For now each direction takes the place of one of the first features."""
        drawn: Tensor = neck(pad(gain * torch.normal(centres[labels]), (0, width - kept)))
        return drawn

    _train(network, draw, prior, _LR_ALONG_DIRECTIONS, settings)
    if network.projection:  # its neck hands them on in those very places
        directions = torch.eye(width, kept)
    for weight in weights:
        weight.detach().copy_(gain * weight.detach()[:, :kept] @ directions.T)


def _full_draws(standard: Gaussians, fisher: Discriminant) -> Draw:
    """Whole feature vectors, for a head that may do anything with them.

    Along the directions a draw lies about its class's centre. Across them it varies as the
    features do, whatever its class, which teaches the head to ignore that.
    """
    directions, centres = fisher
    variances, axes = torch.linalg.eigh(standard.covariance)
    root = axes * variances.clamp_min(1e-3).sqrt()
    # The likeliest features, given their values along the directions.
    spreads = root.T @ directions
    lift = (torch.linalg.pinv(spreads) @ root.T).float()
    noise = torch.randn(_NOISE_DRAWS, len(root)) @ root.T.float()
    noise -= noise @ directions.float() @ lift

    def draw(labels: Tensor) -> Tensor:
        across: Tensor = noise[torch.randint(len(noise), labels.shape)]
        along: Tensor = torch.normal(centres.float()[labels]) @ lift
        return along + across

    return draw


def _train(network: Network, draw: Draw, prior: Tensor, lr: float, settings: Settings) -> None:
    head, no_adjustment = network.head, torch.zeros(_BATCH, len(prior))
    left_alone = set(head.begin_fit())
    fitted = [each for each in network.head_parameters() if each not in left_alone]
    optimizer = torch.optim.Adam(fitted, lr, fused=True)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, settings.warm_start_steps)
    for layer in head.modules():  # but no dropout, which would drop whole directions
        layer.training = isinstance(layer, BatchNorm)
    for _ in range(settings.warm_start_steps):
        labels = torch.multinomial(prior, _BATCH, replacement=True)
        features = draw(labels)
        batch = LossInputs(features, head(features), labels, no_adjustment)
        head.total_loss(batch, settings).backward(inputs=fitted)
        optimizer.step()
        optimizer.zero_grad()
        decay.step()
    head.eval()
