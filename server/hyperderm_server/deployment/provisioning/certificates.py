"""The federation's own certificate authority, and the server's certificate that it signs.

Sites trust the authority alone, so a new server certificate changes nothing at any site.
"""

import ipaddress
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hyperderm.deployment.keys import read_secret
from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.storage.files import write_atomically
from hyperderm_server.deployment.provisioning.kit import ServerKit

AUTHORITY_DAYS = 20 * 365
SERVER_DAYS = 2 * 365
NOTICE = timedelta(days=30)
_AUTHORITY = "hyperderm federation"
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


def create_authority(kit: ServerKit) -> None:
    """Write the authority's certificate, its key and the server's key."""
    _write_new_key(kit.server_key_file)
    key = _write_new_key(kit.authority_key_file)
    certificate = (
        _draft(_AUTHORITY, key, AUTHORITY_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .sign(key, hashes.SHA256())
    )
    write_atomically(kit.authority_file, certificate.public_bytes(Encoding.PEM))


def issue_certificate(kit: ServerKit, host: str, days: float = SERVER_DAYS) -> None:
    """Sign a certificate for `host`, in place of any earlier one."""
    authority = _read_key(kit.authority_key_file)
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key())
    certificate = (
        _draft("hyperderm server", _read_key(kit.server_key_file), days)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName([_host_name(host)]), critical=False)
        .add_extension(issuer, critical=False)
        .sign(authority, hashes.SHA256())
    )
    write_atomically(kit.certificate_file, certificate.public_bytes(Encoding.PEM))


def expiry(kit: ServerKit) -> datetime:
    try:
        return x509.load_pem_x509_certificate(kit.certificate_file.read_bytes()).not_valid_after_utc
    except (ValueError, FileNotFoundError):
        raise InputError(
            f"{kit.certificate_file} is missing or damaged; run `hyperderm renew {kit.folder}`"
        ) from None


def warn_of_expiry(kit: ServerKit) -> None:
    end, now = expiry(kit), datetime.now(UTC)
    if end < now + NOTICE:
        log.warning(
            "The server's certificate %s on %s; run `hyperderm renew %s`",
            "expired" if end < now else "expires",
            end.date(),
            kit.folder,
        )


def _draft(subject: str, key: ec.EllipticCurvePrivateKey, days: float) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _AUTHORITY)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # A site's clock may be behind.
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _host_name(host: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(host))
    return x509.DNSName(host)


def _write_new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
    write_atomically(path, pem, private=True)
    return key


def _read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    with suppress(ValueError, TypeError):
        key = serialization.load_pem_private_key(read_secret(path), password=None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key
    raise InputError(f"{path} is damaged; restore it from a copy")
