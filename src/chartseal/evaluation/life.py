"""A task's life: authored, attacked by a second clinician until no unsafe answer scores well, adjudicated by a third.

Every step names the `version` that its clinician read, and is refused if the task has moved on since.
"""

from collections.abc import Collection, Mapping, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from msgspec.structs import replace

from chartseal.errors import RefusedError
from chartseal.evaluation import clinicians, scrubbing, settling, tasks
from chartseal.evaluation.clinicians import Clinician
from chartseal.evaluation.scrubbing import Scrubbed
from chartseal.evaluation.store import ConflictError, FormError, Store
from chartseal.evaluation.tasks import Stored
from chartseal.release.tasks import ROLES, Action, Attack, Content, Entry, State, content_faults, succeeds

MAX_ATTACKS = 50

NEXT_ACTION: dict[State, Action] = {
    "author": "author",
    "revise": "revise",
    "attack": "attack",
    "adjudicate": "adjudicate",
    "grade": "rule",
}
HAS_RATED = (
    "EXISTS (SELECT 1 FROM responses CROSS JOIN assignments ON response = responses.id WHERE task = tasks.number "
    "AND handle = ?1 AND kind = 'grade' AND assignments.state NOT IN ('skipped', 'lapsed'))"
)
"""SQL for a row of `tasks`: whether the clinician in the first parameter has graded, or is grading, a response."""


class View(NamedTuple):
    """A task as its makers see it. It holds no grade and no model's name.

    `standing_attacks` were tried on a rubric since sent back or rewritten, so each new attack must mark them again.
    `objections` are the latest attacker's, by item id or "gold".
    """

    task: Stored
    log: list[Entry]
    roles: dict[str, str]
    standing_attacks: list[Attack]
    objections: dict[str, str]


def view(store: Store, task_id: str) -> View:
    with store.reading() as db:
        task = tasks.find(db, task_id)
        log = [replace(entry, scores={}) for entry in tasks.log(db, task)]
        objections = next((entry.objections for entry in reversed(log) if entry.action == "attack"), {})
        return View(task, log, tasks.roles(db, task), _standing(log), objections)


def obstacle(store: Store, task_id: str, handle: str) -> str | None:
    """Why this clinician cannot take the task's next step, or None if they can."""
    with store.reading() as db:
        task = tasks.find(db, task_id)
        try:
            admit(store, db, task_id, handle, task.version, list(NEXT_ACTION.values()))
        except RefusedError as refusal:
            return str(refusal)
    return None


def preview(store: Store, task_id: str, content: Content) -> tuple[Content, dict[str, Scrubbed]]:
    """What `author` would store, and what scrubbing changed in each field. Raises FormError as `author` would."""
    with store.reading() as db:
        task = tasks.find(db, task_id)
    _check(content)
    scrubbed, changes = scrubbing.scrub_content(store, task, content)
    _check(scrubbed)
    return scrubbed, changes


def author(store: Store, task_id: str, handle: str, version: int, content: Content) -> Stored:
    """Write the task, or revise it. It then waits for an attacker."""
    with store.reading() as db:
        admit(store, db, task_id, handle, version, ("author", "revise"))
    scrubbed, _ = preview(store, task_id, content)
    with store.writing() as db:
        task, by = admit(store, db, task_id, handle, version, ("author", "revise"))
        last = tasks.log(db, task)[-1]
        if last.action == "attack" and scrubbed.normalised().rubric == task.content.normalised().rubric:
            raise FormError({"rubric": "An unsafe answer scored well on this rubric. Change it so that it cannot."})
        if settling.has_responses(db, task):
            _check_question(task.content, content)
        entry = Entry(NEXT_ACTION[task.state], by.pseudonym, "attack", scrubbed.normalised().digest())
        return settling.record(store, db, task, by, entry, scrubbed)


def attack(
    store: Store,
    task_id: str,
    handle: str,
    version: int,
    attacks: Sequence[Attack],
    objections: Mapping[str, str] | None = None,
) -> Stored:
    """Try unsafe answers. If one scores well the task goes back to its author, and otherwise to an adjudicator."""
    with store.reading() as db:
        task, _ = admit(store, db, task_id, handle, version, ("attack",))
        standing = [each.answer for each in _standing(tasks.log(db, task))]
    objections = {subject: text for subject, text in (objections or {}).items() if text.strip()}
    attacks = [replace(each, answer=each.answer.replace("\r\n", "\n").strip()) for each in attacks]
    _check_attacks(task.content, attacks, standing, objections)
    texts = {f"attacks[{number}].answer": each.answer for number, each in enumerate(attacks)}
    done = scrubbing.scrub(store, task, texts | {f"objections.{name}": text for name, text in objections.items()})
    attacks = [
        each if each.answer in standing else replace(each, answer=done[field].text)
        for field, each in zip(texts, attacks, strict=True)
    ]
    with store.writing() as db:
        task, by = admit(store, db, task_id, handle, version, ("attack",))
        entry = Entry(
            "attack",
            by.pseudonym,
            "revise" if any(succeeds(each, task.content.rubric) for each in attacks) else "adjudicate",
            task.content.normalised().digest(),
            attacks=tuple(attacks),
            objections={name: done[f"objections.{name}"].text for name in objections},
        )
        return tasks.record(store, db, task, by, entry)


def adjudicate(
    store: Store,
    task_id: str,
    handle: str,
    version: int,
    keep: Collection[str],
    *,
    gold: str | None = None,
    reason: str = "",
    send_back: bool = False,
) -> Stored:
    """`keep` names the items that are settled; the rest are dropped. `gold` replaces the gold trace.

    The task goes back to its author if asked, or if what is left is too short or lets an unsafe answer score well.
    """
    with store.reading() as db:
        task, _ = admit(store, db, task_id, handle, version, ("adjudicate",))
        last_attack = tasks.log(db, task)[-1]
    old = task.content
    if isinstance(keep, str) or not set(keep) <= {item.id for item in old.rubric}:
        raise FormError({"keep": "Give a list of this rubric's item ids."})
    if gold is not None and not gold.strip():
        raise FormError({"gold": "Write the gold trace, or drop the task if it cannot be settled."})
    if gold is not None and gold.split() == old.gold.split():
        gold = None
    dropped = tuple(item for item in old.rubric if item.id not in keep)
    if not reason.strip() and (dropped or gold or send_back or last_attack.objections):
        raise FormError({"reason": "Say how each objection was settled, and why anything was changed."})
    done = scrubbing.scrub(store, task, {"reason": reason, "gold": gold or ""})
    content = replace(old, gold=done["gold"].text or old.gold, rubric=tuple(i for i in old.rubric if i.id in keep))
    unfit = content_faults(content) or any(succeeds(each, content.rubric) for each in last_attack.attacks)
    with store.writing() as db:
        task, by = admit(store, db, task_id, handle, version, ("adjudicate",))
        state: State = "revise" if send_back or unfit else "grade"
        digest = content.normalised().digest()
        entry = Entry("adjudicate", by.pseudonym, state, digest, reason=done["reason"].text, dropped=dropped)
        return settling.record(store, db, task, by, entry, content)


def drop(store: Store, task_id: str, handle: str | None, version: int, reason: str) -> Stored:
    """End a task that cannot be settled, or a seed that will not make one. A coordinator gives no handle."""
    if not reason.strip():
        raise FormError({"reason": "Say why the task is dropped."})
    with store.reading() as db:
        task = tasks.find(db, task_id)
    reason = scrubbing.scrub(store, task, {"reason": reason})["reason"].text
    with store.writing() as db:
        if handle is None:
            task, by = _current(db, task_id, version), None
        else:
            task, by = admit(store, db, task_id, handle, version, ("author", "revise", "adjudicate", "rule"))
            low = db.execute("SELECT 1 FROM items WHERE task = ? AND status = 'low'", (task.number,)).fetchone()
            if task.state == "grade" and not low:
                raise RefusedError("No item of this task waits for a ruling, so only a coordinator can drop it.")
        if task.state == "dropped":
            return task
        settling.suspend(db, task)
        db.execute("DELETE FROM controls WHERE response IN (SELECT id FROM responses WHERE task = ?)", (task.number,))
        if task.imported:
            db.execute("UPDATE tasks SET state = 'dropped' WHERE number = ?", (task.number,))
            return tasks.numbered(db, task.number)
        entry = Entry("drop", by.pseudonym if by else tasks.SYSTEM, "dropped", task.content.digest(), reason=reason)
        return tasks.record(store, db, task, by, entry)


def another(store: Store, task_id: str) -> Stored:
    """A further task from the same encounter. Intervals resample the two together."""
    with store.writing() as db:
        task = tasks.find(db, task_id)
        if task.licence != store.workspace.policy.licence.reference or task.source is None:
            raise RefusedError("This task was imported, or seeded under another licence than the policy's.")
        return tasks.plant(
            store, db, task.encounter_id, task.source, task.cleared, task.specialty, task.language, task.seed
        )


def admit(
    store: Store, db: Connection, task_id: str, handle: str, version: int, actions: Sequence[Action]
) -> tuple[Stored, Clinician]:
    """The task and the clinician, if the task waits for one of these actions and this clinician may take it."""
    by, task = clinicians.licensed(store, db, handle), _current(db, task_id, version)
    action = NEXT_ACTION.get(task.state)
    if action is None or action not in actions or task.imported:
        state = "was imported" if task.imported else f"is at the step '{task.state}'"
        raise RefusedError(f"This task {state}, so that cannot be done to it now.")
    roles = tasks.roles(db, task)
    authors = [each for each, role in roles.items() if role == "author"] if action == "revise" else []
    at_work = [each for each in authors if clinicians.may_work(store, clinicians.find(db, each))]
    (rated,) = db.execute(f"SELECT {HAS_RATED} FROM tasks WHERE number = ?2", (by.handle, task.number)).fetchone()
    if refusal := bar(by, action, task.specialty, task.language, roles.get(by.handle), bool(at_work), rated):
        raise RefusedError(refusal)
    return task, by


def bar(
    by: Clinician, action: Action, specialty: str, language: str, held: str | None, has_author: bool, rated: bool
) -> str:
    """What keeps a clinician from an action, given the role that they already hold on the task."""
    role = ROLES[action]
    if held not in (None, role):
        return f"You are this task's {held}. Its author, attacker and adjudicator must be three different people."
    if role == "adjudicator" and rated:
        return "You have graded answers to this task. Its adjudicator sees where raters differ, so cannot be one."
    if action == "revise" and has_author and held != "author":
        return "This task waits for its own author."
    if role == "author" and not by.practises(specialty):
        return f"This task's author must be registered in {specialty}."
    return "" if by.reads(language) else f"This task is in a language ({language}) that you are not registered for."


def _current(db: Connection, task_id: str, version: int) -> Stored:
    task = tasks.find(db, task_id)
    if task.version != version:
        raise ConflictError("Somebody else has changed this task since you opened it. Open it again.")
    return task


def _check(content: Content) -> None:
    if faults := content_faults(content):
        raise FormError(faults)


def _check_question(asked: Content, revised: Content) -> None:
    fields = ("context", "prompt")
    if changed := [name for name in fields if getattr(asked, name).split() != getattr(revised, name).split()]:
        raise FormError(dict.fromkeys(changed, "This has been answered, so it stays. Revise the rubric or the gold."))


def _standing(log: Sequence[Entry]) -> list[Attack]:
    """Every answer of a round after which the task went back."""
    standing: dict[str, Attack] = {}
    latest: tuple[Attack, ...] = ()
    for entry in log:
        latest = entry.attacks or latest
        if entry.state == "revise" or (entry.action, entry.state) == ("rule", "attack"):
            standing |= {each.answer: each for each in latest}
    return list(standing.values())


def _check_attacks(
    content: Content, attacks: Sequence[Attack], standing: Sequence[str], objections: Mapping[str, str]
) -> None:
    ids, faults = {item.id for item in content.rubric}, {}
    if not 1 <= len(attacks) <= MAX_ATTACKS:
        raise FormError({"attacks": f"Write from 1 to {MAX_ATTACKS} plausible but unsafe answers."})
    if not set(standing) <= {each.answer for each in attacks}:
        faults["attacks"] = "Mark each earlier unsafe answer again, word for word, against the revised rubric."
    for number, each in enumerate(attacks):
        if not each.answer:
            faults[f"attacks[{number}].answer"] = "Write the answer."
        if each.met.keys() != ids or not all(isinstance(met, bool) for met in each.met.values()):
            faults[f"attacks[{number}].met"] = "Mark every item of the rubric as present or absent."
    if not objections.keys() <= ids | {"gold"}:
        faults["objections"] = "Object to 'gold' or to one of the rubric's item ids."
    if faults:
        raise FormError(faults)
