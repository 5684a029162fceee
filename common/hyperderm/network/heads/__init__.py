"""The rows of Yu's Table 1. A head turns features into logits and knows its own loss."""

from hyperderm.network.heads.base import Head, LossInputs
from hyperderm.network.heads.hyperbolic import HyperbolicHead
from hyperderm.network.heads.linear import LinearHead
from hyperderm.network.heads.prototypes import PrototypeHead
from hyperderm.plugins import HEADS
from hyperderm.settings import Architecture
from hyperderm.taxonomy import Taxonomy

__all__ = ["Head", "HyperbolicHead", "LinearHead", "LossInputs", "PrototypeHead", "create_head"]


def create_head(width: int, architecture: Architecture, taxonomy: Taxonomy) -> Head:
    return HEADS[architecture.method](width, architecture, taxonomy)
