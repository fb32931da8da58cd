"""Marking for the recall audit, and review."""

import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from chartseal.build.pipeline import build
from chartseal.web import accounts, audit, database, demo, readings
from chartseal.web.app import create_app
from chartseal.web.display import verbatim
from chartseal.workspace import audits, people
from tests.evaluation.bench import adjudicated, plant
from tests.web.support import PASSWORD, Visitor, decisions, draw, hold

NOTE = "Mr. John Carter was seen in the clinic today."
JOHN = [4, 15, "PERSON"]


@given(st.text(st.sampled_from("\r\n\0\v\x85\u2028<>&;#13é😷\u0308\ufeff\x80") | st.characters(codec="utf-8")))
def test_a_page_holds_one_character_for_each_of_a_notes(text):
    shown = LexborHTMLParser(f"<div>{verbatim(text)}</div>").css_first("div").text()
    assert len(shown) == len(text)
    assert all(ours == theirs or ours in "\0\r\v\f\x85\u2028\u2029" for ours, theirs in zip(text, shown, strict=True))


def test_each_view_is_logged_for_good_and_holds_no_text(store, visit):
    (note,) = draw(store.workspace, NOTE)
    ann = visit("ann")
    ann.get("/audit")
    ann.send({"marks": '[[4, 8, "PERSON"]]'}, to="data-draft")
    ann.get(ann.url)
    ann.mark([JOHN])
    logged = [(row.event, row.subject) for row in database.logged(store.workspace, "ann", limit=3)]
    assert logged == [("marked", note), ("viewed for audit", note), ("viewed for audit", note)]
    assert note in visit("dee").get("/coordinate/log?handle=ann")
    assert not any(b"Carter" in path.read_bytes() for path in store.workspace.vault.glob("web.sqlite*"))
    with pytest.raises(sqlite3.IntegrityError), database.writing(store.workspace) as db:
        db.execute("DELETE FROM log")


def test_a_note_is_not_shown_if_its_view_cannot_be_logged(store, visit, monkeypatch):
    draw(store.workspace, NOTE)
    ann = visit("ann")
    monkeypatch.setattr(database, "log", lambda *_: 1 / 0)
    assert "Carter" not in ann.get("/audit", 500)


def test_two_markers_get_different_notes_and_neither_sees_the_others(store, visit, monkeypatch):
    first, _ = draw(store.workspace, NOTE, "Mrs. Ada Price is well.")
    ann, ben, eve = visit("ann"), visit("ben"), visit("eve")
    assert "Carter" in ann.get("/audit") and "Price" in ben.get("/audit")
    assert "Other people are working on 2 more" in eve.get("/audit")
    eve.get(f"/audit/{first}", 404)
    ann.mark([JOHN])
    eve.get("/audit?again=1")
    assert "Carter" in eve.text and eve.fields()["marks"] == ["[]"]
    later = readings.time() + readings.HELD_SECONDS + 1
    monkeypatch.setattr(readings, "time", lambda: later)
    assert "Price" in ann.get("/audit")
    ben.mark([[5, 14, "PERSON"]])


def test_a_marker_can_go_back_until_the_audit_is_scored(store, visit):
    (note,) = draw(store.workspace, NOTE)
    ann, dee = visit("ann"), visit("dee")
    dee.post("/coordinate/audits/1", 403)
    ann.get("/audit")
    ann.mark([JOHN, [20, 24, "OTHER"]])
    ann.get(f"/audit/{note}")
    assert ann.fields()["marks"] == ['[[4,15,"PERSON"],[20,24,"OTHER"]]']
    ann.mark([JOHN])
    with store.workspace.exclusive():
        assert "is running" in dee.post("/coordinate/audits/1", 409)
    assert "found 1 of 1 marked identifier" in dee.post("/coordinate/audits/1")
    assert "failed" in dee.text and not (store.workspace.vault / "audits").exists()
    dee.post("/coordinate/audits/1", 403)
    ann.get(f"/audit/{note}", 409)


def test_an_audit_passes_and_is_of_the_policy_as_it_stands(store, visit):
    text = "".join(f"Call 617-555-{number:04} if it gets worse.\n" for number in range(370))
    draw(store.workspace, text)
    ann, policy = visit("ann"), store.workspace.policy_file
    ann.get("/audit")
    ann.mark([[36 * line + 5, 36 * line + 17, "PHONE"] for line in range(370)])
    assert not store.workspace.policy.notes.wide
    policy.write_text(policy.read_text("utf-8").replace("wide = false", "wide = true"), "utf-8")
    assert "The audit passed" in visit("dee").post("/coordinate/audits/1")
    (scored,) = audit.progress(store.workspace)
    assert (scored.recall.spans, scored.training_file) == (370, None) and scored.attempt.recogniser.endswith("+wide")


@pytest.mark.parametrize("marks", [[[4, 99, "PERSON"]], [[4, 4, "PERSON"]], [[-1, 3, "PERSON"]], [[4, 8, "<b>"]], {}])
def test_a_mark_that_cannot_be_right_is_refused(store, visit, marks):
    draw(store.workspace, NOTE)
    hold(store.workspace, NOTE + " Again.")
    eve = visit("eve")
    for purpose, action in (("audit", "marked"), ("review", "release")):
        eve.get(f"/{purpose}")
        eve.mark(marks, action, 422)
    assert audit.progress(store.workspace)[0].marked == 0 and decisions(store.workspace) == {}


def test_a_sampled_note_leaves_the_review_queue_and_its_reviewer_cannot_mark_it(store, visit):
    note = hold(store.workspace, NOTE, found=(tuple(JOHN),))
    ann, eve = visit("ann"), visit("eve")
    assert "Carter" in ann.get("/review")
    draw(store.workspace, NOTE)
    ann.get(f"/review/{note}", 409)
    assert "Nothing left to review" in eve.get("/review")
    assert "Somebody else must mark 1 note" in ann.get("/audit")
    eve.get("/audit")
    assert eve.page.css_first("#note").attributes["data-found"] == "[]"
    eve.mark([JOHN])
    audit.score(store.workspace, 1, "dee")
    assert "Carter" in ann.get("/review")


def test_whoever_has_seen_a_patients_task_cannot_mark_their_note(store, visit):
    (note,) = draw(store.workspace, NOTE)
    with store.workspace.registry() as db:
        columns = "licence, unit_id, source_ref, person, first_row, row_capacity"
        db.execute(f"INSERT INTO units ({columns}) VALUES ('DLA-1', 'encounter', x'', 1, 0, 0)")
    ben = visit("ben")
    assert "Carter" in ben.get("/audit")
    task = plant(store)
    ben.get(f"/tasks/{task.task_id}")
    ben.get(f"/audit/{note}", 409)
    ben.post(f"/audit/{note}", 409, do="marked", marks="[]")
    adjudicated(store, task)
    assert "Somebody else must mark 1 note" in visit("ann").get("/audit")


def test_a_second_reviewers_decision_can_only_tighten_the_first(store, visit, monkeypatch):
    note = hold(store.workspace, NOTE)
    ann, eve = visit("ann"), visit("eve")
    ann.get("/review")
    later = readings.time() + readings.HELD_SECONDS + 1
    monkeypatch.setattr(readings, "time", lambda: later)
    eve.get("/review")
    eve.mark([[32, 38, "LOCATION"]], "withhold")
    assert "Withheld by another reviewer" in ann.mark([JOHN], "release")
    assert decisions(store.workspace)[note] == (False, ((32, 38, "LOCATION"), tuple(JOHN)))


def test_a_withdrawn_patients_note_is_gone_from_both_pages(store, visit):
    draw(store.workspace, NOTE)
    hold(store.workspace, NOTE + " Again.")
    eve = visit("eve")
    urls = [eve.get(page) and eve.url for page in ("/audit", "/review")]
    with store.workspace.registry() as db:
        people.enrol(db, [b"alias"], [b"handle"])
        people.withdraw(db, people.find(db, b"handle"), b"handle")
        people.forget_notes_of_withdrawn(db)
        assert audits.sample(db, 1) == []
    eve.mark([], "release", 409)
    for url in urls:
        eve.get(url, 409)


def test_the_next_build_ships_a_cleared_note_without_what_was_marked(hospital, workspace, tmp_path):
    def shipped(name):
        build([hospital.export, late], workspace, tmp_path / name, vocabulary=hospital.vocabulary, draft=True)
        return [
            text for path in (tmp_path / name).glob("units/*.txt") if "interpreted" in (text := path.read_text("utf-8"))
        ]

    late = tmp_path / "late"
    demo.write_late_notes(late)
    assert shipped("first") == []
    accounts.add(workspace, "eve", ["reviewer"], PASSWORD, must_change=False)
    eve = Visitor(create_app(workspace), "eve")
    assert "more than one language" in eve.get("/review")
    start = eve.page.css_first("#note").text().index("only survivor")
    eve.mark([[start, start + len("only survivor of the ferry accident"), "OTHER"]], "release")
    eve.mark([], "withhold")
    (text,) = shipped("second")
    assert "front page" in text and "ferry" not in text and "[NAME] came with [NAME]" in text
