"""The server's kit: the federation's keys, and the register of who belongs to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock

from hyperderm.deployment.kit import Kit, Record
from hyperderm.errors import InputError


class Register(Record, frozen=True):
    """The only source of sites' names: a key is a site because it stands here."""

    sites: dict[str, str]
    """Name to public key."""
    revoked: list[str]
    """Public keys that were withdrawn."""

    def name_of(self, key: str) -> str | None:
        return next((name for name, known in self.sites.items() if known == key), None)


class ServerKit(Kit):
    @classmethod
    def open(cls, folder: Path) -> Self:
        kit = cls(folder.resolve())
        if not kit.register_file.is_file():
            raise InputError(
                f"{folder} is not a server's kit; give the KITS/server of `hyperderm provision`"
            )
        # Whoever can write here controls the federation, and copying may have opened it up.
        kit.folder.chmod(0o700)
        return kit

    @property
    def authority_key_file(self) -> Path:
        return self.folder / "ca.key"

    @property
    def certificate_file(self) -> Path:
        return self.folder / "server.crt"

    @property
    def server_key_file(self) -> Path:
        return self.folder / "server.key"

    @property
    def register_file(self) -> Path:
        return self.folder / "sites.json"

    @property
    def register(self) -> Register:
        return Register.read(self.register_file)

    @contextmanager
    def edit_register(self) -> Iterator[Register]:
        with FileLock(self.folder / "sites.lock"):
            register = self.register
            yield register
            register.write(self.register_file)
