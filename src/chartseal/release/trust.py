"""The keys that the caller believes. A key is never trusted because a release carries it."""

from datetime import datetime
from pathlib import Path
from typing import Literal, Self

import msgspec

from chartseal.errors import InputError
from chartseal.release.canonical import Moment, parse, pretty
from chartseal.release.signing import Role, Signer, raw_public_key

MAX_TRUST_BYTES = 16 * 2**20


class TrustedKey(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A public key, what it may sign as, where it is registered and when. A missing date leaves that end open."""

    key_id: str
    role: Role
    jurisdiction: str
    public_key: str
    valid_from: Moment | None = None
    valid_until: Moment | None = None

    @classmethod
    def of(cls, signer: Signer, jurisdiction: str, valid_from: datetime | None = None) -> Self:
        return cls(signer.key_id, signer.role, jurisdiction, signer.public_key, valid_from)

    @property
    def raw(self) -> bytes:
        return raw_public_key(self.public_key)

    def valid_at(self, moment: datetime) -> bool:
        """Both ends count, so a release made in the second of a rotation stays valid."""
        return (self.valid_from or moment) <= moment <= (self.valid_until or moment)


class Trust(msgspec.Struct, frozen=True):
    """The contents of `trust.json`."""

    keys: tuple[TrustedKey, ...]
    schema_version: Literal[1] = 1

    @classmethod
    def load(cls, path: Path | str) -> Self:
        with Path(path).open("rb") as file:
            content = file.read(MAX_TRUST_BYTES + 1)
        if len(content) > MAX_TRUST_BYTES:
            raise InputError(f"{path}: it is over the limit of {MAX_TRUST_BYTES >> 20} MiB. Is it the right file?")
        trust = parse(content, cls, path)
        for number, key in enumerate(trust.keys):
            try:
                raw_public_key(key.public_key)
            except ValueError:
                raise InputError(f"{path}: keys[{number}].public_key is not an ssh-ed25519 public key.") from None
        if len({key.key_id for key in trust.keys}) < len(set(trust.keys)):
            raise InputError(f"{path}: two different entries have one key_id. Keep the newer one.")
        return trust

    def dump(self) -> bytes:
        return pretty(self)

    def holding(self, public: bytes) -> TrustedKey | None:
        return next((key for key in self.keys if key.raw == public), None)
