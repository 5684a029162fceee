"""The classifier: a timm backbone under one of the papers' heads."""

from hyperderm.network.backbone import Backbone
from hyperderm.network.batch import Batch
from hyperderm.network.network import Network, Outputs

__all__ = ["Backbone", "Batch", "Network", "Outputs"]
