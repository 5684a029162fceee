"""The server's kit: the federation's keys, and the allow-list of who belongs to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock

from hyperderm.deployment.kit import JsonFile, Kit
from hyperderm.errors import InputError


class AllowList(JsonFile, frozen=True):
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
        if not kit.allow_list_file.is_file():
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
    def allow_list_file(self) -> Path:
        return self.folder / "sites.json"

    @property
    def allow_list(self) -> AllowList:
        return AllowList.read(self.allow_list_file)

    @contextmanager
    def edit_allow_list(self) -> Iterator[AllowList]:
        with FileLock(self.folder / "sites.lock"):
            allow_list = self.allow_list
            yield allow_list
            allow_list.write(self.allow_list_file)
