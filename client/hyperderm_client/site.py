"""A site: it holds the images, and answers each request with vectors for the server to sum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hyperderm.calibration import Adviser, Trust
from hyperderm.calibration.trust import Outcomes, measure_trust, trust_tally
from hyperderm.data import Frame, Sample
from hyperderm.metrics.scores import score, tally
from hyperderm.network.details import bin_count, class_counts_in_bins
from hyperderm.network.inference import class_numbers
from hyperderm.settings import Architecture
from hyperderm.storage.model_file import ModelCard, TrainedModel
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.sampling import prior_shifts
from hyperderm.wire.faults import Fault, SiteFault
from hyperderm.wire.packet import Arrays, Packet
from hyperderm.wire.requests import (
    FEWEST_IMAGES_FOR_PUBLIC_SCORES,
    AnyRequest,
    Calibrate,
    ClearMetadata,
    ModelRequest,
    Request,
    Scatter,
    Score,
    Survey,
    Train,
)
from hyperderm.wire.schema import Answer, Schema
from hyperderm_client.calibration import calibration_tally
from hyperderm_client.loading import Loaded, Loader
from hyperderm_client.moments import feature_sums, scatter_answer
from hyperderm_client.policy import Policy
from hyperderm_client.responder import Responder
from hyperderm_client.training.local_round import train_round

FinalHook = Callable[[TrainedModel, Sequence[Sample], NDArray[np.float32]], None]


@dataclass(frozen=True)
class Site:
    name: str
    samples_for: Callable[[Taxonomy, Frame], Sequence[Sample]]
    """Its images, labelled by the server's tree and cached at the model's size."""
    folder: Path
    """Where it keeps what must outlive its process."""
    loader: Loader
    on_final: FinalHook | None = None
    """Given the final model, the site's test images and their logits."""
    policy: Policy = field(default_factory=Policy)

    def respond(self, packet: Packet) -> Packet:
        return Responder(self.name, self.folder, self.policy, self.answer).respond(packet)

    def answer(self, request: AnyRequest, arrays: Arrays) -> Packet:
        self.loader.receive(request, arrays)
        match request:
            case Survey():
                return self._survey(request)
            case Scatter():
                return self._scatter(request, arrays)
            case Train():
                return self._train(request, arrays)
            case Score():
                return self._score(request, arrays)
            case Calibrate():
                return self._calibrate(request, arrays)

    def _survey(self, request: Survey) -> Packet:
        taxonomy, samples = request.taxonomy, self._samples(request, "train")
        classes, labels = len(taxonomy.classes), class_numbers(samples, taxonomy)
        test_labels = class_numbers(self._samples(request, "test"), taxonomy)
        details = [sample.details for sample in samples]
        statistics: dict[str, NDArray[np.number]] = {
            "train_counts": np.bincount(labels, minlength=classes),
            "test_counts": np.bincount(test_labels, minlength=classes),
            "detail_counts": class_counts_in_bins(details, labels, classes, request.recipe.details),
            "class_sums": np.zeros((classes, 0)),
            "squares": np.zeros(0),
        }
        if request.fixed:
            statistics |= feature_sums(self.loader.encoder(request), samples, labels, classes)
        schema = request.answer_schema(
            len(statistics["squares"]), bin_count(request.recipe.details)
        )
        return self._reply(request, schema, Answer(statistics))

    def _scatter(self, request: Scatter, arrays: Arrays) -> Packet:
        encoder = self.loader.encoder(request)
        answer = scatter_answer(request, arrays, encoder, self._trainable_samples(request))
        return self._reply(request, request.answer_schema(encoder.width), answer)

    def _train(self, request: Train, arrays: Arrays) -> Packet:
        scorer, flat = self._load(request, arrays)
        samples, folder = self._trainable_samples(request), self.folder / request.run
        answer = train_round(request, scorer, flat, arrays, samples, self.name, folder)
        return self._reply(request, request.answer_schema(flat.trained, flat.running), answer)

    def _score(self, request: Score, arrays: Arrays) -> Packet:
        scorer, _ = self._load(request, arrays)
        samples, taxonomy = self._samples(request, request.split), request.model_taxonomy
        logits = scorer.logits(samples)
        if not np.isfinite(logits).all():
            raise SiteFault(Fault.NOT_FINITE)
        known = [i for i, sample in enumerate(samples) if sample.label in request.class_counts]
        scored, calibration = [samples[i] for i in known], request.calibration
        labels = class_numbers(scored, taxonomy)
        shifts = self._prior_shifts(request, scored) if request.split == "val" else 0
        probabilities = calibration.probabilities(logits[known] + shifts)
        counts = tally(labels, logits[known], probabilities, taxonomy)
        if request.split == "test":
            adviser = Adviser(calibration, taxonomy)
            counts |= trust_tally(Outcomes.of(adviser, logits[known], labels, scored), adviser)
            if self.on_final:
                card = _card(request, measure_trust(counts, adviser, request.held_out))
                self.on_final(TrainedModel(card, scorer.network), samples, logits)
        scores = score(counts, taxonomy)
        shown = scores.model_dump(include={"accuracy", "balanced_accuracy"})
        return self._reply(
            request,
            request.answer_schema(),
            Answer(counts),
            **(shown if len(known) >= FEWEST_IMAGES_FOR_PUBLIC_SCORES else {}),
        )

    def _prior_shifts(self, request: Score, samples: Sequence[Sample]) -> NDArray[np.float64]:
        """So that validation does not choose the round that best recognizes the sites."""
        training = self._trainable_samples(request)
        labels = class_numbers(training, request.model_taxonomy)
        labelled = [(sample.site, label) for sample, label in zip(training, labels, strict=True)]
        counts = list(request.class_counts.values())
        return prior_shifts(request.recipe, counts, labelled, [sample.site for sample in samples])

    def _calibrate(self, request: Calibrate, arrays: Arrays) -> Packet:
        scorer, _ = self._load(request, arrays)
        samples = self.samples_for(request.taxonomy, Frame.of(request.recipe))
        counts = calibration_tally(request, scorer, samples, self.folder, self.policy)
        schema = request.answer_schema(sum(scorer.network.backbone.stage_widths))
        return self._reply(request, schema, Answer(counts))

    def _samples(self, request: Request, split: str) -> list[Sample]:
        samples = self.samples_for(request.taxonomy, Frame.of(request.recipe))
        return [sample for sample in samples if sample.split == split]

    def _trainable_samples(self, request: ModelRequest) -> list[Sample]:
        return [s for s in self._samples(request, "train") if s.label in request.class_counts]

    def _load(self, request: ModelRequest, arrays: Arrays) -> Loaded:
        return self.loader.network(request, arrays["weights"])

    def _reply(
        self, request: AnyRequest, schema: Schema, answer: Answer, **scores: float | None
    ) -> Packet:
        if request.schema_digest not in (None, schema.digest):
            raise SiteFault(Fault.OTHER_VERSION)
        said = ClearMetadata(size=len(self._samples(request, "train")), **scores)
        return Packet({"public": said.model_dump()}, schema.pack(answer, request.sites))


def _card(request: Score, own_trust: Trust) -> ModelCard:
    """A site's copy of the model states what was measured on that site's test images."""
    return ModelCard(
        architecture=request.recipe.only(Architecture),
        taxonomy=request.model_taxonomy,
        class_counts=tuple(request.class_counts.values()),
        calibration=request.calibration,
        trust=own_trust,
        tested_on="site",
        trained_backbone=request.recipe.backbone_lr > 0,
        bfloat16=request.recipe.scores_in_bfloat16,
    )
