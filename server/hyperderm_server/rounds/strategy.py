"""FedAvg (Hu 2024, Algorithm 1) and its relatives, as one Flower strategy over sums."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from hyperderm.calibration import Calibration
from hyperderm.calibration.trust import trust_shapes
from hyperderm.metrics.scores import Scores, score, tally_shapes
from hyperderm.network.flat import FlatWeights, Vector
from hyperderm.progress import log
from hyperderm.training.sampling import drawn_prior, logit_adjustment
from hyperderm.training.seeds import derive_seed
from hyperderm.wire.requests import Score, Train
from hyperderm_server.aggregation.exchange import Aggregate, Broadcast
from hyperderm_server.federation import Federation
from hyperderm_server.rounds.checkpoint import Checkpoint
from hyperderm_server.rounds.lr_schedule import lr_factor
from hyperderm_server.rounds.server_optimizers import RULES, RoundSum, State
from hyperderm_server.rounds.update_scales import images_in_a_round, update_scale


class SummingStrategy(Strategy):
    """Its `arrays` are the network's flat weights. It keeps the rest in the checkpoint."""

    trained: Aggregate
    validated: Aggregate
    """The last sums, with who is in them."""

    def __init__(self, federation: Federation, checkpoint: Checkpoint, flat: FlatWeights) -> None:
        self._federation, self._checkpoint, self._flat = federation, checkpoint, flat
        self._settings, self._run_state = federation.settings, checkpoint.run_state
        self._rule = RULES[self._settings.strategy]
        self.taxonomy = federation.taxonomy.keep(self._run_state.class_counts)
        for name in self._rule.broadcasts:
            checkpoint.memory.setdefault(name, np.zeros(flat.trained.stop, np.float32))

    def summary(self) -> None:
        log.info("%s over %d sites", self._settings.strategy, len(self._federation.sites()))

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        settings, run_state, sites = self._settings, self._run_state, self._draw_sites(server_round)
        factor = lr_factor(settings, server_round, run_state.plateau)
        scales = {k: update_scale(k, settings, run_state, sites, factor) for k in self._rule.needs}
        self._start = to_vector(arrays)
        self._request = request = Train(
            **self.request_fields(server_round),
            lr_factor=factor,
            scales=scales,
            last_counted=run_state.last_counted,
        )
        memory = {name: self._checkpoint.memory[name] for name in self._rule.broadcasts}
        broadcast = Broadcast(
            f"round {server_round}",
            request,
            {"weights": self._start, **memory},
            sites,
            request.shapes(len(self._start[self._flat.running])),
            {kind: (scale.dtype, self._flat.trained.stop) for kind, scale in scales.items()},
            reserves=[site for site, size in run_state.sizes.items() if size and site not in sites],
        )
        return self._federation.exchange.open(broadcast)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        self.trained = aggregate = self._federation.exchange.close(replies)
        self._run_state.last_counted |= dict.fromkeys(sorted(aggregate.contributors), server_round)
        sums, weights = aggregate.statistics(), self._start.copy()
        metrics = MetricRecord({name: int(sums[name]) for name in ("steps", "saturated")})
        metrics["lr_factor"] = self._request.lr_factor
        if images := float(sums["images"]):
            before = State(weights[self._flat.trained], self._checkpoint.memory)
            after = self._rule.apply(before, self._round_sum(aggregate), self._settings)
            weights[self._flat.trained], self._checkpoint.memory = after[0], dict(after.memory)
            weights[self._flat.running] = sums["running"] / images
            metrics.update({name: float(sums[name]) / images for name in ("loss", "accuracy")})
        return ArrayRecord([weights]), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        request = Score(
            **self.request_fields(server_round), split="val", calibration=self.prior_calibration()
        )
        title = f"round {server_round}'s validation"
        broadcast = self.scoring(title, request, to_vector(arrays))
        next_sites = self._draw_sites(server_round + 1)
        return self._federation.exchange.open(replace(broadcast, next_sites=next_sites))

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        self.validated = aggregate = self._federation.exchange.close(replies)
        heard = aggregate.bystanders | aggregate.contributors
        self._run_state.sizes |= {site: said.size for site, said in sorted(heard.items())}
        scores = self.scores(aggregate).model_dump(exclude={"recall"}, exclude_none=True)
        return MetricRecord(scores)

    def scoring(self, title: str, request: Score, weights: Vector) -> Broadcast:
        classes = len(self.taxonomy.classes)
        shapes = tally_shapes(classes) | (trust_shapes(classes) if request.split == "test" else {})
        return Broadcast(title, request, {"weights": weights}, self._federation.sites(), shapes)

    def scores(self, aggregate: Aggregate) -> Scores:
        return score(aggregate.statistics(), self.taxonomy)

    def request_fields(self, round_number: int) -> dict[str, Any]:
        model = {"class_counts": self._run_state.class_counts, "round": round_number}
        return self._federation.request_fields() | model

    def prior_calibration(self) -> Calibration:
        """Swap whatever prior training left in the logits for the population's."""
        counts = list(self._run_state.class_counts.values())
        learned = np.log(drawn_prior(self._settings, counts))
        learned -= logit_adjustment(self._settings, counts)
        return Calibration(offsets=(np.log(np.divide(counts, sum(counts))) - learned).tolist())

    def _draw_sites(self, round_number: int) -> list[str]:
        """m of the K sites that have training images, uniformly."""
        sizes = self._run_state.sizes
        able = [site for site in self._federation.sites() if sizes.get(site)]
        random = np.random.default_rng(derive_seed(self._settings.seed, "sites", round_number))
        drawn = [able[index] for index in random.permutation(len(able))]
        drawn.sort(key=lambda site: site in self._federation.exchange.lost)
        return sorted(drawn[: self._settings.clients_per_round])

    def _round_sum(self, aggregate: Aggregate) -> RoundSum:
        sums, request = aggregate.statistics(), self._request
        images = float(sums["images"])
        everyone = len(aggregate.contributors) == sum(map(bool, self._run_state.sizes.values()))
        return RoundSum(
            request.round,
            {k: scale.decode(aggregate.vectors[k], images) for k, scale in request.scales.items()},
            float(sums["effective_steps"]) / images,
            1 if everyone else min(1, images / images_in_a_round(self._settings, self._run_state)),
            request.lr_factor,
        )


def to_vector(arrays: ArrayRecord) -> Vector:
    return arrays.to_numpy_ndarrays()[0]
