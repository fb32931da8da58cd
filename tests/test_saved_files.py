"""Small files as data frames, databases and spreadsheets save them."""

from datetime import date

import pytest

from chartseal.build.marks import read_marked
from chartseal.errors import InputError
from chartseal.evaluation.scores.ratings import table_agreement
from chartseal.omop.index import indexed
from chartseal.omop.vocabulary import Vocabulary
from chartseal.workspace import policy
from tests.build.support import SNOMED, Built, coded, crowd, fact, write_vocabulary


def test_a_rating_saved_as_a_float_is_the_same_rating(tmp_path):
    (path := tmp_path / "ratings.csv").write_text("anna,ben\n1,1.0\n2,2.0\n10,10.0\n3,\n")
    assert table_agreement(path, ["anna", "ben"]).alpha == 1


def test_offsets_saved_as_floats(tmp_path):
    (path := tmp_path / "marks.jsonl").write_text('{"id": 1, "text": "Odalys", "spans": [{"start": 0.0, "end": 6.0}]}')
    assert read_marked(path)[0].spans == ((0, 6, ""),)


def test_ids_to_withdraw_that_a_data_frame_or_a_spreadsheet_saved(cli, workspace, tmp_path):
    Built(workspace, [*crowd(), {"resourceType": "Patient", "id": "770011"}])
    (path := tmp_path / "ids.csv").write_text("sep=,\npatient_id\n770011.0\n")
    assert "Withdrew 1 of 1" in cli("withdraw", "--patients", path, "--workspace", workspace.path).stdout
    path.write_text("Withdrawn consent, March 2027\n\nMedical Record No.\n770011\n")
    assert "Withdrew 1 of 1" in cli("withdraw", "--patients", path, "--workspace", workspace.path).stdout
    path.write_text("Withdrawn in March 2027\n770011\n880022\nid\n")
    assert "Withdrew 1 of 2" in cli("withdraw", "--patients", path, "--workspace", workspace.path, status=1).stdout
    path.write_text("Withdrawn in March 2027\n770011\n880022\n")
    said = cli("withdraw", "--patients", path, "--workspace", workspace.path, status=1).stdout.splitlines()
    assert ["is a title" in line for line in said if "matches nothing" in line] == [True, False]
    path.write_text("1.23457E+11\n")
    assert "rounded" in cli("withdraw", "--patients", path, "--workspace", workspace.path, status=2).stderr


@pytest.mark.parametrize(("reason", "quote", "concept"), [("NULL", "", 2), ("NA", '"', 2), ("D", "", 0)])
def test_a_vocabulary_that_a_database_or_r_exported(workspace, tmp_path, reason, quote, concept):
    concepts = [(n, "X-ray #1", "Procedure", "SNOMED", "Procedure", "S" * (n - 1), f"16873100{n}") for n in (1, 2)]
    folder = write_vocabulary(tmp_path / "v", concepts, [(1, 2, "Maps to", reason)])
    for path in folder.iterdir():
        rows = [line.split("\t") for line in path.read_text().splitlines()]
        path.write_text("".join("\t".join(quote + cell + quote for cell in row) + "\n" for row in rows))
    built = Built(workspace, [*crowd(), fact("Procedure", 0, code=coded(SNOMED, "168731001"))], vocabulary=folder)
    assert [row["procedure_concept_id"] for row in built.rows("procedure_occurrence")] == [concept]


def test_a_number_too_long_for_python_in_the_policy():
    text = policy.template("Test Hospital", "US", "test", date(2024, 1, 1), False)
    with pytest.raises(InputError, match="not valid TOML"):
        policy.parse(text.replace("k = 11", "k = " + "9" * 5000), "policy.toml")


def test_a_vocabulary_with_rows_added_on_another_system(tmp_path):
    concepts = [(number, "X-ray", "Procedure", "SNOMED", "Procedure", "S", number) for number in (1, 2, 3)]
    path = write_vocabulary(tmp_path / "v [2027]", concepts, []) / "CONCEPT.csv"
    header, *rows = path.read_bytes().splitlines()
    path.write_bytes(b"Our concepts\n%b\n%b\r\n\n%b\r%b" % (header, *rows))
    vocabulary = Vocabulary(indexed(path.parent, tmp_path / "cache"))
    assert [vocabulary.find("SNOMED", code).id for code in "123"] == [1, 2, 3]
    path.write_bytes(b"\n".join([header, *rows, rows[0].replace(b"\t", b"\tx\t", 1)]))
    with pytest.raises(InputError, match="line 5: the header has"):
        indexed(path.parent, tmp_path / "cache")
