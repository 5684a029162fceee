"""What a head is: the built-in ones and a plug-in implement the same few methods."""

from typing import NamedTuple, final

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from hyperderm.network.geometry import Prototypes
from hyperderm.network.heads.linear_uses import LinearUses
from hyperderm.settings import Architecture, Recipe
from hyperderm.taxonomy import Taxonomy


class LossInputs(NamedTuple):
    """A training batch, once the head has seen it."""

    features: Tensor
    """N x width: what the head was given."""
    logits: Tensor
    """N x classes: what it returned."""
    labels: Tensor
    """N positions in `taxonomy.classes`."""
    adjustment: Tensor
    """N x classes: the log of each class's share of the draws at the image's site."""

    @property
    def adjusted_logits(self) -> Tensor:
        """A loss on these leaves the bare logits class-balanced, as calibration expects."""
        return self.logits + self.adjustment


class Head(nn.Module):
    """Turns features into logits. Only `forward` has no default.

    The server and every site build a head from the same arguments, and the server then sends its
    floating-point parameters and buffers.
    """

    target_distances: Tensor
    """Between classes: the tree's (LCD), unless `initialize` replaces them."""

    def __init__(self, width: int, architecture: Architecture, taxonomy: Taxonomy) -> None:
        super().__init__()
        self.width, self.taxonomy = width, taxonomy
        self.register_buffer("target_distances", torch.tensor(taxonomy.distances()).float())

    # The site's half. The server also calls these, when it fits the head.

    def forward(self, features: Tensor) -> Tensor:
        """N x classes logits of N x width features."""
        raise NotImplementedError

    def loss(self, batch: LossInputs, recipe: Recipe) -> Tensor:
        """The mean loss of a batch."""
        return cross_entropy(batch.adjusted_logits, batch.labels)

    def penalty(self, recipe: Recipe) -> Tensor | float:
        """A term on the head's own parameters, which is added to the loss."""
        return 0

    @final
    def total_loss(self, batch: LossInputs, recipe: Recipe) -> Tensor:
        return self.loss(batch, recipe) + self.penalty(recipe)

    def embed(self, features: Tensor) -> Tensor:
        """The points that the head classifies, which `predict` gives as embeddings."""
        return features

    # The server's half.

    def initialize(self, seed: int) -> None:
        """Set, once in a run, what is too costly for each site to work out. Gradients are off."""

    def input_weights(self, recipe: Recipe) -> list[Tensor]:
        """The matrices W, if the head sees its features x only as `x @ W.T`; else none.

        The warm start can then fit them along the few directions that tell the classes apart,
        which gives a better head. The default finds those of `nn.Linear` layers by itself.
        """
        features, adjustment = torch.ones(2, self.width), torch.zeros(len(self.taxonomy.classes))
        uses = LinearUses(features)
        with uses:
            labels = torch.zeros(2, dtype=torch.long)
            self.loss(LossInputs(features, self(features), labels, adjustment), recipe)
        return uses.weights()

    def begin_fit(self) -> list[Tensor]:
        """Called before the warm start. Returns the parameters to leave alone."""
        return []

    def class_prototypes(self) -> Prototypes | None:
        """A point for each class, for the report to draw."""
        return None

    def exportable(self, example: Tensor) -> nn.Module:
        """The module that goes into an ONNX file. `example` is a batch of features."""
        return self
