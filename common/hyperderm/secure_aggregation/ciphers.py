"""Key agreement, sealing and mask streams, all from `cryptography`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

Vectors = Mapping[str, NDArray[Any]]

SECRET_BYTES = 16
_PIECE = 2**15  # numbers at a time, so that the stream stays in the processor's cache


class KeyPair:
    """X25519, grown from a secret that is short enough for one secret sharing."""

    def __init__(self, secret: bytes) -> None:
        self._private = X25519PrivateKey.from_private_bytes(_derive(secret, b"key pair"))
        self.public = self._private.public_key().public_bytes_raw()

    def seal(self, recipient: bytes, message: bytes) -> bytes:
        """One message to a recipient: the key serves once, so its nonce is fixed."""
        key = _derive(self._agree(recipient), b"seal" + self.public + recipient)
        return ChaCha20Poly1305(key).encrypt(bytes(12), message, None)

    def unseal(self, sender: bytes, sealed: bytes) -> bytes:
        """Raises InvalidTag if it was altered or is not from `sender` to this key."""
        key = _derive(self._agree(sender), b"seal" + sender + self.public)
        return ChaCha20Poly1305(key).decrypt(bytes(12), sealed, None)

    def add_pair_mask(self, vectors: Vectors, other: bytes) -> None:
        """Add, in place, the opposite of what the owner of `other` adds for this key."""
        add_mask(vectors, self._agree(other), subtract=self.public > other)

    def _agree(self, other: bytes) -> bytes:
        return self._private.exchange(X25519PublicKey.from_public_bytes(other))


def add_mask(vectors: Vectors, seed: bytes, *, subtract: bool = False) -> None:
    """Add to each vector of integers, in place and wrapping, an AES-CTR stream of its own."""
    combine = np.subtract if subtract else np.add
    for name, vector in vectors.items():
        key = _derive(seed, b"mask " + name.encode())
        stream = Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor()
        zeros = memoryview(bytes(vector[:_PIECE].nbytes))
        for start in range(0, len(vector), _PIECE):
            piece = vector[start : start + _PIECE]
            combine(piece, np.frombuffer(stream.update(zeros[: piece.nbytes]), piece.dtype), piece)


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=b"hyperderm " + purpose).derive(secret)
