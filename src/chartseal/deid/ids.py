"""Released ids. They are stable within a licence, unrelated across licences, and say nothing of order."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from chartseal.workspace.keys import Keys

_ROUNDS = 4


def row_keys(keys: Keys, licence: str, use: str, serials: Sequence[int]) -> list[int]:
    """A keyed permutation of the positive 32-bit integers, which the CDM's keys must be: a hash would collide.

    It is a Feistel network on 15 and 16 bits, whose round functions are tables of keyed random numbers.
    """
    high, low = np.divmod(np.array([-1, *serials], np.int64) + 1, 2**16)
    for table in _tables(keys.mac("ids", f"permutation {use}", licence)):
        high ^= table[low] >> 1
        low ^= table[2**16 :][high]
    # 0 is not a key. The one serial that would get it takes the key of serial -1, which is spare.
    spare, *made = (high << 16 | low).tolist()
    return [key or spare for key in made]


@lru_cache(maxsize=2)
def _tables(secret: bytes) -> npt.NDArray[np.uint16]:
    return np.frombuffer(hashlib.shake_256(secret).digest(_ROUNDS * 3 * 2**16), "<u2").reshape(_ROUNDS, -1)


def person_id(keys: Keys, licence: str, person_ref: bytes) -> str:
    return keys.mac("ids", f"person {licence}", person_ref)[:16].hex()


def location_id(keys: Keys, licence: str, region: str) -> int:
    return int.from_bytes(keys.mac("ids", f"location {licence}", region)) % (2**31 - 1) + 1
