"""The classifier: a timm backbone under one of the papers' heads."""

from hyperderm.network.backbone import Backbone
from hyperderm.network.network import Network

__all__ = ["Backbone", "Network"]
