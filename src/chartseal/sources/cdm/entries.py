"""One CDM row becomes one entry. Source values, places and providers identify, so they go only into its identity."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import lru_cache, partial
from itertools import chain

from chartseal.record import (
    Code,
    Coded,
    Dropped,
    Encounter,
    Fact,
    Identity,
    Item,
    Kind,
    Lookup,
    Mention,
    Patient,
    Rejected,
    Setting,
    Sex,
    Supply,
    Value,
    by_identifier,
)
from chartseal.sources import doses, telling
from chartseal.sources.cdm import rows
from chartseal.sources.cdm.layout import COLUMNS, EVENTS, Events
from chartseal.sources.cdm.rows import Row
from chartseal.sources.documents import as_read
from chartseal.sources.files import File
from chartseal.sources.times import wall_clock
from chartseal.tables import DateOrder

_SEXES: dict[str, Sex] = {"8532": "female", "8507": "male", "8521": "other", "8570": "other"}
_RACES = {"8657": "1002-5", "8515": "2028-9", "8516": "2054-5", "8557": "2076-8", "8527": "2106-3"}
_ETHNICITIES = {"38003563": "2135-2", "38003564": "2186-5"}
_SETTINGS: dict[str, Setting] = {
    **dict.fromkeys(("9201", "262", "8717", "32037"), "inpatient"),
    **dict.fromkeys(("9202", "8756", "581477"), "outpatient"),
    **dict.fromkeys(("9203", "8870"), "emergency"),
    **dict.fromkeys(("5083", "722455"), "virtual"),
    "581476": "home",
}
_DRUG_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("32818", "38000179", "38000180", "581373"), "administration"),
    **dict.fromkeys(("32830", "32865", "38000178", "44787730"), "medication_statement"),
}
_COMPARATORS = {"4171756": "<", "4171754": "<=", "4172704": ">", "4171755": ">="}
_PROVISIONAL = ("32899", "4033240")
_LANGUAGES = {"4180186": "en", "4182504": "de", "4182511": "es"}
_PLACE = ("address_1", "address_2", "city", "zip", "county", "location_source_value")
_NUMBERED = (
    *("lot_number", "unique_device_id", "production_id", "note_source_value", "visit_source_value"),
    *("visit_detail_source_value", "specimen_source_id", "family_source_value"),
)


def converter(table: str, system: str, tables: dict[str, list[File]], order: DateOrder | None) -> Callable[[Row], Item]:
    def rows_of(name: str) -> Iterator[Row]:
        """A table that is joined to this one. Its own part rejects its bad rows."""
        found = (row for file in tables.get(name, ()) for _, row in rows.read(file, name, order, Counter()))
        return (row for row in found if isinstance(row, dict))

    required, optional = COLUMNS[table]
    known: Callable[[Row], Identity | None] = partial(_identity, tuple(name for name in optional if name in _NUMBERED))
    if table in EVENTS:
        return partial(_fact, table, EVENTS[table], system, known)
    if table in ("person", "care_site"):
        wanted = {row["location_id"] for row in rows_of(table)}
        places = {
            row["location_id"]: tuple(row.values()) for row in rows_of("location") if row["location_id"] in wanted
        }
        if table == "care_site":
            return partial(_care_site, places)
        counts = Counter(row["person_source_value"] for row in rows_of(table))
        shared = {value for value, count in counts.items() if count > 1}
        return partial(
            _person, system, shared, {row["person_id"]: _time(row, "death") for row in rows_of("death")}, places
        )
    if table in _OF_A_PERSON:
        return partial(_OF_A_PERSON[table], system, known)
    if table == "payer_plan_period":
        known = partial(_payer, known)
    if "person_id" in required and table != "death":
        return lambda row: Mention(f"{table}/omop|{row[required[0]]}", "", "", known(row), _patient(system, row))
    dropped = Dropped(table, "read only for reference" if optional else "type is not released")
    return _provider if table == "provider" else lambda _: dropped


def _person(system: str, shared: set[str], deaths: Row, places: dict[str, tuple[str, ...]], row: Row) -> Item:
    """An ETL may number people afresh on every run, so the hospital's own id is the key wherever it is one."""
    number, own = row["person_id"], row["person_source_value"]
    own = "" if own in shared else own
    try:
        birth = _birth(row)
    except ValueError:
        return Rejected("year_of_birth, month_of_birth and day_of_birth are not a date", ",".join(row.values()))
    place = _place(places, row)
    identity = Identity(
        numbers=(*filter(telling.is_number, [number, row["person_source_value"]]), own),
        addresses=_addresses(place),
        birth_dates=(birth,) if len(birth) == 10 else (),
        references=_references(row["provider_id"], row["care_site_id"]),
    )
    return Patient(
        f"Patient/omop|{own}" if own else f"Patient/omop person_id|{number}",
        identity=identity,
        identifiers=((system, number), *([("person_source_value", own)] if own else ())),
        birth=birth,
        death=deaths.get(number, ""),
        sex=_SEXES.get(row["gender_concept_id"], ""),
        country=place.get("country_source_value", ""),
        state=place.get("state", ""),
        postcode=place.get("zip", ""),
        race=_RACES.get(row["race_concept_id"], ""),
        ethnicity=_ETHNICITIES.get(row["ethnicity_concept_id"], ""),
    )


def _birth(row: Row) -> str:
    year, month, day = row["year_of_birth"], row["month_of_birth"], row["day_of_birth"]
    if not (month and day) and row["birth_datetime"].startswith(year):
        return row["birth_datetime"][:10]
    parts = [year.zfill(4), month and month.zfill(2), month and day and day.zfill(2)]
    return wall_clock("-".join(filter(None, parts)))


def _visit(system: str, known: Callable[[Row], Identity | None], row: Row) -> Item:
    number, own = row["visit_occurrence_id"], row["visit_source_value"]
    return Encounter(
        f"Encounter/omop|{number}",
        identity=known(row),
        patient=_patient(system, row),
        aliases=tuple(by_identifier("Encounter", "", name) for name in (number, own) if name),
        start=_time(row, "visit_start"),
        end=_time(row, "visit_end"),
        setting=_SETTINGS.get(row["visit_concept_id"], ""),
    )


def _note(system: str, known: Callable[[Row], Identity | None], row: Row) -> Item:
    return Fact(
        f"Note/omop|{row['note_id']}",
        identity=known(row),
        patient=_patient(system, row),
        encounter=_encounter(row),
        kind="note",
        code=_coded(row["note_class_concept_id"]),
        start=_time(row, "note"),
        notes=(as_read(row["note_text"], _LANGUAGES.get(row["language_concept_id"], "")),),
    )


_OF_A_PERSON = {"visit_occurrence": _visit, "note": _note}


def _fact(table: str, events: Events, system: str, known: Callable[[Row], Identity | None], row: Row) -> Item:
    kind, stem = events.kind, events.code
    start, end = _time(row, events.start), events.end and _time(row, events.end)
    code = _coded(row[f"{stem}_concept_id"], row[f"{stem}_source_concept_id"], row[f"{stem}_source_value"])
    supply = None
    if kind == "prescription":
        kind, supply = _DRUG_KINDS.get(row["drug_type_concept_id"], kind), _supply(row)
        end = "" if not row["verbatim_end_date"] and _is_implied(start, end, supply.days) else end
    return Fact(
        f"{table}/omop|{row[f'{table}_id']}",
        "",
        "",
        known(row),
        _patient(system, row),
        _encounter(row),
        kind,
        code,
        start,
        end,
        _value(row) if "value_as_number" in row else None,
        supply,
        row.get("condition_status_concept_id") in _PROVISIONAL,
    )


def _value(row: Row) -> Value | None:
    units = _coded(row["unit_concept_id"]) or (
        (Code("UCUM", row["unit_source_value"]),) * bool(row["unit_source_value"])
    )
    unit = units[0] if units else None
    if number := row["value_as_number"]:
        comparator = _COMPARATORS.get(row.get("operator_concept_id", ""), "")
        low, high = _number(row.get("range_low", "")), _number(row.get("range_high", ""))
        digits = _digits(number, row["value_source_value"], comparator)
        return Value(digits, comparator, unit, _coded(row["value_as_concept_id"]), low=low, high=high)
    if concept := row["value_as_concept_id"]:
        return Value(code=_coded(concept), unit=unit)
    text = row.get("value_as_string") or row["value_source_value"]
    return Value(text=text, unit=unit) if text else None


def _digits(number: str, written: str, comparator: str) -> str:
    """A float has lost the laboratory's precision. The source value has it, if that is just the same number."""
    written = written.removeprefix(comparator)
    same = written != number and written.replace(".", "", 1).isdecimal() and float(written) == float(number)
    return written if same else number


def _supply(row: Row) -> Supply:
    return Supply(
        _number(row["quantity"]),
        doses.days(_number(row["days_supply"]), "d"),
        doses.refills(_number(row["refills"])),
        _coded(row["route_concept_id"], "", row["route_source_value"]),
        row["sig"],
    )


def _is_implied(start: str, end: str, days: int | None) -> bool:
    """The CDM demands an end, so an ETL works one out. The release does the same, and does not call it verbatim."""
    return len(start) >= 10 and end[:10] == str(date.fromisoformat(start[:10]) + timedelta((days or 1) - 1))


def _provider(row: Row) -> Item:
    identity = Identity(
        clinicians=() if telling.is_filler(row["provider_name"]) else (row["provider_name"],),
        numbers=tuple(filter(telling.is_number, (row["npi"], row["dea"], row["provider_source_value"]))),
        references=_references("", row["care_site_id"]),
    )
    return Lookup(f"provider/omop|{row['provider_id']}", identity=identity)


def _care_site(places: dict[str, tuple[str, ...]], row: Row) -> Item:
    identity = Identity(
        numbers=tuple(filter(telling.is_number, [row["care_site_source_value"]])),
        addresses=_addresses(_place(places, row)),
        organisations=tuple(filter(telling.is_organisation, [row["care_site_name"]])),
    )
    return Lookup(f"care_site/omop|{row['care_site_id']}", identity=identity)


def _payer(known: Callable[[Row], Identity | None], row: Row) -> Identity:
    names = filter(telling.is_organisation, (row["payer_source_value"], row["sponsor_source_value"]))
    return Identity.union([known(row), Identity(organisations=tuple(names))])


def _identity(numbered: tuple[str, ...], row: Row) -> Identity | None:
    references = _references(row.get("provider_id", ""), row.get("care_site_id", ""))
    numbers = tuple([row[name] for name in numbered if telling.is_number(row[name])])
    return Identity(numbers=numbers, references=references) if references or numbers else None


@lru_cache(2**14)
def _references(provider: str, care_site: str) -> tuple[str, ...]:
    return tuple(f"{table}/omop|{key}" for table, key in (("provider", provider), ("care_site", care_site)) if key)


@lru_cache(2**16)
def _coded(concept: str, source_concept: str = "", source_value: str = "") -> Coded:
    """The source value is used only if neither concept is, and then as a local code, which k people must share."""
    codes = (Code("OMOP", concept), Code("OMOP", source_concept), Code("source_value", source_value))
    return tuple(code for code in codes if code.code)


def _place(places: dict[str, tuple[str, ...]], row: Row) -> Row:
    return dict(zip(chain(*COLUMNS["location"]), places.get(row["location_id"], ()), strict=False))


def _addresses(place: Row) -> tuple[str, ...]:
    return tuple(filter(telling.is_address, (place.get(name, "") for name in _PLACE)))


def _patient(system: str, row: Row) -> str:
    return by_identifier("Patient", system, row["person_id"])


def _encounter(row: Row) -> str:
    return row["visit_occurrence_id"] and f"Encounter/omop|{row['visit_occurrence_id']}"


def _time(row: Row, stem: str) -> str:
    """The date is the column that the CDM demands, so it decides where the two disagree."""
    day, moment = row[f"{stem}_date"], row[f"{stem}_datetime"]
    return moment if moment and moment.startswith(day[:10]) else day


def _number(digits: str) -> float | None:
    return float(digits) if digits else None
