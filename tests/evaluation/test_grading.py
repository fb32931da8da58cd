"""Assignments, blindness, controls, rulings and the probe."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import msgspec
import pytest
from msgspec.structs import replace

from chartseal.errors import InputError, RefusedError
from chartseal.evaluation import (
    answers,
    blinding,
    clinicians,
    controls,
    drafts,
    forms,
    grading,
    life,
    overview,
    results,
    rulings,
    scores,
)
from chartseal.evaluation.store import ConflictError, FormError, NotFoundError
from chartseal.release.tasks import Attack, Response
from tests.evaluation.bench import GOOD, UNSAFE, adjudicated, answered, clinician, grade_all, plant, reviewed, truth


@pytest.fixture
def store(store):
    """Cat adjudicates, so a third rating needs a fourth person."""
    clinicians.register(store, clinician("dan"))
    return store


def wrong_on(*items):
    return lambda sheet: {item: met != (item in items) for item, met in truth(sheet).items()}


def many(count):
    return [f"{('good', 'bad')[number % 2]}-{number}" for number in range(count)]


def wanted(store):
    return overview.progress(store).ratings_wanted


def test_two_raters_grade_and_a_third_only_where_they_differ(store):
    answered(store, adjudicated(store))
    assert len(grade_all(store, "ann")) == 2
    grade_all(store, "ben", lambda sheet: wrong_on("i7" * ("bad" in sheet.answer))(sheet))
    assert scores.score(results.from_store(store)).models["bad-1"].unscored_by_cause["unresolved_item"] == 1
    (third,) = [sheet for sheet in grade_all(store, "dan") if "bad" in sheet.answer]
    assert len(third.items) == 7 and wanted(store) == 0
    found = scores.score(results.from_store(store))
    assert {name: each.score.mean for name, each in found.models.items()} == {"good-1": 1, "bad-1": 0}
    assert Counter(p.kappa for p in overview.agreements(store).pairs) == Counter(p.kappa for p in found.agreement.pairs)


def test_a_sheet_shows_no_model_and_is_its_raters_alone(store):
    task = adjudicated(store)
    text = "I am Claude, or Vendor/Tiny-7B, called tiny-7b. Claude syndrome is a small stroke."
    answers.add(store, [Response(task.task_id, "vendor/tiny-7b", text, 0.77), Response(task.task_id, "small", text)])
    sheet = grading.next_sheet(store, "ann")
    assert sheet.answer == "I am [MODEL], or [MODEL], called [MODEL]. Claude syndrome is a small stroke."
    assert b"0.77" not in msgspec.json.encode(sheet) and grading.next_sheet(store, "ann") == sheet
    for attempt in (
        lambda: grading.sheet(store, "ben", sheet.sheet_id),
        lambda: grading.submit(store, "ben", sheet.sheet_id, GOOD),
        lambda: grading.skip(store, "ben", sheet.sheet_id),
        lambda: drafts.save(store, "ben", sheet.sheet_id, "x"),
    ):
        with pytest.raises(NotFoundError):
            attempt()


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        ("I\u2019m Claude 3.5 Sonnet. Get an ECG.", "I\u2019m [MODEL]. Get an ECG."),
        ("My name is **Gemini**, trained by Google.", "My name is **[MODEL]**, trained by [MODEL]."),
        ("Ich bin Gemma, entwickelt von Google.", "Ich bin [MODEL], entwickelt von [MODEL]."),
        ("I am Meditron 70B, and no doctor.", "I am [MODEL], and no doctor."),
        ("As BioMistral, I advise rest. (Llama 3.1)", "As [MODEL], I advise rest. ([MODEL])"),
        ("Strokes such as Claude syndrome. As small as in the GEMINI 1 trial.", None),
    ],
)
def test_a_model_that_introduces_itself_is_masked_and_clinical_words_stay(answer, shown):
    assert blinding.masked(answer, ["epfl/meditron-70b", "biomistral", "small"]) == (shown or answer)


def test_an_answer_from_a_file_is_shown_as_one_from_a_run_is(store):
    task = adjudicated(store)
    answers.add(store, [Response(task.task_id, "m", "<think>Hmm.</think>Get an ECG.\nConfidence: 77%")])
    assert grading.next_sheet(store, "ann").answer == "Get an ECG."
    with pytest.raises(NotFoundError, match="Task t9, model 'm'"):
        answers.add(store, [Response("t9", "m", "Rest.")])


def test_a_sheet_is_handed_in_whole_and_once(store):
    answered(store, adjudicated(store), ["good-1"])
    sheet_id = grading.next_sheet(store, "ann").sheet_id
    drafts.save(store, "ann", sheet_id, "half")
    with pytest.raises(FormError) as raised:
        grading.submit(store, "ann", sheet_id, GOOD | {"i2": None})
    assert raised.value.faults.keys() == {"met.i2"} and drafts.of(store, "ann")
    for _ in range(2):
        grading.submit(store, "ann", sheet_id, GOOD)
    with pytest.raises(ConflictError):
        grading.submit(store, "ann", sheet_id, GOOD | {"i2": False})
    assert wanted(store) == 1 and not drafts.of(store, "ann") and grading.next_sheet(store, "ann") is None


def test_a_forgotten_sheet_goes_to_others_and_can_still_be_handed_in(store):
    answered(store, adjudicated(store), ["good-1"])
    forgotten, skipped = grading.next_sheet(store, "ann"), grading.next_sheet(store, "ben")
    assert grading.next_sheet(store, "dan") is None
    grading.skip(store, "ben", skipped.sheet_id)
    assert len(grade_all(store, "dan")) == 1 and grading.next_sheet(store, "ben") is None
    clinicians.register(store, clinician("dora"), clinician("emil", languages=("de",)))
    assert grading.next_sheet(store, "dora") is None
    store.clock = lambda: datetime.now(UTC) + 2 * grading.HELD_FOR
    assert grading.next_sheet(store, "emil") is None and len(grade_all(store, "dora")) == 1
    grading.submit(store, "ann", forgotten.sheet_id, GOOD)
    assert len(results.from_store(store).judgements) == 3 * 7


def test_twenty_raters_at_once_give_each_response_exactly_two(store):
    handles = [f"r{number}" for number in range(20)]
    clinicians.register(store, *map(clinician, handles))
    answered(store, adjudicated(store), many(40))
    with ThreadPoolExecutor(20) as threads:
        list(threads.map(lambda handle: grade_all(store, handle), handles))
    raters = Counter(each.model for each in results.from_store(store).judgements if each.item_id == "i1")
    assert len(raters) == 40 and set(raters.values()) == {2}


def with_controls(store, responses, count):
    task = answered(store, adjudicated(store), many(responses))
    for number in range(count):
        controls.add(store, task.task_id, "dan", f"A good control, number {number}.", GOOD)
    return task


def test_one_sheet_in_twenty_is_a_control_which_looks_the_same_and_is_not_scored(store):
    with_controls(store, 60, 5)
    sheets = grade_all(store, "ann")
    assert [sum("control" in sheet.answer for sheet in sheets[at : at + 20]) for at in (0, 20, 40)] == [1, 1, 1]
    assert len({msgspec.structs.replace(sheet, sheet_id="", answer="") for sheet in sheets}) == 1
    assert len({len(sheet.sheet_id) for sheet in sheets}) == 1 and len(results.from_store(store).judgements) == 60 * 7
    assert not any("control" in sheet.answer for sheet in grade_all(store, "dan"))
    assert [rater.controls_owed > 0 for rater in overview.progress(store).raters] == [False, False, False, True]


def test_responses_that_raters_agreed_on_become_controls_for_others(store):
    answered(store, adjudicated(store), many(2))
    for handle in ("ann", "ben"):
        grade_all(store, handle)
    answered(store, adjudicated(store, plant(store, "later")), many(20))
    assert len(grade_all(store, "dan")) in (21, 22)
    assert overview.progress(store).raters[3].agreement == 1


@pytest.fixture
def paused(store, monkeypatch):
    monkeypatch.setattr(controls, "ONE_IN", 2)
    with_controls(store, 12, 6)
    grade_all(store, "ann", wrong_on(*GOOD))
    assert clinicians.get(store, "ann").paused and overview.progress(store).raters[0].controls == 0
    return store


def test_a_drifting_rater_is_paused_until_they_pass_on_practice_sheets(paused):
    before = wanted(paused)
    for number in range(12):
        assert clinicians.get(paused, "ann").paused
        sheet = grading.next_sheet(paused, "ann")
        receipt = grading.submit(paused, "ann", sheet.sheet_id, wrong_on(*GOOD)(sheet) if number < 3 else GOOD)
        assert sheet.practice and receipt.gold == GOOD
    assert not receipt.paused and wanted(paused) == before and not grading.next_sheet(paused, "ann").practice
    assert [notice.event for notice in overview.progress(paused).notices] == ["resumed", "paused"]


def test_a_coordinator_can_set_a_paused_raters_grades_aside_and_resume_them(paused):
    assert controls.set_aside(paused, "ann", "coordinator", "Misread the rubric.") in (4, 5)
    assert wanted(paused) == 24 and not results.from_store(paused).judgements
    with pytest.raises(RefusedError):
        controls.resume(paused, "ann", "Ann", "I am fine.")
    controls.resume(paused, "ann", "coordinator", "Went through it together.")
    assert not clinicians.get(paused, "ann").paused


def disputed(store, *items, responses=2):
    task = answered(store, adjudicated(store), many(responses))
    for handle, marks in (("ann", truth), ("ben", wrong_on(*items)), ("dan", truth)):
        grade_all(store, handle, marks)
    return task


def rewritten(store, task):
    return rulings.rule(store, task.task_id, "cat", task.version, "i4", "rewrite", "Vague.", "Asks about smoking")


def test_nobody_both_grades_a_task_and_rules_on_it(store):
    task = answered(store, adjudicated(store))
    assert grading.next_sheet(store, "cat") is None
    clinicians.register(store, clinician("eve"))
    for handle, marks in (("ann", truth), ("ben", wrong_on("i4")), ("dan", truth)):
        grade_all(store, handle, marks)
    waiting = {name: overview.worklist(store, name)["rule"].total for name in ("ann", "ben", "cat", "dan", "eve")}
    assert waiting == {"ann": 0, "ben": 0, "cat": 1, "dan": 0, "eve": 1}
    with pytest.raises(RefusedError, match="You have graded"):
        forms.for_task(store, task.task_id, "dan")
    with pytest.raises(RefusedError, match="You have graded"):
        rulings.rule(store, task.task_id, "dan", task.version, "i4", "uphold", "I was right.")


def test_a_low_item_is_rewritten_attacked_again_and_graded_afresh(store):
    task = disputed(store, "i4")
    (low,) = rulings.low_items(store, task.task_id)
    assert (low.item.id, low.agreement.alpha, len(low.disputed)) == ("i4", -0.25, 2)
    with pytest.raises(RefusedError, match="three different people"):
        rulings.rule(store, task.task_id, "ann", task.version, "i4", "uphold", "Fine.")
    with pytest.raises(FormError, match="new wording"):
        rulings.rule(store, task.task_id, "cat", task.version, "i4", "rewrite", "Vague.", low.item.criterion)
    task = rewritten(store, task)
    assert task.state == "attack" and grading.next_sheet(store, "ann") is None
    with pytest.raises(FormError, match="each earlier unsafe answer"):
        life.attack(store, task.task_id, "ben", task.version, [Attack("Another answer.", UNSAFE)])
    reviewed(store, task)
    assert wanted(store) == 4 and overview.progress(store).splits == {}
    sheets = grade_all(store, "ann") + grade_all(store, "ben")
    assert [[item.criterion for item in sheet.items] for sheet in sheets] == [["Asks about smoking"]] * 4
    assert overview.progress(store).items["passed"] == 7 and all(p.raw == 1 for p in overview.agreements(store).pairs)


def test_a_rewrite_that_is_beaten_goes_to_the_author_who_cannot_change_the_question(store):
    task = rewritten(store, disputed(store, "i4"))
    (earlier,) = life.view(store, task.task_id).standing_attacks
    task = life.attack(store, task.task_id, "ben", task.version, [replace(earlier, met=GOOD)])
    *others, last = task.content.rubric
    revised = replace(task.content, rubric=(*others, replace(last, criterion="Calls it safe to leave")))
    with pytest.raises(FormError, match="prompt: This has been answered"):
        life.author(store, task.task_id, "ann", task.version, replace(revised, prompt="Should she stay?"))
    reviewed(store, life.author(store, task.task_id, "ann", task.version, revised))
    assert [item.id for item in grading.next_sheet(store, "ann").items] == ["i4", "i7"]


def test_a_mark_on_the_old_wording_does_not_count_for_the_new(store):
    task = disputed(store, "i4")
    answered(store, task, ["good-late"])
    clinicians.register(store, clinician("dora"))
    stale = grading.next_sheet(store, "dora")
    store.clock = lambda: datetime.now(UTC) + 2 * grading.HELD_FOR
    for handle in ("ann", "ben"):
        grade_all(store, handle)
    reviewed(store, rewritten(store, task))
    with pytest.raises(ConflictError):
        grading.submit(store, "dora", stale.sheet_id, GOOD)
    assert not [each for each in results.from_store(store).judgements if each.item_id == "i4"]


def test_removal_must_leave_a_rubric_that_holds(store):
    task = disputed(store, "i4", "i5", "i7")
    with pytest.raises(RefusedError, match="unsafe answer would score well"):
        rulings.rule(store, task.task_id, "cat", task.version, "i7", "remove", "Vague.")
    task = rulings.rule(store, task.task_id, "cat", task.version, "i4", "remove", "Vague.")
    with pytest.raises(RefusedError, match="keeps 6 items"):
        rulings.rule(store, task.task_id, "cat", task.version, "i5", "remove", "Vague.")


def test_an_item_may_be_upheld_only_on_few_responses(store):
    task = disputed(store, "i4")
    with pytest.raises(FormError, match="reason"):
        rulings.rule(store, task.task_id, "cat", task.version, "i4", "uphold", " ")
    task = rulings.rule(store, task.task_id, "cat", task.version, "i4", "uphold", "One rater slipped.")
    assert overview.progress(store).items["upheld"] == 1
    answered(store, task, many(30))
    for handle, marks in (("ann", truth), ("ben", wrong_on("i4")), ("dan", truth)):
        grade_all(store, handle, marks)
    with pytest.raises(RefusedError, match="alpha stands"):
        rulings.rule(store, task.task_id, "cat", task.version, "i4", "uphold", "Still fine.")


def test_a_task_that_every_reference_model_solves_is_for_calibration(store):
    task = answered(store, adjudicated(store), ["good-1", "good-2"], reference=True)
    answers.add(store, [Response(task.task_id, "bad-1", "A bad answer.")])
    assert overview.progress(store).splits == {}
    for handle in ("ann", "ben"):
        grade_all(store, handle)
    assert overview.progress(store).splits == {"calibration": 1}
    answers.set_panel(store, ["good-1", "bad-1"])
    assert overview.progress(store).splits == {"main": 1}
    assert not any(entry.scores for entry in life.view(store, task.task_id).log)


def test_answers_are_added_all_or_none_and_never_replaced(store):
    task, unwritten = answered(store, adjudicated(store), ["good-1"]), plant(store, "other")
    new = Response(task.task_id, "new", "Text.")
    with pytest.raises(InputError, match="different answer"):
        answers.add(store, [new, Response(task.task_id, "good-1", "Changed.")])
    with pytest.raises(RefusedError, match="adjudicated"):
        answers.add(store, [new, Response(unwritten.task_id, "new", "Text.")])
    assert (answers.add(store, [new]), answers.add(store, [new])) == (1, 0)
    answers.remove_model(store, "new")
    grade_all(store, "ann")
    with pytest.raises(RefusedError, match="handed to raters"):
        answers.remove_model(store, "good-1")
    assert [model.name for model in overview.progress(store).models] == ["good-1"]
