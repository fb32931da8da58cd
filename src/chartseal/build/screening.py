"""Events that are identifiers in disguise. They go before anything is counted, so they can reach no label either."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

from msgspec.structs import replace

from chartseal.build import tools
from chartseal.deid.dates import OLDEST_AGE
from chartseal.deid.fields import allow_list
from chartseal.omop.events import Event
from chartseal.omop.terms import Term, Terms
from chartseal.record import Chart, Coded, Fact
from chartseal.text import Known

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_CACHED = 2**17


class Questions:
    """Which codes ask for an identifier or a quasi-identifier, by the allow-list's codes, names and domains."""

    def __init__(self, terms: Terms) -> None:
        self._terms, self._rules = terms, allow_list()
        self.asks_for_one = lru_cache(_CACHED)(self._asks_for_one)
        self.speaks_of_age = lru_cache(_CACHED)(self._speaks_of_age)

    def _asks_for_one(self, code: Coded, answered: bool) -> bool:
        mapped = self._terms.of(code).terms
        if any(term.domain in self._rules.never_domains for term in mapped):
            return True
        codes = [each.code for each in code] + [term.source_value for term in mapped]
        by_name = any(map(self._rules.never_names.search, self._names(code)))
        return answered and (by_name or not self._rules.never_codes.isdisjoint(codes))

    def _speaks_of_age(self, code: Coded) -> bool:
        return any(map(self._rules.age_names.search, self._names(code)))

    def _names(self, code: Coded) -> list[str]:
        names = [name for each in code for name in (each.display, each.code)]
        names += [name for term in self._terms.of(code).terms for name in self._terms.names(term.concept)[:1]]
        return [name.replace("_", " ") for name in names]


questions = lru_cache(maxsize=1)(Questions)


class Screen:
    """For one person."""

    def __init__(self, questions: Questions, chart: Chart) -> None:
        self._questions, self._chart, self._rules = questions, chart, allow_list()
        self._searched: dict[str, bool] = {}

    def passed(self, fact: Fact, events: Sequence[Event], start: str) -> list[tuple[Event, str]] | None:
        """Each of a fact's events with its number, or None if any of them must go."""
        if self._questions.asks_for_one(fact.code, fact.value is not None):
            return None
        passed = []
        for event in events:
            if not (screened := self._screened(fact, event, start)):
                return None
            passed.append(screened)
        return passed

    def _screened(self, fact: Fact, event: Event, start: str) -> tuple[Event, str] | None:
        number = fact.value.number if fact.value and event.numeric else ""
        if event.value and event.value.domain in self._rules.never_domains:
            return None
        if event.unit:
            if event.unit.source_value.lower() in self._rules.years and self._is_age(event, number, start):
                return None
        elif number or event.value:
            if self._questions.speaks_of_age(fact.code) and self._is_age(event, number, start):
                return None
            suspect = self._rules.date_number if event.term.public else self._rules.suspect_number
            if suspect.fullmatch(number):
                event, number = replace(event, numeric=False, value=Term(source_value=number)), ""
        # A row's own code can become the person's sensitive value, which every one of their units shows.
        if not event.term.public and self._identifies(event.term.source_value):
            event = replace(event, term=replace(event.term, source_value=""))
        return event, number

    def _identifies(self, code: str) -> bool:
        if code not in self._searched:
            self._searched[code] = self._known.occurs_in(code)
        return self._searched[code]

    def _is_age(self, event: Event, number: str, start: str) -> bool:
        """The event's date is shifted and the birth is not, so the two may be up to two years apart."""
        in_text = _NUMBER.findall(event.value.source_value) if event.value and not event.value.public else []
        numbers, birth = [float(each) for each in (number, *in_text) if each], self._chart.patient.birth
        near = bool(birth) and any(abs(int(start[:4]) - int(birth[:4]) - years) <= 2 for years in numbers)
        return near or (event.unit is not None and any(years > OLDEST_AGE for years in numbers))

    @cached_property
    def _known(self) -> Known:
        return tools.known(self._chart.identity)
