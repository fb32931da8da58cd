"""Recordings and DICOM files among the sources, and the records of their own that they become."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from chartseal.record import Encounter, Fact, Media, Patient, Record, Rejected
from chartseal.sources import telling
from chartseal.sources.files import File
from chartseal.sources.part import Context, Part, Ready
from chartseal.sources.signatures import Medium, medium_of
from chartseal.sources.store import Store, media_folder

WRONG_PATIENT = "its header has another birth date than the patient with its id"

_NEVER = {".json", ".ndjson", ".jsonl", ".csv", ".tsv", ".parquet", ".txt", ".hl7", ".xml", ".html", ".pdf", ".docx"}
# A part's size decides how many travel together. A byte of sound or pixels is far more work than one of text.
_EFFORT = 16


def claim(files: Sequence[File], context: Context) -> Iterator[Part]:
    found: defaultdict[Medium, list[File]] = defaultdict(list)
    for file in files:
        if file.suffix not in _NEVER and (medium := medium_of(file.head(), file.suffix)):
            found[medium].append(file)
    if not found:
        return
    store, policy, listed = (
        Store(media_folder(context.folder), context.cache),
        context.policy,
        context.listed,
    )
    store.folder.mkdir(exist_ok=True)
    if recordings := [file for file in found["recording"] if file in listed]:
        from chartseal.sources.recordings import Recording, locate

        model = locate(policy.speech.model) if policy.notes.release else None
        for file in recordings:
            yield Recording((file,), file.size * _EFFORT, listed[file], model, policy.licence, store)
    for file in found["recording"]:
        if file not in listed:
            unlisted = Rejected("no index says whose recording it is: list it in a table of `file` and `patient_id`")
            yield Ready.of(file, unlisted)
    if found["dicom"]:
        from chartseal.sources.images import Image

        yield from (Image((file,), file.size * _EFFORT, listed.get(file), policy, store) for file in found["dicom"])


def units_of(facts: Sequence[Fact], patient: Patient, encounters: Sequence[Encounter]) -> dict[str, list[Fact]]:
    """The facts of each recording and series. A report, from any source, joins the first series of its study."""
    units: defaultdict[str, list[Fact]] = defaultdict(list)
    facts = sorted(facts, key=lambda fact: (fact.start, fact.key))
    for fact in facts:
        if fact.media and fact.media.group:
            units[fact.media.group].append(_checked(fact, fact.media, patient))
    for name, series in units.items():
        if reason := next((f.media.withheld for f in series if f.media and f.media.whole_series), ""):
            units[name] = [
                replace(f, media=Media("imaging", name, f.media.study, withheld=reason)) for f in series if f.media
            ]
    by_study: dict[str, str] = {}
    for name in sorted(units, key=lambda name: (not _has_image(units[name]), units[name][0].start, name)):
        for number in (number for fact in units[name] if fact.media for number in fact.media.study):
            by_study.setdefault(number, name)
    # Some systems use the visit's number as the accession number, and then it is on every note.
    names = [patient.key, *(name for each in encounters for name in (each.key, *each.aliases))]
    for number in (*_ids_in(*names), *(value for _, value in patient.identifiers)):
        by_study.pop(number, None)
    for fact in facts:
        if fact.media and not fact.media.group:
            name = next((by_study[number] for number in fact.media.study if number in by_study), fact.key)
            units[name].append(_checked(fact, fact.media, patient))
        elif not fact.media and fact.kind == "note":
            numbers = _ids_in(fact.key).union(fact.identity.numbers if fact.identity else ())
            for number in sorted(filter(telling.is_number, numbers & by_study.keys()))[:1]:
                units[by_study[number]].append(fact)
    return units


def record_of(
    source_ref: bytes, facts: list[Fact], by_name: Mapping[str, Encounter], others: Sequence[Record]
) -> Record:
    """It was made during the encounter that it names, and during whatever else went on that day."""
    start = min((fact.start for fact in facts if fact.start), default="")
    # With their keys in place of aliases, withdrawing an encounter finds this unit.
    facts = [replace(f, encounter=by_name[f.encounter].key if f.encounter in by_name else "") for f in facts]
    named = {fact.encounter for fact in facts}

    def during(other: Record) -> bool:
        key, end = (other.encounter.key, other.encounter.end) if other.encounter else (None, "")
        return key in named or bool(start and other.start[:10] <= start[:10] <= (end or other.start)[:10])

    kind = next(fact.media.kind for fact in facts if fact.media)
    return Record(source_ref, kind, start, None, tuple(facts), tuple(o.source_ref for o in others if during(o)))


def _ids_in(*keys: str) -> set[str]:
    return {part for key in keys for part in re.split(r"[/|#^]", key)}


def _checked(fact: Fact, media: Media, patient: Patient) -> Fact:
    if media.birth.startswith(patient.birth[:10]) or not media.birth:
        return fact
    return replace(fact, notes=(), media=replace(media, withheld=WRONG_PATIENT))


def _has_image(facts: list[Fact]) -> bool:
    return all(fact.media and fact.media.file for fact in facts)
