"""A site's kit: the server's address and authority, the site's key, and its own file."""

from contextlib import suppress
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from hyperderm.deployment.keys import PRIVATE_KEY, read_private_key
from hyperderm.deployment.kit import SITE_FILE, Kit
from hyperderm.errors import InputError


class SiteKit(Kit):
    @classmethod
    def open(cls, folder: Path) -> Self:
        kit = cls(folder.resolve())
        if not kit.address_file.is_file() or (folder / "server.key").exists():
            raise InputError(
                f"{folder} is not a site's kit; give a KITS/sites/<name> of `hyperderm provision`"
            )
        return kit

    @property
    def site_file(self) -> Path:
        return self.folder / SITE_FILE

    @property
    def private_key(self) -> ec.EllipticCurvePrivateKey:
        return read_private_key(self.folder / PRIVATE_KEY)

    @property
    def authority(self) -> str:
        """The one certificate that this site trusts, as PEM."""
        with suppress(ValueError, FileNotFoundError):
            certificate = x509.load_pem_x509_certificate(self.authority_file.read_bytes())
            return certificate.public_bytes(Encoding.PEM).decode()
        raise InputError(f"{self.authority_file} is missing or damaged; ask the coordinator for it")
