"""Shamir's secret sharing among named sites, from pycryptodome."""

from collections.abc import Collection, Mapping
from hashlib import blake2b

from Crypto.Protocol.SecretSharing import Shamir


def split(secret: bytes, holders: Collection[str], threshold: int) -> dict[str, bytes]:
    """A share for each holder. Fewer than `threshold` of them say nothing about the secret."""
    shares = dict(Shamir.split(threshold, len(holders), secret, False))
    return {holder: shares[number] for holder, number in _numbered(holders).items()}


def combine(shares: Mapping[str, bytes], holders: Collection[str], threshold: int) -> bytes:
    numbers = _numbered(holders)
    points = [(numbers[holder], share) for holder, share in shares.items()]
    return Shamir.combine(points[:threshold], False)


def digest(share: bytes) -> bytes:
    """Lets the server tell a true share from a false one without holding either."""
    return blake2b(share, digest_size=16).digest()


def _numbered(holders: Collection[str]) -> dict[str, int]:
    return {holder: number for number, holder in enumerate(sorted(holders), 1)}
