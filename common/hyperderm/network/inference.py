"""A network's answers for cached pictures."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hyperderm.data import Sample
from hyperderm.network import Network
from hyperderm.network.details import as_numbers
from hyperderm.network.encoder import Encoder
from hyperderm.settings import Machine
from hyperderm.storage.model_file import TrainedModel
from hyperderm.system.compute import choose_device
from hyperderm.taxonomy import Taxonomy

_ROWS_IN_A_STEP = 4096


class Scorer:
    """The head may change between calls. Nothing below it may, if the encoder is frozen."""

    def __init__(self, network: Network, encoder: Encoder) -> None:
        self.network, self.encoder = network, encoder
        self._device = network.feature_mean.device
        self._kept: dict[tuple[Sample, ...], Tensor] = {}

    @classmethod
    def of(cls, model: TrainedModel, machine: Machine) -> Self:
        network = model.network.to(choose_device(machine))
        return cls(network, Encoder.frozen(network.backbone, machine, bfloat16=model.card.bfloat16))

    def features(self, samples: Sequence[Sample]) -> Iterator[Tensor]:
        """Standardized, a chunk at a time."""
        for chunk in self.encoder.encode(samples):
            yield self.network.standardize(torch.as_tensor(chunk.features, device=self._device))

    def projected(self, samples: Sequence[Sample]) -> Tensor:
        """What `Network.classify` takes. It is kept, as every round asks for it again."""
        if (kept := self._kept.get(key := tuple(samples))) is not None:
            return kept
        none = torch.empty(0, len(self.network.feature_mean), device=self._device)
        chunks = (self.network.project(each) for each in self.features(samples))
        projected = torch.cat([self.network.project(none), *chunks])
        if self.encoder.is_frozen:
            self._kept[key] = projected
        return projected

    def logits(self, samples: Sequence[Sample]) -> NDArray[np.float32]:
        return logits_of(self.network, self.projected(samples), samples)

    def channels(self, samples: Sequence[Sample]) -> NDArray[np.float32]:
        none = np.empty((0, sum(self.network.backbone.stage_widths)), np.float32)
        return np.concatenate([none, *(each.channels for each in self.encoder.encode(samples))])


@torch.no_grad()
def logits_of(
    network: Network, projected: Tensor, samples: Sequence[Sample]
) -> NDArray[np.float32]:
    """`projected` has a row for each sample."""
    if not samples:
        return np.empty((0, len(network.head.taxonomy.classes)), np.float32)
    steps = projected.split(_ROWS_IN_A_STEP)
    logits = torch.cat([network.eval().classify(each)[1] for each in steps])
    details = as_numbers([sample.details for sample in samples], projected.device)
    return network.add_details(logits, details).cpu().numpy()


def class_numbers(samples: Sequence[Sample], taxonomy: Taxonomy) -> NDArray[np.intp]:
    numbers = {name: number for number, name in enumerate(taxonomy.classes)}
    return np.array([numbers[sample.label] for sample in samples], dtype=np.intp)
