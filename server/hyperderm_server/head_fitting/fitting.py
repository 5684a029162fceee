"""Fit the head with no image, on draws from Gaussians that match the summed statistics."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hyperderm.network import Network
from hyperderm.network.heads import HyperbolicHead
from hyperderm.settings import Settings
from hyperderm.training.sampling import drawn_prior
from hyperderm_server.head_fitting.discriminant import Gaussians, discriminant

_BATCH, _LR = 128, 1e-2


def fit_head(
    network: Network, gaussians: Gaussians, settings: Settings, *, keep_prototypes: bool = False
) -> None:
    """The head learns along Fisher's directions alone: in all others it could only fit noise."""
    mean, spread = gaussians.overall_mean_and_spread()
    # The floor keeps a feature that is dead now from being blown up when training wakes it.
    scale = spread + 0.01 * spread.mean() + 1e-8
    network.feature_mean.copy_(mean)
    network.feature_scale.copy_(scale)
    directions, centres = map(Tensor.float, discriminant(gaussians.standardized(mean, scale)))
    width, kept = directions.shape

    # Draws are about as long as standardized features, which is what heads are built for.
    gain = 0.7 * (width / (centres.square().sum(dim=1).mean() + max(1, kept))).sqrt()
    prior = torch.from_numpy(drawn_prior(settings, gaussians.counts.long().tolist()))
    if settings.adjust_logits:  # equal draws give the same balanced logits, with less noise
        prior = torch.ones_like(prior)
    fitted = _parameters_to_fit(network, keep_prototypes)
    optimizer = torch.optim.Adam(fitted, _LR, fused=True)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, settings.warm_start_steps)
    for _ in range(settings.warm_start_steps):
        labels = torch.multinomial(prior, _BATCH, replacement=True)
        # For now each direction takes the place of one of the first features.
        draws = pad(gain * torch.normal(centres[labels]), (0, width - kept))
        loss, _ = network.head.loss(network.neck(draws), labels, torch.zeros(len(prior)), settings)
        loss.backward(inputs=fitted)
        optimizer.step()
        optimizer.zero_grad()
        decay.step()

    first_layer = network.neck if settings.hidden_units else network.head
    for name, weight in first_layer.named_parameters():
        if name.endswith("weight"):
            weight.detach().copy_(gain * weight.detach()[:, :kept] @ directions.T)


def _parameters_to_fit(network: Network, keep_prototypes: bool) -> list[nn.Parameter]:
    head = network.head
    fixed = {getattr(head, "prototypes", None)} if keep_prototypes else set()
    if isinstance(head, HyperbolicHead):  # its bias is a point among the real features
        head.bias.detach().zero_()
        fixed.add(head.bias)
    return [each for each in network.head_parameters() if each not in fixed]
