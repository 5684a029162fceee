"""A network's numbers as a few flat arrays: Flower's cost grows with the number of arrays."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hyperderm.network.network import Network, trainable
from hyperderm.settings import Recipe

Vector = NDArray[np.float32]


class Flat:
    """Some tensors, read and written as one array."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self.tensors = list({id(each): each for each in tensors}.values())

    @classmethod
    def of(cls, module: nn.Module) -> Self:
        state = module.state_dict(keep_vars=True).values()
        return cls(each for each in state if each.is_floating_point())

    def __len__(self) -> int:
        return sum(tensor.numel() for tensor in self.tensors)

    def __sub__(self, other: "Flat") -> "Flat":
        theirs = set(other.tensors)
        return Flat(each for each in self.tensors if each not in theirs)

    def read(self) -> Vector:
        pieces = [tensor.detach().reshape(-1).cpu() for tensor in self.tensors]
        return torch.cat([torch.empty(0), *pieces]).numpy()

    @torch.no_grad()
    def write(self, vector: Vector) -> None:
        for tensor, values in zip(self.tensors, shaped_like(self.tensors, vector), strict=True):
            tensor.copy_(values)


class FlatWeights(Flat):
    """What a round changes: the trained parameters, and then the running statistics."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        network.freeze(recipe)
        trained = Flat(trainable(network.parameters()))
        running = [
            statistic
            for layer in network.learning_batch_norms()
            for statistic in (layer.running_mean, layer.running_var)
            if statistic is not None
        ]
        super().__init__([*trained.tensors, *running])
        self.trained, self.running = slice(0, len(trained)), slice(len(trained), len(self))
        self.still = Flat.of(network) - self
        """All that stays as the warm start left it."""
        backbone = Flat.of(network.backbone) - self
        self.fixed = {"backbone": backbone, "constants": self.still - backbone}
        """The same, in the parts that a site is sent once. The survey has sent it the first."""


def digest_of(vector: Vector) -> str:
    return sha256(vector.data).hexdigest()[:32]


def shaped_like(tensors: Sequence[Tensor], vector: Vector) -> list[Tensor]:
    """Cut a flat array into pieces of the tensors' shapes, on their device."""
    whole = torch.as_tensor(vector, device=tensors[0].device if tensors else None)
    pieces = whole.split([tensor.numel() for tensor in tensors])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]
