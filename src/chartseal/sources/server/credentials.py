"""A bearer token, or the key with which SMART Backend Services gets one. Both come from the environment."""

import os
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from chartseal.errors import InputError

_PREFIX = "CHARTSEAL_FHIR_"
_ASSERTION_SECONDS = 240  # SMART allows 300, which leaves a minute for the server's clock to be behind.


@dataclass(frozen=True, repr=False)
class Credentials:
    token: str = ""
    client_id: str = ""
    key: str = ""
    key_id: str = ""
    scope: str = ""
    token_url: str = ""
    host: str = ""

    @classmethod
    def from_environment(cls) -> "Credentials":
        found = cls(**{name: os.environ.get(_PREFIX + name.upper(), "").strip() for name in cls.__annotations__})
        if bool(found.client_id) != bool(found.key):
            raise InputError(f"SMART Backend Services needs both {_PREFIX}CLIENT_ID and {_PREFIX}KEY. Set the other.")
        if found.token and found.client_id:
            raise InputError(f"Set {_PREFIX}TOKEN or {_PREFIX}CLIENT_ID, not both.")
        if not (found.token.isascii() and found.token.isprintable()):
            raise InputError(f"{_PREFIX}TOKEN holds a character that no token has. Copy it again.")
        return found

    def __bool__(self) -> bool:
        return bool(self.token or self.client_id)

    def token_request(self, token_url: str, default_scope: str) -> dict[str, str]:
        """The form of a client credentials grant (SMART App Launch 2, "Backend Services"). It is good for one try."""
        import jwt

        claims = {"iss": self.client_id, "sub": self.client_id, "aud": token_url, "jti": str(uuid.uuid4())}
        try:
            key, key_id = self._private_key()
            algorithm = "ES384" if hasattr(key, "curve") else "RS384"
            expiry = int(time.time()) + _ASSERTION_SECONDS
            assertion = jwt.encode({**claims, "exp": expiry}, key, algorithm, headers={"kid": key_id})
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError, LookupError, msgspec.DecodeError):
            raise InputError(
                f"{_PREFIX}KEY must name an RSA or P-384 private key: a PEM file with no passphrase, or a JWK or JWKS."
            ) from None
        except OSError:
            # The variable may hold the key itself by mistake, so the path is not shown.
            raise InputError(f"{_PREFIX}KEY must be the path of a file that can be read.") from None
        if not key_id:
            raise InputError(f"Set {_PREFIX}KEY_ID to the `kid` under which the server knows the key.")
        return {
            "grant_type": "client_credentials",
            "scope": self.scope or default_scope,
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": assertion,
        }

    def _private_key(self) -> tuple[Any, str]:
        import jwt
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        content = Path(self.key).read_bytes()
        if not content.lstrip().startswith(b"{"):
            return load_pem_private_key(content, None), self.key_id
        document = msgspec.json.decode(content)
        private = [
            key for key in document.get("keys", [document]) if "d" in key and self.key_id in ("", key.get("kid"))
        ]
        return jwt.PyJWK(private[0]).key, private[0].get("kid", "")
