"""Write the output. Everything outside a span is copied from the source, so its bytes never change."""

import hmac
import re
from datetime import date
from functools import cached_property

from chartseal.text import dates
from chartseal.text.document import ClinicalPrivacyDocument, Span
from chartseal.text.labels import SURROGATES, Finding
from chartseal.text.normalise import Normalised
from chartseal.text.replace import Replacer
from chartseal.text.sweep import name_parts

_CELL = re.compile(rb"[^\s](?:[^\n\t]*[^\s])?")
_LAYOUT = re.compile("[\t\n\r\x0b\x0c\x85\u2028\u2029]")
_NUMERIC_DAY = re.compile(rb"(\d\d?)[/-](\d\d?)[/-]\d{2,4}(?![\d/-])")
_MONTH_FIRST = ("US", "PH")
_SAME_STAY_DAYS = 15
# Where no reference date is given, two-digit years are read around this one. A clock would change the output.
_PIVOT = date(2030, 1, 1)


class Emitter:
    """Replaces one document's spans. It lives no longer than the document, and so does any mapping that it makes."""

    def __init__(
        self,
        document: ClinicalPrivacyDocument,
        note: Normalised,
        findings: list[Finding],
        language: str,
        region: str | None,
        secret: bytes | None,
    ) -> None:
        self._document, self._note, self._findings = document, note, findings
        self._language, self._region, self._secret = language, region, secret
        self.unresolved_date = False

    def emit(self) -> tuple[str, tuple[Span, ...]]:
        source, spans, done = self._document.text, [], 0
        pieces: list[str] = []
        for finding in self._findings:
            for piece in self._pieces(finding):
                action, replacement = self._replacement(piece, finding)
                start, end = self._note.to_source(piece.start, piece.end)
                # Two findings can meet inside one character of the source, such as a ligature.
                if (start := max(start, done)) >= end:
                    continue
                if piece.label in ("DATE", "DATE_OF_BIRTH", "AGE") and action != "shift_dates":
                    replacement += "".join(_LAYOUT.findall(source, start, end))
                spans.append(Span(start, end, piece.label, round(piece.score, 4), action, piece.detector, replacement))
                pieces += (source[done:start], replacement)
                done = end
        return "".join([*pieces, source[done:]]), tuple(spans)

    def _pieces(self, finding: Finding) -> list[Finding]:
        """Tabs and line breaks give a note its structure, so a span stops at each and goes on after it."""
        if finding.label in ("DATE", "DATE_OF_BIRTH", "AGE") or self._note.plain[finding.start : finding.end].isalnum():
            return [finding]
        cells = _CELL.finditer(self._note.plain, finding.start, finding.end)
        return [Finding(cell.start(), cell.end(), *finding[2:]) for cell in cells]

    def _replacement(self, piece: Finding, whole: Finding) -> tuple[str, str]:
        method, label = self._document.options.method, piece.label
        if method == "remove":
            return method, ""
        if method == "hash":
            return method, f"[{SURROGATES[label]}:{self._pseudonym(whole)}]"
        if method == "replace" and (made_up := self._replacer.replace(piece)) is not None:
            return method, made_up
        if method == "shift_dates" and label in ("DATE", "DATE_OF_BIRTH"):
            written = dates.only(self._readings(piece))
            text, days = self._note.text[piece.start : piece.end], self._document.options.date_shift_days or 0
            if written and (moved := dates.shifted(text, written, days, self._language)):
                return method, moved
            self.unresolved_date = True
            return "mask", "[DATE]"
        return "mask", self._surrogate(piece)

    def _surrogate(self, finding: Finding) -> str:
        document = self._document
        if finding.label == "AGE":
            return document.ages.surrogate(self._note.plain[finding.start : finding.end])
        if finding.label == "DATE" and document.reference_date:
            readings = self._readings(finding)
            written = dates.only(readings) or self._by_custom(finding, readings, document.reference_date)
            # Counting back to the day, month or year of birth would give the exact age.
            births = document.known.birth_dates if document.known else ()
            if written and not any(_is_birth(reading, birth) for reading in readings for birth in births):
                return dates.relative(written, document.reference_date, document.earliest_year)
        return f"[{SURROGATES[finding.label]}]"

    def _readings(self, finding: Finding) -> list[dates.Written]:
        text = self._note.plain[finding.start : finding.end]
        return dates.readings(text, self._day_first, self._document.reference_date or _PIVOT)

    def _by_custom(self, finding: Finding, readings: list[dates.Written], reference: date) -> dates.Written | None:
        """A wrong order would publish the difference of the real day and month, so any doubt leaves the date bare."""
        day_first, whole = self._document.day_first, _NUMERIC_DAY.match(self._note.plain, finding.start, finding.end)
        if day_first is None or not whole or len(readings) != 2 or self._language != "en" or self._habits:
            return None
        usual, other = readings if day_first else readings[::-1]
        away, other_away = (abs(date(y or 1, m or 1, d or 1) - reference).days for y, m, d, _ in (usual, other))
        return None if other_away < min(away, _SAME_STAY_DAYS) else usual

    @cached_property
    def _day_first(self) -> bool | None:
        """From the locale; from a language that writes the day first, unless its site does not; or from the note."""
        if self._region or (self._language != "en" and self._document.day_first is not False):
            return self._region not in _MONTH_FIRST if self._language != "und" else None
        return min(self._habits) if len(self._habits) == 1 else None

    @cached_property
    def _habits(self) -> set[bool]:
        """Of each unambiguous date in the note, whether its day comes first."""
        habits = set()
        for finding in self._findings:
            if match := _NUMERIC_DAY.match(self._note.plain, finding.start, finding.end):
                first, second = int(match[1]), int(match[2])
                if finding.label.startswith("DATE") and (first > 12) != (second > 12):
                    habits.add(first > 12)
        return habits

    @cached_property
    def _replacer(self) -> Replacer:
        return Replacer(self._note, self._findings, self._language, self._region)

    def _pseudonym(self, finding: Finding) -> str:
        """128 bits of HMAC-SHA256 over length-prefixed fields, so that no two scopes or labels can collide."""
        assert self._secret is not None
        if finding.label == "PERSON":
            value = " ".join(sorted(self._person(finding)))
        else:
            value = "".join(filter(str.isalnum, self._note.text[finding.start : finding.end].casefold()))
        scope = self._document.pseudonym_scope or self._document.options.pseudonym_scope or ""
        fields = ("chartseal.text.pseudonym.v1", scope, SURROGATES[finding.label], value)
        message = b"".join(len(data := field.encode(errors="replace")).to_bytes(8) + data for field in fields)
        return hmac.digest(self._secret, message, "sha256")[:16].hex()

    def _person(self, finding: Finding) -> frozenset[str]:
        """`Ms Beispiel` is the `Anna Beispiel` of the same note, unless the note has two of that name."""
        parts = self._name(finding)
        fuller = [name for name in self._names_by_part.get(min(parts), ()) if parts <= name]
        fullest = max(fuller, key=len, default=parts)
        return fullest if all(name <= fullest for name in fuller) else parts

    def _name(self, finding: Finding) -> frozenset[str]:
        parts = [part.lower().decode() for part in name_parts(self._note.plain, finding) if part.isascii()]
        written = self._note.text[finding.start : finding.end].casefold()
        return frozenset(
            parts if parts and self._note.plain[finding.start : finding.end].isascii() else written.split()
        )

    @cached_property
    def _names_by_part(self) -> dict[str, set[frozenset[str]]]:
        index: dict[str, set[frozenset[str]]] = {}
        for name in (self._name(finding) for finding in self._findings if finding.label == "PERSON"):
            for part in name:
                index.setdefault(part, set()).add(name)
        return index


def _is_birth(written: dates.Written, birth: str) -> bool:
    fields = [int(field) for field in birth[:10].split("-") if field.isdigit()]
    return written.year is not None and all(a in (None, b) for a, b in zip(written[:3], fields, strict=False))
