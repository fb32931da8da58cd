"""An age in a note becomes a band, so that the text cannot undo the released profile."""

import re
from dataclasses import dataclass

from chartseal.errors import InputError
from chartseal.text import numerals

# 45 CFR 164.514(b)(2)(i)(C): ages over 89 form one category.
_OLDEST = 90
_PER_YEAR = {"months": 12, "weeks": 52, "days": 365}
_UNIT = (
    rb"(?:(?P<months>months?|mos?|mths?|m/o|monat\w*|mes(?:es)?)|(?P<weeks>weeks?|wks?|woch\w*|semanas?)"
    rb"|(?P<days>days?|tag\w*|dias?|hours?|stunden|horas))"
)
# The `14 days` of `4 yrs 14 days`, but not the `3 days of fever` that may follow an age.
_AND_MORE = (
    rb"(?:\.?|,(?=\s\w+\s(?:mo|mes)))\s?(?:(?:and|und|y)\s)?(?:\d\d?\s?[mdw]|(?:\d\d?\s?|[a-z]{3,6}\s)"
    rb"(?:months?|mos?|mths?|monate?n?|mes(?:es)?|weeks?|wks?|wochen?|days?|tage?n?|dias?))\b"
    rb"(?!\s(?:of(?!\sage)|after|ago|post|prior|history|nach|de(?!\s(?:edad|vida)))\b)"
)
# What follows the number of an age that is not in whole years, and would be false or too exact beside a band.
TAIL = re.compile(
    rb"[-\s]{0,2}(?:" + _UNIT + rb"(?:" + _AND_MORE + rb")?"
    rb"(?:[-\s]old|\salt\w{0,2}|\sde\s(?:edad|vida))?|anos?\sy\smedio"
    rb"|(?:anos?|years?|yrs?|y|jahren?|j)(?:" + _AND_MORE + rb"){1,2}(?:[-\s]old)?)\b"
    # `72F` is one word, and a reviewer marks it as one.
    rb"|[mfw]\b",
    re.IGNORECASE,
)
_AGE = re.compile(
    rb"(?P<number>\d{1,3}(?:[.,]\d)?|[a-z][a-z\s-]*?)[-\s]*"
    rb"(?:" + _UNIT + rb"\b.*|(?:y|j|ano|a\b|[mfw]\b).*)?",
    re.DOTALL,
)


@dataclass(frozen=True)
class AgeBands:
    """An age inside `patient` is written as that range, any other as a band of `width` years. None hides them all."""

    width: int | None = 5
    patient: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.width is not None and self.width < 1:
            raise InputError("An age band must be 1 year wide or more.")

    def surrogate(self, age: bytes) -> str:
        """`[AGE:65-69]`, `[AGE:90+]`, or `[AGE]` for an age that cannot be read. `72F` keeps its letter."""
        sex = age[-1:].decode() if re.fullmatch(rb"\d+[MFWmfw]", age) else ""
        return self._band(_years(age.lower())) + sex

    def _band(self, years: int | None) -> str:
        if years is None or self.width is None:
            return "[AGE]"
        # Everyone over 89 must get the same answer, or the choice of band would tell them apart.
        years = min(years, _OLDEST)
        if self.patient and min(self.patient[0], _OLDEST) <= years <= self.patient[1]:
            low, high = max(0, self.patient[0]), self.patient[1]
        else:
            low = years - years % self.width
            high = low + self.width - 1
        return f"[AGE:{min(low, _OLDEST)}+]" if high >= _OLDEST else f"[AGE:{low}-{high}]"


def _years(age: bytes) -> int | None:
    if len(age) > 60:
        return None
    if (spelled := numerals.read(age)) is not None:
        return spelled
    if not (match := _AGE.fullmatch(age)):
        return None
    written = match["number"]
    number = int(float(written.replace(b",", b"."))) if written[:1].isdigit() else numerals.read(written)
    if number is None:
        return None
    return number // next((count for unit, count in _PER_YEAR.items() if match[unit]), 1)
