"""Names that a title or a field heading announces. These are explicit: no protected term can exempt them."""

import re
from collections.abc import Iterator
from functools import cache

from chartseal.text import wordlists
from chartseal.text.labels import Finding
from chartseal.text.rules.rule import Reader, Rule

PATIENT_FIELD = (
    r"patient(?:in|/in)?|pat\.?|pt\.?|(?:patient|pt|client|resident)(?:'s)?[\s_]name|client|patientenname"
    r"|name\sde[rs]\spatient\w+|paciente|nombre\sdel\spaciente"
)
CLINICIAN_FIELD = (
    r"attending|physician|surgeon|provider|consultant|doctor|clinician|nurse|pcp|gp|radiologist|pathologist|author"
    r"|anesthesiologist|(?:signed|dictated|reviewed|ordered|referred|seen|transcribed|verified)\sby"
    r"|\w*arzt|\w*ae?rztin|operateur(?:in)?|untersucher(?:in)?|behandler(?:in)?|medic[oa]|remitido\spor"
)
PERSON_FIELD = (
    r"name|surname|forename|vorname|nachname|familienname|geburtsname|nombre|apellidos?|next\sof\skin|nok|proxy"
    r"|guardian|emergency\scontact|guarantor|caller|ansprechpartner(?:in)?|betreuer(?:in)?|kontaktperson"
)
_LONGEST_NAME = 100
_TOKEN = re.compile(rb"( ?, ?| {0,2})([A-Za-z\x80-\xff]+(?:['-][A-Za-z\x80-\xff]+)*)(\d*)(\.?)")
_FIELD_END = re.compile(rb"\s*$|[ ]*[\n\t,;.(|/\[*<\"-]|  | ?\d| [\w.-]+(?: \w+){0,2} ?[:#]")
_SPEAKER = re.compile(rb"(?i)(?:patient(?:in)?|paciente|doctor|nurse|clinician|a(?:e?rztin|rzt)|medic[oa]) ?: *")
_LINE_END = re.compile(rb" *(?:$|[\n\t.,;])")
# Markdown and JSON put marks around a heading.
_COLON = r'[ *"]{0,2}:[ \t*"]*'
_HEADING = re.compile(rb"[\w .]{1,24}:")
_NAME_OF_A_THING = re.compile(
    rb"(?i)\b(?:drug|medication|test|procedure|brand|generic|file|study|exam|product|device|vaccine|trade|plan|facility"
    rb"|hospital|user|lab|al|the|to|for|per|with|den|dem|der|die|del|informe|historial|tratamiento|juicio) $"
)
_A_NOUN = re.compile(rb"(?i)(?:\b(?:die|der|eine[rn]?|seine[rn]?|meine[rn]?|ein|junge|altere?)|rige[rn]?|j\.)\s\w+\s$")


@cache
def _not_names() -> frozenset[bytes]:
    return wordlists.function_words() | wordlists.words("names", "not names", "degrees")


def _is_name_here(plain: bytes, token: re.Match[bytes], first: bool, in_field: bool) -> bool:
    """He, Do and Will are names straight after a title. In a field, so is any word of grammar that ends a name."""
    word = token[2].lower()
    if not token[2].istitle() or first == in_field:
        return False
    last = in_field and word in wordlists.function_words() and _LINE_END.match(plain, token.end(2))
    return bool(last) or word in wordlists.words("names", "also names")


def is_announced(plain: bytes, start: int) -> bool:
    """Whether a title or the heading of a name field stands straight before this place."""
    return _announcement().search(plain, max(0, start - 60), start) is not None


@cache
def _announcement() -> re.Pattern[bytes]:
    fields = f"{PATIENT_FIELD}|{CLINICIAN_FIELD}|{PERSON_FIELD}"
    return re.compile(rf"(?i)\b(?:(?:{fields}){_COLON}|(?:mrs?|dra?|prof|oa|herrn?|frau|sra?)\.?\s)$".encode())


def _parts(plain: bytes, at: int, limit: int, any_case: bool, commas: bool) -> list[tuple[int, int]]:
    """The words of the name at a place: titles are skipped, and initials and particles do not count to the limit."""
    parts: list[tuple[int, int]] = []
    kept = full = 0
    stop_at = at + _LONGEST_NAME
    while full < limit and at < stop_at and (token := _TOKEN.match(plain, at)):
        gap, word, _, dot = token.groups()
        lower, at = word.lower(), token.end()
        if b"," in gap and not (commas and full == 1):
            break
        if gap == b"  " and parts and (not commas or _HEADING.match(plain, token.start(2))):
            break
        if plain[token.end(3) : token.end(3) + 1] == b":" and (full or commas):
            break
        shortened = dot or lower == b"med" or (word.islower() and not any_case)
        if not parts and (
            lower in wordlists.titles() or (shortened and lower in wordlists.words("names", "shortened titles"))
        ):
            at += plain[at : at + 1] == b"-"
            continue
        capital = not word[:1].islower() or ((b"-" in word[:3] or b"'" in word[:2]) and not word.islower())
        initial = capital and (len(word) == 1 or (dot and lower in (b"ch", b"chr", b"th", b"ph", b"st", b"ma")))
        if initial and (dot or lower not in (b"i", b"a")):
            parts.append((token.start(2), token.end(2)))
            kept = len(parts)
            continue
        if lower in wordlists.particles() and not dot and (not capital or plain[at + 1 : at + 2].isupper()):
            parts.append(token.span(2))
            continue
        stop = lower.split(b"'")[0] in _not_names()
        if stop and not _is_name_here(plain, token, first=not parts, in_field=commas):
            break
        if not (capital or any_case):
            break
        parts.append((token.start(2), token.end(3) - 2 * lower.endswith(b"'s")))
        kept, full = len(parts), full + 1
        if dot or lower.endswith(b"'s"):
            break
    return parts[:kept]


def read_field(plain: bytes, at: int, role: str | None, any_case: bool) -> Iterator[Finding]:
    """A field's value is a name if the name fills it, or has two words. `Patient: Hurts a lot` has neither."""
    parts = _parts(plain, at, 5, any_case, commas=True)
    if not parts:
        return
    start, end = parts[0][0], parts[-1][1]
    ended = _FIELD_END.match(plain, end, end + 60)
    cased = not (plain[start:end].islower() or plain[start:end].isupper())
    if end - start > 1 and ((ended and (cased or len(parts) <= 4)) or (cased and len(parts) > 1)):
        yield Finding(start, end, "PERSON", role=role)


def _is_a_turn(plain: bytes, start: int, end: int) -> bool:
    """In a transcript `Patient:` names the speaker. There the headings alternate, and questions are asked."""
    if not _SPEAKER.fullmatch(plain, start, end):
        return False
    near = plain[max(0, start - 600) : end + 600]
    answers = plain[max(0, start - 4) : start].rstrip().endswith(b"?")
    return answers or (b"?" in near and near.count(plain[start:end].strip()) > 1)


def _field(role: str | None) -> Reader:
    def read(plain: bytes, start: int, end: int, _: str) -> Iterator[Finding]:
        if _NAME_OF_A_THING.search(plain, max(0, start - 14), start):
            return
        # `Patient name:` is matched by two rules, and `Name:` alone heads a patient's record.
        heading = plain[start:end]
        first = plain[max(0, start - 1) : start] in (b"", b"\n")
        if first and _is_a_turn(plain, start, end):
            return
        own = role or ("patient" if first and heading.lower().startswith((b"name", b"nombre", b"apellido")) else None)
        yield from read_field(plain, end, own, any_case=(first and heading.islower()) or b"name" in heading.lower())

    return read


def _titled(role: str | None) -> Reader:
    def read(plain: bytes, start: int, end: int, language: str) -> Iterator[Finding]:
        title = plain[start:end].split()[-1]
        if title.lower().startswith((b"frau", b"herr")) and _A_NOUN.search(plain, max(0, start - 12), end):
            return
        # Outside Spanish, Don and Dona are names themselves.
        if title.startswith(b"Don") and language != "es":
            return
        # German capitalises every noun, and without case nothing shows where a name ends: the tagger finds the rest.
        uncased = title.islower() or title.isupper()
        parts = _parts(plain, end, 1 if uncased or language == "de" else 2, title.islower(), commas=False)
        if parts:
            doctor = re.search(rb"(?i)\b(?:dra?|prof)\b", plain[end : parts[0][0]])
            yield Finding(parts[0][0], parts[-1][1], "PERSON", role="clinician" if doctor else role)

    return read


def _other_script(plain: bytes, start: int, end: int, language: str) -> Iterator[Finding]:
    """No detector can read such words, and in an English, German or Spanish note they are mostly names."""
    if language in ("en", "de", "es") and end - start > 2:
        yield Finding(start, end, "PERSON")


RULES = (
    Rule(r"([\x80-\xff]{2,}(?: [\x80-\xff]+)*)", _other_script),
    Rule(rf"\b((?:{PATIENT_FIELD}){_COLON})", _field("patient")),
    Rule(rf"\b((?:{CLINICIAN_FIELD})(?:\sname)?{_COLON})", _field("clinician")),
    Rule(rf"\b((?:{PERSON_FIELD}){_COLON})", _field(None)),
    Rule(
        r"\b((?:(?-i:Mr|Ms|Mx|Miss|Herrn?|Frau|Sra?|Srta|Dna|Dona|Don)|mrs|herrn?|dear\s(?:m[rs]|miss))(?:\.\s?|\s))",
        _titled(None),
    ),
    Rule(r"\b((?-i:Dra?|Drs|Prof)(?:\.\s?|\s)|dra?\.\s?|(?:dear|by|per|with)\sdr\s)", _titled("clinician")),
)
