import csv
import gzip
import json
import subprocess
import sys
from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from chartseal.errors import InputError, RefusedError
from chartseal.risk.table import generalise_table

ROWS = ["Ann;30;F;flu", "Bea;30;F;gout", "Cy;31;M;flu", "Dan;32;M;gout"]


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter=";"))


def score(shared, original, output, hierarchies, *job):
    command = [sys.executable, shared / "tools/score_table.py", original, output, hierarchies, *job]
    return json.loads(subprocess.run(command, capture_output=True).stdout)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "h").mkdir()
    (tmp_path / "h/age.csv").write_text("".join(f"{age};{age // 5 * 5}-{age // 5 * 5 + 4};*\n" for age in range(100)))
    (tmp_path / "h/ward_hierarchy_Sex.csv").write_text("F,*\nM,*\nX,*\n")

    def run(rows, header="name;age;sex;dx", **options):
        (tmp_path / "in.csv").write_text("\n".join([header, *rows]))
        job = {"qis": ["age", "sex"], "sensitive": "dx", "k": 2, "l": 2, "out": tmp_path / "out.csv"} | options
        summary = generalise_table(tmp_path / "in.csv", hierarchies=tmp_path / "h", **job)
        return summary, (tmp_path / "out.csv").read_text().splitlines()

    return run


def test_only_the_named_columns_leave(run):
    assert run(ROWS)[1] == ["age;sex;dx", "30;F;flu", "30;F;gout", "30-34;M;flu", "30-34;M;gout"]


def test_a_row_number_leaves_only_on_request(run, shared, tmp_path):
    rows = ["Eve;90;X;flu", *ROWS]
    summary, lines = run(rows, keep=["_row"])
    assert (summary.suppressed_rows, lines[:2]) == (1, ["age;sex;dx;_row", "30;F;flu;1"])
    (tmp_path / "h/sex.csv").write_text("F;*\nM;*\nX;*\n")
    scored = score(shared, tmp_path / "in.csv", tmp_path / "out.csv", tmp_path / "h", "age,sex", "dx", "2", "2")
    assert (scored["not_ancestor"], scored["suppressed"], scored["ncp"]) == (0, 0.2, round(summary.penalty, 5))
    assert run(rows, header="_row;age;sex;dx", keep=["_row"])[1][1] == "Ann;30;F;flu"
    assert run(rows, header="_row;age;sex;dx")[1][0] == "age;sex;dx"


def test_visits_of_one_person_hide_nobody(run, tmp_path):
    with pytest.raises(RefusedError, match="has 1 people"):
        run(["Ann;30;F;flu", "Ann;30;F;gout"], person="name")
    assert not (tmp_path / "out.csv").exists()


def test_a_profile_is_true_for_every_row_of_its_person(run):
    _, lines = run(["Ann;30;F;flu", "Bea;30;F;gout", "Ann;31;F;flu"], person="name")
    assert lines[1:] == ["30-34;F;flu", "30-34;F;gout", "30-34;F;flu"]


@pytest.mark.parametrize("other", ["", "?", "n/a", "FLU"])
def test_an_unknown_or_respelt_value_does_not_count_towards_l(run, other):
    with pytest.raises(RefusedError, match="1 known values"):
        run(["Ann;30;F;flu", f"Bea;30;F;{other}"])


def test_whole_numbers_saved_as_floats(run):
    assert run(["Ann;30.0;F;flu", "Bea;3.0E+01;F;gout", *ROWS[2:]]) == run(ROWS)


def test_an_empty_qi_is_a_value_of_its_own(run):
    assert run([*ROWS, "Eve;;F;flu", "Fay;;F;gout"])[1][-2:] == [";F;flu", ";F;gout"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([*ROWS, "Eve;Secret;F;flu"], {}, "line 6: the value of 'age' is not a leaf"),
        ([*ROWS, ";30;F;flu"], {"person": "name"}, "line 6: 'name' is empty"),
        (ROWS, {"keep": ["AGE"]}, "named twice"),
        (ROWS, {"sensitive": "age"}, "named twice"),
        (ROWS, {"qis": ["name"]}, "0 hierarchies for 'name'"),
        (ROWS, {"qis": ["agee"]}, "is it 'age'"),
        (ROWS, {"k": 0}, "1 or more"),
        ([], {}, "no rows"),
    ],
)
def test_bad_input(run, tmp_path, rows, options, message):
    with pytest.raises(InputError, match=message) as caught:
        run(rows, **options)
    assert "Secret" not in str(caught.value)
    assert not (tmp_path / "out.csv").exists()


def test_the_input_is_never_overwritten(run, tmp_path):
    with pytest.raises(InputError, match="is the input"):
        run(ROWS, out=tmp_path / "in.csv")


@pytest.mark.usefixtures("run")
def test_parquet_keeps_its_types(tmp_path):
    pq.write_table(pa.table({"age": [30.0, 31.0], "dx": [1, 2], "n": [None, 0.5]}), tmp_path / "in.parquet")
    job = {"qis": ["age"], "sensitive": "dx", "keep": ["n"], "k": 2, "l": 2, "out": tmp_path / "out.parquet"}
    generalise_table(tmp_path / "in.parquet", hierarchies=tmp_path / "h", **job)
    assert pq.read_table(job["out"]).to_pydict() == {"age": ["30-34"] * 2, "dx": [1, 2], "n": [None, 0.5]}


@pytest.mark.parametrize(("name", "most"), [("adult", 0.0485), ("diabetes", 0.0605)])
def test_penalty_by_the_independent_scorer(cli, shared, tmp_path, name, most):
    folder, out = shared / "data/tables" / name, tmp_path / "out.csv"
    qis, sensitive = (folder / "columns.txt").read_text().split()
    job = ["--hierarchies", folder / "hierarchies", "--qi", qis, "--sensitive", sensitive, "--out", out, "--json"]
    facts = json.loads(cli("generalise", folder / "data.csv", *job).stdout)
    scored = score(shared, folder / "data.csv", out, folder / "hierarchies", qis, sensitive, "11", "3", "--missing=?")
    assert scored["ok"]
    assert scored["ncp"] == round(facts["penalty"], 5) <= most
    assert (scored["classes"], scored["min_k"]) == (facts["classes"], facts["smallest_class"])


def test_k_counts_patients_in_a_table_of_encounters(cli, shared, tmp_path):
    folder, out = shared / "data/tables/diabetes", tmp_path / "out.csv"
    qis, sensitive = (folder / "columns.txt").read_text().split()
    job = ["--hierarchies", folder / "hierarchies", "--qi", qis, "--sensitive", sensitive, "--out", out]
    cli("generalise", folder / "encounters.csv.gz", *job, "--person", "patient_nbr", "--keep", "patient_nbr")
    profiles = defaultdict(set)
    for row in rows_of(out):
        profiles[row["patient_nbr"]].add(tuple(row[qi] for qi in qis.split(",")))
    assert {len(own) for own in profiles.values()} == {1}
    assert min(Counter(own.pop() for own in profiles.values()).values()) >= 11
    (tmp_path / "in.csv").write_bytes(gzip.decompress((folder / "encounters.csv.gz").read_bytes()))
    assert score(shared, tmp_path / "in.csv", out, folder / "hierarchies", qis, sensitive, "11", "3")["ok"]


@pytest.mark.parametrize("above", ["Ages\n", "# Exported: 2025-07-24\n# By: IT\n", "leaf;band;all\n"])
def test_a_title_in_a_hierarchy_or_leaves_saved_as_floats_change_nothing(run, tmp_path, above):
    expected, path = run(ROWS)[0], tmp_path / "h/age.csv"
    path.write_text(above + path.read_text().replace(";", ".0;").replace(".0;*", ";*"))
    assert run(ROWS)[0] == expected


@pytest.mark.parametrize("cell", ['"open', "x" * 200_000], ids=["open quotation", "long cell"])
def test_a_hierarchy_is_never_read_in_part(run, tmp_path, cell):
    path = tmp_path / "h/age.csv"
    path.write_text(path.read_text().replace("\n50;", f"\n{cell};"))
    with pytest.raises(InputError, match="quotation mark is out of place"):
        run(ROWS)
