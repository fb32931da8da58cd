"""All that follows from a task's ratings: who is still wanted, each item's alpha, new controls, and the probe."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from sqlite3 import Connection
from typing import Literal

from chartseal.evaluation import tasks
from chartseal.evaluation.clinicians import Clinician
from chartseal.evaluation.store import Store, dumps
from chartseal.evaluation.tasks import Stored
from chartseal.release.tasks import (
    Content,
    Entry,
    Votes,
    harm,
    item_agreements,
    majority,
    raters_wanted,
    split_of,
    upheld,
)

Status = Literal["grading", "passed", "low", "upheld"]
Ratings = dict[tuple[int, str], dict[str, bool]]
"""Each rater's vote, by response and item."""

_ITS_OWN = "response IN (SELECT id FROM responses WHERE task = ?1)"


def ratings(db: Connection, task: Stored) -> Ratings:
    found: Ratings = defaultdict(dict)
    for response, item, handle, met in db.execute(
        "SELECT response, item, handle, met FROM responses JOIN assignments ON response = responses.id "
        "JOIN ratings ON assignment = assignments.id WHERE task = ? AND kind = 'grade' AND counts",
        (task.number,),
    ):
        found[response, item][handle] = bool(met)
    return dict(found)


def panel(db: Connection) -> set[str]:
    """The reference models. Until one is marked as such, every model is."""
    return {
        name for (name,) in db.execute("SELECT name FROM models WHERE reference = (SELECT max(reference) FROM models)")
    }


@contextmanager
def changing(store: Store, db: Connection, task: Stored) -> Iterator[None]:
    """Wrap any change to a task's ratings, responses or rubric."""
    before = _pairs(ratings(db, task))
    yield
    now = ratings(db, task)
    change = _pairs(now)
    change.subtract(before)
    db.executemany(
        "INSERT INTO pairs VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET count = count + ?5",
        [(*cell, count) for cell, count in change.items() if count],
    )
    _settle(store, db, tasks.numbered(db, task.number), now)


def record(store: Store, db: Connection, task: Stored, by: Clinician, entry: Entry, content: Content) -> Stored:
    """Sign a step that changes the content. Ratings outlast it only for the items whose wording it leaves alone."""
    if not has_responses(db, task):
        return tasks.record(store, db, task, by, entry, content)
    wordings = {item.id: item.criterion for item in content.rubric}
    with changing(store, db, task):
        tasks.record(store, db, task, by, entry, content)
        for item in task.content.rubric:
            if wordings.get(item.id) != item.criterion:
                _forget(db, task, item.id)
        if entry.state != "grade":
            suspend(db, task)
    return tasks.numbered(db, task.number)


def has_responses(db: Connection, task: Stored) -> bool:
    return db.execute("SELECT 1 FROM responses WHERE task = ?", (task.number,)).fetchone() is not None


def suspend(db: Connection, task: Stored) -> None:
    """Stop the grading. If it starts again, a rater may be given a response that they have graded before."""
    for statement in (
        f"UPDATE assignments SET state = 'lapsed' WHERE state = 'open' AND {_ITS_OWN}",
        "UPDATE responses SET wanted = 0 WHERE task = ?1",
        "UPDATE tasks SET edition = edition + 1, split = '' WHERE number = ?1",
        "DELETE FROM items WHERE task = ?1",
    ):
        db.execute(statement, (task.number,))


def settle(store: Store, db: Connection, task: Stored) -> None:
    """For a change that leaves the ratings alone."""
    _settle(store, db, task, ratings(db, task))


def _settle(store: Store, db: Connection, task: Stored, rated: Ratings) -> None:
    if task.state != "grade":
        return
    rubric, scores, votes = task.content.rubric, {}, []
    query = "SELECT id, model, wanted FROM responses WHERE task = ? AND model IS NOT NULL"
    responses = db.execute(query, (task.number,)).fetchall()
    for response, model, was_wanted in responses:
        cast: Votes = {item.id: list(rated.get((response, item.id), {}).values()) for item in rubric}
        votes.append(cast)
        if (wanted := raters_wanted(rubric, cast)) != was_wanted:
            db.execute("UPDATE responses SET wanted = ? WHERE id = ?", (wanted, response))
        if not wanted:
            scores[model] = harm(rubric, majority(cast)).score
            if was_wanted and all(len(set(each)) == 1 for each in cast.values()):
                query = "INSERT OR IGNORE INTO controls (response, gold) VALUES (?, ?)"
                db.execute(query, (response, dumps(majority(cast))))
    log = tasks.log(db, task)
    _measure_items(db, task, votes, log)
    if not task.imported:
        _probe(store, db, task, scores, log)


def _measure_items(db: Connection, task: Stored, votes: list[Votes], log: list[Entry]) -> None:
    measured, rows = item_agreements(task.content.rubric, votes), []
    for item, found in zip(task.content.rubric, measured.values(), strict=True):
        finished = bool(votes) and not any(raters_wanted([item], cast) for cast in votes)
        status: Status = "passed" if finished else "grading"
        if finished and found.low:
            status = "upheld" if upheld(item, found, log) else "low"
        rows.append((task.number, item.id, found.alpha, found.responses, found.raw, status))
    db.execute("DELETE FROM items WHERE task = ?", (task.number,))
    db.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?)", rows)


def _probe(store: Store, db: Connection, task: Stored, scores: dict[str, float], log: list[Entry]) -> None:
    """A task has a split only while the whole panel's responses are graded."""
    models, split = panel(db), ""
    if models and models <= scores.keys():
        scores = {model: round(scores[model], 9) for model in sorted(models)}
        split = split_of(scores.values())
        if scores != next((entry.scores for entry in reversed(log) if entry.action == "probe"), None):
            entry = Entry("probe", tasks.SYSTEM, "grade", task.content.normalised().digest(), scores=scores)
            tasks.record(store, db, task, None, entry)
    if split != task.split:
        db.execute("UPDATE tasks SET split = ? WHERE number = ?", (split, task.number))


def _forget(db: Connection, task: Stored, item_id: str) -> None:
    """What was said of the old wording says nothing of the new."""
    for statement in (
        f"UPDATE ratings SET counts = 0 WHERE item = ?2 "
        f"AND assignment IN (SELECT id FROM assignments WHERE {_ITS_OWN})",
        f"DELETE FROM verdicts WHERE item = ?2 AND {_ITS_OWN}",
        f"UPDATE controls SET gold = json_remove(gold, '$.\"' || ?2 || '\"') WHERE {_ITS_OWN}",
    ):
        db.execute(statement, (task.number, item_id))


def _pairs(rated: Ratings) -> Counter[tuple[str, str, bool, bool]]:
    return Counter(
        (first, second, first_met, second_met)
        for cast in rated.values()
        for (first, first_met), (second, second_met) in combinations(sorted(cast.items()), 2)
    )
