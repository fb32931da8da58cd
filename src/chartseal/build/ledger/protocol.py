"""What the endpoint and its clients agree on."""

from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

import msgspec

from chartseal.errors import InputError
from chartseal.network import is_loopback

EVENTS_PATH = "/v1/events"
SIGNATURE_HEADER = "Chartseal-Signature"
MAX_BATCH_BYTES = 4 << 20


class Receipt(msgspec.Struct, frozen=True):
    """Given once every event of a batch is on disk. `known` counts those that already were."""

    stored: int = 0
    known: int = 0


class Ledger(Protocol):
    def append(self, batch: bytes, signature: bytes) -> Receipt:
        """Take all of a batch or none. RefusedError means never; UnfinishedError means try again."""


class Address(NamedTuple):
    """Either `socket` is set, or the rest is."""

    socket: Path | None
    scheme: str = "http"
    host: str = "localhost"
    port: int = 80

    @classmethod
    def parse(cls, text: str) -> "Address":
        if text.startswith("unix:") and text[5:]:
            return cls(Path(text[5:]))
        try:
            url = urlsplit(text)
            port = {"http": 80, "https": 443}[url.scheme] if url.port is None else url.port
            if url.scheme not in ("http", "https") or not url.hostname or url.path.strip("/") or url.username:
                raise ValueError
        except (ValueError, KeyError):
            raise InputError("A ledger's address is unix:PATH, http://127.0.0.1:PORT or https://HOST:PORT.") from None
        if url.scheme == "http" and not is_loopback(url.hostname):
            raise InputError("A ledger on another machine needs TLS. Use https://.")
        return cls(None, url.scheme, url.hostname, port)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    def __str__(self) -> str:
        return f"unix:{self.socket}" if self.socket else self.url
