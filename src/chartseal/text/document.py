"""What goes into the processor and what comes out. Identified text stays out of every `repr`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple, Self

from chartseal.text.ages import AgeBands
from chartseal.text.known import Known
from chartseal.text.language import Routing

Status = Literal["complete", "needs_review", "failed"]


@dataclass(frozen=True)
class ClinicalPrivacyOptions:
    """One document's controls. They are checked when it is processed, so a bad one fails that document alone."""

    language: str = "auto"
    method: str = "mask"
    profile: str = "clinical_preserve"
    wide: bool = False
    fast: bool = False
    locale: str | None = None
    redact_categories: Collection[str] | None = None
    redact_roles: Collection[str] | None = None
    keep_labels: Collection[str] = ()
    keep_terms: Collection[str] = field(default=(), repr=False)
    date_shift_days: int | None = field(default=None, repr=False)
    pseudonym_scope: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ClinicalPrivacyDocument:
    """A text, with whatever else is known that helps to find or to replace its identifiers."""

    id: str
    text: str = field(repr=False)
    options: ClinicalPrivacyOptions = field(default_factory=ClinicalPrivacyOptions)
    known: Known | None = field(default=None, repr=False)
    reference_date: date | None = field(default=None, repr=False)
    ages: AgeBands = field(default_factory=AgeBands, repr=False)
    marked: Sequence[tuple[int, int, str]] = ()
    pseudonym_scope: str | None = field(default=None, repr=False)
    earliest_year: int = 0
    day_first: bool | None = None
    """The custom where the note was written, for a date such as 03/04/2020 that the note itself does not settle."""
    routing: Routing | None = None
    """What `routing_of` gave for this text, if the caller has asked already."""


class Span(NamedTuple):
    """One replaced stretch of the source, in code points, and what stands there now."""

    start: int
    end: int
    label: str
    score: float
    action: str
    detector: str
    replacement: str


@dataclass(frozen=True)
class ClinicalPrivacyResult:
    """`complete` says that every token was read. `status` says whether a person must look."""

    id: str
    status: Status
    text: str | None = field(repr=False)
    warnings: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()
    complete: bool = False
    language: str = "und"
    error: str | None = None

    @classmethod
    def failed(cls, document_id: str, reason: str, message: str) -> Self:
        return cls(document_id, "failed", None, (reason,), error=message)
