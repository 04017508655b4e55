"""The certificates by which an OPC UA client and its server know each other."""

import os
import socket
from datetime import UTC, datetime
from pathlib import Path

from asyncua.crypto import cert_gen
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from uq_core.errors import InputError

_DER = serialization.Encoding.DER
_DAYS = 3650


def read_certificate(path: Path) -> x509.Certificate:
    """In PEM or DER form, whatever the file is called."""
    data = path.read_bytes()
    load = x509.load_pem_x509_certificate if _is_pem(data) else x509.load_der_x509_certificate
    try:
        return load(data)
    except ValueError:
        raise InputError(f"{path} is no certificate, in PEM or DER form.") from None


def read_key(path: Path) -> bytes:
    """As DER."""
    data = path.read_bytes()
    pem = _is_pem(data)
    load = serialization.load_pem_private_key if pem else serialization.load_der_private_key
    try:
        key = load(data, None)
    except (ValueError, TypeError):
        raise InputError(f"{path} is no unencrypted private key, in PEM or DER form.") from None
    return key.private_bytes(_DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def make_certificate(certificate: Path, key: Path) -> None:
    """A self-signed one, as OPC UA's clients make at their first start."""
    host = socket.gethostname()
    private = cert_gen.generate_private_key()
    names = [x509.UniformResourceIdentifier(f"urn:{host}:uq"), x509.DNSName(host)]
    uses = [x509.ExtendedKeyUsageOID.CLIENT_AUTH]
    made = cert_gen.generate_self_signed_app_certificate(private, "uq", {}, names, uses, _DAYS)
    with os.fdopen(os.open(key, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(cert_gen.dump_private_key_as_pem(private))
    form = serialization.Encoding.PEM if certificate.suffix == ".pem" else _DER
    certificate.write_bytes(made.public_bytes(form))


def application_uri(certificate: x509.Certificate, path: Path) -> str:
    """A server refuses a client that calls itself otherwise than its certificate does."""
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier):
                return uri
    raise InputError(f"{path} names no application's URI, which OPC UA needs. Make it again.")


def as_der(certificate: x509.Certificate) -> bytes:
    """The form in which OPC UA sends it."""
    return certificate.public_bytes(_DER)


def check_server(presented: bytes, trusted: x509.Certificate) -> None:
    """The server's chain must begin with the very certificate that the user named."""
    if not presented.startswith(as_der(trusted)):
        raise ConnectionError(
            "The server's certificate is not the one in UQ_OPCUA_TRUST, whose SHA-256 is "
            f"{trusted.fingerprint(hashes.SHA256()).hex()}. If it was renewed, ask for the new one."
        )
    start, end = trusted.not_valid_before_utc, trusted.not_valid_after_utc
    if not start <= datetime.now(UTC) <= end:
        raise ConnectionError(
            f"The server's certificate is valid only from {start:%F} to {end:%F}. Have it renewed."
        )


def _is_pem(data: bytes) -> bool:
    return b"-----BEGIN" in data
