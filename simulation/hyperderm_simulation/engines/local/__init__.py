"""The default engine: a Flower grid over long-lived processes on this machine."""
