"""One machine: partitions, site processes, centralized runs and comparisons."""
