"""Which images belong together, which split each is in, and how that lasts from run to run."""
