"""C-CDA as a source of its own, and every format that a note may come in."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from chartseal.sources.documents import as_read, is_cda, read_note
from fuzz import mutations, sources
from fuzz.harness import check_unquoted
from tests.sources.test_documents import CDA, READABLE

_WORD = "word/document.xml"
_RTF_WORDS = (
    b"bin9 ",
    b"u-3913?",
    b"u99999999 ",
    b"uc",
    b"uc9999 ",
    b"ansicpg1 ",
    b"fcharset128 ",
    b"'8",
    b"*",
    b"pict ",
)


def seeds() -> Iterator[bytes]:
    yield from (content for name, content in READABLE.items() if not name.endswith(".docx"))
    yield zipfile.ZipFile(io.BytesIO(READABLE["e.docx"])).read(_WORD)
    body = '<nonXMLBody><text mediaType="text/html" representation="B64">PHA+Tm8gZmV2ZXI8L3A+</text></nonXMLBody>'
    yield f"{CDA.partition('<structuredBody>')[0]}{body}</component></ClinicalDocument>".encode()


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    if data.startswith(b"{\\rtf"):
        return mutations.separated(data, dice, (b"{", b"\\"), _RTF_WORDS)
    return mutations.separated(data, dice, (b"\n", b" ")) if data.startswith(b"%PDF") else mutations.markup(data, dice)


def check(data: bytes, folder: Path) -> None:
    notes = [read_note(data, "text/plain"), as_read(data.decode(errors="replace"))]
    if b"<w:document" in data:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(_WORD, data)
        notes.append(read_note(packed.getvalue(), ""))
    for note in notes:
        note.text.encode()
        check_unquoted(note.unreadable)
    if is_cda(data):
        (folder / "letter.xml").write_bytes(data)
        assert sources.read(folder), "a document was lost"
