"""A run from its checkpoint, or from nothing, to its final model."""

import time
from collections.abc import Callable
from statistics import fmean

from flwr.app import ArrayRecord, ConfigRecord, MetricRecord

from hyperderm.calibration import Adviser
from hyperderm.calibration.trust import measure_trust
from hyperderm.metrics.scores import Scores
from hyperderm.network import Backbone, Network
from hyperderm.network.flat import FlatWeights
from hyperderm.progress import advance, log
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Result, RoundRecord, TrainingScores, package_versions
from hyperderm.settings import Architecture
from hyperderm.storage.model_file import ModelCard, TrainedModel, write_model
from hyperderm.wire.requests import Score
from hyperderm_server.aggregation.exchange import Aggregate
from hyperderm_server.federation import Federation
from hyperderm_server.rounds.checkpoint import Checkpoint
from hyperderm_server.rounds.selection import is_better
from hyperderm_server.rounds.strategy import SummingStrategy, to_vector
from hyperderm_server.stages.calibration import calibrate
from hyperderm_server.stages.refit import refit
from hyperderm_server.stages.warm_start import first_checkpoint


class Coordinator:
    def __init__(self, run: RunFolder, federation: Federation) -> None:
        self._run, self._federation, self._settings = run, federation, federation.settings
        self._link = federation.exchange.link
        self._launched = run.launched_at()
        if run.checkpoint.exists():
            self._checkpoint = Checkpoint.read(run.checkpoint)
            self._launched -= self._checkpoint.run_state.seconds
            log.info("Going on from round %d.", self._checkpoint.run_state.next_round)
        else:
            advance("Warm start" if self._settings.warm_start else "Counting classes", 0, 1)
            self._checkpoint = first_checkpoint(federation)
            self._commit()
        self._run_state = self._checkpoint.run_state
        run.keep_rounds(self._run_state.next_round)

        taxonomy = federation.taxonomy.keep(self._run_state.class_counts)
        self._network = Network(Backbone(self._settings.only(Architecture)), taxonomy)
        self._flat = FlatWeights.for_training(self._network, self._settings)
        self._strategy = SummingStrategy(federation, self._checkpoint, self._flat)

    def train(self, on_round: Callable[[RoundRecord], None] = lambda record: None) -> None:
        run_state, rounds = self._run_state, self._settings.rounds
        while run_state.next_round <= rounds and not self._has_stalled():
            if run_state.next_round:
                advance("Training", run_state.next_round - 1, rounds)
            record = self._play_round(run_state.next_round)
            if is_better(record, run_state.best, run_state.sizes):
                run_state.best, self._checkpoint.best_weights = record, self._checkpoint.weights
            run_state.plateau = run_state.plateau.after(record, self._settings.decay_rounds)
            run_state.next_round += 1
            self._run.append_round(record)
            self._commit()
            log.info("%s", _describe(record))
            on_round(record)

    def finish(self) -> Result:
        """Calibrate the best round and score it on the test split, the only time that is read."""
        strategy, weights, best = (
            self._strategy,
            self._checkpoint.best_weights,
            self._run_state.best,
        )
        assert best is not None
        widths = self._network.backbone.stage_widths
        calibration = calibrate(self._federation, strategy, best.round, weights, widths)
        advance("Testing", 0, 1)
        request = Score(
            **strategy.request_fields(best.round), split="test", calibration=calibration
        )
        aggregate = self._federation.exchange.sum(strategy.scoring("the test", request, weights))

        trust = measure_trust(aggregate.statistics(), Adviser(calibration, strategy.taxonomy))
        self._flat.write(weights)
        card = ModelCard(
            architecture=self._settings.only(Architecture),
            taxonomy=strategy.taxonomy,
            class_counts=tuple(self._run_state.class_counts.values()),
            calibration=calibration,
            trust=trust,
        )
        write_model(self._run.model, TrainedModel(card, self._network))
        return Result(
            best_round=best.round,
            seconds=time.time() - self._launched,
            test=strategy.scores(aggregate),
            sites={
                site: Scores(accuracy=said.accuracy, balanced_accuracy=said.balanced_accuracy)
                for site, said in sorted(aggregate.contributors.items())
            },
            left_out=_reasons(aggregate),
            trust=trust,
            confusion=aggregate.statistics()["confusion"].round().tolist(),
            versions=package_versions(),
        )

    def _play_round(self, number: int) -> RoundRecord:
        strategy, link, config = self._strategy, self._link, ConfigRecord()
        arrays, metrics = ArrayRecord([self._checkpoint.weights]), MetricRecord()
        sites, sent_before, left_out = self._run_state.surveyed, self._run_state.survey_bytes, {}
        link.bytes_up.clear()
        started = time.monotonic()
        if number > self._settings.training_rounds:
            trained, fields = self._checkpoint.weights, strategy.request_fields(number)
            weights, aggregate = refit(
                self._federation, sites, self._network, self._flat, trained, fields
            )
            arrays = ArrayRecord([weights])
            sites, sent_before, left_out = sorted(aggregate.contributors), 0, _reasons(aggregate)
        elif number:
            messages = strategy.configure_train(number, arrays, config, link.grid)
            arrays, metrics = strategy.aggregate_train(number, link.deliver(messages))
            sites, sent_before = sorted(strategy.trained.contributors), 0
            left_out = _reasons(strategy.trained)
        train_seconds = time.monotonic() - started
        messages = strategy.configure_evaluate(number, arrays, config, link.grid)
        strategy.aggregate_evaluate(number, link.deliver(messages))

        self._checkpoint.weights, validated = to_vector(arrays), strategy.validated
        sent = [link.bytes_up.get(site, 0) for site in sites]
        return RoundRecord(
            round=number,
            unix_time=time.time(),
            seconds=time.time() - self._launched,
            sites=sites,
            bytes_up_per_site=sent_before + round(fmean(sent or [0])),
            steps=metrics.get("steps", 0),
            train_seconds=train_seconds if metrics else 0,
            saturated=metrics.get("saturated", 0),
            lr_factor=metrics.get("lr_factor"),
            train=TrainingScores.model_validate(dict(metrics)),
            val=strategy.scores(validated),
            val_sites={
                s: said.balanced_accuracy for s, said in sorted(validated.contributors.items())
            },
            left_out=_reasons(validated) | left_out,
        )

    def _has_stalled(self) -> bool:
        patience, best = self._settings.early_stop_rounds, self._run_state.best
        stalled = bool(patience and best and self._run_state.next_round > best.round + patience)
        if stalled:
            log.info("No better model in %d rounds: stopping early.", patience)
        return stalled

    def _commit(self) -> None:
        self._checkpoint.run_state.seconds = time.time() - self._launched
        self._checkpoint.write(self._run.checkpoint)


def _reasons(aggregate: Aggregate) -> dict[str, str]:
    return {site: fault.explanation for site, fault in sorted(aggregate.faults.items())}


def _describe(record: RoundRecord) -> str:
    figures = {
        "training loss": record.train.loss,
        "validation loss": record.val.loss,
        "balanced accuracy": record.val.balanced_accuracy,
        "macro AUC": record.val.macro_auc,
    }
    told = [f"{name} {value:.3f}" for name, value in figures.items() if value is not None]
    lacking = f" (without {', '.join(record.left_out)})" if record.left_out else ""
    return f"Round {record.round}: {', '.join(told) or 'done'}{lacking}"
