"""Digests of a unit before it is released. They are keyed: a plain hash would give its contents to a few guesses.

Each unit has a key of its own, so the controller can open one chain for an auditor without opening any other.
"""

import hmac

import msgspec

from chartseal.workspace import Keys

encode = msgspec.msgpack.Encoder().encode


def unit_key(keys: Keys, licence: str, source_ref: bytes) -> bytes:
    return keys.mac("digests", f"unit {licence}", source_ref)


def keyed(key: bytes, stage: str, content: bytes) -> bytes:
    return hmac.digest(key, b"%s\0%s" % (stage.encode(), content), "sha256")
