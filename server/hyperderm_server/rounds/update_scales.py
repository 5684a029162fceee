"""The scale that the server broadcasts for a round's updates, from what it may know."""

import math
from collections.abc import Sequence

from hyperderm.settings import Settings
from hyperderm.strategies import Strategy
from hyperderm.training.sampling import draw_rates
from hyperderm.wire.fixed_point import UpdateScale
from hyperderm_server.rounds.checkpoint import RunState


def images_in_a_round(settings: Settings, run_state: RunState) -> float:
    """What all the surveyed sites draw together, before each rounds its part."""
    counts = list(run_state.class_counts.values())
    return settings.local_epochs * float(draw_rates(settings, counts) @ counts)


def update_scales(
    strategy: Strategy,
    settings: Settings,
    run_state: RunState,
    sites: Sequence[str],
    lr_factor: float,
) -> dict[str, UpdateScale]:
    """Adam moves a number by about its learning rate a step, at the most: 16 bits span that.

    SGD has no such bound and gets 32 bits with a wide margin, as does a lone site, which is a
    baseline and sends nothing over a network. So do updates that the server reads one by one, as
    a small site's share of 16 bits would be too coarse.
    """
    highest_rate = draw_rates(settings, list(run_state.class_counts.values())).max()
    most = {s: math.ceil(run_state.sizes[s] * highest_rate * settings.local_epochs) for s in sites}
    total = sum(most.values())
    if set(sites) <= set(run_state.surveyed):
        total = min(total, math.ceil(images_in_a_round(settings, run_state)) + len(sites))

    most_steps = max(1, settings.steps_for(min(max(most.values()), total)))
    step = max(settings.lr, settings.backbone_lr) * lr_factor
    is_narrow = (
        settings.optimizer == "adam" and len(run_state.sizes) > 1 and not strategy.needs_each_update
    )
    return {
        name: UpdateScale(
            bits=16 if is_narrow else 32,
            bound=bound if is_narrow else 256 * bound,
            total_weight=max(1, total),
        )
        for name, bound in strategy.upload_bounds(step, most_steps).items()
    }
