"""The coordinator: the ServerApp, the stages and rounds of a run, and aggregation."""

from hyperderm.system.offline import stay_offline

stay_offline()
