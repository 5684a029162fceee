"""A site's part of a training round: train, keep its state, and encode its uploads."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hyperderm.data import Sample
from hyperderm.network.flat import FlatWeights, Vector
from hyperderm.network.inference import Scorer, class_numbers
from hyperderm.plugins import STRATEGIES
from hyperderm.strategies import LocalRound
from hyperderm.strategies.checks import checked_upload
from hyperderm.training.seeds import derive_seed
from hyperderm.wire.requests import Train
from hyperderm.wire.schema import Answer
from hyperderm_client.training.optimizers import export_state, import_state
from hyperderm_client.training.site_state import SiteState
from hyperderm_client.training.trainer import Trainer


def train_round(
    request: Train,
    scorer: Scorer,
    flat: FlatWeights,
    arrays: Mapping[str, Vector],
    samples: Sequence[Sample],
    site_name: str,
    folder: Path,
) -> Answer:
    """What this site adds to the round's sum. `arrays` are those that came with the request."""
    recipe, start = request.recipe, flat.read()
    strategy = STRATEGIES[recipe.strategy](recipe)
    site_state = SiteState(folder, request.last_counted.get(site_name))
    has_state = recipe.keep_optimizer or strategy.site_keeps
    # An optimizer can start afresh, where a strategy's state must match the server's.
    starts_afresh = not has_state or (site_state.is_lost and not strategy.site_keeps)
    recalled = {} if starts_afresh else site_state.recall()
    trainer = Trainer(scorer, recipe, list(request.class_counts.values()), request.lr_factor)
    import_state(trainer.optimizer, recalled)

    labels = class_numbers(samples, request.model_taxonomy)
    steps = trainer.draw_steps(labels, derive_seed(recipe.seed, "train", request.round, site_name))
    local = LocalRound(
        trainer.parameters,
        steps=len(steps.batches),
        effective_steps=steps.effective,
        lr_factor=request.lr_factor,
        received={name: arrays[name] for name in strategy.broadcasts},
        kept={
            name: recalled.get(name, np.zeros_like(start[flat.trained]))
            for name in strategy.site_keeps
        },
    )
    trained = trainer.train(samples, labels, steps, strategy, local)
    end = flat.read()
    delta = end[flat.trained] - start[flat.trained]
    uploads = checked_upload(strategy, local, delta, request.scales)

    images = trained.images
    encoded = {name: scale.encode(uploads[name], images) for name, scale in request.scales.items()}
    statistics: dict[str, ArrayLike] = {
        "images": images,
        "steps": local.steps,
        "saturated": sum(saturated for _, saturated in encoded.values()),
        "loss": images * trained.loss,
        "accuracy": images * trained.accuracy,
        "effective_steps": images * local.effective_steps,
        "running": images * end[flat.running].astype(np.float64),
    }
    if has_state:
        optimizer = export_state(trainer.optimizer) if recipe.keep_optimizer else {}
        site_state.keep(request.round, optimizer | local.kept)
    return Answer(statistics, {name: vector for name, (vector, _) in encoded.items()})
