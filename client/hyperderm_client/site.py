"""A site: it holds the images, and answers each request with vectors for the server to sum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from hyperderm.calibration import Adviser, Trust
from hyperderm.calibration.trust import Outcomes, measure_trust, trust_tally
from hyperderm.data import Frame, Sample
from hyperderm.metrics.scores import score, tally
from hyperderm.network import Backbone, Network
from hyperderm.network.flat import FlatWeights
from hyperderm.network.inference import apply_in_batches, class_numbers, logits_of
from hyperderm.settings import Architecture, Machine, Recipe
from hyperderm.storage.model_file import ModelCard, TrainedModel
from hyperderm.system.compute import autocast, choose_device
from hyperderm.taxonomy import Taxonomy
from hyperderm.wire.faults import Fault, SiteFault
from hyperderm.wire.packet import Arrays, Packet
from hyperderm.wire.requests import (
    FEWEST_IMAGES_FOR_PUBLIC_SCORES,
    AnyRequest,
    Calibrate,
    ClearMetadata,
    ModelRequest,
    Refit,
    Request,
    Score,
    Survey,
    Train,
)
from hyperderm.wire.schema import Answer, Schema
from hyperderm_client.calibration import calibration_tally
from hyperderm_client.moments import feature_moments, refit_answer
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
    machine: Machine
    on_final: FinalHook | None = None
    """Given the final model, the site's test images and their logits."""
    policy: Policy = field(default_factory=Policy)

    def respond(self, packet: Packet) -> Packet:
        return Responder(self.name, self.folder, self.policy, self.answer).respond(packet)

    def answer(self, request: AnyRequest, arrays: Arrays) -> Packet:
        match request:
            case Survey():
                return self._survey(request, arrays)
            case Train():
                return self._train(request, arrays)
            case Refit():
                return self._refit(request, arrays)
            case Score():
                return self._score(request, arrays)
            case Calibrate():
                return self._calibrate(request, arrays)

    def _survey(self, request: Survey, arrays: Arrays) -> Packet:
        taxonomy, samples = request.taxonomy, self._samples(request, "train")
        classes, labels = len(taxonomy.classes), class_numbers(samples, taxonomy)
        test_labels = class_numbers(self._samples(request, "test"), taxonomy)
        statistics: dict[str, NDArray[np.number]] = {
            "train_counts": np.bincount(labels, minlength=classes),
            "test_counts": np.bincount(test_labels, minlength=classes),
            "class_sums": np.zeros((classes, 0)),
            "second_moment": np.zeros(0),
        }
        if "weights" in arrays:
            device = choose_device(self.machine)
            backbone = _backbone(request.recipe, device)
            FlatWeights(backbone).write(arrays["weights"])
            backbone.eval()
            features = apply_in_batches(
                lambda batch: backbone(batch).features, samples, Frame.of(request.recipe), device
            )
            with autocast(device, request.recipe):
                statistics |= feature_moments(features, labels, np.ones(classes), backbone.width)
        schema = request.answer_schema(statistics["class_sums"].shape[1])
        return self._reply(request, schema, Answer(statistics))

    def _train(self, request: Train, arrays: Arrays) -> Packet:
        network, flat = self._load(request, arrays)
        samples, folder = self._trainable_samples(request), self.folder / request.run
        answer = train_round(request, network, flat, arrays, samples, self.name, folder)
        return self._reply(request, request.answer_schema(flat.trained, flat.running), answer)

    def _refit(self, request: Refit, arrays: Arrays) -> Packet:
        network, _ = self._load(request, arrays)
        answer = refit_answer(request, network, self._trainable_samples(request))
        return self._reply(request, request.answer_schema(network.backbone.width), answer)

    def _score(self, request: Score, arrays: Arrays) -> Packet:
        network, _ = self._load(request, arrays)
        samples, taxonomy = self._samples(request, request.split), request.model_taxonomy
        logits = logits_of(network, samples)
        if not np.isfinite(logits).all():
            raise SiteFault(Fault.NOT_FINITE)
        known = [i for i, sample in enumerate(samples) if sample.label in request.class_counts]
        scored, calibration = [samples[i] for i in known], request.calibration
        labels = class_numbers(scored, taxonomy)
        probabilities = calibration.probabilities(logits[known])
        counts = tally(labels, logits[known], probabilities, taxonomy)
        if request.split == "test":
            adviser = Adviser(calibration, taxonomy)
            counts |= trust_tally(Outcomes.of(adviser, logits[known], labels, scored), adviser)
            if self.on_final:
                card = _card(request, measure_trust(counts, adviser, request.held_out))
                self.on_final(TrainedModel(card, network), samples, logits)
        scores = score(counts, taxonomy)
        shown = scores.model_dump(include={"accuracy", "balanced_accuracy"})
        return self._reply(
            request,
            request.answer_schema(),
            Answer(counts),
            **(shown if len(known) >= FEWEST_IMAGES_FOR_PUBLIC_SCORES else {}),
        )

    def _calibrate(self, request: Calibrate, arrays: Arrays) -> Packet:
        network, _ = self._load(request, arrays)
        samples = self.samples_for(request.taxonomy, Frame.of(request.recipe))
        counts = calibration_tally(
            request, network, arrays["weights"], samples, self.folder, self.policy
        )
        schema = request.answer_schema(sum(network.backbone.stage_widths))
        return self._reply(request, schema, Answer(counts))

    def _samples(self, request: Request, split: str) -> list[Sample]:
        samples = self.samples_for(request.taxonomy, Frame.of(request.recipe))
        return [sample for sample in samples if sample.split == split]

    def _trainable_samples(self, request: ModelRequest) -> list[Sample]:
        return [s for s in self._samples(request, "train") if s.label in request.class_counts]

    def _load(self, request: ModelRequest, arrays: Arrays) -> tuple[Network, FlatWeights]:
        network, flat = _network(
            request.recipe, request.model_taxonomy, choose_device(self.machine)
        )
        flat.write(arrays["weights"])
        return network, flat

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
    )


# All the sites of a process share one network: every request brings all of its weights.
@lru_cache(maxsize=1)
def _backbone(recipe: Recipe, device: torch.device) -> Backbone:
    backbone = Backbone(recipe.only(Architecture)).to(device)
    if recipe.freeze_batch_norm:
        backbone.fold()
    return backbone


@lru_cache(maxsize=1)
def _network(
    recipe: Recipe, taxonomy: Taxonomy, device: torch.device
) -> tuple[Network, FlatWeights]:
    network = Network(_backbone(recipe, device), taxonomy).to(device)
    return network, FlatWeights.for_training(network, recipe)
