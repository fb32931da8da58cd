"""Identifiers are planted in every place where FHIR can hold one, and then sought in everything that comes out."""

import json
import re

import pytest

from chartseal import Workspace
from chartseal.demo import fhir
from tests.build.support import (
    LOINC,
    SNOMED,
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

NOTE = (
    "The patient, zephyrine QUILLFEATHER (MRN 88-4412-09), was seen by Dr. Vexmoor with her son Barnabax. "
    "She lives at 41 Wrenhollow Lane and her phone is (617) 555-0143. Nurse Oddwick from Gullstrand Infirmary "
    "spoke to her sister Ysoldine, who was born Thistlewaite. No fever."
)
PLANTED = [
    *("zephyrine", "quillfeather", "88441209", "88-4412-09", "vexmoor", "barnabax", "wrenhollow", "555-0143"),
    *("oddwick", "gullstrand", "ysoldine", "thistlewaite", "narrativeleak", "extensionleak", "localleak"),
    *("valueleak", "displayleak", "fullurlleak", "conditionalleak", "idleak", "serialleak", "keyleak", "typeleak"),
    *("unitleak", "sigleak", "brokenleak", "systemleak", "1972-06-01", "2020-06-15", "+02:00"),
]


def planted():
    narrative = {"text": {"status": "generated", "div": "<div>Narrativeleak</div>"}}
    extension = {"extension": [{"url": "http://example.org/x", "valueString": "Extensionleak"}]}
    maiden = {"url": "http://hl7.org/fhir/StructureDefinition/patient-mothersMaidenName", "valueString": "Thistlewaite"}
    yield from crowd(11, first=1)
    yield patient(
        0,
        name=[{"given": ["Zephyrine"], "family": "Quillfeather"}],
        identifier=[{"system": "urn:mrn", "value": "88441209"}, {"system": "urn:other", "value": "conditionalleak"}],
        telecom=[{"value": "617-555-0143"}],
        address=[{"line": ["41 Wrenhollow Lane"], "state": "MA"}],
        contact=[{"name": {"text": "Barnabax"}}],
        extension=[maiden],
        Keyleak=True,
        **narrative,
    )
    yield {
        "resourceType": "RelatedPerson",
        "id": "r",
        "patient": {"reference": "Patient/p0"},
        "name": [{"text": "Ysoldine"}],
    }
    yield {"resourceType": "Practitioner", "id": "d", "name": [{"family": "Vexmoor"}]}
    yield {"resourceType": "Typeleak", "id": "x"}
    yield encounter(
        0,
        contained=[{"resourceType": "Practitioner", "id": "n", "name": [{"family": "Oddwick"}]}],
        participant=[{"individual": {"reference": "Practitioner/d"}}, {"individual": {"reference": "#n"}}],
        serviceProvider={"display": "Gullstrand Infirmary"},
        type=[{"text": "Visit to Localleak"}],
        **narrative,
    )
    heart_rate = coded(LOINC, "8867-4", "Displayleak")
    conditional = {"reference": "Patient?identifier=urn:other|conditionalleak", "display": "Zephyrine Quillfeather"}
    yield fact(
        "Observation", 0, id="idleak", code=heart_rate, valueString="Valueleak", subject=conditional, **extension
    )
    yield fact("Observation", 0, code=heart_rate, valueInteger=88441209)
    yield fact("Observation", 0, code=heart_rate, valueQuantity={"value": 3, "unit": "{Unitleak}"})
    yield fact("Observation", 0, code=heart_rate, valueDateTime="1972-06-01")
    yield fact(
        "Observation",
        0,
        code=coded("http://systemleak.example", "Localleak"),
        valueCodeableConcept={"text": "Valueleak"},
    )
    yield fact(
        "Procedure", 0, code=coded(SNOMED, "Localleak"), note=[{"text": "Zephyrine was calm, and the wound is clean."}]
    )
    yield fact(
        "MedicationRequest", 0, medicationReference={"display": "Displayleak"}, dosageInstruction=[{"text": "Sigleak"}]
    )
    yield fact("Device", 0, type=coded(SNOMED, "706004007"), serialNumber="Serialleak")
    yield fact("Condition", 0, onsetDateTime="Brokenleak")
    yield document(0, NOTE)
    yield fact("DiagnosticReport", 0, presentedForm=[attachment(NOTE)])
    yield document(
        0, "<p>The patient is <b>Zephy</b>rine, and she has no pain.</p><script>Valueleak</script>", "text/html"
    )
    entry = {
        "fullUrl": "http://fullurlleak.example/Observation/fullurlleak",
        "resource": fact("Observation", 0, id=None, code=heart_rate),
    }
    yield {"resourceType": "Bundle", "type": "collection", "entry": [entry]}


def test_nothing_planted_reaches_a_release_or_a_message(workspace):
    built = Built(workspace, planted(), draft=True)
    found = built.everything() + repr(built.summary).lower()
    assert [word for word in PLANTED if word in found] == []
    assert built.text().count("No fever") == 1
    assert len(built.rows("note")) == 3
    assert len(built.rows("measurement") + built.rows("observation")) == 6


@pytest.mark.parametrize(("options", "status"), [(["--draft"], 0), (["--draft", "--json"], 0), (["--strict"], 2)])
def test_nothing_planted_reaches_the_terminal_or_a_leftover_file(
    cli, workspace, tmp_path, monkeypatch, options, status
):
    fhir.write_resources(tmp_path / "source", planted())
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    done = cli(
        "build", tmp_path / "source", "--workspace", workspace.path, "--out", tmp_path / "out", *options, status=status
    )
    kept = (path for path in workspace.path.rglob("*") if path.is_file() and path.parent.name != "rejected")
    found = (done.stdout + done.stderr + "".join(path.read_text("latin-1") for path in kept)).lower()
    assert [word for word in PLANTED if word in found] == []
    assert not list((tmp_path / "temporary").iterdir())


def test_a_string_leaves_only_if_k_people_share_it_and_it_names_nobody(workspace):
    def answers():
        for number in range(12):
            texts = ["negative", "Dr. Margaret Okafor", "seen on 03/14/2020"] + ["cloudy"] * (number < 10)
            yield from (fact("Observation", number, code=coded("urn:lab", "urine"), valueString=text) for text in texts)

    built = Built(set_policy(workspace, l=1), [*crowd(), *answers()])
    assert [row.get("value_as_string") for row in built.rows("observation")] == ["negative", None, None, None]
    assert {row["observation_source_value"] for row in built.rows("observation")} == {"urine"}


def test_a_long_result_is_a_note(workspace):
    long = "The sample was taken by Dr. Margaret Okafor, and it shows no growth after two days."
    resources = [*crowd(), fact("Observation", 0, code=coded(LOINC, "600-7"), valueString=long)]
    assert "no growth" not in Built(workspace, resources).everything()
    assert "[NAME], and it shows no growth" in Built(workspace, resources, draft=True).text()


@pytest.mark.parametrize(
    "code",
    [coded(LOINC, "30525-0"), coded("urn:local", "PT_ZIP"), {"text": "Age at admission"}, {"text": "Geburtsjahr"}],
)
def test_an_observation_cannot_undo_the_profile(workspace, code):
    built = Built(workspace, [*crowd(), *(fact("Observation", n, code=code, valueInteger=48) for n in range(12))])
    assert built.rows("measurement") + built.rows("observation") == []
    assert built.count("dropped", "quasi-identifier") == 12


@pytest.mark.parametrize(("years", "kept"), [(48, 0), (93, 0), (20, 1)])
def test_a_number_of_years_that_could_be_the_age_is_dropped(workspace, years, kept):
    answer = fact("Observation", 0, code=coded(LOINC, "1-8"), valueQuantity={"value": years, "code": "a"})
    assert len(Built(workspace, [*crowd(), answer]).rows("measurement")) == kept


def test_a_shared_code_that_is_the_doctors_name_is_no_sensitive_value(workspace):
    doctor = [{"display": "Stone"}]
    tests = [fact("Observation", n % 12, code=coded("urn:lab", "stone"), performer=doctor) for n in range(24)]
    assert "stone" not in Built(workspace, [*crowd(), *tests]).everything()


def test_gestational_age_is_no_identifier(workspace):
    age = fact("Observation", 0, code=coded(LOINC, "18185-9", "Gestational age"), valueInteger=38)
    assert [row["value_as_number"] for row in Built(workspace, [*crowd(), age]).rows("measurement")] == [38]


def test_the_report_and_manifest_show_no_count_of_people_under_k(workspace):
    built = Built(
        workspace, [*crowd(), *crowd(3, first=20, gender="male"), document(0, "She has no pain.")], draft=True
    )
    assert (built.summary.people.released, built.summary.people.suppressed) == (12, 3)
    report = (built.path / "REPORT.html").read_text()
    assert "<b>fewer than 11</b>people suppressed" in report
    assert "<td>Patient</td>" not in report
    assert "suppressed" not in (built.path / "MANIFEST.json").read_text()


def test_the_controllers_name_stays_text_in_the_report(workspace):
    workspace = set_policy(workspace, controller=json.dumps("<script>alert(1)</script> & Co"))
    report = (Built(workspace, crowd()).path / "REPORT.html").read_text()
    assert "<script>" not in report
    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp; Co" in report


@pytest.mark.parametrize(
    "elements",
    [
        {"valueQuantity": {"value": 92, "unit": "Years"}},
        {"valueRange": {"low": {"value": 92, "code": "a"}, "high": {"value": 92, "code": "a"}}},
        {"valueInteger": 48, "code": coded(LOINC, "1-8", "Chronological age")},
        {"valueInteger": 20200615},
    ],
)
def test_an_age_or_a_date_does_not_leave_as_a_result(workspace, elements):
    built = Built(workspace, [*crowd(), fact("Observation", 0, **{"code": coded(LOINC, "1-8")} | elements)])
    rows = built.rows("measurement") + built.rows("observation")
    assert [row for row in rows if "value_as_number" in row or "value_source_value" in row] == []


def test_a_date_in_a_note_shows_no_age_over_89(workspace):
    old = encounter(0, period={"start": "1990-06-15"})
    built = Built(workspace, [*crowd(), old, document(0, "She had a fever in May 1932 and in May 1980.")], draft=True)
    assert built.text() == "She had a fever in [DATE] and in [DATE:-121m]."


@pytest.mark.parametrize(
    ("jurisdiction", "country", "text", "expected"),
    [
        ("US", "US", "She had a fever on 03/04/2020.", "[DATE:-103d]"),
        ("GB", "UK", "She had a fever on 03/04/2020.", "[DATE:-73d]"),
        ("GB", "", "She had a fever on 03/04/2020 at 10:30.", "[DATE:-73d]"),
        ("US", "GB", "She had a fever on 03/04/2020.", "[DATE]"),
        ("CA", "CA", "She had a fever on 03/04/2020.", "[DATE]"),
        ("US", "US", "She had a fever on 03/04/2020 and on 25/03/2020.", "[DATE:-73d]"),
        ("US", "US", "She had a fever on 03/04/2020, on 25/03/2020 and on 03/26/2020.", "[DATE]"),
        ("US", "US", "She had a fever on 12/06/2020.", "[DATE]"),  # Read the other way, it is three days before.
        ("US", "US", "She had a fever on 06/01/1972.", "[DATE]"),
        ("US", "US", "She had a fever on 01/06/1972.", "[DATE]"),
        ("US", "US", "La paciente tuvo fiebre el 03/04/2020 y fue dada de alta sin tos.", "[DATE]"),
        ("ES", "ES", "La paciente tuvo fiebre el 03/04/2020 y fue dada de alta sin tos.", "[DATE:-73d]"),
    ],
)
def test_the_country_orders_a_date_only_where_nothing_speaks_against(workspace, jurisdiction, country, text, expected):
    """A wrong order would show the difference of the real day and month."""
    workspace = Workspace.create(workspace.path.with_name("other"), "Test Hospital", jurisdiction)
    built = Built(workspace, [*crowd(address=[{"country": country}]), document(0, text)], draft=True)
    assert re.findall(r"\[DATE.*?]", built.text())[0] == expected


def test_rtf_in_a_text_field_is_decoded_before_it_is_scrubbed(workspace):
    rtf = r"{\rtf1\ansi The patient, J\'fcrgen M\'fcller, has no fever and is doing well today.}"
    resources = [*crowd(), patient(0, name=[{"text": "Jürgen Müller"}]), fact("DiagnosticReport", 0, conclusion=rtf)]
    assert (
        Built(workspace, resources, draft=True).text() == "The patient, [NAME], has no fever and is doing well today."
    )


def test_ordinary_words_in_the_structured_data_are_not_taken_for_names(workspace):
    text = "The blood pressure is normal, and her mother has no pain."
    mother = {"resourceType": "FamilyMemberHistory", "patient": {"reference": "Patient/p0"}, "name": "Mother"}
    test = fact("Observation", 0, performer=[{"display": "Blood Bank"}])
    built = Built(workspace, [*crowd(), mother | {"bornDate": "06/01/1950"}, test, document(0, text)], draft=True)
    assert built.text() == text
