import shutil
from pathlib import Path

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from chartseal.demo import hospital
from chartseal.errors import ChartsealError, InputError
from chartseal.record import Code, Value
from chartseal.sources.cdm import files
from chartseal.tables import layout
from tests.services import PASSWORD, postgres  # noqa: F401
from tests.sources import cdm_export
from tests.sources.cdm_export import write_csv
from tests.sources.reading import read

PERSON = {"person_id": 111111, "gender_concept_id": 8532, "year_of_birth": 1961, "person_source_value": "MR-770011"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    concepts = cdm_export.write_vocabulary(tmp_path_factory.mktemp("cdm") / "vocabulary")
    return cdm_export.tables(hospital.patients(4), concepts)


@pytest.fixture(scope="module")
def expected(made, tmp_path_factory):
    return contents(read(write_csv(tmp_path_factory.mktemp("cdm"), made)))


def contents(result):
    def number(fact):
        return replace(fact, value=fact.value and replace(fact.value, number=float(fact.value.number)))

    assert not result.rejected
    return {
        chart.patient.key: (
            chart.patient,
            chart.identity,
            [(r.encounter, *map(number, r.facts)) for r in chart.records],
        )
        for chart in result.charts
    }


def measurement(number=1, **cells):
    row = {"measurement_id": number, "person_id": 111111, "measurement_concept_id": 3019550}
    return row | {"measurement_date": "2021-03-14"} | cells


def small(tmp_path, dialect=None, **tables):
    return read(write_csv(tmp_path / "cdm", {"person": [PERSON], **tables}, **(dialect or {})))


def test_people_places_and_providers_are_known(expected):
    for patient in hospital.patients(4):
        person, known, records = expected[f"Patient/omop|{patient.mrn}"]
        assert (person.birth, person.sex, person.state) == (str(patient.born), patient.sex, patient.state)
        assert set(known.addresses) == {patient.street, patient.town, patient.postcode}
        assert set(known.clinicians) == {str(visit.clinician.name) for visit in patient.visits}
        assert set(known.numbers) == {patient.mrn, *(visit.id for visit in patient.visits)}
        assert known.organisations == (hospital.NAME,)
        assert [each[0].start for each in records] == [visit.start.isoformat() for visit in patient.visits]


def test_files_as_other_tools_write_them(made, expected, tmp_path):
    upper = {table: [{k.upper(): v for k, v in row.items()} for row in rows] for table, rows in made.items()}
    tabs = write_csv(tmp_path / "tabs", upper, lambda table: f"CDM.{table.upper()}.txt", delimiter="\t")
    assert contents(read(shutil.make_archive(tmp_path / "zipped", "zip", tabs))) == expected
    for table, rows in made.items():
        (folder := tmp_path / "parquet" / table).mkdir(parents=True)
        (folder / "_SUCCESS").touch()
        for number, half in enumerate((rows[::2], rows[1::2])):
            whole = pa.Table.from_pylist(rows)
            pq.write_table(pa.Table.from_pylist(half, whole.schema), folder / f"part-0000{number}-ab12.snappy.parquet")
    assert contents(read(tmp_path / "parquet")) == expected


def test_workers_share_a_large_file(made, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_STRIPE_BYTES", 400)
    monkeypatch.setattr(layout, "BLOCK_BYTES", 400)
    assert contents(read(write_csv(tmp_path, made))) == expected


@pytest.mark.parametrize("zipped", [False, True])
def test_duckdb(made, expected, tmp_path, zipped):
    (folder := tmp_path / "export").mkdir()
    with duckdb.connect(folder / "site.duckdb") as db:
        db.execute("CREATE SCHEMA cdm")
        for table, rows in made.items():
            db.register("source", pa.Table.from_pylist(rows))
            db.execute(f"CREATE TABLE cdm.{table.upper()} AS SELECT * FROM source")
    assert contents(read(shutil.make_archive(tmp_path / "zipped", "zip", folder) if zipped else folder)) == expected


def load(url, schema, made):
    types = {"int": "bigint", "float": "numeric", "str": "text", "date": "date", "datetime": "timestamp"}
    with psycopg.connect(url) as db:
        db.execute(f"CREATE SCHEMA {schema}")
        for table, rows in made.items():
            columns = ", ".join(f"{name} {types[type(value).__name__]}" for name, value in rows[0].items())
            db.execute(f"CREATE TABLE {schema}.{table} ({columns})")
            with db.cursor().copy(f"COPY {schema}.{table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(list(row.values()))


def test_postgresql(made, expected, postgres):  # noqa: F811
    url = postgres.new_database()
    load(url, "cdm", made)
    assert contents(read(url)) == expected
    load(url, "older", {"person": [PERSON]})
    with pytest.raises(InputError, match=r"cdm and older each hold a CDM. Add \?schema="):
        read(url)
    assert contents(read(f"{url}?schema=cdm&sslmode=disable")) == expected


def test_a_password_is_never_shown_or_stored(made, postgres, workspace, tmp_path, cli):  # noqa: F811
    folder, url = workspace.vault.parent, postgres.new_database()
    load(url, "cdm", made)
    for source, cause in [
        (url.replace("postgres:", "nobody:"), "refused the user or the password"),
        (f"{url}_2", "no such database"),
        (f"{url}?nonsense=1", "URL is not valid"),
        (url.replace("postgresql", "mysql"), "must begin with"),
    ]:
        with pytest.raises(ChartsealError, match=cause) as refusal:
            read(source)
        assert PASSWORD not in str(refusal.value)
    done = cli("build", url, "--workspace", folder, "--out", tmp_path / "r", "--json", "--workers", 1, status=1)
    stored = b"".join(path.read_bytes() for path in Path(tmp_path).rglob("*") if path.is_file())
    assert PASSWORD not in done.stdout + done.stderr and PASSWORD.encode() not in stored


def test_a_result_keeps_its_number_and_its_concept(tmp_path):
    (fact,) = small(tmp_path, measurement=[measurement(1, value_as_number="7", value_as_concept_id=9191)]).facts
    assert fact.value == Value("7", code=(Code("OMOP", "9191"),))


def test_codes_and_results(tmp_path):
    rows = [
        measurement(1, value_as_number="1.5", value_source_value="<1.50", operator_concept_id=4171756, range_high=2),
        measurement(2, value_as_concept_id="9191.0", measurement_source_value="Dr Varga's panel"),
        measurement(3, measurement_concept_id=0, measurement_source_value="NA_X", value_source_value="clear"),
        measurement(4, person_id="1.11111e+05", value_as_number="NULL", measurement_datetime="2021-03-14 09:30:00+02"),
    ]
    facts = sorted(small(tmp_path, measurement=rows).facts, key=lambda fact: fact.key)
    assert [fact.value for fact in facts] == [
        Value("1.50", "<", high=2),
        Value(code=(Code("OMOP", "9191"),)),
        Value(text="clear"),
        None,
    ]
    assert [fact.code[0] for fact in facts[1:3]] == [Code("OMOP", "3019550"), Code("source_value", "NA_X")]
    assert [fact.start for fact in facts[2:]] == ["2021-03-14", "2021-03-14T09:30:00"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [(["1,5", "1.234,5", "1,234"], [1.5, 1234.5, 1.234]), (["1,234", "0.5", "1e-05"], [1234, 0.5, 1e-5])],
)
def test_a_column_proves_what_its_commas_mean(tmp_path, written, meant):
    rows = [measurement(n, value_as_number=number) for n, number in enumerate(written)]
    assert [float(fact.value.number) for fact in small(tmp_path, {"delimiter": ";"}, measurement=rows).facts] == meant


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"value_as_number": "1,234"}, "decimals or thousands"),
        ({"measurement_date": "01/02/2021"}, "date_order"),
        ({"person_id": "1.11E+05"}, "rounded the ids"),
    ],
)
def test_what_is_ambiguous_stops_the_build(tmp_path, cells, cause):
    with pytest.raises(InputError, match=cause):
        small(tmp_path, measurement=[measurement(**cells)])


def test_bad_rows_are_rejected_and_other_tables_counted(tmp_path):
    rows = [measurement(1, measurement_date="2021-02-30"), measurement(2, person_id=5), measurement(3, range_low="x")]
    result = small(
        tmp_path,
        measurement=[*rows, measurement(4)],
        death=[{"person_id": 111111, "death_date": "2022-01-02"}],
        drug_era=[{"drug_era_id": 1}],
        concept=[{"concept_id": 1}],
    )
    assert (len(result.facts), result.chart.patient.death) == (1, "2022-01-02")
    assert sorted((each["line"], each["reason"][:28]) for each in result.rejected) == [
        (2, "measurement_date is not a da"),
        (3, "its patient is not in the so"),
        (4, "range_low is not a number"),
    ]
    assert result.reasons["type is not released"] == 1


def test_a_person_keeps_their_key_when_an_etl_renumbers_them(tmp_path, workspace):
    people = [PERSON | {"person_id": n, "person_source_value": own} for n, own in ((1, "770011"), (2, "770011.0"))]
    first, second = (write_csv(tmp_path / str(person["person_id"]), {"person": [person]}) for person in people)
    assert read(first, workspace=workspace).chart.ref == read(second, workspace=workspace).chart.ref


def test_two_exports_and_a_source_value_that_is_shared_do_not_mix_people(tmp_path):
    for name, value in (("a", "1"), ("b", "2")):
        person = PERSON | {"person_source_value": name}
        write_csv(tmp_path / name, {"person": [person], "measurement": [measurement(value_as_number=value)]})
    charts = read(tmp_path).charts
    assert {chart.patient.key[-1]: chart.records[0].facts[0].value.number for chart in charts} == {"a": "1", "b": "2"}
    masked = [PERSON | {"person_id": n, "person_source_value": "REDACTED"} for n in (1, 2)]
    assert len(small(tmp_path, person=masked).charts) == 2


def test_a_row_of_totals_is_nobody_and_an_empty_file_is_a_failed_export(tmp_path):
    assert len(small(tmp_path, person=[PERSON, PERSON | {"person_id": "Total", "person_source_value": ""}]).charts) == 1
    (tmp_path / "cdm" / "measurement.csv").touch()
    with pytest.raises(InputError, match="the file is empty"):
        read(tmp_path / "cdm")


def test_a_table_without_its_people_is_explained(tmp_path):
    with pytest.raises(InputError, match="needs the PERSON table"):
        read(write_csv(tmp_path, {"measurement": [measurement()]}))


def test_the_source_values_of_a_home_and_a_payer_are_known(tmp_path):
    plan = {"payer_plan_period_id": 1, "person_id": 111111, "payer_source_value": "Keystone Mutual"}
    known = small(
        tmp_path,
        person=[PERSON | {"location_id": 1}],
        location=[{"location_id": 1, "location_source_value": "12 Heron Lane"}],
        payer_plan_period=[plan | {"sponsor_source_value": "Ashgrove Mills"}],
    ).chart.identity
    assert (known.addresses, known.organisations) == (("12 Heron Lane",), ("Ashgrove Mills", "Keystone Mutual"))


def test_rs_na_is_an_empty_cell_unless_it_is_sodium(tmp_path):
    cells = dict.fromkeys(
        ("measurement_source_value", "value_as_number", "value_source_value", "unit_source_value"), "NA"
    )
    (fact,) = small(tmp_path, measurement=[measurement(**cells)]).facts
    assert (fact.code[-1].code, fact.value) == ("NA", None)


def test_a_german_note_keeps_its_language(tmp_path):
    person = {"person_id": 1, "gender_concept_id": 0, "year_of_birth": 1950}
    note = {"note_id": 1, "person_id": 1, "note_date": "2021-03-14", "note_text": "Gut", "language_concept_id": 4182504}
    (fact,) = read(write_csv(tmp_path / "cdm", {"person": [person], "note": [note]})).facts
    assert fact.notes[0].language == "de"


def test_a_view_in_a_duckdb_file_reaches_no_other_file(tmp_path):
    (people := tmp_path / "people.txt").write_text("person_id,gender_concept_id,year_of_birth\n1,8532,1961\n")
    with duckdb.connect(tmp_path / "cdm.duckdb") as db:
        db.execute(f"CREATE VIEW person AS FROM read_csv('{people}')")
    with pytest.raises(InputError, match="PermissionException"):
        read(tmp_path / "cdm.duckdb")
