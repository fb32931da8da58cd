"""How much of a drug was supplied and for how long, by the same rules in every source."""

import math
import re

_STRENGTH = re.compile(r"(?i)((mc|[mµunk])?(g|mol|eq)|\[?i?u\]?|units?)($|/)")
_DAYS_IN = {
    **dict.fromkeys(("d", "day", "days"), 1),
    **dict.fromkeys(("w", "wk", "week", "weeks"), 7),
    **dict.fromkeys(("mo", "month", "months"), 30),
    **dict.fromkeys(("a", "year", "years"), 365),
}
_IMPLAUSIBLE = 10**5


def is_strength(unit: str) -> bool:
    """The CDM's quantity counts tablets or millilitres and has no unit, so milligrams cannot stand there."""
    return bool(_STRENGTH.match(unit))


def days(amount: float | None, unit: str) -> int | None:
    total = (amount or 0) * _DAYS_IN.get(unit.lower(), 0)
    return math.ceil(total) if 0 < total < _IMPLAUSIBLE else None


def refills(count: float | None) -> int | None:
    return int(count) if count is not None and 0 <= count < _IMPLAUSIBLE else None
