"""A module's numbers as one flat array: Flower's cost grows with the number of arrays."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hyperderm.network.network import Network, trainable
from hyperderm.settings import Recipe

Vector = NDArray[np.float32]


class FlatWeights:
    """Orders a module's tensors: trained parameters, then running statistics, then the fixed."""

    def __init__(
        self, module: nn.Module, trained: Sequence[Tensor] = (), running: Sequence[Tensor] = ()
    ) -> None:
        moving = {id(tensor): tensor for tensor in (*trained, *running)}
        state = module.state_dict(keep_vars=True).values()
        self._tensors = list((moving | {id(t): t for t in state if t.is_floating_point()}).values())
        self.trained = slice(0, _count(trained))
        self.running = slice(self.trained.stop, self.trained.stop + _count(running))

    @classmethod
    def for_training(cls, network: Network, recipe: Recipe) -> Self:
        network.freeze(recipe)
        running = [
            statistic
            for layer in network.learning_batch_norms()
            for statistic in (layer.running_mean, layer.running_var)
            if statistic is not None
        ]
        return cls(network, trainable(network.parameters()), running)

    def read(self) -> Vector:
        return torch.cat([tensor.detach().reshape(-1) for tensor in self._tensors]).cpu().numpy()

    @torch.no_grad()
    def write(self, vector: Vector) -> None:
        for tensor, values in zip(self._tensors, shaped_like(self._tensors, vector), strict=True):
            tensor.copy_(values)


def shaped_like(tensors: Sequence[Tensor], vector: Vector) -> list[Tensor]:
    """Cut a flat array into pieces of the tensors' shapes, on their device."""
    pieces = torch.as_tensor(vector, device=tensors[0].device).split([t.numel() for t in tensors])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]


def _count(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.numel() for tensor in tensors)
