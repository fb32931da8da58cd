"""What waits for a clinician, and how the whole evaluation stands. Only `worklist` is fit for a rater's eyes."""

import math
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from sqlite3 import Connection
from typing import get_args

import msgspec
import numpy as np

from chartseal.evaluation import clinicians, controls, life, settling
from chartseal.evaluation.scores.result import Kappa
from chartseal.evaluation.store import Store
from chartseal.release.agreement import AlphaSummary, summarise_alpha
from chartseal.release.tasks import Action, State

CLAIMED_FOR = timedelta(hours=24)
"""A task with so fresh a draft of its next step is left off other people's lists."""


class Row(msgspec.Struct, frozen=True):
    """A task in a list. `title` is the start of its prompt, or of its context until it has one."""

    task_id: str
    state: State
    version: int
    specialty: str
    language: str
    split: str
    acuity: str
    setting: str
    signal: str
    title: str
    has_draft: bool = False


class Work(msgspec.Struct, frozen=True):
    total: int
    first: list[Row]


class Rater(msgspec.Struct, frozen=True):
    """`agreement` is over the `controls` that now count: practice sheets if the rater is paused.

    `controls_owed` grows while there is no control that they have not met: write more with `controls.add`.
    """

    handle: str
    name: str
    pseudonym: str
    simulated: bool
    retired: bool
    paused: bool
    graded: int
    controls: int
    agreement: float | None
    controls_owed: int


class Model(msgspec.Struct, frozen=True):
    name: str
    reference: bool
    answers: int
    graded: int
    failed: int


class Notice(msgspec.Struct, frozen=True):
    at: str
    handle: str
    event: str
    by: str
    reason: str


class Progress(msgspec.Struct, frozen=True):
    """`tasks` counts by state, `splits` the probed ones, and `items` by grading, passed, low or upheld."""

    tasks: dict[str, int]
    splits: dict[str, int]
    models: list[Model]
    ratings_wanted: int
    items: dict[str, int]
    controls: int
    raters: list[Rater]
    notices: list[Notice]


class Agreements(msgspec.Struct, frozen=True):
    """`waiting` lists the lowest items that need a ruling, as (task id, item id, alpha, responses, raw agreement)."""

    alpha: AlphaSummary
    pairs: list[Kappa]
    waiting: list[tuple[str, str, float, int, float]]


def worklist(store: Store, handle: str, limit: int = 20) -> dict[Action, Work]:
    """For each step, the tasks on which this clinician may take it: those with a draft of theirs first."""
    with store.reading() as db:
        me = clinicians.licensed(store, db, handle)
        at_work = {each.handle for each in clinicians.everyone(db) if clinicians.may_work(store, each)}
        live = "SELECT task FROM drafts JOIN tasks ON number = task WHERE drafts.version = tasks.version"
        mine = {number for (number,) in db.execute(f"{live} AND handle = ?", (me.handle,))}
        query = f"{live} AND handle != ? AND saved_at > ?"
        claimed = {number for (number,) in db.execute(query, (me.handle, store.now(CLAIMED_FOR)))} - mine
        found: dict[Action, list[int]] = {action: [] for action in life.NEXT_ACTION.values()}
        its = "FROM steps WHERE task = number AND"
        for number, state, specialty, language, held, rated, authors in db.execute(
            f"SELECT number, state, specialty, language, (SELECT role {its} handle = ?1 AND role IS NOT NULL), "
            f"{life.HAS_RATED}, "
            f"iif(state = 'revise', (SELECT group_concat(handle, ' ') {its} role = 'author'), '') FROM tasks "
            "WHERE number IN (SELECT number FROM tasks WHERE state IN ('author', 'revise', 'attack', 'adjudicate') "
            "UNION SELECT task FROM items WHERE status = 'low') AND licence IS NOT NULL",
            (me.handle,),
        ):
            action, has_author = life.NEXT_ACTION[state], not at_work.isdisjoint(authors.split())
            if number not in claimed and not life.bar(me, action, specialty, language, held, has_author, rated):
                found[action].append(number)
        return {
            action: Work(len(numbers), _rows(db, sorted(numbers, key=lambda n: (n not in mine, n))[:limit], mine))
            for action, numbers in found.items()
        }


def listing(store: Store, state: State | None = None, limit: int = 50, offset: int = 0) -> list[Row]:
    with store.reading() as db:
        query = "SELECT number FROM tasks WHERE state = coalesce(?, state) AND state != 'withdrawn' ORDER BY number"
        numbers = db.execute(query + " LIMIT ? OFFSET ?", (state, limit, offset)).fetchall()
        return _rows(db, [number for (number,) in numbers], set())


def standing(store: Store, handle: str) -> tuple[int, int]:
    """What a rater may know of themselves: sheets handed in, and practice sheets done in this pause."""
    with store.reading() as db:
        me = clinicians.find(db, handle)
        query = "SELECT count(*) FROM assignments WHERE handle = ? AND kind IN ('grade', 'control') AND state = 'done'"
        return db.execute(query, (me.handle,)).fetchone()[0], len(controls.window(db, me)) if me.paused else 0


def encounters_shown(store: Store, handle: str) -> set[str]:
    """The units whose released text this person has worked on, and so must not mark for a recall audit."""
    with store.reading() as db:
        rows = db.execute(
            "SELECT encounter_id FROM tasks WHERE number IN (SELECT task FROM steps WHERE handle = ?1 "
            "UNION SELECT task FROM drafts WHERE handle = ?1 "
            "UNION SELECT task FROM assignments JOIN responses ON responses.id = response WHERE handle = ?1)",
            (handle.strip().casefold(),),
        )
        return {unit_id for (unit_id,) in rows}


def progress(store: Store) -> Progress:
    with store.reading() as db:
        panel, failed = settling.panel(db), dict(db.execute("SELECT model, count(*) FROM failures GROUP BY 1"))
        query = (
            "SELECT name, count(model), total(wanted = 0) FROM models LEFT JOIN responses ON model = name GROUP BY 1"
        )
        models = [Model(name, name in panel, n, int(done), failed.get(name, 0)) for name, n, done in db.execute(query)]
        query = (
            "SELECT at, handle, event, by, json_extract(detail, '$.reason') FROM notices ORDER BY rowid DESC LIMIT 50"
        )
        return Progress(
            dict.fromkeys(get_args(State), 0) | dict(db.execute("SELECT state, count(*) FROM tasks GROUP BY 1")),
            dict(db.execute("SELECT split, count(*) FROM tasks WHERE state = 'grade' AND split != '' GROUP BY 1")),
            models,
            int(db.execute("SELECT total(wanted) FROM responses WHERE wanted > 0").fetchone()[0]),
            dict.fromkeys(get_args(settling.Status), 0)
            | dict(db.execute("SELECT status, count(*) FROM items GROUP BY 1")),
            db.execute("SELECT count(*) FROM controls").fetchone()[0],
            [_rater(store, db, each) for each in clinicians.everyone(db)],
            [Notice(*row) for row in db.execute(query)],
        )


def agreements(store: Store, limit: int = 50) -> Agreements:
    """Over the items that have been graded on every response. Pairs are named by handle."""
    with store.reading() as db:
        counted = db.execute("SELECT alpha, count(*) FROM items WHERE status != 'grading' GROUP BY status, alpha")
        alphas = [alpha for alpha, count in counted for alpha in [alpha] * count]
        tables = defaultdict[tuple[str, str], "np.ndarray"](lambda: np.zeros((2, 2), np.int64))
        for first, second, first_met, second_met, count in db.execute("SELECT * FROM pairs WHERE count > 0"):
            tables[first, second][first_met, second_met] = count
        waiting = db.execute(
            "SELECT task_id, item, alpha, responses, raw FROM items JOIN tasks ON number = task "
            "WHERE status = 'low' AND licence IS NOT NULL ORDER BY alpha LIMIT ?",
            (limit,),
        )
        pairs = [Kappa.of(*pair, table) for pair, table in tables.items()]
        return Agreements(summarise_alpha(alphas), pairs, waiting.fetchall())


def _rater(store: Store, db: Connection, each: clinicians.Clinician) -> Rater:
    query = "SELECT count(*) FROM assignments WHERE handle = ? AND kind = 'grade' AND state = 'done'"
    (graded,) = db.execute(query, (each.handle,)).fetchone()
    shares = [share for _, share in controls.window(db, each)]
    mean = math.fsum(shares) / len(shares) if shares else None
    flags = each.simulated, each.retired, each.paused
    # The control that is due next is left out, or a coordinator who also grades could see it coming.
    owed = max(0, controls.owed(store, db, each) - 1)
    return Rater(each.handle, each.name, each.pseudonym, *flags, graded, len(shares), mean, owed)


def _rows(db: Connection, numbers: Iterable[int], with_draft: set[int]) -> list[Row]:
    query = (
        "SELECT task_id, state, version, specialty, language, split, json_extract(seed, '$.acuity'), "
        "json_extract(seed, '$.setting'), json_extract(seed, '$.signal'), "
        "substr(coalesce(nullif(json_extract(content, '$.prompt'), ''), json_extract(content, '$.context')), 1, 160) "
        "FROM tasks WHERE number = ?"
    )
    return [
        msgspec.structs.replace(Row(*db.execute(query, (n,)).fetchone()), has_draft=n in with_draft) for n in numbers
    ]
