"""Later messages that change whose a record is, or whether it happened, and what other senders write."""

import base64

import pytest

from chartseal.demo.hl7 import segment
from chartseal.record import Code, Supply, Value
from tests.sources.feed import OTHER_PID, PID, message, obr, obx, pv1
from tests.sources.reading import read

LATER, LATEST = "202103151000", "202103161000"
ACCOUNT = "|||||||AC90001"
LETTER = base64.b64encode(b"<html><p>Odalys Quill<b>feather</b> is well and goes home today.</p></html>").decode()


@pytest.fixture
def feed(tmp_path):
    """Each message in a file of its own, the last one first."""

    def from_files(*messages):
        for number, each in enumerate(reversed(messages)):
            (tmp_path / f"{number}.hl7").write_bytes(each.encode())
        return read(tmp_path)

    return from_files


def kinds_by_sex(result):
    return {
        chart.patient.sex: sorted((record.kind, fact.kind) for record in chart.records for fact in record.facts)
        for chart in result.charts
    }


MISFILED = (
    message("ADT^A01", pv1(), "DG1|1||J18.9^^I10", "AL1|1||70618^^RXN", pid=PID + ACCOUNT),
    message("ORU^R01", pv1(), obr(), obx("140"), pid=PID + ACCOUNT),
    message("ADT^A04", pv1("V2002"), "PR1|1||399208008^^SCT"),
)
VISIT_MOVED = message("ADT^A45", "MRG|770011^^^GEN^MR||||V1001", pv1(), pid=OTHER_PID, at=LATER)


@pytest.mark.parametrize("move", [VISIT_MOVED, message("ADT^A44", "MRG|770011||AC90001", pid=OTHER_PID, at=LATER)])
def test_a_visit_moves_to_the_right_patient_with_its_results(feed, move):
    result = feed(*MISFILED, move)
    assert kinds_by_sex(result) == {
        "female": [("day", "allergy"), ("encounter", "procedure")],
        "male": [("encounter", "condition"), ("encounter", "measurement")],
    }
    assert len(result.encounters) == 2
    assert all(chart.identity.names == ("Odalys Quillfeather", "Tycho Brandvold") for chart in result.charts)


def test_a_visit_can_be_moved_back(feed):
    result = feed(*MISFILED, VISIT_MOVED, message("ADT^A45", "MRG|880022^^^GEN^MR", pv1(), at=LATEST))
    assert (kinds_by_sex(result)["male"], len(result.facts), len(result.encounters)) == ([], 4, 2)


def test_a_record_that_was_under_the_wrong_person_moves_with_all_that_was_sent_so_far(feed):
    later = message("ADT^A04", pv1("V3003"), "DG1|1||I10^^I10", at=LATEST)
    result = feed(*MISFILED, message("ADT^A43", "MRG|770011", pid=OTHER_PID, at=LATER), later)
    kinds = ("allergy", "condition", "measurement", "procedure")
    assert kinds_by_sex(result) == {"female": [("encounter", "condition")], "male": [("encounter", k) for k in kinds]}


@pytest.mark.parametrize(("pid", "mrg"), [("{0}|{1}", "{1}|||{0}"), ("|{0}~{1}", "{0}~{1}")])
def test_a_record_number_moves_from_one_enterprise_number_to_another(tmp_path, pid, mrg):
    def about(person, number, who):
        return f"PID|1|{pid.format(f'{person}^^^MPI^PE', f'{number}^^^GEN^MR')}||{who}"

    her, him = "Quillfeather^Odalys||19610405|F", "Brandvold^Tycho||19750930|M"
    sent = [
        message("ADT^A04", pv1(), "PR1|1||399208008^^SCT", pid=about("E1", "770011", her)),
        message("ADT^A04", pv1("V2002"), "DG1|1||J18.9^^I10", pid=about("E1", "880022", her)),
        message(
            "ADT^A43", "MRG|" + mrg.format("E1^^^MPI^PE", "880022^^^GEN^MR"), pid=about("E2", "880022", him), at=LATER
        ),
    ]
    (tmp_path / "feed.hl7").write_text("".join(sent))
    result = read(tmp_path, policy=['match_on = ["MPI"]'])
    assert kinds_by_sex(result) == {"female": [("encounter", "procedure")], "male": [("encounter", "condition")]}


def test_a_merge_leaves_one_of_each_allergy_and_vaccination(feed):
    listed = ("AL1|1||70618^^RXN", "AL1|2||1191^^RXN", "RXA|0|1|20210301||208^^CVX|0.3")
    both = [message("VXU^V04", *listed, pid=pid) for pid in (PID, OTHER_PID)]
    assert len(feed(*both).facts) == 6
    deleted = message("ADT^A60", "IAM|1||1191^^RXN|||D", at=LATEST)
    result = feed(*both, message("ADT^A40", "MRG|880022", at=LATER), deleted)
    assert sorted(fact.code[0].code for fact in result.facts) == ["208", "70618"]


def test_a_bed_status_is_no_fault_though_it_has_no_patient(feed):
    result = feed(message("ADT^A28"), message("ADT^A20", "NPU|4W^412|H", pid=""))
    assert (result.rejected, result.reasons["type is not released"]) == ([], 1)


def test_an_amended_result_replaces_one_of_another_time(feed):
    amended = message("ORU^R01", obr(at="202103140820"), obx("141", status="A"), at=LATER)
    assert [fact.value.number for fact in feed(message("ORU^R01", obr(), obx("140")), amended).facts] == ["141"]


@pytest.mark.parametrize(
    ("kind", "segments", "supply"),
    [
        ("RAS^O17", ["RXA|0|1|20210301||161^^RXN|500|mg"], Supply(instructions="500 mg")),
        ("RAS^O17", ["RXA|0|1|20210301||161^^RXN|2|{tbl}"], Supply(2)),
        ("RDE^O11", ["ORC|NW|P1", "RXE||161^^RXN||||||||60|TAB|2", "TQ1||||||2^weeks"], Supply(60, 14, 2)),
        ("RDE^O11", ["ORC|NW|P1", "RXE||161^^RXN||||||||||1e99", "TQ1||||||1e99^d"], Supply()),
    ],
)
def test_a_quantity_is_never_a_strength_or_beyond_belief(feed, kind, segments, supply):
    assert [fact.supply for fact in feed(message(kind, *segments)).facts] == [supply]


@pytest.mark.parametrize(("events", "people"), [("A24", 1), ("A24 A37", 2), ("A24 A37 A24", 1)])
def test_a_link_can_be_taken_back(feed, events, people):
    sent = [message(f"ADT^{event}", OTHER_PID, at=f"2021031{n}1000") for n, event in enumerate(events.split())]
    assert len(feed(*sent).charts) == people


@pytest.mark.parametrize("prior", ["880022", "E55^^^EAST^MR~880022^^^GEN^MR"])
def test_a_merge_finds_the_prior_number_however_it_is_written(feed, prior):
    assert len(feed(message("ADT^A28", pid=OTHER_PID), message("ADT^A40", f"MRG|{prior}", at=LATER)).charts) == 1


@pytest.mark.parametrize(
    ("admitted", "events", "visits"),
    [
        ("", "A05 A08 A38", 0),
        ("202103200800", "A05 A08", 0),
        ("202103200800", "A05 A08 A01", 1),
        ("", "A05 A38 A04", 1),
    ],
)
def test_an_update_does_not_turn_a_booking_into_a_visit(feed, admitted, events, visits):
    segments = pv1(patient_class="O", admitted=admitted), "DG1|1||J18.9^^I10"
    result = feed(*(message(f"ADT^{e}", *segments, at=f"2021031{n}1000") for n, e in enumerate(events.split())))
    assert (len(result.encounters), len(result.facts)) == (visits, visits)


def test_the_reason_for_a_visit_is_kept_through_updates(feed):
    result = feed(message("ADT^A01", pv1(), "PV2|||E75.22^Gaucher^I10"), message("ADT^A03", pv1(), at=LATER))
    assert result.encounters[0].reasons == ((Code("I10", "E75.22", "Gaucher"),),)


def test_a_result_with_no_pv1_finds_its_visit_by_the_account(feed):
    result = feed(MISFILED[0], message("ORU^R01", obr(), obx("140"), pid=PID + ACCOUNT, at=LATER))
    assert [len(record.facts) for record in result.chart.records] == [3]


def test_a_monitors_readings_under_one_number_are_all_kept(feed):
    sent = [message("ORU^R01", obr(at=""), obx(70 + n, _14=at), at=at) for n, at in enumerate((LATER, LATEST))]
    assert [fact.value.number for fact in feed(*sent).facts] == ["70", "71"]


def test_a_cancellation_finds_an_order_that_had_only_the_fillers_number(feed):
    new = message("RDE^O11", "ORC|NW||F1", segment("RXE", _2="197361^^RXNORM"))
    assert not feed(new, message("RDE^O11", "ORC|CA|P1|F1", at=LATER)).facts


@pytest.mark.parametrize(
    ("observation", "value"),
    [
        (obx("4,1", _7="3,5-5,1"), Value("4.1", low=3.5, high=5.1)),
        (obx("<^0,005", "SN"), Value("0.005", "<")),
        (obx("1,200", _7="1,000-4,000"), Value(text="1,200")),
        (obx("16,18", "ST"), Value(text="16,18")),
    ],
)
def test_a_decimal_comma_is_read_where_it_can_be_nothing_else(feed, observation, value):
    assert [fact.value for fact in feed(message("ORU^R01", obr(), observation)).facts] == [value]


@pytest.mark.parametrize(
    "sent",
    [
        obx(LETTER, "TX"),
        obx(f"^TEXT^HTML^Base64^{LETTER}", "TX"),
        obx("<span>Odalys Quill<b>f\\T\\#101;ather</b> is well and goes home today.</span>", "FT"),
        "NTE|1||{\\E\\rtf1 Od\\E\\'61lys Quillfeather is well and goes home today.}",
    ],
)
def test_no_encoding_hides_a_name_in_a_text_field(feed, sent):
    assert feed(message("ORU^R01", obr(), sent)).texts == ["Odalys Quillfeather is well and goes home today."]


def test_padding_does_not_hide_a_last_field(feed):
    deleted = message("ORU^R01", obr(), obx("140", status="D  "), "ZZZ|1", at=LATER)
    assert feed(message("ORU^R01", obr(), obx("140")), deleted).facts == []
