import base64
import io
import json
import zipfile

import docx
import fpdf
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chartseal.errors import InputError
from chartseal.sources.documents import read_note
from tests.sources.cdm_export import write_csv
from tests.sources.feed import message, pv1
from tests.sources.reading import read

TEXT = "Seen with Zoë Quillfeather.\nNo fever."
CDA = """<?xml version="1.0"?><ClinicalDocument xmlns="urn:hl7-org:v3"><id root="2.999.5" extension="D1"/>
<code code="18842-5" codeSystem="2.16.840.1.113883.6.1"/><effectiveTime value="20210314093000-0500"/>
<recordTarget><patientRole><id root="2.999.1" extension="MR770011"/><addr><city>Ashgrove</city><state>PA</state></addr>
<patient><name><given>Odalys</given> <family>Quillfeather</family></name><birthTime value="19610405"/></patient>
</patientRole></recordTarget>
<author><assignedAuthor><assignedPerson><name>Priya Szabo</name></assignedPerson></assignedAuthor></author>
<component><structuredBody><component><section><title>Seen with Zoë Quillfeather.</title>
<text><paragraph>No <content revised="delete">mild </content>fe<content>ver</content>.</paragraph></text>
<entry><observation><text>coded</text></observation></entry></section></component></structuredBody></component>
</ClinicalDocument>"""
PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw==")


def word():
    document, out = docx.Document(), io.BytesIO()
    paragraph = document.add_paragraph("Seen with Zoë Quill")
    paragraph.add_run("feather.").bold = True
    row = document.add_table(1, 2).rows[0]
    row.cells[0].text, row.cells[1].text = "No", "fever."
    document.save(out)
    return out.getvalue()


def pdf(scanned=False, password=None):
    document = fpdf.FPDF()
    if password:
        document.set_encryption(owner_password=password, user_password=password)
    document.add_page()
    document.set_font("Helvetica")
    document.multi_cell(0, 10, TEXT)
    if scanned:
        document.add_page()
        document.image(io.BytesIO(PIXEL))
    return bytes(document.output())


def zipped(name, content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return out.getvalue()


RTF = rb"{\rtf1\ansi{\fonttbl{\f0 Arial;}}{\info{\author Szabo}}Seen with Zo\'eb Quill{\b feather}.\par No fever.}"
HTML = "<html><head><title>x</title></head><p>Seen with Zoë Quill<b>feather</b>.<br>No fever.</html>"
READABLE = {
    "a.txt": TEXT.encode(),
    "b.html": HTML.encode(),
    "c.htm": HTML.replace("<head>", '<head><meta charset="windows-1252">').encode("cp1252"),
    "d.rtf": RTF,
    "e.docx": word(),
    "f.xml": CDA.encode(),
    "g.pdf": pdf(),
    "h.txt": TEXT.encode("utf-16"),
}


@pytest.mark.parametrize("name", READABLE)
def test_each_format_gives_the_text_whatever_it_is_labelled(name):
    assert read_note(READABLE[name], "text/plain").text == TEXT


def test_a_document_inside_a_cda_is_read():
    body = f'<nonXMLBody><text mediaType="application/pdf" representation="B64">{base64.b64encode(pdf()).decode()}'
    wrapped = CDA.partition("<structuredBody>")[0] + body + "</text></nonXMLBody></component></ClinicalDocument>"
    assert read_note(wrapped.encode(), "application/xml").text == TEXT


@pytest.mark.parametrize(
    ("content", "media_type", "reason"),
    [
        (pdf(scanned=True), "application/pdf", "no text layer"),
        (pdf(password="x"), "application/pdf", "encrypted"),
        (pdf()[:300], "application/pdf", "damaged"),
        (word()[:900], "", "damaged"),
        (RTF[:-9], "text/rtf", "damaged"),
        (CDA.encode()[:-40], "text/xml", "damaged"),
        (CDA.replace("?><", '?><!DOCTYPE a [<!ENTITY e "x">]><').encode(), "text/xml", "not read"),
        (zipped("xl/workbook.xml", ""), "", "not read"),
        (zipped("word/document.xml", " " * (2**26 + 1)), "", "size limit"),
        (PIXEL, "image/gif", "not read"),
        (b"a\0b\0c", "text/plain", "not read"),
        (TEXT.encode("latin-1"), "text/plain", "character set"),
        (b"+2AA-", "text/plain; charset=utf-7", "character set"),
        (rb"{\rtf1 \uc x}", "", "damaged"),
        (rb"{\rtf1 \u9999999999?}", "", "damaged"),
        (rb"{\rtf1 Seen} by Zo\'eb}", "", "damaged"),
    ],
    ids=range(16),
)
def test_what_cannot_be_read_whole_is_withheld(content, media_type, reason, capfd):
    note = read_note(content, media_type)
    assert reason in note.unreadable and not note.text
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (RTF + b"\n" + RTF + b"\nSigned by\nSzabo", f"{TEXT}\n{TEXT}\nSigned by\nSzabo"),
        (rb"{\rtf1 " + rb'{\field{\*\fldinst{HYPERLINK "u"}}{\fldrslt{\ul a}}}' * 2000 + b"}", "a" * 2000),
        (rb"{\rtf1{\fonttbl" + rb"\f1\fcharset0 " * 2000 + b"}a}", "a"),
        (rb"{\rtf1{\fonttbl{\f1\fcharset204 Arial;}}\f1\'c0 \\f1}", "А \\f1"),
        (b"<p>7 x 10<sup>9</sup>/l on the 1<sup>st</sup>", "7 x 10^9/l on the 1st"),
        (b"\n" + CDA.replace(">.</para", "> 10<sup>-3</sup></para").encode(), TEXT.replace("ver.", "ver 10^-3")),
    ],
    ids=["several documents", "many links", "unended fonts", "a font's code page", "a power", "a power in CDA"],
)
def test_nothing_that_a_reader_would_see_is_lost_or_changed(content, text):
    assert read_note(content, "").text == text


@given(st.sampled_from(sorted(READABLE)), st.integers(0, 900), st.binary(max_size=8))
def test_damage_never_raises(name, at, noise):
    note = read_note(READABLE[name][:at] + noise + READABLE[name][at + 4 :], "")
    assert not (note.text and note.unreadable)
    note.text.encode()


@pytest.fixture
def patients(tmp_path):
    """One from each kind of source."""
    (folder := tmp_path / "patients").mkdir()
    (folder / "feed.hl7").write_text(message("ADT^A01", pv1()))
    resources = [
        {"resourceType": "Patient", "id": "1", "identifier": [{"system": "urn:oid:2.999.1", "value": "MR770011"}]},
        {"resourceType": "Encounter", "id": "e1", "subject": {"reference": "Patient/1"}},
    ]
    (folder / "fhir.ndjson").write_text("\n".join(map(json.dumps, resources)))
    person = {"person_id": 1, "gender_concept_id": 0, "year_of_birth": 1950, "person_source_value": "X-5"}
    visit = {"visit_occurrence_id": 9, "person_id": 1, "visit_concept_id": 0, "visit_start_date": "2021-03-14"}
    return write_csv(folder, {"person": [person], "visit_occurrence": [visit]})


def placed(result):
    return {
        note.text or note.unreadable: record.encounter.key if record.encounter else chart.patient.key
        for chart in result.charts
        for record in chart.records
        for fact in record.facts
        for note in fact.notes
    }


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_table_names_patients_and_visits_of_any_source(tmp_path, patients, suffix):
    cells = [
        ("770011", "", "V1001", "by MRN"),
        ("Patient/1", "", "e1", "by FHIR id"),
        ("MR770011", "", "", "by identifier"),
        ("1", "person_id", "9", "by person_id"),
        ("X-5", "", "unknown", "by source value"),
        ("1", "", "", "could be either"),
        ("404", "", "", "nobody"),
    ]
    names = ("Patient ID", "patient_system", "Encounter ID", "Note Text")
    rows = [dict(zip(names, row, strict=True)) | {"date": "14.03.2021"} for row in cells]
    path = tmp_path / f"notes.{suffix}"
    write_csv(tmp_path, {"notes": rows}, delimiter=";")
    (tmp_path / "notes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "notes.parquet")
    result = read(patients, path)
    assert placed(result) == {
        "by MRN": "Encounter/hl7|V1001",
        "by FHIR id": "Encounter/e1",
        "by identifier": "Patient/1",
        "by person_id": "Encounter/omop|9",
        "by source value": "Patient/omop|X-5",
    }
    assert {fact.start for fact in result.facts} == {"2021-03-14"}
    assert result.reasons["its patient is not in the sources, or could be either of two"] == 2


def test_lines_are_joined_and_markup_is_read(tmp_path, patients):
    cells = [("7", 2, "second"), ("7", 1, "first"), ("8", 1, RTF.decode()), ("7", 3, "apart")]
    rows = [
        {"mrn": "770011", "note_id": n, "line": line, "text": text, "author": "Ida Varga"} for n, line, text in cells
    ]
    result = read(patients, write_csv(tmp_path / "n", {"notes": rows}))
    assert set(result.texts) == {"first\nsecond", TEXT, "apart"}
    assert ("Ida Varga",) in [chart.identity.clinicians for chart in result.charts]


def test_a_table_that_describes_its_patients_joins_them_or_stands_alone(tmp_path, patients):
    rows = [{"patient_id": n, "dob": "1961-04-05", "sex": "F", "text": n} for n in ("770011", "new", "MR770011", "1")]
    notes = write_csv(tmp_path / "n", {"notes": rows})
    assert len(read(notes).charts) == 4
    (patients / "feed.hl7").write_text(message("ADT^A01", pv1()) + message("ADT^A28", pid="PID|1||MR770011^^^H"))
    result = read(patients, notes, policy=['match_on = [["H", "urn:oid:2.999.1"]]'])
    assert len(result.charts) == 4
    assert placed(result) == {
        "770011": "Patient/hl7 GEN|770011",
        "new": "Patient?|new",
        "MR770011": "Patient/hl7 H|MR770011",
    }


@pytest.mark.parametrize("named", ["folder", "index"])
def test_a_folder_with_an_index(tmp_path, patients, named):
    (letters := tmp_path / "docs" / "letters").mkdir(parents=True)
    for name, content in {**READABLE, "scan.pdf": pdf(scanned=True), "stray.txt": b"x", "both.txt": b"x"}.items():
        (letters / name).write_bytes(content)
    (tmp_path / "outside.txt").write_text("not under the index")
    names = [*(f"letters\\{name}" for name in (*READABLE, "scan.pdf", "gone.txt", "both.txt")), "../outside.txt"]
    rows = [{"file": name, "patient_id": "770011", "encounter_id": "V1001"} for name in names]
    folder = write_csv(letters.parent, {"index": [*rows, {"file": "letters/both.txt", "patient_id": "X-5"}]})
    result = read(patients, folder if named == "folder" else folder / "index.csv")
    assert sorted(note.text or note.unreadable for fact in result.facts for note in fact.notes) == [
        *[TEXT] * len(READABLE),
        "attachment has pages with no text layer",
        *["attachment is not in the input"] * 2,
    ]
    assert set(placed(result).values()) == {"Encounter/hl7|V1001"}
    assert [each["reason"] for each in result.rejected] == ["the index gives it to two patients"]
    assert result.reasons["the index does not list it"] == (named == "folder")


def test_a_cda_file_says_whose_it_is(tmp_path, patients):
    (tmp_path / "summary.xml").write_text(CDA)
    result = read(patients, tmp_path / "summary.xml")
    assert placed(result) == {TEXT: "Patient/1"}
    (known,) = [chart.identity for chart in result.charts if chart.patient.key == "Patient/1"]
    assert (known.names, known.clinicians, known.addresses) == (
        ("Odalys Quillfeather",),
        ("Priya Szabo",),
        ("Ashgrove",),
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", b'<Bundle xmlns="http://hl7.org/fhir"/>', "FHIR in XML"),
        ("a.csv", b"who,text\n1,x\n", "no column says whose"),
        ("a.csv", "patient_id,text\n1,x\n".encode("utf-16"), "UTF-16"),
        ("a.csv", b"a,b\n1,2\n", "not a format"),
    ],
)
def test_what_no_reader_takes_is_explained(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_a_name_cut_at_a_columns_width_is_whole_again_and_no_line_is_lost(tmp_path):
    full = "Well. " * 41 + "Saw Quill"
    lines = [(1, full), (2, "feather."), (2, "feather."), (3, "Home."), (3, "Walks.")]
    rows = "".join(f"770011,F,n1,{number},{text}\n" for number, text in lines)
    (tmp_path / "notes.csv").write_text(f"patient_id,sex,note_id,line,text\n{rows}")
    assert read(tmp_path / "notes.csv").texts == [f"{full}feather.\nHome.\nWalks."]


def test_an_index_finds_a_file_whose_accent_is_stored_apart(tmp_path):
    (tmp_path / "Zoe\u0308.txt").write_text(TEXT)
    (tmp_path / "index.csv").write_text("patient_id,sex,file\n1,Mujer,Zo\u00eb.txt\n")
    result = read(tmp_path)
    assert (result.texts, result.chart.patient.sex) == ([TEXT], "female")


@pytest.mark.parametrize("damaged", [b"No fever", b"patient_id"])
def test_parquet_whose_text_is_not_utf8_is_named_as_damaged(tmp_path, damaged):
    table = pa.table({"patient_id": ["1"], "text": ["No fever"]})
    pq.write_table(table, path := tmp_path / "notes.parquet", compression="none", store_schema=False)
    path.write_bytes(path.read_bytes().replace(damaged, b"\xff" + damaged[1:]))
    with pytest.raises(InputError, match="damaged"):
        read(path)
