"""A trained model, ready to answer for any number of pictures."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hyperderm.calibration import Adviser
from hyperderm.calibration.notice import clinic_notice, notice
from hyperderm.calibration.out_of_distribution import unfamiliar
from hyperderm.data import Details, Frame
from hyperderm.data.images import Pixels
from hyperderm.errors import InputError
from hyperderm.metrics.scores import Numbers
from hyperderm.network import Batch
from hyperderm.network.encoder import batch_size_for
from hyperderm.prediction.answer import Prediction
from hyperderm.prediction.frequencies import Frequencies, class_shares
from hyperderm.prediction.heat_maps import heat_maps
from hyperderm.prediction.inputs import Inputs, Picture, Source, read_source, sources_in
from hyperderm.settings import Machine
from hyperderm.storage.model_file import TrainedModel
from hyperderm.system.compute import choose_device, frozen_precision, usable_cores
from hyperderm.system.streams import batches, map_ahead

Fields = dict[str, list[Any]]
"""Fields of `Prediction`, each with a value for every picture of a batch."""
Row = dict[str, Any]


class Predictor:
    def __init__(
        self, model: TrainedModel, machine: Machine, frequencies: Frequencies | None = None
    ) -> None:
        self.card = card = model.card
        self.classes = card.taxonomy.classes
        self.details = card.architecture.details
        """Those of the patient's details that the model takes. A `Case` or a table gives them."""
        self.adviser = Adviser(card.calibration, card.taxonomy)
        self._shares = None if frequencies is None else class_shares(frequencies, card.taxonomy)
        self._device, self._cores = choose_device(machine), usable_cores(machine)
        self._network = model.network.to(self._device).eval().requires_grad_(False)
        self._network.backbone.settle(frozen_precision(self._device, card.bfloat16))

    @property
    def notice(self) -> str:
        """What to show beside the answers."""
        if not self._shares:
            return notice(self.card)
        urgent = set(compress(self.classes, self.adviser.urgent))
        return f"{notice(self.card)} {clinic_notice(self.card.trust, self._shares, urgent)}"

    def vector_lengths(self) -> dict[str, int]:
        """Of each prediction's `embedding` and `features`."""
        blank = np.zeros((1, *Frame.of(self.card.architecture).shape), np.uint8)
        fields = self._examine(blank, (), top=1, explain=False, embeddings=True)
        return {name: len(fields[name][0]) for name in ("embedding", "features")}

    def predict(
        self, images: Inputs, *, top: int = 3, explain: bool = False, embeddings: bool = False
    ) -> list[Prediction]:
        """One prediction for each picture in `images`, in order.

        `images` is a file, a folder, a PIL image, an array, a `Case`, or many of these; or one
        table. The differential holds the `top` likeliest classes. `explain` adds the pixels and a
        heat map, and `embeddings` adds the embedding and the features.
        """
        return list(self.stream(images, top=top, explain=explain, embeddings=embeddings))

    def stream(
        self, images: Inputs, *, top: int = 3, explain: bool = False, embeddings: bool = False
    ) -> Iterator[Prediction]:
        """`predict`, lazily and in constant memory."""
        if top < 1:
            raise InputError(f"the differential needs at least one class, not {top}")
        frame = Frame.of(self.card.architecture)
        size = batch_size_for(frame, self._device)
        # With one thread each, batches run side by side and no core waits for another.
        lanes = max(1, self._cores // torch.get_num_threads()) if self._device.type == "cpu" else 1
        sources = enumerate(sources_in(images))
        pictures = map_ahead(
            lambda each: self._read(*each, frame), sources, self._cores, 4 * self._cores
        )
        answer = partial(self._answer, top=top, explain=explain, embeddings=embeddings)
        for predictions in map_ahead(answer, batches(pictures, size), lanes, lanes + 1):
            yield from predictions

    def _read(self, position: int, source: Source, frame: Frame) -> Picture:
        taken = source.details.only(self.details)
        return read_source(position, source, frame)._replace(details=taken)

    def _answer(
        self, pictures: list[Picture], top: int, explain: bool, embeddings: bool
    ) -> list[Prediction]:
        rows: list[Row] = []
        views = ((view.pixels, each.details) for each in pictures for view in each.views)
        for batch in batches(views, len(pictures)):
            pixels, details = zip(*batch, strict=True)
            fields = self._examine(np.stack(pixels), details, top, explain, embeddings)
            rows += (
                dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)
            )
        left = iter(rows)
        return [_of_gravest_view(each, [next(left) for _ in each.views]) for each in pictures]

    @torch.no_grad()
    def _examine(
        self, pixels: Pixels, details: Sequence[Details], top: int, explain: bool, embeddings: bool
    ) -> Fields:
        batch = Batch.of(pixels, self._device, details)
        seen = self._network(batch)
        fields = self._advise(seen.logits.cpu().numpy(), top)
        if (flags := unfamiliar(seen.maps.stages, self.card.calibration)) is not None:
            fields["unfamiliar"] = flags.tolist()
        if embeddings:
            fields["embedding"] = list(self._network.head.embed(seen.head_input).cpu().numpy())
            fields["features"] = list(seen.features.cpu().numpy())
        if explain:
            fields["pixels"] = list(pixels)
            if (heat := heat_maps(self._network, batch, seen.maps)) is not None:
                fields["heat_map"] = list(heat.cpu().numpy())
        return fields

    def _advise(self, logits: NDArray[np.float32], top: int) -> Fields:
        adviser, calibration, classes = self.adviser, self.card.calibration, self.classes
        as_trained = calibration.probabilities(logits)
        shown = self._in_clinic(logits) if self._shares else as_trained
        # The referral's sensitivity holds only for the probabilities that it was set on.
        decided, referred = logits.argmax(axis=1), adviser.refer(as_trained)
        ranked = adviser.differentials(shown, decided, referred, top)
        fields: Fields = {
            "label": [classes[number] for number in decided],
            "probabilities": [dict(zip(classes, row, strict=True)) for row in shown.tolist()],
            "differential": [tuple(classes[number] for number in row) for row in ranked],
        }
        # What chooses among a photo's views. With nothing urgent to miss, it is the surest view.
        gravity = (
            adviser.urgency(as_trained) if adviser.has_urgent_branch else as_trained.max(axis=1)
        )
        fields["gravity"] = gravity.tolist()
        if adviser.urgent.any():
            fields["p_malignant"] = adviser.urgency(shown).tolist()
        if calibration.referral:
            fields["refer"] = referred.tolist()
            fields["referral_score"] = adviser.urgency(as_trained).tolist()
        if calibration.node:
            nodes = adviser.nodes(as_trained, decided, shown)
            fields["node"] = [self.card.taxonomy.nodes[number] for number in nodes]
        return fields

    def _in_clinic(self, logits: NDArray[np.float32]) -> Numbers:
        """Bayes' rule: swap the training population's class frequencies for the clinic's."""
        assert self._shares
        shift = np.log(np.divide(list(self._shares.values()), self.card.class_shares))
        calibration = self.card.calibration
        return calibration.probabilities(logits + shift * calibration.temperature)


def _of_gravest_view(picture: Picture, rows: list[Row]) -> Prediction:
    """A closer look can thus add a referral, and never takes one away."""
    if picture.error:
        return Prediction(picture.name, error=picture.error)
    chosen = np.argmax([row.pop("gravity") for row in rows])
    view, row = picture.views[chosen], rows[chosen]
    if view.only_to_refer and row.get("refer") == rows[0].get("refer"):
        view, row = picture.views[0], rows[0]
    row["unfamiliar"] = rows[0].get("unfamiliar")  # its threshold was set on whole frames
    if "pixels" in row:
        row["pixels"], row["aspect"] = view.shown, view.aspect
    if "heat_map" in row:
        row["heat_map"] = view.placed(row["heat_map"])
    return Prediction(picture.name, closer_look=view.box, details=picture.details, **row)
