"""One keyed offset for each person, in [-365, 365] without 0. Intervals survive, and a partial date stays partial."""

from datetime import date, timedelta

from chartseal.workspace.keys import Keys
from chartseal.workspace.policy import Dates

MAX_SHIFT = 365
OLDEST_AGE = 89
"""45 CFR 164.514(b)(2)(i)(C)."""

TOO_OLD = "its date would show an age over 89"
OUTSIDE_WINDOW = "outside the policy's dates"

# What systems write for "unknown". Everybody knows these dates, so shifting one would publish the offset.
PLACEHOLDERS = frozenset({"1899-12-30", "1899-12-31", "1900-01-01", "1969-12-31", "1970-01-01"})
_YEARS_AHEAD = 5
"""A date further past the release is a placeholder too."""


def offset(keys: Keys, person_ref: bytes) -> int:
    step = int.from_bytes(keys.mac("dates", "offset", person_ref)) % (2 * MAX_SHIFT) - MAX_SHIFT
    return step + 1 if step >= 0 else step


def shift(time: str, days: int) -> str:
    """A year or a month moves as its middle day does."""
    if len(time) >= 10:
        return f"{date.fromisoformat(time[:10]) + timedelta(days)}{time[10:]}"
    middle = {0: "", 4: f"{time}-07-02", 7: f"{time}-15"}[len(time)]
    return middle and shift(middle, days)[: len(time)]


def first_year(release_year: int) -> int:
    """The earliest year that a release may show. A shifted date can fall in the year after the release."""
    return release_year + 1 - OLDEST_AGE


class Calendar(dict[str, tuple[str, str]]):
    """For each of a person's times: the time to release, or nothing and the reason. An unknown time has no reason."""

    def __init__(self, days: int, rules: Dates, release_year: int) -> None:
        self.days = days
        self._length = 4 if rules.precision == "year" else 19
        self._first_year, self._last_year = str(first_year(release_year)), str(release_year + _YEARS_AHEAD)
        self._earliest, self._latest = str(rules.earliest or date.min), str(rules.latest or date.max)

    def __missing__(self, time: str) -> tuple[str, str]:
        unknown = not time or time[:10] in PLACEHOLDERS or time[:4] > self._last_year
        self[time] = released = ("", "") if unknown else self._release(shift(time, self.days))
        return released

    def __repr__(self) -> str:
        return "<Calendar: identified>"

    def _release(self, shifted: str) -> tuple[str, str]:
        day = shifted[:10]
        if day[:4] < self._first_year:
            return "", TOO_OLD
        if not self._earliest[: len(day)] <= day <= self._latest[: len(day)]:
            return "", OUTSIDE_WINDOW
        return shifted[: self._length], ""


def offsets_left(first: date, last: date, window: tuple[date, date]) -> int:
    """How many offsets could explain a person's shifted dates, to someone who knows the extraction window."""
    lowest, highest = max((last - window[1]).days, -MAX_SHIFT), min((first - window[0]).days, MAX_SHIFT)
    return max(1, highest - lowest + 1 - (lowest <= 0 <= highest))
