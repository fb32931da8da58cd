"""A delivery is a signed release that holds `tasks/` and `tasks/grading/`. It is verified before it is published."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from chartseal import atomic
from chartseal.errors import InputError, RefusedError
from chartseal.evaluation import clinicians, results, scores, settling, tasks
from chartseal.evaluation.store import Store
from chartseal.evaluation.tasks import Stored
from chartseal.evaluation.withdrawal import erase_withdrawn
from chartseal.release import Bundle, Chainer, Conformance, Manifest, Step, layout, params_digest, parse, timestamp
from chartseal.release.agreement import MIN_ALPHA, Agreement, summarise_alpha
from chartseal.release.tasks import MULTIPLIERS, Evaluation, Grading, Task, grading_file, task_file
from chartseal.verify import verify
from chartseal.workspace import revocations

_REASONS = {
    "attack": "waits for adversarial review",
    "revise": "waits for its author's revision",
    "adjudicate": "waits for adjudication",
    "unanswered": "has no model's answer to measure agreement on",
    "grading": "has responses that wait for raters",
    "low": f"has an item under alpha {MIN_ALPHA} that waits for its adjudicator",
    "unprobed": "lacks an answer from a reference model",
}


class Delivered(msgspec.Struct, frozen=True):
    release: Path
    manifest: Manifest
    evaluation: Evaluation


class _Shipped(NamedTuple):
    stored: Stored
    task: Task
    grading: Grading


def obstacles(store: Store) -> dict[str, list[str]]:
    """The ids of the unfinished tasks, by what each waits for. A seed that nobody has written is not yet a task."""
    with store.reading() as db:
        return _obstacles(db, store.workspace.policy.licence.reference)


def deliver(
    store: Store, out: Path | str, *, finished_only: bool = False, release_time: datetime | None = None
) -> Delivered:
    """Raises RefusedError while any task is unfinished, unless `finished_only` leaves those for a later delivery."""
    out, workspace = Path(out), store.workspace
    time, licence = datetime.fromisoformat(timestamp(release_time or store.clock())), workspace.policy.licence.reference
    if out.is_symlink() or atomic.is_taken(out):
        raise InputError(f"{out} already exists, and a delivery is never overwritten. Choose a new folder.")
    workspace.check_trusted("system", time)
    with workspace.exclusive():
        erase_withdrawn(store)
        with workspace.registry() as registry:
            revoked = revocations.current(registry, licence)
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as scratch:
            bundle = Bundle(Path(scratch, "release"), time)
            with store.reading() as db:
                manifest, evaluation, params = _write(store, db, bundle, Path(scratch), time, finished_only)
            manifest = replace(manifest, revocations=revoked.ship(bundle) if revoked else None)
            digest = bundle.seal(manifest, params, workspace.keys.signer("system"))
            verdict = verify(bundle.folder, workspace.trust, workers=1)
            if not verdict.intact:
                raise RefusedError(
                    f"The delivery failed its own verification, and was not published.\n{verdict.text()}"
                )
            bundle.folder.rename(out)
        if not manifest.draft:
            with store.writing() as db:
                db.execute("INSERT INTO deliveries VALUES (?, ?, ?)", (licence, manifest.number, digest))
    return Delivered(out, manifest, evaluation)


def _obstacles(db: Connection, licence: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for task_id, state, split, statuses in db.execute(
        "SELECT task_id, state, split, (SELECT group_concat(DISTINCT iif(status = 'grading' AND NOT EXISTS "
        "(SELECT 1 FROM responses WHERE responses.task = number AND model IS NOT NULL), 'unanswered', status)) "
        "FROM items WHERE task = number) FROM tasks "
        "WHERE licence = ? AND state IN ('attack', 'revise', 'adjudicate', 'grade') ORDER BY number",
        (licence,),
    ):
        causes = {state, *(statuses or "unanswered").split(","), *(() if split else ["unprobed"])}
        if reason := next((reason for cause, reason in _REASONS.items() if cause in causes), None):
            found.setdefault(reason, []).append(task_id)
    return found


def _write(
    store: Store, db: Connection, bundle: Bundle, scratch: Path, time: datetime, finished_only: bool
) -> tuple[Manifest, Evaluation, list[dict[str, Any]]]:
    policy = store.workspace.policy
    waiting = _obstacles(db, policy.licence.reference)
    shipped = _finished(db, policy.licence.reference, waiting, finished_only)
    released = tasks.configuration("release", "deliver")
    chainer, chains = Chainer(store.workspace.keys.signer("system"), time), []
    for stored, task, grading in shipped:
        attached = bundle.add(grading_file(task.task_id), _encode(grading))
        digest = bundle.add(task_file(task.task_id), _encode(replace(task, grading=attached.sha256))).sha256
        step = Step("release", bytes.fromhex(digest), params_digest(released))
        chains.append(chainer.extend(tasks.chain(db, stored), [step]))
    sources = sorted({str(each.stored.source) for each in shipped})
    evaluation = Evaluation(
        multipliers=MULTIPLIERS,
        tasks=len(shipped),
        splits=dict(Counter(each.task.split for each in shipped)),
        left_out={reason: len(ids) for reason, ids in waiting.items()} | _dropped(db, policy.licence.reference),
        models=tuple(sorted({response.model for each in shipped for response in each.grading.responses})),
        reference_models=tuple(sorted(settling.panel(db))),
        alpha=summarise_alpha([found.alpha for each in shipped for found in each.grading.agreement.values()]),
        sources=tuple(sources),
    )
    query = "SELECT number, digest FROM deliveries WHERE licence = ? ORDER BY number DESC"
    number, predecessor = db.execute(query, (policy.licence.reference,)).fetchone() or (0, None)
    manifest = replace(
        _inherited(db, bundle, sources, {audit for each in shipped for audit in each.task.audits}),
        controller=policy.controller,
        release_time=time,
        number=number + 1,
        predecessor=predecessor,
        ledger_root=bundle.merge(scratch / "shards", [], chains).ledger_root,
        evaluation=msgspec.to_builtins(evaluation),
    )
    _describe(bundle, manifest, shipped)
    params = [msgspec.json.decode(each) for (each,) in db.execute("SELECT configuration FROM params")]
    return manifest, evaluation, [released, *params]


def _finished(db: Connection, licence: str, waiting: dict[str, list[str]], finished_only: bool) -> list[_Shipped]:
    listed = "".join(f"\n  {len(ids):,} {reason}, such as {ids[0]}" for reason, ids in waiting.items())
    if waiting and not finished_only:
        raise RefusedError(f"Nothing was delivered. Finish or drop these tasks, or pass --finished-only:{listed}")
    unfinished = {task_id for ids in waiting.values() for task_id in ids}
    names, credentials, shipped = results.rater_names(db), clinicians.credentials(db), []
    for stored in tasks.select(db, "state = 'grade' AND licence = ?", licence):
        if stored.task_id not in unfinished:
            log, judgements = tasks.log(db, stored), results.judgements(db, stored, names)
            named = {entry.by for entry in log} | {each.rater for each in judgements}
            measured = db.execute("SELECT item, alpha, responses, raw FROM items WHERE task = ?", (stored.number,))
            grading = Grading(
                people={name: credentials[name] for name in named & credentials.keys()},
                log=tuple(log),
                responses=tuple(results.responses(db, stored)),
                judgements=tuple(judgements),
                agreement={item: Agreement(*figures) for item, *figures in measured},
            )
            shipped.append(_Shipped(stored, stored.as_task(), grading))
    if not shipped:
        raise RefusedError(f"No task under licence {licence} is finished, so there is nothing to deliver.{listed}")
    return sorted(shipped, key=lambda each: each.task.task_id)


def _dropped(db: Connection, licence: str) -> dict[str, int]:
    (count,) = db.execute("SELECT count(*) FROM tasks WHERE licence = ? AND state = 'dropped'", (licence,)).fetchone()
    return {"was dropped": count} if count else {}


def _inherited(db: Connection, bundle: Bundle, digests: Sequence[str], audits: set[str]) -> Manifest:
    """Risk and recall are those of the releases that the seeds came from: of several, the riskiest one's risk."""
    rows = [
        db.execute("SELECT manifest, opinion FROM sources WHERE digest = ?", (each,)).fetchone() for each in digests
    ]
    sources = [(parse(manifest, Manifest, "A seed's release"), opinion) for manifest, opinion in rows]
    sources.sort(key=lambda source: source[0].release_time)
    manifests = [manifest for manifest, _ in sources]
    riskiest, opinion = max(sources, key=lambda each: (each[0].conformance.risk != "met", each[0].risk.rho_max))
    if riskiest.expert_opinion:
        bundle.add(riskiest.expert_opinion.file, opinion)
    measured = [each for manifest in manifests for each in manifest.phi_recall.items() if each[0] in audits]
    recall = dict(sorted(measured, key=lambda each: each[1].passed))
    met = all(audit in recall and recall[audit].passed for audit in audits)
    return replace(
        riskiest,
        draft=any(manifest.draft for manifest in manifests),
        unit_count=0,
        splits={},
        phi_recall=recall,
        vocabulary_coverage={},
        unsafe=tuple(sorted({name for manifest in manifests for name in manifest.unsafe})),
        conformance=Conformance(
            recall="not_applicable" if not audits else "met" if met else "not_met",
            risk=riskiest.conformance.risk,
            coverage="not_applicable",
            evaluation="met",
        ),
    )


def _describe(bundle: Bundle, manifest: Manifest, shipped: Sequence[_Shipped]) -> None:
    licence = manifest.licence
    facts = [
        ("Controller", f"{manifest.controller} ({manifest.jurisdiction})"),
        ("Licence", licence.reference + ", exclusive" * licence.exclusive),
        ("Permitted uses", ", ".join(licence.permitted_uses)),
        ("Canary", shipped[0].task.canary),
    ]
    notes = ["DRAFT: for use inside the controller's organisation only. It must not be delivered."] * manifest.draft
    terms = [
        "The licence named above governs this delivery. This file only summarises it.",
        "Keep the canary with every copy of a task, so that training corpora can leave it out.",
        "Tasks on a signed revocation list must be purged within 30 days.",
    ]
    lines = [*notes, *(f"{name}: {value}" for name, value in facts), "", *terms, ""]
    bundle.add(layout.LICENCE, "\n".join(lines).encode())
    judgements = [judgement for each in shipped for judgement in each.grading.judgements]
    responses = [response for each in shipped for response in each.grading.responses]
    found = scores.score(scores.Results([each.task for each in shipped], judgements, responses, notes))
    bundle.add(layout.REPORT, scores.report(found, f"Evaluation delivery {manifest.number}", facts).encode())


def _encode(value: object) -> bytes:
    return msgspec.json.encode(value, order="deterministic") + b"\n"
