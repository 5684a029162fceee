"""Independent, repeatable random streams."""

from hashlib import sha256


def derive_seed(seed: int, *purpose: object) -> int:
    """A seed that depends on the run's seed and the purpose alone, not on what ran before."""
    return int.from_bytes(sha256(repr((seed, *purpose)).encode()).digest()[:7])
