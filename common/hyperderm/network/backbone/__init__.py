"""From pictures to features: a timm model or a plug-in, and what is pooled from its maps."""

from hyperderm.network.backbone.wrapper import Backbone, BatchNorm, Maps

__all__ = ["Backbone", "BatchNorm", "Maps"]
