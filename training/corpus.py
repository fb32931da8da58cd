"""Read the written notes and the public sets as documents of labelled pieces.

A label is a kind from the markup (with its form, for a name), OUTSIDE, UNKNOWN, or a key of `EITHER`.
"""

import json
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from chartseal.text.tagger.decode import KINDS
from training.lists import HERE

OUTSIDE, UNKNOWN = "", "?"
FOLDS = (0, 1)
#: Labels from sets that draw fewer distinctions than we do, and the kinds that each one allows.
EITHER = {
    "NAME": ("PAT", "DOC", "PER"),
    "AREA": ("CITY", "REGION", "COUNTRY", "PLACE"),
    "SITE": ("HOSP", "ORG", "CITY", "REGION", "PLACE", "STREET", "ZIP", "WARD"),
    "BODY": ("HOSP", "ORG", "WARD"),
    "CODE": ("ID", "WARD"),
    "DAY": ("DATE", "DOB"),
}
Piece = tuple[str, str]
Span = tuple[int, int, str]


class Document(NamedTuple):
    language: str
    pieces: list[Piece]
    fold: int | None = None  #: a document with a fold is held back until the last stage, so that it can be scored

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)

    def spans(self) -> Iterator[Span]:
        at = 0
        for text, label in self.pieces:
            if label:
                yield at, at + len(text), label
            at += len(text)


_MARKUP = re.compile(r"\{([A-Z]+(?:\.[a-z]+)?)\|([^{}]*)\}")


def parse(note: str) -> list[Piece]:
    parts = _MARKUP.split(note)
    pieces = [(parts[0], OUTSIDE)]
    for label, value, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        pieces += [(value, label if label.split(".")[0] in KINDS else UNKNOWN), (after, OUTSIDE)]
    return pieces


def notes_in(path: Path) -> list[str]:
    text = unicodedata.normalize("NFC", path.read_text("utf-8"))
    return [note.strip("\n") for note in re.split(r"(?m)^=====[ \t]*$", text) if note.strip()]


def written() -> list[Document]:
    """One note in twelve is held. A note with a stray brace may have an unmarked identifier, and is left out."""
    documents = []
    for path in sorted((HERE / "notes").glob("*/*.txt")):
        for number, note in enumerate(notes_in(path)):
            lot = zlib.crc32(f"{path.name}{number}".encode()) % 24
            if not re.search(r"\{[A-Z]+[.|]", _MARKUP.sub("", note)):
                documents.append(Document(path.parent.name, parse(note), {0: 0, 12: 1}.get(lot)))
    return documents


def cut(text: str, spans: Iterable[Span]) -> list[Piece]:
    """Where spans overlap, the one given first wins."""
    taken, kept = bytearray(len(text)), []
    for start, end, label in spans:
        if start < end and 1 not in taken[start:end]:
            taken[start:end] = b"\1" * (end - start)
            kept.append((start, end, label))
    pieces, at = [], 0
    for start, end, label in sorted(kept):
        pieces += [(text[at:start], OUTSIDE), (text[start:end], label)]
        at = end
    return [*pieces, (text[at:], OUTSIDE)]


def rows(data: Path, name: str) -> list[dict]:
    return [json.loads(line) for line in (data / f"text/{name}.jsonl").read_text("utf-8").split("\n") if line]


#: The labelled sets that are cross-validated, and all of them.
SCORED = ("asq.dev", "grascco.dev", "pypedeid_notes", "messy_notes", "meddocan.dev")
LABELLED = (*SCORED, "meddocan.train", "uner_en_ewt.dev", "uner_en_ewt.test", "presidio_synth", "eds_pseudo")
_BY_SOURCE_LABEL = {
    source: label
    for label, sources in {
        "PAT": "NAME_PATIENT NOMBRE_SUJETO_ASISTENCIA",
        "DOC": "NAME_DOCTOR NOMBRE_PERSONAL_SANITARIO",
        "STREET": "LOCATION_STREET CALLE ADRESSE",
        "ZIP": "LOCATION_ZIP ZIP ZIP_CODE",
        "CITY": "LOCATION_CITY VILLE",
        "COUNTRY": "LOCATION_COUNTRY PAIS",
        "AREA": "TERRITORIO GPE",
        "HOSP": "LOCATION_HOSPITAL HOSPITAL CENTRO_SALUD HOPITAL",
        "URL": "DOMAIN_NAME",
        "IP": "IP_ADDRESS",
        "DOB": "DATE_NAISSANCE",
        OUTSIDE: "NAME_TITLE SEXO_SUJETO_ASISTENCIA NRP",
    }.items()
    for source in sources.split()
}
_BY_LABEL = {"LOCATION": "SITE", "ORG": "BODY", "CONTACT": "PHONE", "PROFESSION": "JOB", "OTHER": UNKNOWN}
_AGE = re.compile(r"(?i)\b(\d{1,3})(?=[- ]?(?:(?:years?|yrs?|months?)[- ]old|y/?o[mf]?\b|y\.o\.|j[äa]hrig))")
_AGE_UNIT = re.compile(r"(?i)[- ]?(?:(?:years?|yrs?)(?:[- ]old)?|y/?o|años?|meses|[mf])$")
_YEAR = re.compile(r"(?i)(?<=\b(?:in|en|of) )((?:19[4-9]|20[0-3])\d)\b(?! ?(?:m[gl]|c|u|g\b))")
_LOOSE_NUMBER = re.compile(r"\b(?:19|20)\d\d\b|\b\d\d(?= ?[MFmf]\b)")
_CALENDAR = re.compile(
    r"\b(?:(?i:january|february|april|june|july|august|september|october|november|december|christmas|thanksgiving"
    r"|januar|februar|märz|mai|juni|juli|oktober|dezember|weihnachten|ostern)|March|May|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\b"
)


def labelled(data: Path, name: str) -> list[Document]:
    documents = []
    for number, row in enumerate(rows(data, f"labelled/{name}")):
        text = row["text"]
        spans = [found for span in row["spans"] for found in _convert(text, span, name)]
        if name.startswith("uner"):  # It labels no dates or numbers.
            spans += marks(re.compile(rf"\S*[\d@]\S*|{_CALENDAR.pattern}"), text, UNKNOWN)
        if name == "pypedeid_notes":  # Labelled by machine, and some identifiers were missed.
            spans += marks(re.compile(r"(?<=[^\n] |.\()[A-Z][a-z]+\b(?!:)|[\w-]*\d{3}[\w-]*"), text, UNKNOWN)
        pieces = cut(text, [*spans, *ages_and_years(text)])
        documents.append(Document(row["lang"], pieces, number % len(FOLDS) if name in SCORED else None))
    return documents


def marks(pattern: re.Pattern, text: str, label: str) -> list[Span]:
    return [(*match.span(), label) for match in pattern.finditer(text)]


def ages_and_years(text: str) -> list[Span]:
    """Most public sets leave these unlabelled."""
    return marks(_AGE, text, "AGE") + marks(_YEAR, text, "YEAR") + marks(_LOOSE_NUMBER, text, UNKNOWN)


def _convert(text: str, span: dict, name: str) -> list[Span]:
    start, end, source = span["start"], span["end"], span.get("source_label")
    value = text[start:end]
    label = _BY_SOURCE_LABEL.get(source, _BY_LABEL.get(span["label"], span["label"]))
    if source == "FAMILIARES_SUJETO_ASISTENCIA" and len(value.split()) < 3 and not re.search(r"\d|años|.[A-Z]", value):
        label = OUTSIDE
    elif label == "NAME" and (title := re.match(r"(?:Dr|Mrs?|Ms|Miss|Prof)\.? ", value)):
        start += title.end()
    elif label == "AGE":
        end = start + len(_AGE_UNIT.sub("", value))
    elif label == "DATE":
        if re.search(r"(?i)^(last|next|this) (week|month|year)|day$| ago$|^\d\d?:\d\d|^2[1-3]\d\d$", value):
            label = UNKNOWN
        else:
            label = "YEAR" if re.fullmatch(r"(19|20)\d\d", value) else "DAY"
    elif label == "PHONE" and "@" in value:
        label = "EMAIL"
    elif label in ("AREA", "SITE") and value.isdigit():
        label = "ZIP"
    elif label == "SITE" and name.startswith("uner"):
        label = "AREA"
    elif label == "ID" and len(value) < 6:
        label = "CODE"
    wrong = (label == "ID" and not re.search(r"\d", value)) or (name == "pypedeid_notes" and ".\n" in value)
    return [(start, end, UNKNOWN if wrong else label)] if label else []


def suspects(text: str, listed: set[str]) -> list[Span]:
    """What may be an identifier in unlabelled text. `listed` has names, places and jobs as they would be written."""
    words = [(*match.span(), UNKNOWN) for match in re.finditer(r"[^\W\d_]+", text) if match[0] in listed]
    return [*marks(_SUSPECT, text, UNKNOWN), *marks(_CALENDAR, text, UNKNOWN), *words]


_SUSPECT = re.compile(
    r"\d+[/.-]\d+[/.-]\d+|\b\d{5,}|\S+@\S+|\b\d+(?:st|nd|rd|th)\b|(?<=\b[Aa]ge )\w+|(?<=\b[Aa]ge of )\w+"
    r"|(?<=\b(?:Dr|Mr|Ms)\. )\w+|(?<=\bMrs\. )\w+|(?:[A-Z]\w+ )+(?:Hospital|Clinic|Center|University|School)"
    r"|(?i:\b(?:twen|thir|for|fif|six|seven|eigh|nine)(?:ty|teen)(?:[ -]\w+)?|\w+(?=[ -]years?[ -]old))"
    r"|(?<=\bas a )\w+(?: \w+)?|(?<=\bas an )\w+(?: \w+)?"
)
