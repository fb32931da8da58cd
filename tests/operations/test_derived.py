"""Nothing that was derived from a withdrawn record or patient stays: in a release, in the next one, or in the vault."""

import json

import pytest

from chartseal.build.audit import audit_sample
from chartseal.build.opening import open_digest
from chartseal.build.status import status
from chartseal.build.withdrawal import withdraw
from chartseal.demo import fhir
from chartseal.release import Release
from chartseal.verify import purge
from tests.build.support import ICD10, LOINC, Built, coded, crowd, document, encounter, fact, patient
from tests.release.sample import snapshot

DAYS = {"e0": "2020-06-15", "second": "2020-09-01", "third": "2020-11-01", "last": "2021-02-01"}
NOTE = "The wound is dry and the sutures are holding."


def during(name):
    return {"encounter": {"reference": f"Encounter/{name}"}}


def note(name, visit, text=NOTE, number=0):
    return document(number, text, id=name, context={"encounter": [{"reference": f"Encounter/{visit}"}]})


def chart(*more):
    """Patient 0 has four visits. Their one diagnosis, in the second, is their sensitive value."""
    visits = [encounter(0, name, period={"start": day, "end": day}) for name, day in DAYS.items() if name != "e0"]
    diagnoses = [
        fact("Condition", n, id=f"c{n}", code=coded(ICD10, "J45.9"), **during(visit))
        for n, visit in enumerate(["second", *(f"e{n}" for n in range(1, 21))])
    ]
    weight = fact("Observation", 0, id="weight", code=coded(LOINC, "9001-1"), valueInteger=7, **during("third"))
    return [*crowd(24), *visits, *diagnoses, weight, *more]


def revoked_visits(built, *records):
    done = withdraw(built.workspace, records=records)
    listed = done.lists[0].file.read_text()
    assert done.ok
    return {name for name in DAYS if built.unit(f"Encounter/{name}")["unit_id"] in listed}


@pytest.mark.parametrize(
    ("record", "visits"),
    [
        ("Observation/weight", {"third"}),
        ("Encounter/third", {"third"}),
        ("Observation/o0", {"e0"}),
        ("Condition/c0", set(DAYS)),
        ("Encounter/second", set(DAYS)),
        ("Encounter/last", set(DAYS)),
    ],
    ids=["a fact", "a visit", "a fact on the first day", "the sensitive value", "its visit", "the period's end"],
)
def test_a_record_revokes_the_units_that_show_anything_of_it(workspace, record, visits):
    first = Built(workspace, chart())
    assert revoked_visits(first, record) == visits
    second = Built(workspace, first.source)
    before, after = ({unit["unit_id"] for unit in each.units} for each in (first, second))
    assert (len(before - after), len(after - before)) == (len(visits), len(visits) - record.startswith("Encounter"))
    assert withdraw(workspace, records=[record]).lists[0].added == 0


def test_a_withdrawn_diagnosis_is_in_none_of_the_persons_units(workspace):
    first = Built(workspace, chart())
    person = first.unit("Condition/c0")["person"]
    assert "J45" in person["sensitive"]
    assert purge(first.path, withdraw(workspace, records=["Condition/c0"]).lists[0].file, workspace.trust).ok
    for release in (first.path, Built(workspace, first.source).path):
        assert not [u for u in Release(release).units() if u.person.id == person["id"] and b"J45" in u.encode()]


COPIES = {
    "a document": note("copy", "last"),
    "with other line ends": note("copy", "last", NOTE.replace(" and ", "\r\nand ")),
    "a comment": fact(
        "Observation", 0, code=coded(LOINC, "9001-1"), valueInteger=7, note=[{"text": NOTE}], **during("last")
    ),
}


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("record", ["DocumentReference/original", "Encounter/third"])
def test_a_notes_copies_go_with_it_even_once_it_has_left_the_source(workspace, record, copy):
    others = note("other", "second", "Walks unaided."), note("template", "e1", number=1), COPIES[copy]
    first = Built(workspace, chart(note("original", "third"), *others), draft=True)
    assert sum("sutures" in json.dumps(unit) for unit in first.units) == 3
    assert revoked_visits(first, record) == {"third", "last"}
    for source in (first.source, chart(*others)):
        later = Built(workspace, source, draft=True)
        assert [unit for unit in later.units if "sutures" in json.dumps(unit)] == [later.unit("Encounter/e1")]
        assert "unaided" in later.everything()


def test_a_contained_record_in_another_unit_goes_with_its_container(workspace):
    inner = fact("Observation", 0, id="in", code=coded(LOINC, "9001-1"), valueInteger=4321, **during("e0"))
    report = fact("DiagnosticReport", 0, id="r", contained=[inner], result=[{"reference": "#in"}], **during("third"))
    first = Built(workspace, chart(report))
    assert "4321.0" in str(first.table("measurement"))
    assert "e0" in revoked_visits(first, "DiagnosticReport/r")
    assert "4321.0" not in str(Built(workspace, first.source).table("measurement"))


@pytest.mark.parametrize(
    ("system", "birth", "newcomers", "recognised"),
    [
        ("urn:a", "1972-06-01", 1, 1),
        ("urn:b", "1972-06-01", 1, 1),
        ("urn:a", None, 1, 1),
        ("urn:b", None, 1, 0),
        ("urn:a", "2001-02-03", 1, 0),
        ("urn:a", "1972-06-01", 6, 0),
    ],
    ids=["the same", "another system", "no birth date", "only the number", "a relative", "a placeholder"],
)
def test_a_withdrawn_patient_is_recognised_by_an_identifier(workspace, system, birth, newcomers, recognised):
    Built(workspace, [*crowd(), patient(50, identifier=[{"system": "urn:a", "value": "40172"}]), encounter(50)])
    withdraw(workspace, patients=["Patient/p50"])
    Built(
        workspace, [*crowd(), *crowd(newcomers, 60, birthDate=birth, identifier=[{"system": system, "value": "40172"}])]
    )
    assert status(workspace).withdrawn_patients == 1 + recognised


def test_a_second_registration_of_the_patient_is_revoked_at_once(workspace):
    Built(workspace, [*crowd(), *crowd(2, 50, identifier=[{"system": "urn:a", "value": "40172"}])])
    assert withdraw(workspace, patients=["Patient/p50"]).lists[0].units == 2


@pytest.mark.parametrize("file_format", ["jsonl", "label-studio"])
@pytest.mark.parametrize("ids", [{"patients": ["p0"]}, {"records": ["DocumentReference/original"]}])
def test_an_audit_sample_loses_the_note_and_keeps_the_others(workspace, tmp_path, ids, file_format):
    other = note("other", "e1", "The patient walks unaided and is going home.", 1)
    fhir.write_resources(tmp_path / "fhir", chart(note("original", "third"), other))
    sample = audit_sample(tmp_path / "fhir", workspace, languages=["en"], file_format=file_format).file
    assert "sutures" in sample.read_text()
    (stray := sample.with_name("stray.txt")).write_text("No sample")
    assert withdraw(workspace, **ids).unread == [stray]
    assert b"sutures" not in b"".join(snapshot(workspace.vault).values())
    assert "unaided" in json.dumps(json.loads(sample.read_text()))


@pytest.mark.parametrize("ids", [{"patients": ["p0"]}, {"records": ["Observation/weight"]}])
def test_openings_rejected_records_and_unfinished_work_are_erased(workspace, tmp_path, ids):
    fhir.write_resources(tmp_path / "fhir", chart())
    (tmp_path / "fhir/more.ndjson").write_text('{"resourceType": "Basic"}\n{"resourceType": "Observation", "Quill\n')
    built = Built(workspace, tmp_path / "fhir")
    own, other = (
        open_digest(built.unit(f"Encounter/{name}")["unit_id"], built.source, workspace).file
        for name in ("third", "e1")
    )
    (workspace.vault / "work/unfinished").mkdir(parents=True)
    assert "Quill" in built.summary.rejected_file.read_text()
    withdraw(workspace, **ids)
    left = [path.exists() for path in (own, other, built.summary.rejected_file, workspace.vault / "work")]
    assert left == [False, True, False, False]
