"""What every kit holds: where the server is, and the certificate that vouches for it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from hyperderm.errors import InputError
from hyperderm.storage.files import write_atomically

SITE_FILE = "site.yaml"
SITE_NAME = "[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


def check_site_name(name: str) -> None:
    if not re.fullmatch(SITE_NAME, name):
        raise InputError(
            f"{name!r} cannot name a site; use up to 64 letters, digits, '.', '-' and '_'"
        )


class JsonFile(BaseModel, frozen=True):
    """A small JSON file that one command writes and another reads."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(f"{path} is damaged ({cause}); restore it from a copy") from None

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2) + "\n")


class Address(JsonFile, frozen=True):
    host: str = Field(pattern=r"^[\w.:-]+$")
    port: int = Field(ge=1, le=65535)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Kit:
    folder: Path

    @property
    def authority_file(self) -> Path:
        return self.folder / "ca.crt"

    @property
    def address_file(self) -> Path:
        return self.folder / "address.json"

    @property
    def address(self) -> Address:
        return Address.read(self.address_file)
