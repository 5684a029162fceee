"""What carries a simulation's messages: local processes, or Flower's runtime on Ray."""
