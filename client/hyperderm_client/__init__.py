"""A site: local training, the ClientApp, and the policy that guards what leaves."""

from hyperderm.system.offline import stay_offline

stay_offline()
