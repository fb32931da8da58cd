"""Nearly every chain differs from the one before only in its id, digests and signatures, and needs no parsing.

Chains are spelt anew from those fields, in the form of one that has passed every rule. If that gives their very bytes,
they pass the rules too. Any others go to `ChainRules`, so this module finds no fault and only saves time.
"""

import binascii
import string
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from chartseal.release.ledger import chain_unit
from chartseal.release.unit import UNIT_ID

Bytes = npt.NDArray[np.uint8]

# A signature's last two characters are padding, which the form supplies.
_WIDTHS = {"input_digest": 64, "output_digest": 64, "params_digest": 64, "prev": 64, "sig": 86, "unit_id": 36}
_HEX = b"0123456789abcdef"
_BASE64 = f"{string.ascii_letters}{string.digits}+/".encode()


class Alike(NamedTuple):
    """`signed` holds, for each event, its raw signature followed by the bytes that it signs."""

    last_line: bytes
    output_digest: str
    signed: list[bytes]


class Form:
    """Made from the lines of a chain whose signatures are 64 bytes each."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        self._model = np.frombuffer(b"\n".join([*lines, b""]), np.uint8)
        self.size = len(self._model)
        self._lines: list[slice] = []
        self._fields: list[dict[str, slice]] = []
        start = 0
        for line in lines:
            places = {name: start + line.rindex(f'"{name}":"'.encode()) + len(name) + 4 for name in _WIDTHS}
            self._fields.append({name: slice(at, at + _WIDTHS[name]) for name, at in places.items()})
            self._lines.append(slice(start, start + len(line)))
            start += len(line) + 1

    def read(self, chains: Sequence[bytes]) -> list[Alike] | None:
        """The chains have this form's size. None unless all have its form."""
        data = b"".join(chains)
        found = np.frombuffer(data, np.uint8).reshape(-1, self.size)
        outputs, signatures = self._column(found, "output_digest"), self._column(found, "sig")
        source = found[:, self._fields[0]["input_digest"]]
        if _strays(source, _HEX) or _strays(outputs, _HEX) or _strays(signatures, _BASE64):
            return None
        spelt = np.tile(self._model, (len(chains), 1))
        for seq, fields in enumerate(self._fields):
            spelt[:, fields["input_digest"]] = outputs[:, seq - 1] if seq else source
            spelt[:, fields["output_digest"]], spelt[:, fields["sig"]] = outputs[:, seq], signatures[:, seq]
            spelt[:, fields["unit_id"]] = found[:, self._fields[-1]["unit_id"]]
            if seq:
                before = self._lines[seq - 1]
                digests = binascii.hexlify(b"".join([sha256(chain[before]).digest() for chain in chains]))
                spelt[:, fields["prev"]] = np.frombuffer(digests, np.uint8).reshape(-1, 64)
        if spelt.tobytes() != data or not all(map(UNIT_ID.fullmatch, map(chain_unit, chains))):
            return None
        line, output = self._lines[-1], self._fields[-1]["output_digest"]
        signed = self._signed(found, outputs, signatures)
        return [Alike(chain[line], chain[output].decode(), own) for chain, own in zip(chains, signed, strict=True)]

    def _signed(self, found: Bytes, outputs: Bytes, signatures: Bytes) -> list[list[bytes]]:
        """Two digits in place of the padding let all signatures be decoded as one string, to 66 bytes each."""
        shape = (*outputs.shape[:2], -1)
        padded = np.concatenate([signatures, np.full_like(signatures[..., :2], ord("A"))], axis=2)
        raw = np.frombuffer(binascii.a2b_base64(padded.tobytes()), np.uint8).reshape(shape)[..., :64]
        digests = np.concatenate([self._column(found, "prev"), outputs, self._column(found, "params_digest")], axis=2)
        messages = np.frombuffer(binascii.unhexlify(digests.tobytes()), np.uint8).reshape(shape)
        whole = np.concatenate([raw, messages], axis=2)
        signed: list[list[bytes]] = whole.view(f"V{whole.shape[2]}")[..., 0].tolist()
        return signed

    def _column(self, found: Bytes, name: str) -> Bytes:
        """One field, by chain and event."""
        return np.stack([found[:, fields[name]] for fields in self._fields], axis=1)


def _strays(text: Bytes, alphabet: bytes) -> bytes:
    return text.tobytes().translate(None, alphabet)
