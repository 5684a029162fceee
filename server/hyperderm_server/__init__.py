"""The coordinator: strategies, the ServerApp, the run folder and the report."""
