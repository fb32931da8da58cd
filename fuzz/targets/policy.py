"""The policy, with every key set."""

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import msgspec

from chartseal.workspace import policy
from fuzz import mutations

MAY_QUOTE = True
_VALUES = b"0 -1 1.5 nan inf 1e400 true [] [[]] [1] {} 2021-02-28 0001-01-01 2021-03-14T09:30:00Z 09:30:00".split()


def seeds() -> Iterator[bytes]:
    text = policy.template("Test Hospital", "US", "test", date(2024, 1, 1), False)
    yield re.sub(r"(?m)^(#.*)?\n", "", text).encode()
    yield re.sub(r"(?m)^(#.*)?\n", "", re.sub(r"(?m)^# (?=\S+ = )(?!expert|model)", "", text)).encode()


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    quoted = msgspec.json.encode(dice.bytes().decode(errors="replace"))
    words = (dice.choice(_VALUES), quoted, b"[%s]" % quoted, b"expert_opinion = %s" % quoted)
    return mutations.separated(data, dice, (b"\n", b" = "), words)


def check(data: bytes, folder: Path) -> None:
    (path := folder / "policy.toml").write_bytes(data)
    msgspec.json.encode(policy.load(path))
