"""Delivery, what `verify` recomputes from it, and withdrawal."""

import json
import shutil
from hashlib import sha256

import pytest
from msgspec.structs import replace

from chartseal.build.withdrawal import withdraw
from chartseal.demo.evaluation import FINISHED, evaluate
from chartseal.errors import InputError, RefusedError
from chartseal.evaluation import answers, clinicians, delivery, drafts, life, overview, results, rulings, scores, seeds
from chartseal.evaluation.store import NotFoundError, Store
from chartseal.release import Release, events, parse
from chartseal.release.agreement import Agreement
from chartseal.release.tasks import Grading, Response, Task, grading_file, task_file
from chartseal.verify import purge, trace, verify
from chartseal.verify.tasks import task_faults
from chartseal.workspace import Workspace
from chartseal.workspace.people import record_ref
from tests.evaluation.bench import CONTENT, adjudicated, answered, clinician, grade_all, reviewed, truth
from tests.release import sample


def seeded(store, release, count):
    drawn = seeds.select(store, release, count)
    specialties = tuple(drawn.strata["specialty"])
    clinicians.register(store, *(clinician(handle, specialties=specialties) for handle in ("ann", "ben", "cat", "dan")))
    return [life.view(store, task_id).task for task_id in drawn.task_ids]


def grade(store):
    """Ben differs on one item, which leaves it under 0.67."""
    for handle, marks in (("ann", truth), ("ben", lambda sheet: truth(sheet) | {"i4": False}), ("dan", truth)):
        grade_all(store, handle, marks)


def finish(store, tasks):
    tasks = [answered(store, adjudicated(store, task)) for task in tasks]
    grade(store)
    return [rulings.rule(store, task.task_id, "cat", task.version, "i4", "uphold", "Clear enough.") for task in tasks]


@pytest.fixture(scope="module")
def delivered(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("delivered")
    store = Store(Workspace(shutil.copytree(built / "w", folder / "w")))
    (task,) = finish(store, seeded(store, built / "release", 1))
    return store, task.task_id, delivery.deliver(store, folder / "delivery").release


def test_delivery_is_refused_at_every_unfinished_step(site, tmp_path, cli):
    store, out = site.store, tmp_path / "out"
    task, other, _ = seeded(store, site.release, 3)

    def refused(message):
        with pytest.raises(RefusedError, match=message):
            delivery.deliver(store, out)
        assert not list(tmp_path.glob("*out*"))

    refused("nothing to deliver")
    task = adjudicated(store, task)
    refused("no model's answer")
    answered(store, task)
    refused("wait for raters")
    grade(store)
    refused("under alpha 0.67")
    waiting = cli("eval", "tasks", "--as", "cat", "--state", "grade", "--workspace", site.workspace.path).stdout
    assert task.task_id in waiting and "main" not in waiting
    rulings.rule(store, task.task_id, "cat", task.version, "i4", "uphold", "Clear enough.")
    life.author(store, other.task_id, "ann", 0, CONTENT)
    refused("adversarial review")
    first = delivery.deliver(store, out, finished_only=True)
    assert (first.evaluation.tasks, first.evaluation.left_out) == (1, {"waits for adversarial review": 1})
    with pytest.raises(InputError, match="never overwritten"):
        delivery.deliver(store, out, finished_only=True)
    life.drop(store, other.task_id, None, 1, "Too thin.")
    second = delivery.deliver(store, tmp_path / "second").manifest
    assert (second.number, second.predecessor) == (2, sha256((out / "MANIFEST.json").read_bytes()).hexdigest())


def test_a_rewritten_item_is_delivered_once_it_has_been_attacked_and_graded_again(site, tmp_path):
    store = site.store
    task = answered(store, adjudicated(store, *seeded(store, site.release, 1)))
    grade(store)
    task = rulings.rule(store, task.task_id, "cat", task.version, "i4", "rewrite", "Vague.", "Asks about smoking")
    assert list(delivery.obstacles(store)) == ["waits for adversarial review"]
    reviewed(store, task)
    for handle in ("ann", "ben"):
        grade_all(store, handle)
    assert verify(delivery.deliver(store, tmp_path / "out").release, store.workspace.trust, workers=1).ok


def test_a_delivery_verifies_here_and_elsewhere_and_names_nobody(delivered, shared):
    store, task_id, folder = delivered
    verdict = verify(folder, store.workspace.trust, workers=1)
    assert verdict.ok and (verdict.conditions[4].status, verdict.conditions[4].basis) == ("met", "recomputed")
    assert sample.second_opinion(shared, folder, store.workspace.trust_file)["problems"] == []
    history = trace(folder, task_id, store.workspace.trust)
    steps = [history.params[event.params_digest]["step"] for event in history.events]
    assert history.ok and steps == ["seed", "author", "attack", "adjudicate", "probe", "rule", "deliver"]
    everything = b"".join(sample.snapshot(folder).values())
    assert not any(name in everything for name in (b'"ann"', b'"Ann"', b"L-ann"))
    assert scores.score(scores.read_delivery(folder)) == scores.score(results.from_store(store))


def flip(grading, item_id):
    first = next(each for each in grading.judgements if each.item_id == item_id)
    return replace(
        grading, judgements=tuple(replace(j, met=not j.met) if j is first else j for j in grading.judgements)
    )


def without(grading, action):
    return replace(grading, log=tuple(entry for entry in grading.log if entry.action != action))


def altered(grading, action, **changes):
    return replace(grading, log=tuple(replace(e, **changes) if e.action == action else e for e in grading.log))


def by_models(grading):
    return replace(grading, judgements=tuple(replace(each, rater_kind="model") for each in grading.judgements))


def slipping(grading):
    (attack,) = grading.log[2].attacks
    return altered(grading, "attack", attacks=(replace(attack, met=attack.met | {"i7": False}),))


def rated_by_its_adjudicator(grading):
    rater, adjudicator = grading.judgements[0].rater, grading.log[3].by
    return replace(
        grading, judgements=tuple(replace(j, rater=adjudicator) if j.rater == rater else j for j in grading.judgements)
    )


def rewritten_unattacked(grading):
    return altered(grading, "rule", ruling=replace(grading.log[-1].ruling, decision="rewrite"))


DAMAGE = {
    "rating adjudicator": ("task_people", lambda t, g: (t, rated_by_its_adjudicator(g))),
    "unattacked rewrite": ("task_unreviewed", lambda t, g: (t, rewritten_unattacked(g))),
    "flipped rating": ("task_alpha", lambda t, g: (t, flip(g, "i1"))),
    "stated alpha": ("task_alpha", lambda t, g: (t, replace(g, agreement=g.agreement | {"i4": Agreement(0.9, 2, 1)}))),
    "no alpha": ("task_alpha", lambda t, g: (t, replace(g, agreement={}))),
    "no ruling": ("task_alpha_low", lambda t, g: (t, without(g, "rule"))),
    "no reason": ("task_alpha_low", lambda t, g: (t, altered(g, "rule", reason=""))),
    "no attack": ("task_unreviewed", lambda t, g: (t, without(g, "attack"))),
    "no adjudication": ("task_unreviewed", lambda t, g: (t, without(g, "adjudicate"))),
    "later edit": ("task_unreviewed", lambda t, g: (replace(t, gold="Other."), g)),
    "attack scores well": ("task_attack", lambda t, g: (t, slipping(g))),
    "own attacker": ("task_people", lambda t, g: (t, altered(g, "attack", by=g.log[1].by))),
    "unregistered": ("task_people", lambda t, g: (t, replace(g, people={}))),
    "one licence": ("task_people", lambda t, g: (t, replace(g, people=dict.fromkeys(g.people, g.people[g.log[1].by])))),
    "judge as rater": ("task_ungraded", lambda t, g: (t, by_models(g))),
    "doubled rater": ("task_grading", lambda t, g: (t, replace(g, judgements=g.judgements * 2))),
    "wrong split": ("task_probe", lambda t, g: (replace(t, split="calibration"), g)),
    "no probe": ("task_probe", lambda t, g: (t, without(g, "probe"))),
    "short rubric": ("task_rubric", lambda t, g: (replace(t, rubric=t.rubric[:5]), g)),
}  # fmt: skip


@pytest.mark.parametrize("name", DAMAGE)
def test_even_a_signer_cannot_pass_off_a_faulty_task(delivered, name):
    _, task_id, folder = delivered
    release, (code, damage) = Release(folder), DAMAGE[name]
    task, grading = (
        parse(release.read(task_file(task_id)), Task, ""),
        parse(release.read(grading_file(task_id)), Grading, ""),
    )
    *steps, last = events(release.chain(task_id))
    signed = {entry.action: event for entry, event in zip(grading.log, steps, strict=True)}

    def codes(task, grading):
        chain = [replace(signed[entry.action], output_digest=entry.digest().hex()) for entry in grading.log]
        return {code for code, _ in task_faults(task, grading, [*chain, last], ["bad-1", "good-1"], False)}

    assert codes(task, grading) == set() and code in codes(*damage(task, grading))
    assert next(task_faults(task, without(grading, "rule"), [*steps, last], [], False))[0] == "task_log"


@pytest.mark.parametrize(
    ("name", "change", "code"),
    [
        ("grading", lambda value: value["judgements"].pop(), "task_grading"),
        ("grading", lambda value: value.pop("log"), "task_malformed"),
        ("manifest", lambda value: value["evaluation"]["alpha"].update(low=0), "task_manifest"),
        ("manifest", lambda value: value["evaluation"].update(tasks=2), "task_manifest"),
        ("manifest", lambda value: value.update(evaluation=None), "task_manifest"),
    ],
)
def test_verify_finds_a_file_that_was_changed_and_signed_again(delivered, tmp_path, name, change, code):
    store, task_id, folder = delivered
    copy = shutil.copytree(folder, tmp_path / "copy")
    path = copy / (grading_file(task_id) if name == "grading" else "MANIFEST.json")
    change(value := json.loads(path.read_bytes()))
    path.write_text(json.dumps(value))
    sample.sign_again(copy, store.workspace.keys.signer("system"))
    verdict = verify(copy, store.workspace.trust, workers=1)
    assert code in verdict.finding_counts and verdict.conditions[4].status == "not_met"


def test_a_withdrawn_patients_task_is_erased_revoked_and_purged(site, tmp_path):
    store, trust = site.store, site.workspace.trust
    gone, kept = finish(store, seeded(store, site.release, 2))
    delivery.deliver(store, tmp_path / "first")
    answers.add(store, [Response(gone.task_id, "late-1", "An unmistakable answer.")])
    answers.set_panel(store, ["good-1", "bad-1"])
    drafts.save(store, "ann", gone.task_id, "An unmistakable draft.")
    with site.workspace.registry() as db:
        (records,) = db.execute("SELECT records FROM units WHERE unit_id = ?", (gone.encounter_id,)).fetchone()
    (patient,) = (
        patient.id
        for patient in site.hospital.patients
        if any(record_ref(site.workspace.keys, f"Encounter/{visit.id}") in records for visit in patient.visits)
    )
    (listed,) = withdraw(site.workspace, patients=[patient]).lists

    assert b"unmistakable" not in b"".join(path.read_bytes() for path in site.workspace.vault.glob("evaluation*"))
    with pytest.raises(NotFoundError):
        life.view(store, gone.task_id)
    assert {pair.ratings for pair in overview.agreements(store).pairs} == {14}
    assert not verify(tmp_path / "first", trust, revocations=listed.file, workers=1).ok
    assert purge(tmp_path / "first", listed.file, trust, workers=1).ok
    second = delivery.deliver(store, tmp_path / "second").release
    for folder in (tmp_path / "first", second):
        assert [task.task_id for task in scores.read_delivery(folder).tasks] == [kept.task_id]
        assert not list(folder.rglob(f"{gone.task_id}*"))
    assert gone.task_id in (second / "REVOCATIONS.json").read_text()


def test_the_demo_is_labelled_as_simulated_and_leaves_work_at_each_step(site, tmp_path):
    done = evaluate(site.workspace, site.release, site.hospital.vocabulary, tmp_path / "delivery")
    assert done.scores.tasks == FINISHED and set(done.scores.raters.values()) == {"simulated"}
    assert "SIMULATED" in scores.summary(done.scores) and "SIMULATED" in (done.delivery / "REPORT.html").read_text()
    progress = overview.progress(site.store)
    assert progress.ratings_wanted and all(progress.tasks[state] for state in ("author", "attack", "adjudicate"))
