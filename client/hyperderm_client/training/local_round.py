"""A site's part of a training round: train, keep its state, and encode the update."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hyperderm.data import Frame, Pictures, Sample
from hyperderm.network import Network
from hyperderm.network.flat import FlatWeights, Vector
from hyperderm.network.inference import class_numbers
from hyperderm.storage.file_format import Arrays
from hyperderm.training.seeds import derive_seed
from hyperderm.wire.fixed_point import encode_statistics
from hyperderm.wire.requests import Train
from hyperderm_client.training.optimizers import export_state, import_state
from hyperderm_client.training.site_state import SiteState
from hyperderm_client.training.trainer import Trainer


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
    site_state = SiteState(folder, request.last_counted.get(site_name))
    kept = site_state.recall() if recipe.keep_optimizer or control is not None else {}
    trainer = Trainer(network, recipe, list(request.class_counts.values()), request.lr_factor)
    import_state(trainer.optimizer, kept)

    # Controls are a step's movement at the full learning rate, so they suit Adam as well as SGD.
    own_minus_global = None if control is None else kept.get("control", 0) - control
    trained = trainer.train(
        Pictures(samples, Frame.of(recipe)),
        class_numbers(samples, request.model_taxonomy),
        derive_seed(recipe.seed, "train", request.round, site_name),
        None if own_minus_global is None else request.lr_factor * own_minus_global,
    )
    end = flat.read()
    delta = end[flat.trained] - start[flat.trained]
    updates = {"delta": delta, "normalized_delta": delta / (trained.effective_steps or 1)}

    encoded = {k: scale.encode(updates[k], trained.images) for k, scale in request.scales.items()}
    statistics: dict[str, ArrayLike] = {
        "images": trained.images,
        "steps": trained.steps,
        "saturated": sum(saturated for _, saturated in encoded.values()),
        "loss": trained.images * trained.loss,
        "accuracy": trained.images * trained.accuracy,
        "effective_steps": trained.images * trained.effective_steps,
        "running": trained.images * end[flat.running].astype(np.float64),
    }
    vectors: Arrays = {kind: vector for kind, (vector, _) in encoded.items()}
    vectors["statistics"] = encode_statistics(statistics, request.sites)

    state = export_state(trainer.optimizer) if recipe.keep_optimizer else {}
    if own_minus_global is not None:  # Karimireddy 2020, option II
        state["control"] = own_minus_global - updates["normalized_delta"] / request.lr_factor
    if recipe.keep_optimizer or state:
        site_state.keep(request.round, state)
    return vectors
