"""FedAvg, or any other of our strategies, behind Flower's `Strategy` interface."""

from collections.abc import Iterable

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid, strategy

from hyperderm.metrics.scores import score
from hyperderm.network.flat import FlatWeights
from hyperderm.plugins import STRATEGIES
from hyperderm.progress import log
from hyperderm.run.records import TrainingScores
from hyperderm.settings import Recipe
from hyperderm.training.seeds import derive_seed
from hyperderm.wire.requests import Score, Train
from hyperderm_server.aggregation.exchange import Aggregate, Broadcast
from hyperderm_server.federation import Federation
from hyperderm_server.rounds.checkpoint import RunState
from hyperderm_server.rounds.lr_schedule import lr_factor
from hyperderm_server.rounds.metrics import TrainingMetrics, ValidationMetrics
from hyperderm_server.rounds.training_state import TrainingState, next_state
from hyperderm_server.rounds.update_scales import images_in_a_round, update_scales
from hyperderm_server.stages.calibration import prior_calibration


class FlowerStrategy(strategy.Strategy):
    """It carries nothing from round to round: its `arrays` are a whole `TrainingState`."""

    def __init__(self, federation: Federation, run_state: RunState, flat: FlatWeights) -> None:
        """`run_state` gives the classes, the sites' sizes and the schedule. It is only read."""
        self._federation, self._run_state, self._flat = federation, run_state, flat
        self._settings, self._exchange = federation.settings, federation.exchange

    def summary(self) -> None:
        log.info("%s over %d sites", self._settings.strategy, len(self._federation.sites()))

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        settings, run_state, flat = self._settings, self._run_state, self._flat
        self._rule = rule = STRATEGIES[settings.strategy](settings.only(Recipe))
        state = TrainingState.from_record(arrays)
        zeros = {name: np.zeros(flat.trained.stop, np.float32) for name in rule.broadcasts}
        self._before = state = state._replace(kept={**zeros, **state.kept})

        sites = self.draw_sites(server_round)
        factor = lr_factor(settings, server_round, run_state.plateau)
        request = Train(
            **self._federation.model_fields(run_state.class_counts, server_round),
            lr_factor=factor,
            scales=update_scales(rule, settings, run_state, sites, factor),
            last_counted=dict(state.last_counted),
        )
        broadcast = Broadcast(
            f"round {server_round}",
            request,
            {name: state.kept[name] for name in rule.broadcasts} | {"weights": state.weights},
            sites,
            request.answer_schema(flat.trained, flat.running),
            reserves=[site for site, size in run_state.sizes.items() if size and site not in sites],
            keep_answers=rule.needs_each_update,
        )
        return self._exchange.open(broadcast)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        aggregate = self._exchange.close(replies)
        after = next_state(self._before, aggregate, self._rule, self._flat, self._share(aggregate))
        sums = aggregate.statistics()
        images = float(sums["images"])
        means = {name: float(sums[name]) / images for name in ("loss", "accuracy") if images}
        if saturated := int(sums["saturated"]):
            log.warning(
                "Round %d: %d uploaded numbers were clipped to the upload_bounds of %s.",
                server_round,
                saturated,
                self._settings.strategy,
            )
        metrics = TrainingMetrics(
            steps=int(sums["steps"]),
            saturated=saturated,
            lr_factor=lr_factor(self._settings, server_round, self._run_state.plateau),
            scores=TrainingScores(**means),
            faults=aggregate.faults,
        )
        return after.to_record(), metrics.to_record()

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        counts = self._run_state.class_counts
        request = Score(
            **self._federation.model_fields(counts, server_round),
            split="val",
            calibration=prior_calibration(self._settings, counts),
        )
        broadcast = Broadcast(
            f"round {server_round}'s validation",
            request,
            {"weights": arrays["weights"].numpy()},
            self._federation.sites(),
            request.answer_schema(),
            next_sites=self.draw_sites(server_round + 1),
        )
        return self._exchange.open(broadcast)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        aggregate = self._exchange.close(replies)
        taxonomy = self._federation.taxonomy.keep(self._run_state.class_counts)
        heard = aggregate.bystanders | aggregate.contributors
        return ValidationMetrics(
            scores=score(aggregate.statistics(), taxonomy),
            sites={s: said.balanced_accuracy for s, said in sorted(aggregate.contributors.items())},
            sizes={site: said.size for site, said in sorted(heard.items())},
            faults=aggregate.faults,
        ).to_record()

    def draw_sites(self, round_number: int) -> list[str]:
        """m of the K sites that have training images, uniformly."""
        able = [site for site in self._federation.sites() if self._run_state.sizes.get(site)]
        random = np.random.default_rng(derive_seed(self._settings.seed, "sites", round_number))
        drawn = [able[index] for index in random.permutation(len(able))]
        drawn.sort(key=lambda site: site in self._exchange.lost)
        return sorted(drawn[: self._settings.clients_per_round])

    def _share(self, aggregate: Aggregate) -> float:
        if len(aggregate.contributors) == sum(map(bool, self._run_state.sizes.values())):
            return 1
        images = float(aggregate.statistics()["images"])
        return images and min(1, images / images_in_a_round(self._settings, self._run_state))
