"""Grading. A sheet is all that a rater is shown: it names no model, no task and no other rater."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from chartseal.evaluation import clinicians, controls, grading, overview
from chartseal.evaluation.grading import Sheet
from chartseal.evaluation.store import FormError
from chartseal.web.access import allow, me, site
from chartseal.web.forms import Fields, Form, TaskShelf

blueprint = Blueprint("grade", __name__, url_prefix="/grade")


@blueprint.get("")
@allow("clinician")
def next_sheet() -> ResponseReturnValue:
    store, handle = site().store, me().handle
    if sheet := grading.next_sheet(store, handle):
        return _page(sheet, Form.resumed(TaskShelf(store, handle, sheet.sheet_id), Fields()))
    return render_template("graded.html", who=clinicians.get(store, handle), graded=overview.standing(store, handle)[0])


@blueprint.post("/<sheet_id>")
@allow("clinician")
def hand_in(sheet_id: str) -> ResponseReturnValue:
    store, handle, form = site().store, me().handle, Form.posted()
    if request.form.get("do") == "skip":
        grading.skip(store, handle, sheet_id)
        flash("Skipped. That answer goes to somebody else.")
        return redirect(url_for(".next_sheet"), 303)
    practice = grading.sheet(store, handle, sheet_id) if form["practice"] else None
    marks = form.marks("met.")
    try:
        receipt = grading.submit(store, handle, sheet_id, marks)
    except FormError as error:
        form.refuse(error)
        form.save(TaskShelf(store, handle, sheet_id))
        return _page(grading.sheet(store, handle, sheet_id), form)
    if practice and receipt.gold is not None:
        return render_template("feedback.html", sheet=practice, marks=marks, receipt=receipt)
    return redirect(url_for(".next_sheet"), 303)


@blueprint.post("/<sheet_id>/draft")
@allow("clinician")
def draft(sheet_id: str) -> ResponseReturnValue:
    store, handle = site().store, me().handle
    grading.check_open(store, handle, sheet_id)
    Form.posted().save(TaskShelf(store, handle, sheet_id))
    return {}


def _page(sheet: Sheet, form: Form) -> ResponseReturnValue:
    graded, practised = overview.standing(site().store, me().handle)
    values = {"graded": graded, "practised": practised, "practice": controls.RECALIBRATION}
    return render_template("grade.html", sheet=sheet, form=form, **values), form.status
