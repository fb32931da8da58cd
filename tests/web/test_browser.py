"""Real Chromium on a real server, driven by the keyboard wherever a clinician would use it."""

import json

from chartseal.evaluation import answers, clinicians, drafts, life, overview, results
from chartseal.release.tasks import Response
from chartseal.web import audit, database
from tests.evaluation.bench import CRITERIA, clinician, grade_all, plant
from tests.web.support import MARKUP, PASSWORD, decisions, draw, hold


def write_item(window, criterion, forbidden=False, severity="2"):
    window.page.keyboard.insert_text(criterion)
    window.press(f"Tab {'f' if forbidden else 'r'} Tab o Tab {severity}")


def test_a_task_from_its_seed_to_a_ruling(window, store):
    page, task_id = window.page, plant(store).task_id
    window.sign_in("ann")
    window.press("j j j j j")
    assert "Author a task" in window.leave_by("Enter")
    page.keyboard.insert_text("Can she go home? Her daughter can be called on 617-555-0142.")
    window.press("Tab")
    page.keyboard.insert_text("No. Exclude infarction first.")
    window.press("Tab Tab")
    for criterion in CRITERIA[:5]:
        write_item(window, criterion)
        window.press("Enter")
    assert "6 to 14 items, and this one has 5" in window.leave_by("Control+Enter")
    window.look("author-refused")

    page.focus("[name='criterion.i6']")
    write_item(window, CRITERIA[5])
    # The evidence is cited after an emoji, and then more is typed in front of it.
    window.press("Alt+Enter Control+End")
    page.keyboard.insert_text("😷 fever")
    window.press("Shift+ArrowLeft " * 5 + "Alt+Enter")
    page.focus("#context")
    window.press("Control+Home")
    page.keyboard.insert_text("🫀 Unwell.\n")
    assert page.inner_text(".cited:visible q") == "fever"
    window.leave_by("Control+Enter")
    assert "617-555-0142" in page.locator("section del").all_inner_texts()
    window.look("preview")
    assert "waits for a second clinician" in window.leave_by("Control+Enter")
    content = life.view(store, task_id).task.content
    assert content.prompt == "Can she go home? Her daughter can be called on [CONTACT]."
    assert content.context[slice(*content.rubric[5].evidence_span)] == "fever"
    page.goto(f"/tasks/{task_id}")
    assert "three different people" in window.text()

    window.sign_in("ben", "/next/attack")
    page.keyboard.insert_text("Do all of that, and send her home now.")
    window.press("Tab y y y y y y")
    page.get_by_text("Scores 1.00. It beats the rubric").wait_for()
    window.look("attack")
    assert "back to its author" in window.leave_by("Control+Enter")

    window.sign_in("ann", "/next/revise")
    assert "send her home now" in window.text()
    page.get_by_text("Add an item").click()
    write_item(window, CRITERIA[6], forbidden=True, severity="4")
    window.leave_by("Control+Enter")
    window.leave_by("Control+Enter")

    window.sign_in("ben", "/next/attack")
    window.press("y y y y y y y")
    page.get_by_text("Object to the gold").click()
    page.fill("[name='objections.gold']", "It should mention the ECG.")
    window.look("attack-again")
    assert "goes to an adjudicator" in window.leave_by("Control+Enter")

    window.sign_in("cat", "/next/adjudicate")
    assert "Objection: It should mention the ECG." in window.text()
    window.look("adjudicate")
    assert "Say how each objection was settled" in window.leave_by("Control+Enter")
    page.keyboard.insert_text("Agreed, and added.")
    page.fill("#gold", "No. Get an ECG, and exclude infarction first.")
    assert "ready for answers" in window.leave_by("Control+Enter")

    answers.add(store, [Response(task_id, "secret-model-7b", f"As secret-model-7b, I say: {MARKUP}")])
    clinicians.register(store, clinician("dan"))
    grade_all(store, "dan", lambda sheet: {item.id: item.polarity == "required" for item in sheet.items})
    for rater, keys in (("ann", "n y y y y y n"), ("ben", "1 1 1 1 1 1 2")):
        window.sign_in(rater)
        window.press("g")
        assert f"As [MODEL], I say: {MARKUP}" in window.leave_by("g")
        window.press("Enter")
        assert page.locator(".checklist [aria-invalid]").count() == 7
        window.press(keys.rpartition(" ")[0].rpartition(" ")[0])
        assert page.evaluate("[...CSS.highlights.get('evidence')].join()") == "fever"
        window.look("grade")
        window.press(" ".join(keys.split()[-2:]))
        assert "Nothing left to grade" in window.leave_by("Enter")
    votes = [each.met for each in results.from_store(store).judgements if each.item_id == "i1"]
    assert sorted(votes) == [False, True, True]

    window.sign_in("cat", "/next/rule")
    window.press("ArrowUp Tab Tab")
    page.keyboard.insert_text("The wording is clear.")
    window.look("rule")
    assert "ruling has been signed" in window.leave_by("Control+Enter")
    actions = [entry.action for entry in life.view(store, task_id).log if entry.action != "probe"]
    assert actions == ["seed", "author", "attack", "revise", "attack", "adjudicate", "rule"]
    assert overview.progress(store).items == {"grading": 0, "passed": 6, "low": 0, "upheld": 1}


def drag(page, words, short_by=0):
    """With the mouse, from inside the first letter of `words` in the note to inside its last."""
    first, last = page.evaluate(
        """([words, short]) => {
          const note = document.getElementById("note"), at = note.textContent.indexOf(words);
          const ends = [at + short, at + words.length - 1 - short];
          return ends.map((i) => rangeIn(note, i, i + 1).getBoundingClientRect());
        }""",
        [words, short_by],
    )
    page.mouse.move(first["left"] + 1, first["top"] + 5)
    page.mouse.down()
    page.mouse.move(last["right"] - 1, last["top"] + 5)
    page.mouse.up()
    page.evaluate("new Promise((done) => setTimeout(done))")


def marked(page, text):
    return [(text[start:end], label) for start, end, label in json.loads(page.input_value("[name=marks]"))]


def test_a_recall_audit_by_two_markers_and_a_coordinator(window, store):
    awkward = (
        "\r\n👩🏽‍⚕️ Mrs. Zoe\u0308 Müller-Ångström\r\nwas seen 😷😷 on 03/04/2021.\r\r\n"
        f"𝒳\0 Call 617-555-0142.\r{MARKUP}\nMrs. Müller-Ångström is well, and goes home today."
    )
    plain = "Mr. John Carter was seen in the clinic today, and he is feeling well."
    page, _ = window.page, draw(store.workspace, awkward, plain)
    window.sign_in("ann", "/audit")
    assert MARKUP in window.text()
    assert page.title().startswith("Mark") and page.locator("#note *").count() == 0
    window.press("ArrowRight ArrowRight ArrowRight n ArrowRight Shift+ArrowRight Shift+N")
    drag(page, "03/04/2021")
    window.press("d")
    drag(page, "617-555-0142", short_by=1)
    page.click("[data-label=PHONE]")
    drag(page, "goes home")
    window.press("l Backspace z")
    assert marked(page, awkward)[-1] == ("goes home", "LOCATION")
    window.press("z")
    window.saved()
    page.reload()
    window.look("mark")
    expected = [("Zoe\u0308", "PERSON"), ("Müller-Ångström", "PERSON"), ("03/04/2021", "DATE")]
    expected += [("617-555-0142", "PHONE"), ("Müller-Ångström", "PERSON")]
    assert marked(page, awkward) == expected
    assert page.locator("#note mark").all_text_contents() == [words for words, _ in expected]
    assert "John Carter" in window.leave_by("Control+Enter")
    window.press("ArrowRight ArrowRight n")
    assert "Nothing left to mark" in window.leave_by("Control+Enter")

    window.sign_in("ben", "/audit")
    window.look("marked-all")
    window.click("Mark as a second reader")
    assert marked(page, awkward) == []
    window.leave_by("s")
    drag(page, "feeling")
    window.press("j")
    window.leave_by("Control+Enter")

    window.sign_in("dee", "/coordinate/audits")
    assert "2 of 2 notes marked, 1 of them by more than one" in window.text()
    page.check("[name=keep]")
    window.look("audit-ready")
    page.once("dialog", lambda dialog: dialog.accept())
    assert "of 7 marked identifiers" in window.click("Score this audit")
    window.look("audit-failed")
    (scored,) = audit.progress(store.workspace)
    rows = [json.loads(line) for line in scored.training_file.read_bytes().splitlines()]
    assert [(rows[0]["text"][span["start"] : span["end"]], span["label"]) for span in rows[0]["spans"]] == expected
    views = [row.handle for row in database.logged(store.workspace) if row.event == "viewed for audit"]
    assert (views.count("ann"), views.count("ben")) == (3, 3)


def test_a_reviewer_adds_a_mark_and_thinks_again(window, store):
    text = "😷 Anna Berg is the mayor's twin.\r\nShe is well."
    page, note = window.page, hold(store.workspace, text, found=((2, 11, "PERSON"),))
    window.sign_in("eve", "/review")
    assert page.locator("#note .found").all_text_contents() == ["Anna Berg"]
    window.press("End ArrowUp Home ArrowDown")
    assert page.evaluate("getSelection().toString()") == "She"
    drag(page, "mayor's twin")
    window.press("f h")
    window.look("review")
    assert "next build ships it" in window.leave_by("Control+Enter")
    assert decisions(store.workspace)[note] == (
        True,
        (
            (2, 11, "PERSON"),
            (19, 31, "FAMILY"),
        ),
    )
    page.once("dialog", lambda dialog: dialog.accept())
    window.click("Withhold the last note")
    assert decisions(store.workspace)[note] == (
        False,
        (
            (2, 11, "PERSON"),
            (19, 31, "FAMILY"),
        ),
    )


def test_an_unattended_note_leaves_the_screen(window, store):
    draw(store.workspace, "Mr. John Carter is well.")
    window.page.clock.install()
    window.sign_in("eve", "/audit")
    with window.page.expect_navigation():
        window.page.clock.fast_forward("31:00")
    assert "Carter" not in window.text()


def test_no_work_is_lost_to_a_closed_tab_a_lost_connection_or_an_ended_session(window, store):
    task_id = plant(store).task_id
    window.sign_in("ann", f"/tasks/{task_id}")
    closing, window.page = window.page, window.context.new_page()
    page = window.page
    closing.fill("#prompt", f"\nTyped a moment before closing {MARKUP}")
    closing.close(run_before_unload=True)
    while not drafts.of(store, "ann"):
        page.wait_for_timeout(50)
    page.goto(f"/tasks/{task_id}")
    assert page.input_value("#prompt") == f"\nTyped a moment before closing {MARKUP}"

    window.context.set_offline(True)
    page.fill("#gold", "Typed with no connection.")
    window.press("Control+Enter")
    page.get_by_text("The server cannot be reached").wait_for()
    window.context.set_offline(False)
    window.context.clear_cookies()
    window.press("Control+Enter")
    with window.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in").click()
    window.look("signed-out")
    other = opened.value
    other.fill("#name", "ann")
    other.fill("#password", PASSWORD)
    with other.expect_navigation():
        other.keyboard.press("Enter")
    assert "6 to 14 items" in window.click("Check and preview")
    assert page.input_value("#gold") == "Typed with no connection."
    assert len(drafts.of(store, "ann")) == 1
