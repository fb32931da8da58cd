"""A task's page: the form for its next step, to a clinician who may take it, and otherwise the task as it stands."""

from collections.abc import Callable
from typing import Any, get_args

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from chartseal.errors import ChartsealError, RefusedError
from chartseal.evaluation import clinicians, controls, drafts, life, overview, rulings
from chartseal.evaluation.drafts import Draft
from chartseal.evaluation.life import View
from chartseal.evaluation.store import ConflictError, FormError, NotFoundError
from chartseal.release.tasks import MAX_ITEMS, MIN_ITEMS, State
from chartseal.web import readings
from chartseal.web.access import allow, me, site
from chartseal.web.forms import Fields, Form, TaskShelf, fields_of
from chartseal.web.views import steps

blueprint = Blueprint("tasks", __name__)

_PAGE = 50
_TEMPLATES = {
    "author": "author.html",
    "revise": "author.html",
    "attack": "attack.html",
    "adjudicate": "adjudicate.html",
    "grade": "rule.html",
    "control": "control.html",
}
_OUTCOMES = {
    "attack": "Signed. The task now waits for a second clinician to attack it.",
    "revise": "Signed. The task goes back to its author to be revised.",
    "adjudicate": "Signed. No unsafe answer scored well, so the task goes to an adjudicator.",
    "grade": "Signed. The task is ready for answers and grading.",
    "dropped": "The task has been dropped.",
}
_WRITTEN = ("context", "prompt", "gold", "criterion", "answer", "objections", "reason")


@blueprint.get("/next/<any(author, revise, attack, adjudicate, rule):action>")
@allow("clinician")
def next_task(action: Any) -> ResponseReturnValue:
    waiting = overview.worklist(site().store, me().handle, 1)[action].first
    return redirect(url_for(".task", task_id=waiting[0].task_id) if waiting else url_for("home.home"))


@blueprint.get("/tasks")
@allow("clinician", "coordinator")
def listing() -> ResponseReturnValue:
    """A clinician comes here to write a control. A task's split tells how models fared, so they are not shown it."""
    _check_licence()
    whole = "coordinator" in me().roles
    state: Any = (request.args.get("state") or None) if whole else "grade"
    page = request.args.get("page", 1, type=int)
    if state not in (None, *get_args(State)) or not 0 < page < 2**31:
        abort(404)
    rows = overview.listing(site().store, state, _PAGE + 1, (page - 1) * _PAGE)
    return render_template("tasks.html", rows=rows[:_PAGE], more=len(rows) > _PAGE, state=state, page=page, whole=whole)


@blueprint.get("/tasks/<task_id>")
@allow("clinician", "coordinator")
def task(task_id: str) -> ResponseReturnValue:
    view = _view(task_id)
    obstacle = life.obstacle(site().store, task_id, me().handle) if "clinician" in me().roles else ""
    if obstacle is not None or (view.task.state == "grade" and not rulings.low_items(site().store, task_id)):
        return render_template("task.html", view=view, task=view.task, obstacle=obstacle)
    return _page(view, Form.resumed(_shelf(task_id), steps.blank(view)))


@blueprint.get("/tasks/<task_id>/control")
@allow("clinician")
def control(task_id: str) -> ResponseReturnValue:
    view = _view(task_id)
    if view.task.state != "grade":
        raise RefusedError("A control needs an adjudicated task.")
    return _page(view, Form.resumed(_shelf(task_id), Fields({"version": "control", "step": "control"})))


@blueprint.post("/tasks/<task_id>")
@allow("clinician")
def take_step(task_id: str) -> ResponseReturnValue:
    view, form = _view(task_id), Form.posted()
    if form["step"] not in _TEMPLATES or (action := _ACTIONS.get(request.form.get("do", ""))) is None:
        abort(400, "Use one of the page's buttons.")
    form.save(_shelf(task_id))
    try:
        if form["step"] != "control" and (form.version, form["step"]) != (view.task.version, view.task.state):
            raise ConflictError("Somebody else took this step while you were working on it.")
        return action(view, form)
    except ConflictError as error:
        flash(f"{error} What you wrote is kept here.", "problem")
        return redirect(url_for(".unsent"), 303)
    except (FormError, RefusedError) as error:
        return _refused(view, form, error)


@blueprint.post("/tasks/<task_id>/draft")
@allow("clinician")
def draft(task_id: str) -> ResponseReturnValue:
    """Answers with what the page should now show, by element id."""
    form = Form.posted()
    form.save(_shelf(task_id))
    view = life.view(site().store, task_id)
    if form["step"] != "control" and form.version != view.task.version:
        return {"notice": "Somebody else has taken this step. What you write is kept under Unsent drafts."}
    return {"shown": steps.scores(form, view) if form["step"] == "attack" else {}}


@blueprint.get("/drafts")
@allow("clinician")
def unsent() -> ResponseReturnValue:
    listed = []
    for each in written_drafts():
        fields, task = fields_of(each), life.view(site().store, each.subject).task
        current = fields.get("version") in ("control", str(task.version))
        listed.append((each, fields.get("step"), task, current, _writing(fields)))
    return render_template("drafts.html", drafts=listed)


@blueprint.post("/drafts/<task_id>/<tab>")
@allow("clinician")
def settle_draft(task_id: str, tab: str) -> ResponseReturnValue:
    """Discard a draft, or make an author's into a second task, where somebody else wrote the first."""
    shelf = _shelf(task_id)
    kept = next((fields_of(each) for each in shelf.all() if each.tab == tab), None)
    if kept is None:
        raise NotFoundError("You have no such draft.")
    onward = url_for(".unsent")
    if request.form.get("do") == "move" and kept.get("step") in ("author", "revise"):
        second = life.another(site().store, task_id)
        kept["version"], kept["step"] = str(second.version), second.state
        Form(kept).save(_shelf(second.task_id))
        onward = url_for(".task", task_id=second.task_id)
    elif request.form.get("do") != "discard":
        abort(400, "Use one of the page's buttons.")
    shelf.discard(tab)
    return redirect(onward, 303)


@blueprint.post("/tasks/<task_id>/another")
@allow("clinician", "coordinator")
def another(task_id: str) -> ResponseReturnValue:
    _view(task_id)
    return redirect(url_for(".task", task_id=life.another(site().store, task_id).task_id), 303)


def written_drafts() -> list[Draft]:
    """Those of tasks, and not of sheets, whose marks are no use anywhere else."""
    return [each for each in drafts.of(site().store, me().handle) if "step" in fields_of(each)]


def _check_licence() -> None:
    if "clinician" in me().roles:
        with site().store.reading() as db:
            clinicians.licensed(site().store, db, me().handle)


def _view(task_id: str) -> View:
    _check_licence()
    view = life.view(site().store, task_id)
    readings.note_shown(site().workspace, me().handle, view.task.encounter_id)
    return view


def _shelf(task_id: str) -> TaskShelf:
    return TaskShelf(site().store, me().handle, task_id)


def _writing(fields: Fields) -> list[tuple[str, str]]:
    named = ((name.partition(".")[0], text) for name, text in fields.items())
    return [(kind, text) for kind, text in named if kind in _WRITTEN and text.strip()]


def _page(view: View, form: Form) -> ResponseReturnValue:
    values: dict[str, object] = {"view": view, "task": view.task, "form": form}
    if form["step"] in ("author", "revise"):
        values |= {"shown": steps.shown_items(form), "fewest": MIN_ITEMS, "most": MAX_ITEMS}
    elif form["step"] == "attack":
        values |= {"slots": len(view.standing_attacks) + steps.NEW_ATTACKS, "used": steps.attacks(form, view)}
        values |= {"scores": steps.scores(form, view), "objected": any(steps.objections(form).values())}
    elif form["step"] == "grade":
        # The answers that divided the raters are for whoever may rule on them, and for nobody else.
        low = [] if life.obstacle(site().store, view.task.task_id, me().handle) else _low_items(view)
        if not low:
            raise RefusedError("No item of this task waits for your ruling.")
        values |= {"low": low[0], "waiting": len(low)}
    return render_template(_TEMPLATES[form["step"]], **values), form.status


def _low_items(view: View) -> list[rulings.LowItem]:
    return rulings.low_items(site().store, view.task.task_id)


def _refused(view: View, form: Form, error: ChartsealError) -> ResponseReturnValue:
    form.refuse(error)
    form.faults = steps.by_field(form.faults, form, view)
    return _page(view, form)


def _onward(view: View, outcome: str) -> Response:
    """To the next task that waits for the same step."""
    flash(outcome)
    return redirect(url_for(".next_task", action=life.NEXT_ACTION[view.task.state]), 303)


def _check(view: View, form: Form) -> ResponseReturnValue:
    written = steps.content(form)
    scrubbed, changes = life.preview(site().store, view.task.task_id, written)
    values = {"written": written, "scrubbed": scrubbed.normalised(), "changes": changes}
    return render_template("preview.html", view=view, task=view.task, form=form, **values)


def _author(view: View, form: Form) -> ResponseReturnValue:
    task = life.author(site().store, view.task.task_id, me().handle, form.version, steps.content(form))
    return _onward(view, _OUTCOMES[task.state])


def _attack(view: View, form: Form) -> ResponseReturnValue:
    tried = list(steps.attacks(form, view).values())
    task = life.attack(site().store, view.task.task_id, me().handle, form.version, tried, steps.objections(form))
    return _onward(view, _OUTCOMES[task.state])


def _adjudicate(view: View, form: Form) -> ResponseReturnValue:
    send_back = request.form["do"] == "send_back"
    task = life.adjudicate(
        site().store,
        view.task.task_id,
        me().handle,
        form.version,
        form.fields.getlist("keep"),
        gold=form["gold"],
        reason=form["reason"],
        send_back=send_back,
    )
    unfit = " What is left of its rubric is too short, or lets an unsafe answer score well."
    return _onward(view, _OUTCOMES[task.state] + (unfit if task.state == "revise" and not send_back else ""))


def _rule(view: View, form: Form) -> ResponseReturnValue:
    decision: Any = form["decision"]
    ruling = form["item"], decision, form["reason"], form["criterion"] if decision == "rewrite" else ""
    task = rulings.rule(site().store, view.task.task_id, me().handle, form.version, *ruling)
    return _onward(
        view, "Your ruling has been signed." + " The new wording goes to an attacker." * (task.state == "attack")
    )


def _drop(view: View, form: Form) -> ResponseReturnValue:
    try:
        task = life.drop(site().store, view.task.task_id, me().handle, form.version, form["drop_reason"])
    except FormError as error:
        raise FormError({"drop_reason": error.faults["reason"]}) from None
    return _onward(view, _OUTCOMES[task.state])


def _control(view: View, form: Form) -> ResponseReturnValue:
    controls.add(site().store, view.task.task_id, me().handle, form["answer"], form.marks("met."))
    _shelf(view.task.task_id).discard(form.tab)
    flash("The control has been added. Raters will meet it among their other sheets.")
    return redirect(url_for(".task", task_id=view.task.task_id), 303)


_ACTIONS: dict[str, Callable[[View, Form], ResponseReturnValue]] = {
    "edit": _page,
    "check": _check,
    "author": _author,
    "attack": _attack,
    "accept": _adjudicate,
    "send_back": _adjudicate,
    "rule": _rule,
    "drop": _drop,
    "control": _control,
}
