"""A member's self-signed certificate, and connections that accept only a known one."""

import base64
import secrets
import ssl
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from noema_node.model import names
from noema_node.model.errors import NoemaError

# Beside the signing key and not in db/, so that a member whose db/ is deleted stays a member.
FILE = "noema-tls.key"
# Members ask for this name, so that a node can show them another certificate than its callers.
SERVER_NAME = "member.noema.invalid"


def make() -> bytes:
    """A key and its certificate, in PEM. It never expires: only `revoke` ends a membership."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN=noema-{secrets.token_hex(12)}")
    valid = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
    draft = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *valid
    )
    draft = draft.add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return private + draft.sign(key, hashes.SHA256()).public_bytes(pem)


def public(pem: bytes) -> str:
    """The certificate alone, as events carry it."""
    text = pem.decode(errors="replace")
    try:
        return base64.b64encode(
            ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) :])
        ).decode()
    except ValueError as error:
        raise NoemaError(f"{FILE} is damaged. Restore it, or delete it and join again.") from error


def secret(root: Path) -> bytes:
    try:
        return (root / FILE).read_bytes()
    except FileNotFoundError as error:
        raise NoemaError(f"{root / FILE} is missing. Restore it, or join again") from error


def load(context: ssl.SSLContext, root: Path) -> None:
    try:
        context.load_cert_chain(root / FILE)
    except OSError as error:
        raise NoemaError(
            f"{root / FILE} is missing or damaged. Restore it, or get a new invitation and run "
            "`noema join`"
        ) from error


def trust(context: ssl.SSLContext, certificate: str) -> bool:
    """Let the handshake accept a client's certificate. False if it is none."""
    try:
        context.load_verify_locations(cadata=base64.b64decode(certificate))
    except (ssl.SSLError, ValueError):
        return False
    return True


def pinning(accept: Callable[[str], bool]) -> ssl.SSLContext:
    """A client context whose handshake fails unless the server's fingerprint is accepted."""

    class Pinned(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            if not accept(names.sha256(self.getpeercert(binary_form=True) or b"")):
                raise ssl.SSLCertVerificationError("its fingerprint is not the one expected")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.sslobject_class = Pinned
    return context
