"""A site's part of a training round: train, keep its state, and encode the update."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hyperderm.data import Frame, Pictures, Sample
from hyperderm.inference import class_numbers
from hyperderm.network import Network
from hyperderm.network.flat import FlatWeights, Vector
from hyperderm.seeds import derive_seed
from hyperderm.stored import Arrays
from hyperderm.wire.fixed_point import encode_statistics
from hyperderm.wire.requests import Train
from hyperderm_client.memory import SiteMemory
from hyperderm_client.optimizers import export_state, import_state
from hyperderm_client.trainer import Trainer


def train_round(
    request: Train,
    network: Network,
    flat: FlatWeights,
    control: Vector | None,
    samples: Sequence[Sample],
    site_name: str,
    folder: Path,
) -> Arrays:
    """The vectors that this site adds to the round's sum. `control` is SCAFFOLD's c."""
    recipe, start = request.recipe, flat.read()
    memory = SiteMemory(folder, request.last_counted.get(site_name))
    kept = memory.recall() if recipe.keep_optimizer or control is not None else {}
    trainer = Trainer(network, recipe, list(request.class_counts.values()), request.lr_factor)
    import_state(trainer.optimizer, kept)

    # Controls are a step's movement at the full learning rate, so they suit Adam as well as SGD.
    own_minus_global = None if control is None else kept.get("control", 0) - control
    effort = trainer.train(
        Pictures(samples, Frame.of(recipe)),
        class_numbers(samples, request.model_taxonomy),
        derive_seed(recipe.seed, "train", request.round, site_name),
        None if own_minus_global is None else request.lr_factor * own_minus_global,
    )
    end = flat.read()
    change = end[flat.trained] - start[flat.trained]
    updates = {"change": change, "pace": change / (effort.effective_steps or 1)}

    encoded = {k: scale.encode(updates[k], effort.images) for k, scale in request.scales.items()}
    statistics: dict[str, ArrayLike] = {
        "images": effort.images,
        "steps": effort.steps,
        "saturated": sum(saturated for _, saturated in encoded.values()),
        "loss": effort.images * effort.loss,
        "accuracy": effort.images * effort.accuracy,
        "effective_steps": effort.images * effort.effective_steps,
        "running": effort.images * end[flat.running].astype(np.float64),
    }
    vectors: Arrays = {kind: vector for kind, (vector, _) in encoded.items()}
    vectors["statistics"] = encode_statistics(statistics, request.sites)

    state = export_state(trainer.optimizer) if recipe.keep_optimizer else {}
    if own_minus_global is not None:  # Karimireddy 2020, option II
        state["control"] = own_minus_global - updates["pace"] / request.lr_factor
    if recipe.keep_optimizer or state:
        memory.keep(request.round, state)
    return vectors
