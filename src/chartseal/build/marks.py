"""Notes in which people have marked the identifiers: JSON Lines, or a Label Studio export (JSON or JSON-MIN)."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from chartseal.errors import InputError
from chartseal.record import Identified
from chartseal.workspace.notes import Mark


class MarkedNote(Identified, frozen=True):
    """`spans` is None if nobody has marked the note, and empty if they found nothing in it."""

    id: str
    text: str
    lang: str = ""
    spans: tuple[Mark, ...] | None = None


class _Span(Struct):
    start: int | None = None
    end: int | None = None
    label: str = ""
    labels: list[str] = []
    text: str | list[str] = ""
    action: str = ""


class _Result(Struct):
    value: _Span | None = None
    origin: str = ""


class _Annotation(Struct):
    result: list[_Result] = []
    was_cancelled: bool = False


class _Row(Struct):
    id: str | int = ""
    text: str = ""
    lang: str | None = None
    spans: list[_Span] | None = None
    data: "_Row | None" = None
    annotations: list[_Annotation] = []
    label: list[_Span] | None = None
    annotation_id: int | None = None


def read_marked(path: Path | str) -> list[MarkedNote]:
    return [_note(row, f"{path}, {place}") for place, row in _rows(Path(path))]


def _rows(path: Path) -> Iterator[tuple[str, _Row]]:
    content, place = path.read_bytes().removeprefix(BOM_UTF8), "as a whole"
    try:
        if content.lstrip().startswith(b"["):
            tasks = msgspec.json.decode(content, type=list[_Row], strict=False)
            yield from ((f"task {number}", row) for number, row in enumerate(tasks, 1))
            return
        for number, line in enumerate(content.splitlines(), 1):
            place = f"line {number}"
            if line.strip():
                yield place, msgspec.json.decode(line, type=_Row, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = error if isinstance(error, msgspec.DecodeError) else "not UTF-8, or nested too deeply"
        raise InputError(
            f'{path}, {place}: {cause}. Give a Label Studio export, or lines of {{"id", "text", '
            '"spans": [{"start", "end", "label"}]}.'
        ) from None


def _note(row: _Row, where: str) -> MarkedNote:
    note = row.data or row
    annotations = [annotation for annotation in row.annotations if not annotation.was_cancelled]
    results = [result for annotation in annotations for result in annotation.result]
    spans = row.spans if row.spans is not None else row.label
    if annotations or (spans is None and row.annotation_id is not None):
        spans = [result.value for result in results if result.value and result.value.start is not None]
    if any(span.action for span in spans or ()) or any(result.origin == "prediction" for result in results):
        raise InputError(f"{where}: these spans are a recogniser's output. Give spans that people marked without it.")
    marks = None if spans is None else tuple(_mark(span, note.text, where) for span in spans)
    return MarkedNote(str(note.id), note.text, note.lang or "", marks)


def _mark(span: _Span, text: str, where: str) -> Mark:
    if span.start is None or span.end is None or not 0 <= span.start < span.end <= (len(text) or span.end):
        raise InputError(f"{where}: a span needs `start` and `end`, in that order and inside the note.")
    # Label Studio writes a line break in a span as a backslash and an n.
    quoted = span.text.replace("\\n", "") if isinstance(span.text, str) else ""
    if text and quoted and _letters(quoted) != _letters(text[span.start : span.end].replace("\\n", "")):
        raise InputError(f"{where}: a span's text is not at its offsets. Count code points from 0, line ends too.")
    return span.start, span.end, span.label or next(iter(span.labels), "")


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))
