"""What k does not cover, measured so that the report can say it plainly."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from chartseal.build import digests
from chartseal.build.normalised import Subject
from chartseal.build.summary import Exposure
from chartseal.deid import dates
from chartseal.omop.rows import TABLES, first_day
from chartseal.release import Unit

_NEWBORN_DAYS = 28
_ALL_OFFSETS = 2 * dates.MAX_SHIFT
_CODE_COLUMNS = [(name, f"{code}_concept_id", f"{code}_source_value") for name, code, _, _ in TABLES.values()]


class Outline(NamedTuple):
    """What could single a person out although their profile does not."""

    visit_dates: bytes
    codes: bytes
    birth_encounter: bool
    offsets_left: int

    @classmethod
    def of(cls, subject: Subject, first: str, units: Iterable[Unit], window: tuple[date, date] | None) -> "Outline":
        """`first` is the person's first released day. `window` is the extraction's, if whole dates are released."""
        days = sorted({date.fromisoformat(first_day(case.start)) for case in subject.cases})
        codes = [
            row[concept] or row.get(source_value)
            for unit in units
            for table, concept, source_value in _CODE_COLUMNS
            for row in unit.omop.get(table, ())
        ]
        born = date.fromisoformat(subject.birth) if len(subject.birth) == 10 else None
        return cls(
            hashlib.sha256(digests.encode(days)).digest()[:8],
            hashlib.sha256(digests.encode(codes)).digest()[:8],
            born is not None and (date.fromisoformat(first) - born).days <= _NEWBORN_DAYS,
            dates.offsets_left(days[0], days[-1], window) if window else _ALL_OFFSETS,
        )


def measure(outlines: Sequence[Outline], still_rare: Mapping[str, int]) -> Exposure:
    return Exposure(
        unique_by_visit_dates=_unique(outline.visit_dates for outline in outlines),
        unique_by_codes=_unique(outline.codes for outline in outlines),
        birth_encounter=sum(outline.birth_encounter for outline in outlines),
        offset_narrowed=sum(outline.offsets_left < _ALL_OFFSETS for outline in outlines),
        fewest_offsets_left=min(outline.offsets_left for outline in outlines),
        rare_drug_codes=still_rare["drug"],
        rare_procedure_codes=still_rare["procedure"],
    )


def _unique(values: Iterable[bytes]) -> int:
    return list(Counter(values).values()).count(1)
