"""The rows of Yu's Table 1. A head turns features into logits and knows its own loss."""

import torch

from hyperderm.errors import InputError
from hyperderm.network.heads.base import Head, LossInputs
from hyperderm.network.heads.hyperbolic import HyperbolicHead
from hyperderm.network.heads.linear import LinearHead
from hyperderm.network.heads.prototypes import PrototypeHead
from hyperderm.plugins import HEADS
from hyperderm.settings import Architecture
from hyperderm.taxonomy import Taxonomy

__all__ = ["Head", "HyperbolicHead", "LinearHead", "LossInputs", "PrototypeHead", "create_head"]


def create_head(width: int, architecture: Architecture, taxonomy: Taxonomy) -> Head:
    """The head that `method` names, once it has given logits of the right shape."""
    name = architecture.method
    if not issubclass(HEADS[name], Head):
        raise InputError(f"the method '{name}' must be a subclass of hyperderm.network.heads.Head")
    head, expected = HEADS[name](width, architecture, taxonomy).eval(), (2, len(taxonomy.classes))
    with torch.no_grad():
        found = tuple(head(torch.ones(2, width)).shape)
    if found != expected:
        raise InputError(f"the method '{name}' must give logits of shape {expected}, not {found}")
    return head
