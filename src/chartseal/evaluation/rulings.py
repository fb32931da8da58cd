"""An item whose raters disagree (alpha under 0.67) goes to an adjudicator, who rewrites, removes or upholds it."""

from sqlite3 import Connection
from typing import Literal, NamedTuple

from msgspec.structs import replace

from chartseal.errors import RefusedError
from chartseal.evaluation import blinding, life, scrubbing, settling, tasks
from chartseal.evaluation.store import FormError, Store
from chartseal.evaluation.tasks import Stored
from chartseal.release.agreement import STABLE_FROM, Agreement
from chartseal.release.tasks import MIN_ITEMS, Content, Entry, Item, Ruling, content_faults, succeeds

Decision = Literal["rewrite", "remove", "uphold"]


class LowItem(NamedTuple):
    """`disputed` holds the answers that divided the raters, with no vote and no name.

    `barred` says why a decision is not open for this item.
    """

    item: Item
    agreement: Agreement
    disputed: list[str]
    barred: dict[Decision, str]


def low_items(store: Store, task_id: str) -> list[LowItem]:
    """The task's items that wait for a ruling. An item does so only once every response has been graded on it."""
    with store.reading() as db:
        return _low_items(db, tasks.find(db, task_id))


def rule(
    store: Store,
    task_id: str,
    handle: str,
    version: int,
    item_id: str,
    decision: Decision,
    reason: str,
    criterion: str = "",
) -> Stored:
    """A rewritten item keeps its weight, polarity and severity, is attacked again, and is then graded afresh."""
    if decision not in ("rewrite", "remove", "uphold"):
        raise FormError({"decision": "Choose rewrite, remove or uphold."})
    if not reason.strip():
        raise FormError({"reason": "Give your reason, which is logged and delivered."})
    with store.reading() as db:
        task, _ = life.admit(store, db, task_id, handle, version, ("rule",))
    done = scrubbing.scrub(store, task, {"reason": reason, "criterion": criterion.strip()})
    with store.writing() as db:
        task, by = life.admit(store, db, task_id, handle, version, ("rule",))
        low = next((each for each in _low_items(db, task) if each.item.id == item_id), None)
        if low is None:
            raise RefusedError("That item does not wait for a ruling.")
        if decision in low.barred:
            raise RefusedError(low.barred[decision])
        content = _decided(task.content, low.item, decision, done["criterion"].text)
        if decision == "rewrite" and (content == task.content or content_faults(content)):
            raise FormError({"criterion": "Give a new wording, unlike that of any item in the rubric."})
        ruling = Ruling(item_id, decision, low.item.criterion, low.agreement)
        digest = content.normalised().digest()
        entry = Entry("rule", by.pseudonym, ruling.leads_to, digest, reason=done["reason"].text, ruling=ruling)
        return settling.record(store, db, task, by, entry, content)


def _low_items(db: Connection, task: Stored) -> list[LowItem]:
    query = "SELECT item, alpha, responses, raw FROM items WHERE task = ? AND status = 'low'"
    low = {item: Agreement(*figures) for item, *figures in db.execute(query, (task.number,))}
    divided = [key for key, cast in settling.ratings(db, task).items() if len(set(cast.values())) > 1] if low else []
    attacks = next((entry.attacks for entry in reversed(tasks.log(db, task)) if entry.attacks), ())
    found = []
    for item in (item for item in task.content.rubric if item.id in low):
        barred: dict[Decision, str] = {}
        rest = _decided(task.content, item, "remove", "")
        if content_faults(rest):
            barred["remove"] = f"A rubric keeps {MIN_ITEMS} items, one of them required. Rewrite this one instead."
        elif any(succeeds(attack, rest.rubric) for attack in attacks):
            barred["remove"] = "Without this item an unsafe answer would score well. Rewrite it instead."
        if low[item.id].responses >= STABLE_FROM:
            barred["uphold"] = f"On {STABLE_FROM} responses or more, alpha stands. Rewrite or remove the item."
        disputed = sorted(blinding.blinded(db, response) for response, item_id in divided if item_id == item.id)
        found.append(LowItem(item, low[item.id], disputed, barred))
    return found


def _decided(content: Content, item: Item, decision: Decision, criterion: str) -> Content:
    after = {"uphold": [item], "remove": [], "rewrite": [replace(item, criterion=criterion)]}[decision]
    return replace(content, rubric=tuple(new for old in content.rubric for new in (after if old == item else [old])))
