"""A run from its checkpoint, or from nothing, to its final model."""

import time
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from flwr.app import ConfigRecord

from hyperderm.calibration import Adviser
from hyperderm.calibration.trust import measure_trust
from hyperderm.metrics.scores import Scores, score
from hyperderm.network import Backbone, Network
from hyperderm.network.flat import FlatWeights
from hyperderm.progress import advance, log
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Result, RoundRecord, package_versions
from hyperderm.settings import Architecture
from hyperderm.settings.migration import migrated
from hyperderm.storage.model_file import ModelCard, TrainedModel, write_model
from hyperderm.wire.requests import Score
from hyperderm_server.aggregation.exchange import Broadcast
from hyperderm_server.federation import Federation
from hyperderm_server.rounds.checkpoint import Checkpoint, read_fixed, write_fixed
from hyperderm_server.rounds.flower_strategy import FlowerStrategy
from hyperderm_server.rounds.metrics import TrainingMetrics, ValidationMetrics, explained
from hyperderm_server.rounds.training_state import TrainingState
from hyperderm_server.stages.calibration import calibrate
from hyperderm_server.stages.warm_start import first_checkpoint


class _Trained(NamedTuple):
    state: TrainingState
    sites: list[str]
    """Those whose answers made it."""
    metrics: TrainingMetrics


class Coordinator:
    def __init__(self, run: RunFolder, federation: Federation) -> None:
        self._run, self._federation, self._settings = run, federation, federation.settings
        self._link = federation.exchange.link
        self._launched = run.launched_at()
        if run.checkpoint.exists():
            self._checkpoint = Checkpoint.read(run.checkpoint)
            self._launched -= self._checkpoint.run_state.seconds
            migrated(self._settings.model_dump(), run.config)  # for its warnings
            log.info("Going on from round %d.", self._checkpoint.run_state.next_round)
        else:
            advance("Warm start" if self._settings.warm_start else "Counting classes", 0, 1)
            self._commit(first_checkpoint(federation, run))
        run.keep_rounds(self._checkpoint.run_state.next_round)

        self._class_counts = self._checkpoint.run_state.class_counts
        self._taxonomy = federation.taxonomy.keep(self._class_counts)
        self._network = Network(Backbone(self._settings.only(Architecture)), self._taxonomy)
        self._flat = FlatWeights(self._network, self._settings)
        self._load_fixed()

    def train(self, on_round: Callable[[RoundRecord], None] = lambda record: None) -> None:
        while self._goes_on():
            checkpoint, record = self._play_round(self._checkpoint)
            self._run.append_round(record)
            self._commit(checkpoint)
            log.info("%s", _describe(record))
            on_round(record)

    def finish(self) -> Result:
        """Calibrate the best round and score it on the test split, the only time that is read."""
        federation, taxonomy, counts = self._federation, self._taxonomy, self._class_counts
        weights, best = self._checkpoint.best_weights, self._checkpoint.run_state.best
        assert best is not None
        widths = self._network.backbone.stage_widths
        calibration = calibrate(federation, counts, best.round, weights, widths)
        advance("Testing", 0, 1)
        fields = federation.model_fields(counts, best.round)
        request = Score(
            **fields, split="test", calibration=calibration, held_out=self._run.job.held_out
        )
        sites, schema = federation.sites(), request.answer_schema()
        aggregate = federation.exchange.sum(
            Broadcast("the test", request, {"weights": weights}, sites, schema)
        )

        sums = aggregate.statistics()
        trust = measure_trust(sums, Adviser(calibration, taxonomy), request.held_out)
        self._flat.write(weights)
        card = ModelCard(
            architecture=self._settings.only(Architecture),
            taxonomy=taxonomy,
            class_counts=tuple(counts.values()),
            calibration=calibration,
            trust=trust,
            tested_on="run",
            trained_backbone=self._settings.backbone_lr > 0,
            bfloat16=self._settings.scores_in_bfloat16,
        )
        write_model(self._run.model, TrainedModel(card, self._network))
        return Result(
            best_round=best.round,
            seconds=self._seconds(),
            test=score(sums, taxonomy),
            sites={
                site: Scores(accuracy=said.accuracy, balanced_accuracy=said.balanced_accuracy)
                for site, said in sorted(aggregate.contributors.items())
            },
            left_out=explained(aggregate.faults),
            trust=trust,
            confusion=sums["confusion"].round().tolist(),
            versions=package_versions(),
        )

    def _load_fixed(self) -> None:
        flat, checkpoint = self._flat, self._checkpoint
        if len(checkpoint.weights) > len(flat):  # in format 1 it holds them too, at the end
            weights, best = (x[: len(flat)] for x in (checkpoint.weights, checkpoint.best_weights))
            # The best round's, since that format's last round could change them.
            write_fixed(self._run.fixed_weights, checkpoint.best_weights[len(flat) :])
            self._commit(checkpoint._replace(weights=weights, best_weights=best))
        flat.still.write(read_fixed(self._run.fixed_weights))
        self._federation.exchange.fixed.replace({k: v.read() for k, v in flat.fixed.items()})

    def _play_round(self, before: Checkpoint) -> tuple[Checkpoint, RoundRecord]:
        """Round 0 only validates the warm start."""
        run_state, link = before.run_state, self._link
        number, strategy = (
            run_state.next_round,
            FlowerStrategy(self._federation, run_state, self._flat),
        )
        link.bytes_up.clear()
        started = time.monotonic()
        if number == 0:
            state, sites, training = before.training_state, run_state.surveyed, TrainingMetrics()
        else:
            advance("Training", number - 1, self._settings.rounds)
            state, sites, training = self._train(strategy, before)
        train_seconds = time.monotonic() - started

        messages = strategy.configure_evaluate(number, state.to_record(), ConfigRecord(), link.grid)
        metrics = strategy.aggregate_evaluate(number, link.deliver(messages))
        validation = ValidationMetrics.from_record(metrics)

        sent = round(fmean([link.bytes_up.get(site, 0) for site in sites] or [0]))
        record = RoundRecord(
            round=number,
            unix_time=time.time(),
            seconds=self._seconds(),
            sites=sites,
            bytes_up_per_site=sent + (0 if number else run_state.survey_bytes),
            steps=training.steps,
            train_seconds=train_seconds if training.lr_factor else 0,
            saturated=training.saturated,
            lr_factor=training.lr_factor,
            train=training.scores,
            val=validation.scores,
            val_sites=validation.sites,
            left_out=validation.left_out | training.left_out,
        )
        return before.after(state, record, validation.sizes, self._settings), record

    def _train(self, strategy: FlowerStrategy, before: Checkpoint) -> _Trained:
        number, link = before.run_state.next_round, self._link
        arrays = before.training_state.to_record()
        messages = strategy.configure_train(number, arrays, ConfigRecord(), link.grid)
        arrays, metrics = strategy.aggregate_train(number, link.deliver(messages))
        state = TrainingState.from_record(arrays)
        sites = sorted(site for site, counted in state.last_counted.items() if counted == number)
        return _Trained(state, sites, TrainingMetrics.from_record(metrics))

    def _goes_on(self) -> bool:
        number, best = self._checkpoint.run_state.next_round, self._checkpoint.run_state.best
        if number > self._settings.rounds:
            return False
        if (
            (patience := self._settings.early_stop_rounds)
            and best
            and number > best.round + patience
        ):
            log.info("No better model in %d rounds: stopping early.", patience)
            return False
        return True

    def _commit(self, checkpoint: Checkpoint) -> None:
        checkpoint.write(self._run.checkpoint, self._seconds())
        self._checkpoint = checkpoint

    def _seconds(self) -> float:
        return time.time() - self._launched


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
