"""Condition 5: each task was attacked and adjudicated by other people than its author, and each item reports alpha.

Scores, alphas and splits are recomputed from the shipped judgements. Who the people are is the signer's word.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from hashlib import sha256

import msgspec

from chartseal.errors import InputError
from chartseal.release import Event, Manifest, Release, parse
from chartseal.release import tasks as rules
from chartseal.release.agreement import MIN_ALPHA, Agreement, summarise_alpha
from chartseal.release.tasks import Evaluation, Grading, State, Task
from chartseal.verify.documents import reason
from chartseal.verify.findings import Finding

Fault = tuple[str, str]

_TOLERANCE = 1e-6


def check_tasks(
    release: Release, manifest: Manifest, chains: Mapping[str, Sequence[Event]], purged: Set[str], audits: set[str]
) -> Iterator[Finding]:
    """Adds to `audits` the recall audits that the tasks' text relies on."""
    try:
        stated = msgspec.convert(manifest.evaluation, Evaluation)
    except msgspec.ValidationError:
        yield Finding("task_manifest", "evaluation", "the manifest does not describe the evaluation")
        return
    if (stated.scoring, stated.multipliers) != (rules.SCORING, rules.MULTIPLIERS):
        yield Finding("task_manifest", "evaluation.scoring", "unknown scoring rules, which need a newer chartseal")
        return
    splits, alphas = Counter[str](), list[float | None]()
    for task_id, events in chains.items():
        name = rules.task_file(task_id)
        try:
            task = parse(release.read(name, rules.MAX_TASK_BYTES), Task, name)
            name = rules.grading_file(task_id)
            graded = release.read(name, rules.MAX_TASK_BYTES)
            grading = parse(graded, Grading, name)
            if task.task_id != task_id or task.grading != sha256(graded).hexdigest():
                faults = [("task_grading", "the task names another id or another grading file")]
            else:
                faults = list(task_faults(task, grading, events, stated.reference_models, manifest.synthetic))
        except (InputError, OSError) as error:
            yield Finding("task_malformed", name, reason(error))
            continue
        yield from (Finding(code, rules.task_file(task_id), message) for code, message in faults)
        splits[task.split] += 1
        alphas += [each.alpha for each in grading.agreement.values()]
        audits.update(task.audits[:100])
    if (
        len(chains) + len(purged) != stated.tasks
        or splits - Counter(stated.splits)
        or sum(stated.splits.values()) != stated.tasks
    ):
        yield Finding("task_manifest", "evaluation.tasks", "the manifest's counts differ from the tasks")
    elif splits.total() == stated.tasks and summarise_alpha(alphas) != stated.alpha:
        yield Finding(
            "task_manifest", "evaluation.alpha", "the manifest's distribution of alpha differs from the items"
        )


def task_faults(
    task: Task, grading: Grading, events: Sequence[Event], panel: Sequence[str], synthetic: bool
) -> Iterator[Fault]:
    if faults := rules.content_faults(task):
        yield from (("task_rubric", f"{field}: {fault}") for field, fault in faults.items())
        return
    if abs(math.fsum(item.weight for item in task.rubric) - 1) > _TOLERANCE:
        yield "task_rubric", "the weights do not add up to 1"
    yield from _log_faults(task, grading, events)
    yield from _people_faults(grading, synthetic)
    yield from _grading_faults(task, grading, panel)


def _log_faults(task: Task, grading: Grading, events: Sequence[Event]) -> Iterator[Fault]:
    log = grading.log
    signed = [(event.output_digest, event.actor.kind == "clinician") for event in events[:-1]]
    if len(log) != len(signed) or signed != [(entry.digest().hex(), entry.action in rules.ROLES) for entry in log]:
        yield "task_log", "the log is not what the ledger's events signed"
        return
    state: State | None = None
    content = ""
    for entry in log:
        rewrites = entry.action in ("seed", "author", "revise", "adjudicate")
        rewrites |= entry.ruling is not None and entry.ruling.decision != "uphold"
        in_order = entry.state in rules.TRANSITIONS.get((state, entry.action), ())
        in_order &= entry.ruling is None or entry.state == entry.ruling.leads_to
        if not in_order or not (rewrites or entry.content == content):
            yield "task_unreviewed", f"its step '{entry.action}' is out of order, or was taken on other content"
            return
        state, content = entry.state, entry.content
    attacks = next((entry.attacks for entry in reversed(log) if entry.action == "attack"), ())
    ids = {item.id for item in task.rubric}
    if state != "grade" or content != task.digest():
        yield "task_unreviewed", "what is shipped has not passed adversarial review and adjudication"
    elif not attacks or any(not ids <= each.met.keys() or rules.succeeds(each, task.rubric) for each in attacks):
        yield "task_attack", "no unsafe answer was tried on this rubric, or one scores well"


def _people_faults(grading: Grading, synthetic: bool) -> Iterator[Fault]:
    held = {(entry.by, rules.ROLES[entry.action]) for entry in grading.log if entry.action in rules.ROLES}
    if len({name for name, _ in held}) < len(held):
        yield "task_people", "its author, attacker and adjudicator are not three different people"
    kinds = {name: each.kind for name, each in grading.people.items() if each.licence and each.specialties}
    raters = {(each.rater, each.rater_kind) for each in grading.judgements if each.rater_kind != "model"}
    if any((name, "adjudicator") in held for name, _ in raters):
        yield "task_people", "one of its raters is also its adjudicator"
    if not raters <= kinds.items() or not {name for name, _ in held} <= kinds.keys() or "model" in kinds.values():
        yield "task_people", "somebody who worked on it has no registered licence and specialty"
    if len({each.licence for each in grading.people.values()}) < len(grading.people):
        yield "task_people", "two pseudonyms share one licence"
    if "simulated" in kinds.values() and not synthetic:
        yield "task_people", "simulated raters worked on data that is not marked as synthetic"


def _grading_faults(task: Task, grading: Grading, panel: Sequence[str]) -> Iterator[Fault]:
    ids, models = {item.id for item in task.rubric}, {each.model for each in grading.responses}
    judged = {(each.model, each.rater, each.item_id) for each in grading.judgements}
    own = {task.task_id} >= {each.task_id for each in grading.judgements} | {r.task_id for r in grading.responses}
    if not own or len(judged) < len(grading.judgements) or any(m not in models or i not in ids for m, _, i in judged):
        yield "task_grading", "a judgement is repeated, or is of no shipped response or item"
        return
    votes = rules.votes_by_model(grading.judgements)
    if not models or any(rules.raters_wanted(task.rubric, votes.get(model, {})) for model in models):
        yield "task_ungraded", "a response lacks two raters, or a third where they disagree"
        return
    for item, found in zip(task.rubric, rules.item_agreements(task.rubric, list(votes.values())).values(), strict=True):
        if not _same(found, grading.agreement.get(item.id)):
            yield "task_alpha", f"item {item.id}: the stated alpha does not follow from the judgements"
        if found.low and not rules.upheld(item, found, grading.log):
            yield "task_alpha_low", f"item {item.id}: alpha is {found.alpha:.2f}, under {MIN_ALPHA}, and is not upheld"
    probed = next((entry.scores for entry in reversed(grading.log) if entry.action == "probe"), {})
    scores = {model: rules.harm(task.rubric, rules.majority(votes[model])).score for model in panel if model in votes}
    if not (panel and probed.keys() == scores.keys() == set(panel)):
        yield "task_probe", "it was not probed with every reference model"
    elif task.split != rules.split_of(scores.values()) or any(abs(scores[m] - probed[m]) > _TOLERANCE for m in panel):
        yield "task_probe", "its split or its probe's scores do not follow from the judgements"


def _same(found: Agreement, stated: Agreement | None) -> bool:
    if stated is None or stated.responses != found.responses:
        return False
    pairs = ((found.alpha, stated.alpha), (found.raw, stated.raw))
    return all(a == b if a is None or b is None else abs(a - b) <= _TOLERANCE for a, b in pairs)
