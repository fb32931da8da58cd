import gzip
import io
import json
import zipfile

import pytest

from chartseal import InputError, RefusedError, build_release
from tests.build.support import Built, crowd, fact, patient, write_vocabulary

GOOD = "".join(json.dumps(resource) + "\n" for resource in crowd())
BAD_LINES = {
    "{not json}": "malformed",
    "[1, 2]": "Expected `object`",
    '{"id": "x"}': "no resourceType",
    json.dumps(fact("Observation", 0, code="Secret")): "at `$.code`",
    json.dumps(fact("Observation", 0, effectiveDateTime="2020-02-30")): "effective is not a FHIR date",
    json.dumps(fact("Observation", 0, valueQuantity={"value": "NaN"})): "not a finite number",
    json.dumps(fact("Observation", 0, subject=None)): "does not refer to a patient",
    json.dumps(fact("Observation", 99)): "patient is not in the sources",
    '{"resourceType": "Observation", "x": ' + "[" * 100_000 + "]" * 100_000 + "}": "nested too deeply",
}


def save(tmp_path, name, content):
    (tmp_path / "in").mkdir(exist_ok=True)
    (tmp_path / "in" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / "in"


def test_unreadable_records_are_set_aside_and_the_counts_add_up(workspace, tmp_path):
    content = (GOOD + "\n".join(BAD_LINES)).encode() + b'\n{"resourceType": "Patient", "id": "\xe9"}\n'
    summary = Built(workspace, save(tmp_path, "all.ndjson", content)).summary
    rows = sorted(map(json.loads, summary.rejected_file.read_text().splitlines()), key=lambda row: row["line"])
    assert [row["line"] for row in rows] == list(range(37, 47))
    assert {row["file"] for row in rows} == {str(tmp_path / "in/all.ndjson")}
    for row, reason in zip(rows, [*BAD_LINES.values(), "UTF-8"], strict=True):
        assert reason in row["reason"]
    assert rows[0]["record"] == "{not json}"
    assert (summary.records.read, summary.records.released, summary.records.rejected) == (46, 36, 10)
    assert summary.rejected_file.is_relative_to(workspace.vault)


@pytest.mark.parametrize("line", list(BAD_LINES)[3:8])
def test_strict_stops_at_the_first(workspace, tmp_path, line):
    with pytest.raises(InputError, match=r"all\.ndjson, line or entry 37") as error:
        Built(workspace, save(tmp_path, "all.ndjson", f"{GOOD}{line}\n"), strict=True)
    assert "Secret" not in str(error.value)


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a.ndjson", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.ndjson", GOOD[:-20], "line 36: the file ends inside a record"),
        ("cut.ndjson.gz", gzip.compress(GOOD.encode())[:-10], "or damaged"),
        ("plain.ndjson.gz", GOOD, "or damaged"),
        ("cut.json", json.dumps({"resourceType": "Bundle", "entry": [{"resource": patient(1)}]})[:-5], "truncated"),
        ("cut.zip", zipped(GOOD)[:-30], "or damaged"),
        ("flipped.zip", zipped(GOOD).replace(b"female", b"femalE", 1), "or damaged"),
        ("wide.ndjson", GOOD.encode("utf-16"), "wide.ndjson"),
        ("empty.json", "", "empty.json"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_damaged_file_stops_the_build_and_leaves_nothing(workspace, tmp_path, name, content, message):
    save(tmp_path, "good.ndjson", GOOD)
    with pytest.raises(InputError, match=message):
        build_release(save(tmp_path, name, content), workspace, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert not (workspace.vault / "work").exists()


def test_what_is_not_data_is_skipped_and_listed(workspace, tmp_path):
    for name, content in {"a.ndjson": GOOD, "README.md": "Hello", ".DS_Store": "x", "Empty.ndjson": ""}.items():
        folder = save(tmp_path, name, content)
    assert Built(workspace, folder).summary.skipped_files == [str(folder / "README.md")]


def test_a_refusal_points_at_the_rejected_records(workspace):
    with pytest.raises(RefusedError, match=r"0 patients.*rejected: see .*vault"):
        Built(workspace, [each for each in crowd() if each["resourceType"] != "Patient"])


def test_a_release_is_never_overwritten(workspace):
    built = Built(workspace, crowd())
    with pytest.raises(InputError, match="never overwritten"):
        build_release(built.source, workspace, built.path)


def test_a_vocabulary_that_cannot_be_read(workspace, tmp_path):
    with pytest.raises(InputError, match=r"CONCEPT\.csv is missing"):
        Built(workspace, crowd(), vocabulary=tmp_path)
    with pytest.raises(InputError, match="as Athena wrote"):
        Built(workspace, crowd(), vocabulary=write_vocabulary(tmp_path / "v", [("x", *"abcdef")]))


def test_exit_statuses(cli, workspace, tmp_path):
    few = save(tmp_path, "few.ndjson", "".join(GOOD.splitlines(keepends=True)[:9]))
    job = ("--workspace", workspace.path, "--out", tmp_path / "out")
    assert "k = 11" in cli("build", few, *job, status=1).stderr
    assert "no such file" in json.loads(cli("build", tmp_path / "absent", *job, "--json", status=2).stdout)["error"]
    assert "chartseal init" in cli("build", few, "--workspace", tmp_path, "--out", tmp_path / "out", status=2).stderr
