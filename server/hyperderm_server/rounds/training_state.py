"""A training round as a function: from a state and the sites' sums to the next state."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from flwr.app import Array, ArrayRecord
from numpy.typing import NDArray

from hyperderm.network.flat import FlatWeights, Vector
from hyperderm.strategies import ServerState, SiteUpdate, Strategy, Updates
from hyperderm.strategies.checks import checked_server_step
from hyperderm.wire.requests import Train
from hyperderm_server.aggregation.exchange import Aggregate


class TrainingState(NamedTuple):
    weights: Vector
    """The trained parameters, and then the running statistics."""
    kept: Mapping[str, Vector]
    """The strategy's own arrays."""
    last_counted: Mapping[str, int]
    """For each site, the last round that holds its update."""

    def to_record(self) -> ArrayRecord:
        """As the `arrays` that Flower passes from round to round."""
        kept = {f"kept/{name}": each for name, each in self.kept.items()}
        rounds = {f"counted/{site}": number for site, number in self.last_counted.items()}
        named: dict[str, Any] = {"weights": self.weights, **kept, **rounds}
        return ArrayRecord({key: Array(np.asarray(each)) for key, each in named.items()})

    @classmethod
    def from_record(cls, record: ArrayRecord) -> Self:
        def under(prefix: str) -> dict[str, NDArray[Any]]:
            return {
                key.removeprefix(prefix): each.numpy()
                for key, each in record.items()
                if key.startswith(prefix)
            }

        rounds = {site: int(number) for site, number in under("counted/").items()}
        return cls(record["weights"].numpy(), under("kept/"), rounds)


def next_state(
    before: TrainingState,
    aggregate: Aggregate,
    strategy: Strategy,
    flat: FlatWeights,
    share: float,
) -> TrainingState:
    """`flat` gives the layout of the weights, and `share` the contributors' part of all images."""
    request, sums = aggregate.broadcast.request, aggregate.statistics()
    assert isinstance(request, Train)
    last_counted = {
        **before.last_counted,
        **dict.fromkeys(sorted(aggregate.contributors), request.round),
    }
    if not (images := float(sums["images"])):
        return before._replace(last_counted=last_counted)

    updates = Updates(
        mean=request.decode_uploads(aggregate.vectors, images),
        round=request.round,
        lr_factor=request.lr_factor,
        effective_steps=float(sums["effective_steps"]) / images,
        share=share,
        by_site=_by_site(request, aggregate),
    )
    weights = before.weights.copy()
    given = ServerState(weights[flat.trained], before.kept)
    parameters, kept = checked_server_step(strategy, given, updates)
    weights[flat.trained], weights[flat.running] = parameters, sums["running"] / images
    return TrainingState(weights, kept, last_counted)


def _by_site(request: Train, aggregate: Aggregate) -> dict[str, SiteUpdate]:
    """In the order of their names, so that the order of arrival changes no bit."""
    return {
        site: SiteUpdate(images, request.decode_uploads(answer, images))
        for site, answer in sorted(aggregate.answers.items())
        if (images := int(aggregate.broadcast.schema.unpack(answer)["images"]))
    }
