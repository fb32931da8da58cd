"""Files of HL7v2 messages."""

from collections.abc import Iterator
from pathlib import Path

from chartseal.demo import hl7, hospital
from chartseal.sources.hl7.syntax import CHARACTER_SETS, SEGMENTS
from fuzz import mutations, sources

_WORDS = (
    *(f"ADT^A{number:02}" for number in (1, 3, 5, 8, 11, 13, 24, 29, 37, 40, 42, 43, 44, 45, 47)),
    *"MDM^T02 MDM^T06 MDM^T10 ORU^R01 OUL^R22 RDE^O11 VXU^V04 NM SN ED CWE FT RP XPN C D X CA DC CM".split(),  # noqa: SIM905
    *("MRG|880022^^^GEN^MR||A1||V1", "ADD|x", "BHS|^~\\&", "BTS|9", "MSH|$~\\&|", "\x0b", "\x1c", "\x1b$B", "\\X0D\\"),
    *("\\Xff\\", "\\.br\\", "^application^pdf^Base64^JVBERi0=", "^text^html^Hex^3c703e", "1e99^d"),
    *CHARACTER_SETS,
    *sorted(SEGMENTS),
)


def seeds() -> Iterator[bytes]:
    yield from (message.encode() for message in hl7.messages(hospital.patients(2)))
    yield from (file.replace(b"\r\n", b"\r").replace(b"\n", b"\r") for file in sources.public("hl7v2/*.zip"))


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    return mutations.separated(data, dice, (b"\r", b"|", b"^", b"&"), [dice.choice(_WORDS).encode()])


def check(data: bytes, folder: Path) -> None:
    (folder / "feed.hl7").write_bytes(data)
    items = sources.read(folder)
    assert items or b"MSH|^~\\&|" not in data, "a message was lost"
