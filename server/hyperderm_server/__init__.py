"""The coordinator: strategies, the ServerApp, the run folder and the report."""

from hyperderm.offline import stay_offline

stay_offline()
