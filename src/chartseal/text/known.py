"""What the structured data says of a patient is searched for in their notes, however it is spelled there.

Values and text are both reduced to their letters and digits, so one Aho-Corasick pass finds a number with any
separators and a name wrapped over a line. Each hit is then checked against the separators that really stand in it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import date
from functools import cached_property

import numpy as np
from ahocorasick_rs import BytesAhoCorasick, Implementation
from msgspec import Struct

from chartseal.errors import InputError
from chartseal.text import dates, wordlists
from chartseal.text.labels import SURROGATES, Finding
from chartseal.text.normalise import IS_WORD, WORD, Normalised, is_boundary, is_strings, key

_SEPARATORS = bytes(code for code in range(256) if not IS_WORD[code])
_RUN = re.compile(rb"\d+|[a-z\x80-\xff]+")
_SURROGATE = re.compile(rf"\[(?:{'|'.join(set(SURROGATES.values()))})(?::[-+\d]+[dmy]?)?\]")
_INSIDE_A_NAME = re.compile(rb"\w+(?:(?:-?[ \t]*\n\s*|-|'(?!(?:s|t|d|ll|re|ve)\b))\w+)*|\w(?:[-. ]{1,2}\w){2,}")
_TITLE_BEFORE = re.compile(rb"\b(?:mrs?|ms|miss|dra?|herrn?|frau|sra?|name:|patient:)\.?\s{1,2}$")
SEMANTIC_TAG = re.compile(r"\s*\((?:disorder|finding|situation|morphologic abnormality|event)\)$")
_SPELLED_OUT = str.maketrans(
    {"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "ø": "oe", "å": "aa", "æ": "ae", "œ": "oe", "þ": "th"}
)
_STREET_WORDS = (
    (b"street", b"st"), (b"avenue", b"ave"), (b"road", b"rd"), (b"drive", b"dr"), (b"lane", b"ln"),
    (b"boulevard", b"blvd"), (b"court", b"ct"), (b"strasse", b"str"), (b"strase", b"str"), (b"calle", b"c"),
)  # fmt: skip
_FLAT = re.compile(r"(?i)\s+(?:apt|apartment|suite|ste|unit|flat|#)\b.*")


class _Term(Struct, frozen=True, gc=False):
    label: str
    role: str | None = None
    # A part of a name may hold only a hyphen, an apostrophe or a line break: `Isa` is not in `is a`.
    part: bool = False
    # The runs that a short number or a date must be split into, so that 1234 is not found in `12/34`.
    runs: tuple[bytes, ...] | None = None


@dataclass(frozen=True, repr=False)
class Known:
    """Identifiers of one patient, their relatives and their clinicians. `concealed` names rare diagnoses."""

    names: tuple[str, ...] = ()
    clinicians: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    contacts: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    organisations: tuple[str, ...] = ()
    birth_dates: tuple[str, ...] = ()
    concealed: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            if not is_strings(getattr(self, field.name)):
                raise InputError(f"Known.{field.name} takes a tuple of strings.")

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def occurs_in(self, text: str) -> bool:
        """Whether any of these values is in the text. The surrogates that scrubbing wrote do not count."""
        return any(self.find(Normalised(_SURROGATE.sub("[?]", text)).plain, across=b"?"))

    def find(self, plain: bytes, across: bytes = b"") -> Iterator[Finding]:
        """Every mention in a folded text, except those that would reach over the byte `across`."""
        automaton, terms = self._matcher
        lower = plain.lower()
        hits = automaton.find_matches_as_indexes(lower.translate(None, _SEPARATORS), overlapping=True)
        if not hits:
            return
        places = np.flatnonzero(np.frombuffer(lower.translate(IS_WORD), np.bool_))
        for index, first, last in hits:
            start, end = places.item(first), places.item(last - 1) + 1
            if not is_boundary(plain, start) or end - start > 4 * (last - first) + 40:
                continue
            for term in terms[index]:
                # `Annas Mutter`, `the Smiths`, `sarcomas`.
                plural = (term.part or term.label == "DIAGNOSIS") and last - first > 3 and lower[end : end + 1] == b"s"
                whole = is_boundary(plain, end + plural) and not (across and across in lower[start:end])
                if whole and _fits(term, plain, lower, start, end):
                    yield Finding(start, end + plural, term.label, 1.0, "known", term.role)

    def as_birth(self, plain: bytes, finding: Finding) -> Finding:
        """Relabel a date that another detector found, if it is a known birth date in a spelling that we do not list."""
        for day in self.born if finding.label == "DATE" else ():
            readings = dates.readings(plain[finding.start : finding.end], None, day)
            if any(written[:3] == (day.year, day.month, day.day) for written in readings):
                return finding._replace(label="DATE_OF_BIRTH")
        return finding

    @cached_property
    def births(self) -> tuple[tuple[int, ...], ...]:
        """Each birth date's year, month and day, as far as they are given."""
        return tuple(_birth(day.strip()) for day in self.birth_dates if day.strip())

    @cached_property
    def born(self) -> tuple[date, ...]:
        """The birth dates that are whole days."""
        return tuple(date(*birth) for birth in self.births if len(birth) == 3)

    @cached_property
    def _matcher(self) -> tuple[BytesAhoCorasick, list[list[_Term]]]:
        terms: dict[bytes, dict[_Term, None]] = {}
        for spelling, term in self._terms():
            if squeezed := spelling.translate(None, _SEPARATORS):
                terms.setdefault(squeezed, {})[term] = None
        automaton = BytesAhoCorasick(list(terms), implementation=Implementation.ContiguousNFA)
        return automaton, [list(found) for found in terms.values()]

    def _terms(self) -> Iterator[tuple[bytes, _Term]]:
        for role, names in (("patient", self.names), ("clinician", self.clinicians)):
            for name in names:
                yield from _name_terms(name, role)
        for number in self.numbers:
            yield from _number_terms(key(number), "ID")
        for contact in self.contacts:
            yield from _contact_terms(key(contact))
        for address in self.addresses:
            yield from _address_terms(address)
        for organisation in self.organisations:
            yield from _phrase_terms(organisation, "ORGANIZATION")
        for diagnosis in self.concealed:
            name = SEMANTIC_TAG.sub("", diagnosis)
            for form in {name, re.sub(r"['’]s\b", "", name), re.sub(r"^(\w+) ", r"\1's ", name)}:
                yield from _phrase_terms(form, "DIAGNOSIS")
        for day in self.born:
            for runs in dates.spellings(day):
                yield b"".join(runs), _Term("DATE_OF_BIRTH", runs=runs)


def _birth(written: str) -> tuple[int, ...]:
    match = re.fullmatch(r"(\d{4})(?:-?(\d\d)(?:-?(\d\d).*)?)?", written)
    birth = tuple(int(part) for part in match.groups() if part) if match else (0,)
    try:
        date(*(*birth, 1, 1)[:3])
    except ValueError:
        raise InputError("A known birth date must be written as YYYY-MM-DD, YYYY-MM or YYYY.") from None
    return birth


def _spellings(value: str) -> set[bytes]:
    """Müller, Mueller and Muller, whichever of them is on record."""
    plain = key(value)
    spelled_out = key(Normalised(value).text.lower().translate(_SPELLED_OUT))
    # Michael and Samuel hold no umlaut, but the shorter form is only ever matched as a whole word.
    return {plain, spelled_out, re.sub(rb"(?<=[aou])e(?=[a-z]{2})|(?<=[a-z]{2}s)s", b"", plain)}


def _name_terms(name: str, role: str) -> Iterator[tuple[bytes, _Term]]:
    for spelling in _spellings(name):
        words = _without_titles(spelling)
        parts = WORD.findall(b" ".join(words))
        compounds = (*words, *(half for word in words for half in word.split(b"-")))
        joined = [b"".join(WORD.findall(word)) for word in compounds if re.search(rb"\w['-]\w", word)]
        # Ben and Le are names at either end of a name, and particles inside it.
        inner = {part for part in parts[1:-1] if part in wordlists.particles() and part not in (b"ben", b"della")}
        for part in {*parts, *joined} - inner:
            if len(part) > 1 or not part.isascii():
                yield part, _Term("PERSON", role, part=True)
        distinctive = len(parts) > 1 and not wordlists.function_words().issuperset(parts)
        # A log-in name, such as jgarcia.
        if distinctive and len(parts[-1]) > 5:
            yield parts[0][:1] + parts[-1], _Term("PERSON", role, part=True)
        # The whole name takes its initials and particles with it.
        for order in (parts, parts[-1:] + parts[:-1], parts[1:] + parts[:1]) if distinctive else ():
            if len(whole := b"".join(order)) > 3:
                yield whole, _Term("PERSON", role, runs=None if len(whole) > 8 else tuple(order))


def _without_titles(name: bytes) -> list[bytes]:
    words = re.findall(rb"[^\s.]+\.?", name)

    def is_title(word: bytes) -> bool:
        bare = word.strip(b".,")
        if bare in wordlists.words("names", "shortened titles"):
            return word.endswith(b".")
        # Herr and Dame are surnames too.
        return bare in wordlists.titles() and (len(bare) < 4 or word.endswith(b".") or word is not words[-1])

    return [word for word in words if not is_title(word)]


def _number_terms(number: bytes, label: str) -> Iterator[tuple[bytes, _Term]]:
    squeezed = number.translate(None, _SEPARATORS)
    # A number of three characters or fewer would match doses and readings all over the note.
    if len(squeezed) > 3:
        yield squeezed, _Term(label, runs=tuple(_RUN.findall(number)) if len(squeezed) < 6 else None)
    core = squeezed.lstrip(b"abcdefghijklmnopqrstuvwxyz0")
    if 6 <= len(core) < len(squeezed) and _RUN.subn(b"", number, 4)[1] <= 3:
        yield core, _Term(label)


def _contact_terms(contact: bytes) -> Iterator[tuple[bytes, _Term]]:
    if b"@" in contact or len(WORD.sub(b"", contact)) * 2 < len(contact):
        if len(contact) > 3:
            yield contact.removeprefix(b"mailto:"), _Term("EMAIL" if b"@" in contact else "URL")
        return
    digits = re.sub(rb"\D", b"", re.split(rb"(?<=\d) ?(?:x|ext)", contact.replace(b"(0)", b""))[0])
    yield from _number_terms(contact, "PHONE")
    # A number is often written without its country or area code, or with a trunk zero.
    for length in range(7, len(digits) + 1):
        yield digits[-length:], _Term("PHONE")
        yield b"0" + digits[-length:], _Term("PHONE")


def _address_terms(address: str) -> Iterator[tuple[bytes, _Term]]:
    pieces = re.split(r"[,\n]|(?<=\d{5})\s(?=\D)", address)
    for piece in {address, *pieces, *(_FLAT.sub("", piece) for piece in pieces)}:
        runs = _RUN.findall(plain := key(piece))
        if not any(len(run) > 2 and not run.isdigit() for run in runs):
            if re.search(rb"\d", plain) and plain.strip(b"0"):
                yield from _number_terms(plain, "ZIPCODE")
            continue
        numbered = any(run.isdigit() for run in runs)
        for spelling, term in _phrase_terms(piece, "STREET_ADDRESS" if numbered else "CITY"):
            street = re.sub(rb"^\d+\w? | \d+ ?\w?$", b"", spelling)
            for form in {spelling, street if len(street) > 7 else spelling}:
                yield form, term
                for long, short in _STREET_WORDS if numbered else ():
                    for old, new in ((long, short), (short, long)):
                        if old in form and (changed := re.sub(old + rb"\b", new, form)) != form:
                            yield changed, term


def _phrase_terms(phrase: str, label: str) -> Iterator[tuple[bytes, _Term]]:
    for spelling in _spellings(phrase):
        runs = _RUN.findall(spelling)
        if len(b"".join(runs)) > (1 if label == "DIAGNOSIS" else 2):
            yield spelling, _Term(label, part=len(runs) == 1)


def _fits(term: _Term, plain: bytes, lower: bytes, start: int, end: int) -> bool:
    found = lower[start:end]
    if term.runs:
        runs = tuple(_RUN.findall(found))
        if term.label == "DATE_OF_BIRTH" and len(runs) == 1:
            return len(found) in (6, 8) and all(len(run) > 1 for run in term.runs)
        return (runs == term.runs or len(runs) == 1) and b";" not in found
    if not term.part:
        return True
    if not (found.isalpha() or not found.isascii() or _INSIDE_A_NAME.fullmatch(found)):
        return False
    if found not in wordlists.function_words() and found not in (b"van", b"st", b"ab"):
        return b"\n" not in found or len(found) > 5 or b"-" in found
    return _used_as_name(plain, lower, start, end)


def _used_as_name(plain: bytes, lower: bytes, start: int, end: int) -> bool:
    """A name such as He, Do or Will is also a word of grammar, so it needs a title, a digit or a capital."""
    glued = plain[end : end + 1].isdigit() or b"_" in (plain[start - 1 : start], plain[end : end + 1])
    if glued or _TITLE_BEFORE.search(lower, max(0, start - 12), start):
        return True
    inside_a_sentence = plain[max(0, start - 2) : start].rstrip(b" ")[-1:].islower()
    seldom_first = end - start > 2 and lower[start:end] not in wordlists.particles()
    return plain[start:end].istitle() and (inside_a_sentence or seldom_first)
