"""Rater drift. One assignment in twenty is a control with fixed gold, and a rater who strays from it is paused.

A control is an answer whose gold a clinician fixed, or a response on which its raters agreed about every item.
"""

import math
from collections.abc import Mapping, Sequence
from sqlite3 import Connection

import msgspec

from chartseal.errors import RefusedError
from chartseal.evaluation import clinicians, scrubbing, settling, tasks
from chartseal.evaluation.clinicians import Clinician
from chartseal.evaluation.store import FormError, Store, dumps
from chartseal.release.tasks import reaches

ONE_IN = 20
WINDOW = 40
MIN_AGREEMENT = 0.9
RECALIBRATION = 10
"""Practice sheets on which a paused rater must reach MIN_AGREEMENT."""


def drifted(agreements: Sequence[float]) -> bool:
    """Each is the share of one control's items that matched. A window that can no longer reach 0.9 need not fill."""
    missed = math.fsum(1 - share for share in agreements[-WINDOW:])
    return not reaches(1 - missed / WINDOW, MIN_AGREEMENT)


def add(store: Store, task_id: str, handle: str, answer: str, met: Mapping[str, bool]) -> None:
    """Write a control. It should read as the models' answers do."""
    with store.reading() as db:
        task = tasks.find(db, task_id)
    if not answer.strip():
        raise FormError({"answer": "Write the answer."})
    answer = scrubbing.scrub(store, task, {"answer": answer})["answer"].text
    with store.writing() as db:
        by, task = clinicians.licensed(store, db, handle), tasks.find(db, task_id)
        if task.state != "grade" or by.paused:
            raise RefusedError("A control needs an adjudicated task, and a clinician who is not paused.")
        check_marks(met, {item.id for item in task.content.rubric})
        query = "INSERT INTO responses (task, wanted, rank, answer) VALUES (?, 0, 0, ?)"
        response = db.execute(query, (task.number, answer)).lastrowid
        query = "INSERT INTO controls (response, gold, fixed_by) VALUES (?, ?, ?)"
        db.execute(query, (response, dumps(dict(met)), by.handle))


def resume(store: Store, handle: str, by: str, reason: str) -> None:
    """A coordinator ends a pause, having recalibrated the rater in person."""
    if not reason.strip():
        raise FormError({"reason": "Say how the rater was recalibrated."})
    with store.writing() as db:
        rater = clinicians.find(db, handle)
        if not rater.paused or by.strip().casefold() == rater.handle:
            raise RefusedError("Only a paused rater can be resumed, and only by somebody else.")
        _turn(store, db, rater, "resumed", by, reason)


def set_aside(store: Store, handle: str, by: str, reason: str) -> int:
    """Have others grade again what a paused rater graded during the window that they failed. Returns how many."""
    if not reason.strip():
        raise FormError({"reason": "Say why these grades are set aside."})
    with store.writing() as db:
        rater = clinicians.find(db, handle)
        if not rater.paused:
            raise RefusedError("Only a paused rater's grades can be set aside.")
        query = "SELECT detail FROM notices WHERE handle = ? AND event = 'paused' ORDER BY rowid DESC"
        since = msgspec.json.decode(db.execute(query, (rater.handle,)).fetchone()[0])["since"]
        rows = db.execute(
            "SELECT assignments.id, response, task FROM assignments JOIN responses ON responses.id = response "
            "WHERE handle = ? AND kind = 'grade' AND state = 'done' AND assignments.id > ?",
            (rater.handle, since),
        ).fetchall()
        for assignment, response, number in rows:
            with settling.changing(store, db, tasks.numbered(db, number)):
                db.execute("UPDATE ratings SET counts = 0 WHERE assignment = ?", (assignment,))
                db.execute("UPDATE assignments SET state = 'set_aside' WHERE id = ?", (assignment,))
                db.execute("DELETE FROM controls WHERE response = ? AND fixed_by IS NULL", (response,))
        _notice(store, db, rater, "set_aside", by, reason)
        return len(rows)


def check_marks(met: Mapping[str, bool], ids: set[str]) -> None:
    if unmarked := sorted(item for item in ids if not isinstance(met.get(item), bool)):
        raise FormError({f"met.{item}": "Mark this as present or absent." for item in unmarked})
    if met.keys() - ids:
        raise FormError({"met": "One of these items is not in the rubric."})


def owed(store: Store, db: Connection, rater: Clinician) -> int:
    """Each run of twenty assignments has one control, at a place that only the workspace's key predicts.

    While there is no control that the rater has not met, they fall behind, and catch up when there is.
    """
    query = "SELECT count(*) FROM assignments WHERE handle = ? AND kind = ? AND state IN ('done', 'set_aside')"
    graded, controls = (db.execute(query, (rater.handle, kind)).fetchone()[0] for kind in ("grade", "control"))
    run, place = divmod(graded + controls, ONE_IN)
    chosen = int.from_bytes(store.workspace.keys.mac("evaluation", f"control {run}", rater.handle)) % ONE_IN
    return int(max(0, run + (place >= chosen) - controls))


def choose(db: Connection, rater: Clinician, readable: str) -> int | None:
    """The newest control that the rater has not met, so that it is among the tasks being graded at the time.

    For recalibration, one that they have met will do once there is no other.
    """
    query = (
        "SELECT response FROM controls CROSS JOIN responses ON responses.id = response "
        f"CROSS JOIN tasks ON number = task WHERE {readable} "
        "AND state = 'grade' AND wanted = 0 AND fixed_by IS NOT :handle AND gold != '{}'"
    )
    met = "FROM assignments WHERE assignments.response = controls.response AND handle = :handle"
    queries = [f"{query} AND NOT EXISTS (SELECT 1 {met}) ORDER BY controls.id DESC LIMIT 1"]
    if rater.paused:
        queries.append(f"{query} ORDER BY (SELECT max(id) {met}) LIMIT 1")
    return next((row[0] for each in queries for row in db.execute(each, {"handle": rater.handle})), None)


def gold(db: Connection, response: int) -> dict[str, bool]:
    row = db.execute("SELECT gold FROM controls WHERE response = ?", (response,)).fetchone()
    return msgspec.json.decode(row[0], type=dict[str, bool]) if row else {}


def window(db: Connection, rater: Clinician) -> list[tuple[int, float]]:
    """The (assignment, agreement) of each control, or for a paused rater each practice sheet, that now counts."""
    kind, size = ("recalibration", RECALIBRATION) if rater.paused else ("control", WINDOW)
    return db.execute(
        "SELECT id, agreement FROM assignments WHERE handle = ?1 AND kind = ?2 AND state = 'done' "
        "AND agreement IS NOT NULL AND id > (SELECT window_from FROM clinicians WHERE handle = ?1) "
        "ORDER BY id DESC LIMIT ?3",
        (rater.handle, kind, size),
    ).fetchall()[::-1]


def review(store: Store, db: Connection, rater: Clinician) -> None:
    """After a control or a practice sheet: pause the rater, or resume them, or leave them be."""
    counted = window(db, rater)
    shares = [share for _, share in counted]
    if rater.paused:
        if len(shares) == RECALIBRATION and reaches(math.fsum(shares) / RECALIBRATION, MIN_AGREEMENT):
            _turn(store, db, rater, "resumed", tasks.SYSTEM, "recalibrated on practice sheets")
    elif drifted(shares):
        (opened,) = db.execute("SELECT window_from FROM clinicians WHERE handle = ?", (rater.handle,)).fetchone()
        since = counted[0][0] if len(counted) == WINDOW else opened
        reason = f"agreement {math.fsum(shares) / len(shares):.2f} on {len(shares)} controls"
        _turn(store, db, rater, "paused", tasks.SYSTEM, reason, since=since)


def _turn(store: Store, db: Connection, rater: Clinician, event: str, by: str, reason: str, **more: int) -> None:
    db.execute(
        "UPDATE clinicians SET paused_at = ?, window_from = (SELECT max(id) FROM assignments) WHERE handle = ?",
        (store.now() if event == "paused" else None, rater.handle),
    )
    db.execute("UPDATE assignments SET state = 'lapsed' WHERE handle = ? AND state = 'open'", (rater.handle,))
    _notice(store, db, rater, event, by, reason, **more)


def _notice(store: Store, db: Connection, rater: Clinician, event: str, by: str, reason: str, **more: int) -> None:
    detail = dumps({"reason": reason[:2000], **more})
    db.execute("INSERT INTO notices VALUES (?, ?, ?, ?, ?)", (store.now(), rater.handle, event, by, detail))
