"""Running a network over cached pictures, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hyperderm.data import Frame, Pictures, Sample
from hyperderm.network import Batch, Network, Outputs
from hyperderm.taxonomy import Taxonomy

_PIXELS_IN_A_BATCH = {"cpu": 2**19, "mps": 2**22, "cuda": 2**23}  # a CPU is fastest in its cache


def batch_size_for(frame: Frame, device: torch.device) -> int:
    return max(1, _PIXELS_IN_A_BATCH[device.type] // (frame.height * frame.width))


def apply_in_batches(
    function: Callable[[Batch], Tensor],
    samples: Sequence[Sample],
    frame: Frame,
    device: torch.device,
) -> Iterator[NDArray[np.float32]]:
    pictures, size = Pictures(samples, frame), batch_size_for(frame, device)
    for start in range(0, len(samples), size):
        pixels = pictures.take(np.arange(start, min(start + size, len(samples))))
        with torch.no_grad():
            output = function(Batch.of(pixels, device))
        yield output.cpu().numpy()


def outputs_of(
    network: Network, samples: Sequence[Sample], pick: Callable[[Outputs], Tensor]
) -> Iterator[NDArray[np.float32]]:
    """For each batch, what `pick` takes from the network's outputs."""
    frame, device = Frame.of(network.backbone.architecture), network.feature_mean.device
    network.eval()
    return apply_in_batches(lambda batch: pick(network(batch)), samples, frame, device)


def logits_of(network: Network, samples: Sequence[Sample]) -> NDArray[np.float32]:
    none = np.empty((0, len(network.head.taxonomy.classes)), np.float32)
    return np.concatenate([none, *outputs_of(network, samples, lambda outputs: outputs.logits)])


def class_numbers(samples: Sequence[Sample], taxonomy: Taxonomy) -> NDArray[np.intp]:
    numbers = {name: number for number, name in enumerate(taxonomy.classes)}
    return np.array([numbers[sample.label] for sample in samples], dtype=np.intp)
