"""A site: local training, the ClientApp, and the policy that guards what leaves."""
