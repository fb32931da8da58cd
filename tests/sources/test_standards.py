"""Corners of the HL7v2 tables and of CDA R2."""

import json

import pytest

from chartseal.demo.hl7 import segment
from chartseal.sources.documents import read_note
from chartseal.sources.notes.cda import identity_in
from tests.sources.feed import PID, message, pv1
from tests.sources.reading import read
from tests.sources.test_documents import CDA

SDTC = 'xmlns:sdtc="urn:hl7-org:sdtc"'


def saved(folder, suffix, *contents):
    for number, content in enumerate(contents):
        (folder / f"{number}.{suffix}").write_text(content)
    return folder


def cda(number, header=""):
    return CDA.replace('"D1"/>', f'"D{number}"/>{header}').replace("Seen with Zoë Quillfeather.", str(number))


def related(kind, parent='<id root="2.999.5" extension="D1"/>'):
    return f'<relatedDocument typeCode="{kind}"><parentDocument>{parent}</parentDocument></relatedDocument>'


@pytest.mark.parametrize("control", ["RP", "RQ", "RU"])
def test_an_order_that_was_replaced_is_cancelled(tmp_path, control):
    first, second = ("ORC|{}|A1", "RXO|1191^Aspirin^RXNORM"), ("ORC|RO|A2", "RXO|161^Paracetamol^RXNORM")
    feed = message("ORM^O01", *first).format("NW") + message("ORM^O01", *first, *second, at="20210315").format(control)
    assert [fact.code[0].code for fact in read(saved(tmp_path, "hl7", feed)).facts] == ["161"]


def test_a_billing_or_holiday_address_is_not_home(tmp_path):
    pid = PID.replace("12 Heron", "^^Reno^NV^89501^^BI~^^Miami^FL^33101^^V~12 Heron")
    assert read(saved(tmp_path, "hl7", message("ADT^A28", pid=pid))).chart.patient.state == "PA"


def test_names_in_the_segments_of_coding_and_referral_are_known(tmp_path):
    segments = segment("DRG", _12="Brandvold^Tycho"), segment("RF1", _6="R884120", _20="^Szabo^Priya")
    known = read(saved(tmp_path, "hl7", message("ADT^A08", pv1(), *segments))).chart.identity
    assert "Tycho Brandvold" in known.names and "Priya Szabo" in known.clinicians and "R884120" in known.numbers


def test_a_visit_that_two_sources_send_is_two_records(tmp_path):
    person = {"resourceType": "Patient", "id": "1", "identifier": [{"system": "GEN", "value": "770011"}]}
    visit = {"resourceType": "Encounter", "subject": {"reference": "Patient/1"}, "identifier": [{"value": "V1001"}]}
    saved(saved(tmp_path, "json", json.dumps([person, visit])), "hl7", message("ADT^A01", pv1()))
    assert len(read(tmp_path, policy=['match_on = [["GEN"]]']).chart.records) == 2


SET = '<setId root="2.999.6" extension="S"/>'


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ("", related("RPLC"), "2"),
        (SET, f'{SET}<versionNumber value="2"/>{related("RPLC", SET)}', "2"),
        (SET, f'{SET}<versionNumber value="2"/>{related("APND")}', "12"),
        ("", f'<sdtc:statusCode {SDTC} code="nullified"/>', "1"),
    ],
)
def test_a_cda_document_replaces_or_adds_to_another(tmp_path, first, second, kept):
    texts = read(saved(tmp_path, "xml", cda(1, first), cda(2, second))).texts
    assert "".join(sorted(text[0] for text in texts)) == kept


def test_a_cda_patient_is_known_by_their_number_and_may_have_died(tmp_path):
    document = CDA.replace("<patientRole>", '<patientRole><id root="2.999.7"/>')
    document = document.replace("</patient>", f'<sdtc:deceasedTime {SDTC} value="20210320"/></patient>')
    patient = read(saved(tmp_path, "xml", document)).chart.patient
    assert patient.key.endswith("MR770011") and patient.death == "2021-03-20"


def test_places_and_numbers_in_cda_entries_are_known():
    entries = (
        '<participantRole classCode="SDLOC"><addr>12 Heron Lane, Fernwick</addr>'
        "<playingEntity><name>Larkmoor Hospice</name></playingEntity></participantRole>"
        '<participantRole classCode="MANU"><playingEntity><name>Penicillin</name></playingEntity></participantRole>'
        f'<subject><sdtc:id {SDTC} root="2.999.1" extension="MR880022"/></subject>'
    )
    known = identity_in(CDA.replace("<text>coded</text>", entries).encode())
    assert known.organisations == ("Larkmoor Hospice",) and "MR880022" in known.numbers
    assert {"12 Heron Lane", "Fernwick"} <= set(known.addresses)


def test_a_thumbnail_is_no_part_of_a_wrapped_document():
    body = "<nonXMLBody><text><thumbnail>R0lGODlh</thumbnail>No fever.</text></nonXMLBody></component>"
    content = f"{CDA.partition('<structuredBody>')[0]}{body}</ClinicalDocument>"
    assert read_note(content.encode(), "text/xml").text == "No fever."
