"""Ed25519 keys, and detached signatures in OpenSSH's SSHSIG format, so that `ssh-keygen -Y verify` checks them."""

import base64
import hashlib
import textwrap
from typing import Literal

from nacl.bindings import crypto_sign, crypto_sign_open, crypto_sign_seed_keypair
from nacl.exceptions import BadSignatureError

from chartseal.errors import InputError

Role = Literal["enclave", "clinician", "system"]

NAMESPACE = b"chartseal"
_ALGORITHM = b"ssh-ed25519"
_BEGIN, _END = b"-----BEGIN SSH SIGNATURE-----", b"-----END SSH SIGNATURE-----"
_PREAMBLE = b"SSHSIG\0\0\0\1"


class Signer:
    """A private key and the role it signs in. It can be pickled for a worker, and never shows the key."""

    def __init__(self, seed: bytes, role: Role = "enclave") -> None:
        if len(seed) != 32:
            raise InputError("A signing key is made from exactly 32 bytes.")
        self._public, self._secret = crypto_sign_seed_keypair(seed)
        self.role: Role = role
        self.key_id = hashlib.sha256(_key_blob(self._public)).hexdigest()[:16]
        self.public_key = f"ssh-ed25519 {base64.b64encode(_key_blob(self._public)).decode()}"

    def __repr__(self) -> str:
        return f"Signer(key_id={self.key_id!r}, role={self.role!r})"

    def sign(self, message: bytes) -> bytes:
        """The 64 raw bytes of an Ed25519 signature."""
        return crypto_sign(message, self._secret)[:64]

    def sshsig(self, document: bytes) -> bytes:
        """The contents of a `.sig` file for a document."""
        signature = _strings(_ALGORITHM, self.sign(_signed_data(document, b"sha512")))
        blob = _PREAMBLE + _strings(_key_blob(self._public), NAMESPACE, b"", b"sha512", signature)
        lines = textwrap.wrap(base64.b64encode(blob).decode(), 70)
        return b"\n".join([_BEGIN, *map(str.encode, lines), _END, b""])


def signature_holds(public: bytes, signed: bytes, message_bytes: int) -> bool:
    """`signed` is a raw Ed25519 signature, followed by a message of the given length."""
    if len(signed) != 64 + message_bytes or len(public) != 32:
        return False
    try:
        crypto_sign_open(signed, public)
    except BadSignatureError:
        return False
    return True


def raw_public_key(line: str) -> bytes:
    """The 32 bytes in an OpenSSH public key line. Raises ValueError for anything else."""
    algorithm, encoded, *_ = line.split()
    blob = base64.b64decode(encoded, validate=True)
    if algorithm.encode() != _ALGORITHM or blob != _key_blob(blob[-32:]):
        raise ValueError("Expected an ssh-ed25519 public key")
    return blob[-32:]


def sshsig_key(document: bytes, armoured: bytes) -> bytes | None:
    """The raw key that made this signature of this document, or None. Whether to trust it is another question."""
    text = armoured.strip()
    try:
        blob = base64.b64decode(b"".join(text.removeprefix(_BEGIN).removesuffix(_END).split()), validate=True)
        key, _, _, digest, signature = _split(blob[len(_PREAMBLE) :])
    except ValueError:
        return None
    public, raw = key[-32:], signature[-64:]
    expected = _PREAMBLE + _strings(_key_blob(public), NAMESPACE, b"", digest, _strings(_ALGORITHM, raw))
    if blob != expected or digest not in (b"sha256", b"sha512") or not text.startswith(_BEGIN):
        return None
    message = _signed_data(document, digest)
    return public if signature_holds(public, raw + message, len(message)) else None


def _signed_data(document: bytes, digest: bytes) -> bytes:
    """OpenSSH's PROTOCOL.sshsig, section 3."""
    return b"SSHSIG" + _strings(NAMESPACE, b"", digest, hashlib.new(digest.decode(), document).digest())


def _key_blob(public: bytes) -> bytes:
    return _strings(_ALGORITHM, public)


def _strings(*parts: bytes) -> bytes:
    """RFC 4251 section 5."""
    return b"".join(len(part).to_bytes(4) + part for part in parts)


def _split(data: bytes) -> list[bytes]:
    parts = []
    while data:
        end = 4 + int.from_bytes(data[:4])
        parts.append(data[4:end])
        data = data[end:]
    return parts
