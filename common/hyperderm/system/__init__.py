"""The process and its machine: device, cores, memory, and no calls home."""
