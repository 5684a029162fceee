"""A site's key pair, in the form that Flower's node authentication takes: P-384, OpenSSH files."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from hyperderm.errors import InputError
from hyperderm.storage.files import write_atomically

PRIVATE_KEY = "site.key"
PUBLIC_KEY = "site.pub"
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm)


def make_key(folder: Path) -> Path:
    """Write a new key pair into `folder` and return the path of its public half."""
    if (folder / PRIVATE_KEY).exists():
        raise InputError(f"{folder / PRIVATE_KEY} exists; remove it to make a new key")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    key = ec.generate_private_key(ec.SECP384R1())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, serialization.NoEncryption())
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    write_atomically(folder / PRIVATE_KEY, private, private=True)
    write_atomically(folder / PUBLIC_KEY, public + b"\n")
    return folder / PUBLIC_KEY


def read_secret(path: Path) -> bytes:
    """The content of a file that nobody but its owner may read."""
    if not path.is_file():
        raise InputError(f"{path} is missing; put the kit's private key back there")
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise InputError(f"{path} is open to other accounts; run `chmod 600 {path}`")
    return path.read_bytes()


def read_private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_ssh_private_key(read_secret(path), password=None)
    except _UNREADABLE:
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{path} is not a site's private key; `hyperderm make-key` makes one")
    return key


def read_public_key(path: Path) -> str:
    """The key in a site's `site.pub`, as the PEM text by which Flower knows a node."""
    try:
        key = serialization.load_ssh_public_key(path.read_bytes().strip())
    except _UNREADABLE:
        key = None
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP384R1)):
        raise InputError(
            f"{path} is not a site's public key; give the {PUBLIC_KEY} of `hyperderm make-key`"
        )
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
