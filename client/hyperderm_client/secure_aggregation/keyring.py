"""A site's masking secrets. They are on disk, as any process may serve the next step."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import ConfigDict, Field

from hyperderm.secure_aggregation.ciphers import SECRET_BYTES, KeyPair
from hyperderm.secure_aggregation.protocol import MOST_GROUPS_AHEAD, Offer, WithBytes
from hyperderm.storage.file_format import FileFormat
from hyperderm.wire.faults import Fault, SiteFault

_MOST_UNUSED = 2 * MOST_GROUPS_AHEAD  # older ones are for exchanges that never came


class Unused(WithBytes):
    """The secrets behind an offer, until they have masked an answer."""

    offer: Offer
    sealing: bytes
    masking: bytes
    seed: bytes
    group: dict[str, Offer] | None = None
    """Those who were dealt shares."""


class Answered(WithBytes):
    """What unmasking needs. The secrets that made the masks are gone."""

    group: dict[str, Offer]
    members: frozenset[str]
    subject: str
    sealing: bytes


class Given(WithBytes):
    """Shares that the server was sent. It may ask again if it died before they came."""

    offer: Offer
    survivors: frozenset[str]
    shares: dict[str, bytes]


class Keyring(WithBytes):
    model_config = ConfigDict(frozen=False)

    unused: list[Unused] = Field(default_factory=list)
    last: Answered | Given | None = None
    """Only the last answer can be unmasked."""

    def make_offer(self, fewest_sites: int) -> Offer:
        sealing, masking, seed = (secrets.token_bytes(SECRET_BYTES) for _ in range(3))
        offer = Offer(
            sealing_key=KeyPair(sealing).public,
            masking_key=KeyPair(masking).public,
            fewest_sites=fewest_sites,
        )
        self.keep(Unused(offer=offer, sealing=sealing, masking=masking, seed=seed))
        return offer

    def keep(self, unused: Unused) -> None:
        self.unused = [*self.unused, unused][-_MOST_UNUSED:]

    def take(self, offer: Offer | None) -> Unused:
        """Remove an offer's secrets, so that they cannot serve twice."""
        for index, unused in enumerate(self.unused):
            if unused.offer == offer:
                return self.unused.pop(index)
        raise SiteFault(Fault.NO_KEYS)


_FORMAT = FileFormat("keyring", 1, Keyring)


@contextmanager
def open_keyring(folder: Path) -> Iterator[Keyring]:
    """Changes are on disk when the block ends, so before anything made from them is sent."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = folder / "keyring.safetensors"
    with FileLock(folder / "keyring.lock", mode=0o600):
        keyring = _FORMAT.read(file)[0] if file.exists() else Keyring()
        yield keyring
        _FORMAT.write(file, keyring, {}, private=True)
