"""Blind grading. A sheet shows no model, no other rater, and nothing that tells a control or a third rating apart.

Two raters grade each response, and one more for as long as they are evenly divided on an item.
"""

import secrets
from collections.abc import Mapping
from datetime import timedelta
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from chartseal.evaluation import clinicians, controls, settling, tasks
from chartseal.evaluation.blinding import blinded
from chartseal.evaluation.clinicians import Clinician
from chartseal.evaluation.store import ConflictError, NotFoundError, Store
from chartseal.evaluation.tasks import Stored
from chartseal.release.tasks import Item

HELD_FOR = timedelta(hours=4)
"""After this an unfinished sheet's response is offered to others too. The sheet can still be handed in."""


class Sheet(msgspec.Struct, frozen=True):
    """`practice` is true only for a paused rater, who is told so and is shown the gold afterwards."""

    sheet_id: str
    specialty: str
    language: str
    context: str
    prompt: str
    gold: str
    answer: str
    items: tuple[Item, ...]
    practice: bool


class Receipt(msgspec.Struct, frozen=True):
    """`gold` is given for a practice sheet alone."""

    paused: bool
    gold: dict[str, bool] | None = None


class _Assignment(NamedTuple):
    id: int
    token: str
    response: int
    kind: str
    state: str
    task: Stored


def next_sheet(store: Store, handle: str) -> Sheet | None:
    """The rater's unfinished sheet, or a new one, or None if nothing waits that they may grade."""
    with store.writing(synced=False) as db:
        rater = clinicians.licensed(store, db, handle)
        row = db.execute(
            "SELECT token FROM assignments WHERE handle = ? AND state = 'open'", (rater.handle,)
        ).fetchone()
        token = row[0] if row else _assign(store, db, rater)
        return _sheet(db, rater, _find(db, rater, token)) if token else None


def sheet(store: Store, handle: str, sheet_id: str) -> Sheet:
    """Raises NotFoundError for another rater's sheet, and ConflictError for one that is closed."""
    with store.reading() as db:
        rater = clinicians.licensed(store, db, handle)
        return _sheet(db, rater, _open(_find(db, rater, sheet_id)))


def check_open(store: Store, handle: str, sheet_id: str) -> None:
    """Raises what `sheet` would, without the cost of blinding the answer."""
    with store.reading() as db:
        _open(_find(db, clinicians.licensed(store, db, handle), sheet_id))


def submit(store: Store, handle: str, sheet_id: str, met: Mapping[str, bool]) -> Receipt:
    """`met` says, for each item, whether its content is in the answer. Sending the same sheet twice is harmless."""
    with store.writing() as db:
        rater = clinicians.licensed(store, db, handle)
        assignment = _find(db, rater, sheet_id)
        given = dict(db.execute("SELECT item, met FROM ratings WHERE assignment = ?", (assignment.id,)))
        if not (given and given.items() <= dict(met).items()):
            _hand_in(store, db, rater, _open(assignment), met)
        gold = controls.gold(db, assignment.response) if assignment.kind == "recalibration" else None
        return Receipt(clinicians.find(db, handle).paused, gold)


def skip(store: Store, handle: str, sheet_id: str) -> None:
    """Pass on a response that is outside the rater's competence. It goes to somebody else."""
    with store.writing() as db:
        rater = clinicians.licensed(store, db, handle)
        _close(db, rater, _open(_find(db, rater, sheet_id)), "skipped")


def _assign(store: Store, db: Connection, rater: Clinician) -> str | None:
    # The register admits only letters into a language code, so these can stand in the query.
    codes = ", ".join(f"'{code}'" for code in ("und", *rater.languages))
    readable = f"lower(substr(language, 1, instr(language || '-', '-') - 1)) IN ({codes})" if rater.languages else "1"
    if rater.paused:
        kind, response = "recalibration", controls.choose(db, rater, readable)
    else:
        kind, response = "grade", _waiting(store, db, rater, readable)
        if response and controls.owed(store, db, rater) and (control := controls.choose(db, rater, readable)):
            kind, response = "control", control
    if response is None:
        return None
    token = secrets.token_urlsafe(16).replace("-", "_")
    db.execute(
        "INSERT INTO assignments (token, response, handle, kind, state, edition, given_at) "
        "SELECT ?, id, ?, ?, 'open', edition, ? FROM responses JOIN tasks ON number = task WHERE id = ?",
        (token, rater.handle, kind, store.now(), response),
    )
    return token


def _waiting(store: Store, db: Connection, rater: Clinician, readable: str) -> int | None:
    """Whoever has skipped a response, or had their grade of it set aside, is not offered it again.

    A task's adjudicator is offered none of its responses, and so stays free to rule on the raters' disagreements.
    """
    its = "FROM assignments WHERE response = responses.id"
    rows = db.execute(
        "SELECT responses.id, task FROM responses INDEXED BY responses_waiting CROSS JOIN tasks ON number = task "
        f"WHERE wanted > 0 AND NOT EXISTS (SELECT 1 {its} AND handle = :handle AND assignments.state != 'lapsed' AND "
        "(assignments.edition = tasks.edition OR assignments.state IN ('skipped', 'set_aside'))) "
        f"AND wanted > (SELECT count(*) {its} AND state = 'open' AND kind = 'grade' AND given_at > :since) "
        "AND NOT EXISTS (SELECT 1 FROM steps WHERE steps.task = number AND handle = :handle AND role = 'adjudicator') "
        f"AND {readable} ORDER BY rank",
        {"handle": rater.handle, "since": store.now(HELD_FOR)},
    )
    return next(
        (response for response, number in rows if _unrated(db, rater, response, tasks.numbered(db, number))), None
    )


def _unrated(db: Connection, rater: Clinician, response: int, task: Stored) -> tuple[Item, ...]:
    """After a rewrite, a rater who has seen the response is asked about the new wording alone."""
    rated = db.execute(
        "SELECT item FROM assignments JOIN ratings ON assignment = id WHERE response = ? AND handle = ? AND counts",
        (response, rater.handle),
    ).fetchall()
    return tuple(item for item in task.content.rubric if (item.id,) not in rated)


def _items(db: Connection, rater: Clinician, assignment: _Assignment) -> tuple[Item, ...]:
    task = assignment.task
    return _unrated(db, rater, assignment.response, task) if assignment.kind == "grade" else task.content.rubric


def _hand_in(store: Store, db: Connection, rater: Clinician, assignment: _Assignment, met: Mapping[str, bool]) -> None:
    ids = {item.id for item in _items(db, rater, assignment)}
    ruled_on = {each.ruling.item_id for each in tasks.log(db, assignment.task) if each.ruling} - ids
    met = {item: value for item, value in met.items() if item not in ruled_on}
    controls.check_marks(met, ids)
    rows = [(assignment.id, item, value) for item, value in met.items()]
    _close(db, rater, assignment, "done")
    with settling.changing(store, db, assignment.task):
        db.executemany("INSERT INTO ratings (assignment, item, met) VALUES (?, ?, ?)", rows)
    if assignment.kind != "grade":
        gold = controls.gold(db, assignment.response)
        if matches := [met[item] == gold[item] for item in ids & gold.keys()]:
            query = "UPDATE assignments SET agreement = ? WHERE id = ?"
            db.execute(query, (sum(matches) / len(matches), assignment.id))
            controls.review(store, db, rater)


def _find(db: Connection, rater: Clinician, token: str) -> _Assignment:
    row = db.execute(
        "SELECT assignments.id, token, response, kind, state, task "
        "FROM assignments JOIN responses ON responses.id = response WHERE token = ? AND handle = ?",
        (token, rater.handle),
    ).fetchone()
    if row is None:
        raise NotFoundError("You have no such sheet. Ask for your next one.")
    return _Assignment._make([*row[:-1], tasks.numbered(db, row[-1])])


def _open(assignment: _Assignment) -> _Assignment:
    if assignment.state != "open":
        raise ConflictError("This sheet has been handed in or taken back. Ask for your next one.")
    return assignment


def _close(db: Connection, rater: Clinician, assignment: _Assignment, state: str) -> None:
    db.execute("UPDATE assignments SET state = ? WHERE id = ?", (state, assignment.id))
    db.execute("DELETE FROM drafts WHERE handle = ? AND subject = ?", (rater.handle, assignment.token))


def _sheet(db: Connection, rater: Clinician, assignment: _Assignment) -> Sheet:
    task, content = assignment.task, assignment.task.content
    return Sheet(
        assignment.token,
        task.specialty,
        task.language,
        content.context,
        content.prompt,
        content.gold,
        blinded(db, assignment.response),
        _items(db, rater, assignment),
        assignment.kind == "recalibration",
    )
