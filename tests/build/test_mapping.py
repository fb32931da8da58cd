import math
from datetime import date

import pytest

from tests.build.support import (
    ICD10,
    LOINC,
    RXNORM,
    SNOMED,
    UCUM,
    Built,
    coded,
    crowd,
    fact,
    set_policy,
    write_vocabulary,
)

CONCEPTS = [
    (1, "Diabetes", "Condition", "SNOMED", "Disorder", "S", "44054006"),
    (2, "Retinopathy", "Condition", "SNOMED", "Disorder", "S", "399625000"),
    (3, 'Diabetes with "eye" disease', "Condition", "ICD10", "Code", "", "E11.3"),
    (4, "History of event", "Observation", "OMOP Extension", "Context-dependent", "S", "OMOP1"),
    (5, "History of diabetes", "Observation", "ICD10", "Code", "", "Z86.3"),
    (6, "Obesity finding", "Observation", "SNOMED", "Clinical Finding", "S", "162864005"),
    (7, "Glucose", "Measurement", "LOINC", "Lab Test", "S", "2345-7"),
    (8, "milligram per deciliter", "Unit", "UCUM", "Unit", "S", "mg/dL"),
    (9, "penicillin", "Drug", "RxNorm", "Ingredient", "S", "7980"),
    (10, "Systolic", "Measurement", "LOINC", "Clinical Observation", "S", "8480-6"),
    (11, "Detected", "Meas Value", "SNOMED", "Qualifier Value", "S", "260373001"),
    (12, "Oral", "Route", "SNOMED", "Qualifier Value", "S", "26643006"),
    (43530807, "Allergic disposition", "Observation", "SNOMED", "Clinical Finding", "S", "609328004"),
    (4171756, "<", "Meas Value Operator", "SNOMED", "Qualifier Value", "S", "276139006"),
    (32838, "EHR prescription", "Type Concept", "Type Concept", "Type Concept", "S", "OMOP2"),
]
LINKS = [(3, 1, "Maps to"), (3, 2, "Maps to"), (3, 6, "Maps to", "D"), (5, 4, "Maps to"), (5, 1, "Maps to value")]
CROSSWALK = [("source_code", "source_vocabulary_id", "target_concept_id", "invalid_reason"), ("GLU", "Lab", 7, "")]


@pytest.fixture
def mapped(workspace, tmp_path):
    """Builds with each of 20 people having the given fact, so that nothing is rare."""
    vocabulary = write_vocabulary(tmp_path / "vocabulary", CONCEPTS, LINKS, source_to_concept_map=CROSSWALK)
    with workspace.policy_file.open("a") as policy:
        policy.write('"urn:lab" = "Lab"\n')

    def build(type_name, vocabulary=vocabulary, **elements):
        facts = [fact(type_name, number, **elements) for number in range(20)]
        return Built(set_policy(workspace, l=1), [*crowd(20), *facts], vocabulary=vocabulary)

    return build


def columns(rows, *names):
    return [tuple(row.get(name) for name in names) for row in rows]


@pytest.mark.parametrize("code", ["E11.3", "E113"])
def test_one_code_can_map_to_several_rows_and_an_invalid_link_is_ignored(mapped, code):
    built = mapped("Condition", code=coded(ICD10, code))
    names = ("condition_concept_id", "condition_source_value", "condition_source_concept_id")
    assert columns(built.rows("condition_occurrence"), *names) == [(1, code, 3), (2, code, 3)]
    assert built.rows("observation") == []


def test_maps_to_value(mapped):
    rows = mapped("Condition", code=coded(ICD10, "Z86.3")).rows("observation")
    assert columns(rows, "observation_concept_id", "value_as_concept_id", "observation_source_value") == [
        (4, 1, "Z86.3")
    ]


def test_a_row_goes_to_the_table_of_its_concepts_domain(mapped):
    built = mapped("Condition", code=coded(SNOMED, "162864005"))
    assert columns(built.rows("observation"), "observation_concept_id") == [(6,)]
    assert built.rows("condition_occurrence") == []


def test_an_unmapped_row_keeps_its_code_and_is_counted(mapped):
    built = mapped("Procedure", code=coded(SNOMED, "80146002"))
    assert columns(built.rows("procedure_occurrence"), "procedure_concept_id", "procedure_source_value") == [
        (0, "80146002")
    ]
    coverage = built.summary.manifest.vocabulary_coverage["Procedure"]
    assert (coverage.rows, coverage.mapped, coverage.unmapped_rate) == (20, 0, 1)


def test_the_coding_that_maps_is_preferred(mapped):
    code = {
        "coding": [
            {"system": "urn:x", "code": "a"},
            {"system": LOINC, "code": "1-8"},
            {"system": LOINC, "code": "2345-7"},
        ]
    }
    assert columns(mapped("Observation", code=code, valueInteger=1).rows("measurement"), "measurement_concept_id") == [
        (7,)
    ]


def test_a_local_code_maps_through_the_source_to_concept_map(mapped):
    rows = mapped("Observation", code=coded("urn:lab", "GLU"), valueInteger=1).rows("measurement")
    assert columns(rows, "measurement_concept_id") == [(7,)]


def test_a_quantity_keeps_its_digits_unit_comparator_and_range(mapped):
    from msgspec import Raw

    quantity = {"value": Raw(b"1.50"), "comparator": "<", "system": UCUM, "code": "mg/dL"}
    limits = [{"low": {"value": 1}, "high": {"value": 2.5}}]
    (row,) = mapped("Observation", code=coded(LOINC, "2345-7"), valueQuantity=quantity, referenceRange=limits).rows(
        "measurement"
    )
    assert (row["value_as_number"], row["value_source_value"], row["operator_concept_id"]) == (1.5, "<1.50", 4171756)
    assert (row["unit_concept_id"], row["unit_source_value"], row["range_low"], row["range_high"]) == (
        8,
        "mg/dL",
        1,
        2.5,
    )


def test_each_component_is_a_row(mapped):
    parts = [
        {"code": coded(LOINC, "8480-6"), "valueQuantity": {"value": 120}},
        {"code": coded(LOINC, "2345-7"), "valueCodeableConcept": coded(SNOMED, "260373001")},
    ]
    rows = mapped("Observation", code=coded(LOINC, "85354-9"), component=parts).rows("measurement")
    assert columns(rows, "measurement_concept_id", "value_as_number", "value_as_concept_id") == [
        (10, 120, None),
        (7, None, 11),
    ]


def test_an_allergy_to_a_drug_is_not_an_exposure_to_it(mapped):
    built = mapped("AllergyIntolerance", code=coded(RXNORM, "7980"))
    assert built.rows("drug_exposure") == []
    assert columns(built.rows("observation"), "observation_concept_id", "value_as_concept_id") == [(43530807, 9)]


@pytest.mark.parametrize(("answer", "conditions", "observations"), [(True, [(1,)], []), (False, [], [(0, "false")])])
def test_a_diagnosis_that_was_answered_with_no_is_not_a_condition(mapped, answer, conditions, observations):
    built = mapped("Observation", code=coded(SNOMED, "44054006"), valueBoolean=answer)
    assert columns(built.rows("condition_occurrence"), "condition_concept_id") == conditions
    assert columns(built.rows("observation"), "observation_concept_id", "value_as_string") == observations


def test_an_ordinary_prescription(mapped):
    supply = {
        "quantity": {"value": 20},
        "numberOfRepeatsAllowed": 0,
        "expectedSupplyDuration": {"value": 2, "code": "wk"},
    }
    dosage = [{"text": "twice daily", "route": coded(SNOMED, "26643006")}]
    drug = {"intent": "order", "medicationCodeableConcept": coded(RXNORM, "7980")}
    (row,) = mapped("MedicationRequest", **drug, dispenseRequest=supply, dosageInstruction=dosage).rows("drug_exposure")
    names = ("drug_concept_id", "drug_type_concept_id", "quantity", "refills", "days_supply", "route_concept_id", "sig")
    assert columns([row], *names) == [(9, 32838, 20, 0, 14, 12, "twice daily")]
    start, end = (date.fromisoformat(row[f"drug_exposure_{edge}_date"]) for edge in ("start", "end"))
    assert (end - start).days == 13


def test_an_end_before_its_start_is_moved_to_it(mapped):
    period = {"start": "2020-06-15T10:00:00Z", "end": "2020-06-14T10:00:00Z"}
    (row,) = mapped("Procedure", code=coded(SNOMED, "80146002"), performedPeriod=period).rows("procedure_occurrence")
    assert row["procedure_end_datetime"] == row["procedure_datetime"]


def test_a_row_far_outside_its_visit_is_not_linked_to_it(mapped):
    built = mapped("Condition", code=coded(SNOMED, "44054006"), onsetDateTime="2001-01-10")
    assert "visit_occurrence_id" not in built.rows("condition_occurrence")[0]
    (period,) = built.rows("observation_period")
    assert period["observation_period_start_date"] == built.rows("condition_occurrence")[0]["condition_start_date"]


def test_with_no_vocabulary_rows_keep_their_codes_and_common_units(mapped):
    built = mapped(
        "Observation", vocabulary=None, code=coded(LOINC, "2345-7"), valueQuantity={"value": 5, "unit": "mmol/L"}
    )
    names = ("measurement_concept_id", "measurement_source_value", "unit_source_value")
    assert columns(built.rows("measurement"), *names) == [(0, "2345-7", "mmol/L")]
    assert "No vocabulary was given" in (built.path / "REPORT.html").read_text()


def test_the_vocabulary_is_indexed_once_and_again_when_it_changes(mapped, workspace, tmp_path):
    def indexes():
        mapped("Procedure", code=coded(SNOMED, "80146002"))
        return {path: path.stat().st_mtime_ns for path in (workspace.vault / "cache").iterdir()}

    assert indexes() == indexes()
    with (tmp_path / "vocabulary/CONCEPT.csv").open("a") as concepts:
        concepts.write("13\tAppendectomy\tProcedure\tSNOMED\tProcedure\tS\t80146002\n")
    assert (
        mapped("Procedure", code=coded(SNOMED, "80146002")).rows("procedure_occurrence")[0]["procedure_concept_id"]
        == 13
    )


@pytest.mark.parametrize(
    "answer", [{"dataAbsentReason": {"text": "not asked"}}, {"valueString": "No sign of it. " * 5}]
)
def test_a_question_with_no_short_answer_is_not_a_condition(mapped, answer):
    built = mapped("Observation", code=coded(SNOMED, "44054006"), **answer)
    assert (built.rows("condition_occurrence"), len(built.rows("observation"))) == ([], 1)


def test_numbers_that_would_mislead_or_not_fit(mapped):
    value = {"value": "0." + "1" * 60, "code": "mmol/L"}
    limits = [{"low": {"value": 70, "code": "mg/dL"}, "high": {"value": 5.5, "code": "mmol/L"}}]
    built = mapped("Observation", code=coded(LOINC, "2345-7"), valueQuantity=value, referenceRange=limits)
    names = ("range_low", "range_high", "value_source_value")
    assert columns(built.rows("measurement"), *names) == [(None, 5.5, "0.1111111111111111")]
    dose, supply = {"dose": {"value": 1000, "code": "mg"}}, {"expectedSupplyDuration": {"value": 1e20, "code": "d"}}
    built = mapped("MedicationAdministration", dosage=dose, dispenseRequest=supply)
    assert columns(built.rows("drug_exposure"), "quantity", "days_supply") == [(None, None)]


def test_a_row_does_not_depend_on_an_equal_one_that_its_worker_met_first(workspace):
    def result(number, low):
        limits = [{"low": {"value": low}}]
        return fact("Observation", number, code=coded(LOINC, "9100-1"), valueInteger=number, referenceRange=limits)

    built = Built(workspace, [*crowd(), *(result(number, -0.0 if number % 2 else 0.0) for number in range(12))])
    rows = [row for number in range(12) for row in built.rows("measurement", number)]
    assert [(row["value_as_number"], math.copysign(1, row["range_low"])) for row in rows] == [(n, 1) for n in range(12)]
