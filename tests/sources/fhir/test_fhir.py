import gzip
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chartseal.record import Dropped, Entry, Rejected
from chartseal.sources.fhir.entries import CONVERTERS
from chartseal.sources.fhir.resources import ResourceReader
from tests.build.support import (
    DAY,
    LOINC,
    RXNORM,
    Built,
    attachment,
    coded,
    crowd,
    document,
    encounter,
    fact,
    patient,
    set_policy,
)

PULSE = coded(LOINC, "8867-4")
ASPIRIN = {
    "resourceType": "Medication",
    "id": "m",
    "code": coded(RXNORM, "1191"),
    "identifier": [{"system": "s", "value": "1"}],
}
MRN = {"identifier": [{"system": "urn:mrn", "value": "A+12"}]}


def bundle(*resources, kind="collection"):
    entries = [each if "resourceType" not in each else {"resource": each} for each in resources]
    return {"resourceType": "Bundle", "type": kind, "entry": entries}


def pulse(value=60, **elements):
    return fact("Observation", 0, **{"code": PULSE, "valueInteger": value} | elements)


def values(built):
    return [row["value_as_number"] for row in built.rows("measurement")]


def lines(resources, end="\n"):
    return "".join(json.dumps(resource) + end for resource in resources).encode()


def save_zip(path, resources):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._x.json", b"\0")
        for number, resource in enumerate(resources):
            archive.writestr(f"export/{number}.json", json.dumps(resource, indent=1))


SHAPES = {
    "a.NDJSON": lambda path, all_: path.write_bytes(b"\xef\xbb\xbf" + lines(reversed(all_), "\r\n\r\n")),
    "a.ndjson.gz": lambda path, all_: path.write_bytes(gzip.compress(lines(all_).rstrip())),
    "lines.json": lambda path, all_: path.write_bytes(lines(all_ + all_)),
    "array.json": lambda path, all_: path.write_text(json.dumps(all_, indent=2)),
    "nested.ndjson": lambda path, all_: path.write_text(json.dumps(bundle(bundle(*all_, kind="message")), indent=2)),
    "nulls.json": lambda path, all_: path.write_text(
        json.dumps(bundle(*(each | {"note": None, "meta": None} for each in all_)))
    ),
    "a.zip": save_zip,
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_way_of_saving_gives_the_same_units(workspace, tmp_path, name):
    resources = list(crowd())
    SHAPES[name](tmp_path / name, resources)
    assert Built(workspace, tmp_path / name).units == Built(workspace, resources).units


def test_workers_take_turns_at_a_large_file_and_the_last_line_still_wins(workspace, monkeypatch):
    resources = list(crowd())
    resources += [resources[2] | {"valueInteger": number} for number in range(40)]
    whole = Built(workspace, resources)
    monkeypatch.setattr("chartseal.sources.fhir.files._STRIPE_BYTES", 500)
    monkeypatch.setattr("chartseal.sources.fhir.files._STRIPE_LINES", 2)
    striped = Built(workspace, resources)
    assert (striped.units, striped.summary.records) == (whole.units, whole.summary.records)


@pytest.mark.parametrize(
    "subject",
    [
        {"reference": "https://example.org/fhir/Patient/p0"},
        {"reference": "Patient/p0/_history/3"},
        {"reference": "urn:uuid:p0"},
        {"reference": "Patient?identifier=urn:mrn|A+12"},
        {"reference": "Patient?identifier=urn%3Amrn%7CA%2B12"},
        {"reference": "Patient?identifier=A+12"},
        {"reference": "Patient?_id=p0"},
        {"identifier": MRN["identifier"][0]},
    ],
)
def test_references_to_a_patient(workspace, subject):
    assert values(Built(workspace, [*crowd(), patient(0, **MRN), pulse(subject=subject)])) == [60]


def test_a_reference_that_could_be_either_of_two_patients_is_rejected(workspace):
    built = Built(
        workspace, [*crowd(), patient(0, **MRN), patient(1, **MRN), pulse(subject={"identifier": MRN["identifier"][0]})]
    )
    assert built.count("rejected", "either of two") == 1


def test_full_urls_in_a_bundle_need_no_ids(workspace):
    new = {"fullUrl": "urn:uuid:1", "resource": patient(50, id=None)}
    visit = {"fullUrl": "urn:uuid:2", "resource": encounter(50, "e50", subject={"reference": "urn:uuid:1"})}
    observed = pulse(subject={"reference": "urn:uuid:1"}, encounter={"reference": "urn:uuid:2"})
    built = Built(workspace, [*crowd(), bundle(observed, visit, new, kind="transaction")])
    assert [row["value_as_number"] for row in built.rows("measurement", 50)] == [60]


@pytest.mark.parametrize(
    ("reference", "elements", "others", "code"),
    [
        ("Medication/m", {}, [ASPIRIN], "1191"),
        ("Medication?identifier=s|1", {}, [ASPIRIN], "1191"),
        ("#m", {"contained": [ASPIRIN]}, [], "1191"),
        ("Medication/m", {}, [], None),
        ("Medication/m", {}, [ASPIRIN, ASPIRIN | {"code": coded(RXNORM, "7980")}], None),
    ],
)
def test_references_to_a_medication(workspace, reference, elements, others, code):
    request = fact("MedicationRequest", 0, medicationReference={"reference": reference}, **elements)
    (row,) = Built(workspace, [*crowd(), request, *others]).rows("drug_exposure")
    assert row.get("drug_source_value") == code


def test_each_bundle_has_its_own_medications(workspace):
    def prescribed(number, code):
        use = fact("MedicationAdministration", number, medicationReference={"reference": "Medication/m"})
        return bundle(use, ASPIRIN | {"code": coded(RXNORM, code)})

    built = Built(workspace, [*crowd(), prescribed(0, "1191"), prescribed(1, "7980")])
    assert [built.rows("drug_exposure", number)[0]["drug_source_value"] for number in (0, 1)] == ["1191", "7980"]


def test_contained_results_belong_to_the_containers_patient(workspace):
    report = fact("DiagnosticReport", 0, code=coded(LOINC, "24323-8"), contained=[pulse(id="x", subject=None)])
    assert 60 in [row.get("value_as_number") for row in Built(workspace, [*crowd(), report]).rows("measurement")]


@pytest.mark.parametrize(("elements", "people"), [(MRN, 12), ({}, 13)])
def test_a_patient_contained_many_times_is_one_person(workspace, elements, people):
    contained = [
        pulse(contained=[patient(0, id=f"c{n}", **elements)], subject={"reference": f"#c{n}"}, issued=DAY)
        for n in range(5)
    ]
    assert len(Built(workspace, [*crowd(), patient(0, **MRN), *contained]).people) == people


def test_facts_with_no_encounter_are_grouped_by_patient_and_day(workspace):
    times = {"a": "2021-03-01T08:00:00Z", "b": "2021-03-01T20:00:00Z", "c": "2021-03-02"}
    loose = [pulse(id=name, encounter=None, effectiveDateTime=time) for name, time in times.items()]
    dangling = pulse(id="d", encounter={"reference": "Encounter/absent"}, effectiveDateTime="2021-03-02")
    anothers = pulse(id="e", encounter={"reference": "Encounter/e1"}, effectiveDateTime="2021-03-02")
    built = Built(workspace, [*crowd(), *loose, dangling, anothers])
    a, b, c, d, e = (built.unit(f"Observation/{name}") for name in "abcde")
    assert a == b != c == d == e
    assert (a["kind"], "visit_occurrence" in a["omop"], len(built.units)) == ("day", False, 14)


@pytest.mark.parametrize("kind", ["replaced-by", "seealso"])
def test_linked_patients_are_one_person_for_good(workspace, kind):
    link = [{"other": {"reference": "Patient/p0"}, "type": kind}]
    linked = Built(workspace, [*crowd(), patient(50, link=link), encounter(50)])
    assert len(linked.people) == 12
    assert (
        linked.rows("visit_occurrence", 50)[0]["visit_start_date"]
        == linked.rows("visit_occurrence")[0]["visit_start_date"]
    )
    assert len(Built(workspace, [*crowd(), patient(50), encounter(50)]).people) == 12


def test_a_shared_identifier_joins_patients_only_if_the_policy_says_so(workspace):
    resources = [*crowd(13), patient(0, **MRN), patient(1, **MRN)]
    assert len(Built(workspace, resources).people) == 13
    assert len(Built(set_policy(workspace, match_on='["urn:mrn"]'), resources).people) == 12


def test_two_different_patients_with_one_id_are_rejected(workspace):
    built = Built(workspace, [*crowd(), patient(0, birthDate="1999-01-01", name=[{"family": "Other"}])])
    assert (len(built.people), built.count("rejected", "two different patients")) == (11, 4)


@pytest.mark.parametrize(
    ("resource", "reason"),
    [
        (pulse(status="entered-in-error"), "entered in error"),
        (pulse(modifierExtension=[{"url": "urn:negated"}]), "modifier extension"),
        (pulse(subject={"reference": "Group/1"}), "not about a patient"),
        (fact("Procedure", 0, status="not-done"), "did not happen"),
        (fact("Condition", 0, verificationStatus=coded("urn:status", "refuted")), "refuted"),
        (fact("MedicationRequest", 0, intent="proposal"), "only planned"),
        (fact("MedicationRequest", 0, intent="order", doNotPerform=True), "did not happen"),
        (document(0, "Wrong chart.", docStatus="entered-in-error"), "entered in error"),
        (fact("Claim", 0), "type is not released"),
    ],
)
def test_what_did_not_happen_is_dropped_and_counted(workspace, resource, reason):
    built = Built(workspace, [*crowd(), resource])
    assert (built.count("released"), built.count("dropped", reason)) == (36, 1)


def test_the_latest_version_wins(workspace):
    newer = pulse(61, id="v", meta={"lastUpdated": "2021-01-01T09:00:00-05:00"})
    older = pulse(60, id="v", meta={"lastUpdated": "2021-01-01T10:00:00Z"})
    assert values(Built(workspace, [*crowd(), newer, older])) == [61]


def test_a_history_is_newest_first_and_can_delete(workspace):
    deleted = {"request": {"method": "DELETE", "url": "Observation/gone"}}
    history = bundle(deleted, pulse(70, id="gone"), pulse(61, id="v"), pulse(60, id="v"), kind="history")
    assert values(Built(workspace, [*crowd(), history])) == [61]


def test_attachments(workspace):
    latin = {"contentType": "text/plain; charset=ISO-8859-1", "data": "RGVyIFBhdGllbnQgaGF0IGtlaW5lINxiZWxrZWl0Lg=="}
    binary = {"resourceType": "Binary", "id": "b", **attachment("She has no fever.")}
    unreadable = [{"contentType": "image/png", "data": "AAAA"}, {"data": "not base64!"}, {"url": "Binary/absent"}]
    contents = enumerate([latin, {"url": "https://example.org/Binary/b"}, *unreadable])
    built = Built(
        workspace, [*crowd(), binary, *(document(n, "", content=[{"attachment": a}]) for n, a in contents)], draft=True
    )
    assert [built.text(0), built.text(1)] == ["Der Patient hat keine Übelkeit.", "She has no fever."]
    assert [built.unit(f"Encounter/e{n}")["language"] for n in range(3)] == ["de", "en", "und"]
    assert built.count("withheld", "attachment") == 3


def test_fields_that_are_not_read_are_counted(workspace):
    built = Built(workspace, [*crowd(), pulse(text={"div": "x"}, bodySite={}, unheardOf=1)])
    assert built.summary.dropped_fields == {"Observation.bodySite": 1, "Observation.other": 1, "Observation.text": 1}


ELEMENTS = sorted({name for structure, _ in CONVERTERS.values() for name in structure.__struct_encode_fields__})
NAMES = st.sampled_from([*ELEMENTS, "coding", "reference", "start", "value", "attachment", "entry", "resource"])
LEAVES = (
    st.none() | st.booleans() | st.integers() | st.sampled_from(["Patient/1", "#", "2020-01", "Secret", "Bundle", ""])
)
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3))


@given(st.sampled_from([*CONVERTERS, "Bundle"]), st.dictionaries(NAMES, JSON, max_size=4))
def test_any_json_is_read_or_rejected_without_being_quoted(type_name, elements):
    resource = {"subject": {"reference": "Patient/1"}, **elements, "resourceType": type_name}
    for item in ResourceReader().read(json.dumps(resource).encode()):
        assert isinstance(item, Entry | Dropped | Rejected)
        assert "Secret" not in repr(item) + getattr(item, "reason", "")


def test_a_correction_takes_a_record_from_the_wrong_patient(workspace):
    first, second = ({"versionId": number} for number in "12")
    moved = fact("Observation", 1, id="m", code=PULSE, valueInteger=60, meta=second)
    retracted = pulse(id="r", subject=None, status="entered-in-error", meta=second)
    built = Built(workspace, [*crowd(), pulse(id="m", meta=first), moved, pulse(id="r", meta=first), retracted])
    assert (values(built), len(built.rows("measurement", 1))) == ([], 1)


def test_one_id_from_two_servers_is_two_results(workspace):
    results = ({"fullUrl": f"https://{n}.example/Observation/1", "resource": pulse(n, id="1")} for n in (60, 61))
    assert values(Built(workspace, [*crowd(), bundle(*results)])) == [60, 61]


@pytest.mark.parametrize("name", ["notes", "notes.ndjson"])
def test_the_type_may_come_after_a_large_attachment(workspace, tmp_path, name):
    (tmp_path / "in").mkdir()
    resources = [document(0, "She has no pain. " * 5000), *crowd()]
    (tmp_path / "in" / name).write_text("".join(json.dumps(each, sort_keys=True) + "\n" for each in resources))
    assert Built(workspace, tmp_path / "in").count("withheld", "audit") == 1


def only_item(resource):
    (item,) = ResourceReader().read(json.dumps(resource).encode())
    return item


@pytest.mark.parametrize(
    ("resource", "kind", "void"),
    [
        (fact("MedicationRequest", 0, intent="plan"), "prescription", "only planned"),
        (fact("MedicationRequest", 0, intent="plan", reportedBoolean=True), "medication_statement", ""),
        (fact("MedicationRequest", 0, intent="order", reportedBoolean=True), "prescription", ""),
        (fact("Observation", 0, status="registered"), "observation", "only planned"),
        (pulse(status="registered"), "measurement", ""),
        (pulse(status="ENTERED_IN_ERROR "), "measurement", "entered in error"),
    ],
)
def test_what_a_status_or_an_intent_means(resource, kind, void):
    assert (only_item(resource).kind, only_item(resource).void) == (kind, void)


@pytest.mark.parametrize(
    ("resource", "reason"),
    [
        (bundle(patient(0)) | {"resourceType": "bundle"}, "not spelt as FHIR"),
        (bundle(patient(0)) | {"resourceType": "Bundle."}, "not one of FHIR R4's"),
        ({"resourceType": "MedicationOrder"}, "not one of FHIR R4's"),
        (pulse(valueInteger=None, valueQuantity={"value": 5, "comparator": "=<"}), "comparator"),
    ],
)
def test_what_would_be_lost_or_misread_is_rejected(resource, reason):
    assert reason in only_item(resource).reason


@pytest.mark.parametrize(
    ("resource", "void"),
    [
        (pulse(focus=[{"reference": "Patient/fetus"}]), "not about the patient"),
        (pulse(focus=[{"reference": "RelatedPerson/mother"}]), "not about the patient"),
        (pulse(focus=[{"reference": "Patient/p0"}]), ""),
        (pulse(focus=[{"reference": "Device/pacemaker"}]), ""),
        (fact("DiagnosticReport", 0, status="registered"), "only planned"),
        (fact("DiagnosticReport", 0, status="registered", conclusion="Clear."), ""),
    ],
)
def test_another_persons_result_and_a_report_to_come_are_no_facts(resource, void):
    (entry,) = ResourceReader().read(json.dumps(resource).encode())
    assert entry.void == void


def test_every_resource_of_the_specification_has_a_known_type(shared):
    with zipfile.ZipFile(shared / "data/fhir/hl7_r4_spec_examples.zip") as archive:
        items = [item for name in archive.namelist() for item in ResourceReader().read(archive.read(name))]
    assert len(items) > 700
    assert not [item for item in items if isinstance(item, Rejected) and "resourceType is" in item.reason]
