"""`--engine ray`: Flower's own simulation runtime, started and ended by us."""
