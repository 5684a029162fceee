"""From pictures to features: a timm model or a plug-in, and what is pooled from its maps."""

from hyperderm.network.backbone.wrapper import Backbone, Maps

__all__ = ["Backbone", "Maps"]
