"""Seeds, and the clinicians' steps as forms."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from chartseal.cli.eval.actions import Actions, action, add_policy, counted, open_store
from chartseal.cli.outcome import Outcome
from chartseal.columns import aligned
from chartseal.errors import InputError

if TYPE_CHECKING:
    from chartseal.evaluation.tasks import Stored
    from chartseal.release.tasks import Content

_NEXT = {
    "author": "waits for an author",
    "attack": "waits for a second clinician to attack it",
    "revise": "goes back to its author",
    "adjudicate": "waits for a third clinician to adjudicate it",
    "grade": "is adjudicated, and takes answers and grades",
    "dropped": "is dropped",
}


def configure(actions: Actions) -> None:
    seed = action(actions, "seed", "draw encounters from a release for clinicians to write tasks about", _seed)
    seed.add_argument("release", type=Path, metavar="RELEASE")
    amount = seed.add_mutually_exclusive_group(required=True)
    amount.add_argument("--count", type=int, metavar="N", help="how many to add")
    amount.add_argument("--list", type=Path, metavar="TABLE", help="add none; write every candidate with its strata")
    seed.add_argument("--vocabulary", type=Path, metavar="DIR", help="the build's, so that codes have names")
    seed.add_argument("--strata", type=Path, metavar="TABLE", help="your own strata, by unit_id or encounter")
    seed.add_argument(
        "--changed-share", type=float, default=0.5, metavar="P", help="kept for changed diagnoses (default: 0.5)"
    )
    add_policy(seed)
    listing = action(actions, "tasks", "list the tasks, or those that wait for one clinician", _tasks)
    listing.add_argument("--as", dest="handle", metavar="HANDLE")
    listing.add_argument("--state", choices=list(_NEXT))
    action(actions, "show", "print a task and its log", _show).add_argument("task", metavar="TASK")
    form = action(actions, "form", "write the form for a task's next step or, with no task, a sheet to grade", _form)
    form.add_argument("task", nargs="?", metavar="TASK")
    form.add_argument("--as", dest="handle", required=True, metavar="HANDLE")
    form.add_argument("--out", type=Path, required=True, metavar="FILE")
    form.add_argument("--control", action="store_true", help="the form for writing a control on this task")
    submit = action(actions, "submit", "hand in a form: author, attack, adjudicate, grade or rule", _submit)
    submit.add_argument("form", type=Path, metavar="FILE")
    submit.add_argument("--as", dest="handle", required=True, metavar="HANDLE")
    submit.add_argument("--preview", action="store_true", help="store nothing; show what scrubbing makes of a task")
    another = action(actions, "another", "start a further task from the same encounter", _another)
    another.add_argument("task", metavar="TASK")
    add_policy(another)
    drop = action(actions, "drop", "end a task that cannot be settled", _drop)
    drop.add_argument("task", metavar="TASK")
    drop.add_argument("--reason", required=True)
    drop.add_argument("--as", dest="handle", metavar="HANDLE", help="default: as the coordinator")


def _seed(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import seeds

    store, sources = open_store(args), {"vocabulary": args.vocabulary, "strata_file": args.strata}
    if args.list:
        import pyarrow as pa

        from chartseal.evaluation.seeds.strata import Candidate
        from chartseal.tables import write_table

        _check_new(args.list)
        found = seeds.candidates(store, args.release, **sources)
        columns = {name: pa.array([getattr(each, name) for each in found], pa.string()) for name in Candidate._fields}
        write_table(args.list, pa.table(columns))
        return Outcome(
            {"candidates": len(found), "file": args.list}, f"Wrote {len(found):,} candidates to {args.list}."
        )
    made = seeds.select(store, args.release, args.count, changed_share=args.changed_share, **sources)
    lines = [f"Added {len(made.task_ids):,} seeds, from {made.eligible:,} eligible encounters."]
    lines += [f"  {name:<11}{counted(counts)}" for name, counts in made.strata.items() if counts]
    lines += [f"Passed over {count:,}: {reason}." for reason, count in made.passed_over.items()]
    lines += [f"Tasks from a draft that this release clears: {made.cleared:,}."] * bool(made.cleared)
    if made.task_ids and not args.vocabulary:
        lines.append("With no --vocabulary, their contexts show codes in place of names.")
    return Outcome(made, "\n".join(lines), bool(made.task_ids or not args.count))


def _tasks(args: argparse.Namespace) -> Outcome:
    from msgspec.structs import replace

    from chartseal.evaluation import overview
    from chartseal.verify.findings import printable

    store, everything = open_store(args), 2**62
    if args.handle:
        rows = [row for work in overview.worklist(store, args.handle, everything).values() for row in work.first]
        # A task's split tells how the models fared on it.
        rows = [replace(row, split="") for row in rows if args.state in (None, row.state)]
    else:
        rows = overview.listing(store, args.state, everything)
    lines = [(printable(r.task_id), r.state, r.specialty, r.language, r.setting, r.signal, r.split) for r in rows]
    header = ("Task", "Step", "Specialty", "Language", "Setting", "Change", "Split")
    return Outcome({"tasks": rows}, aligned([header, *lines]) if rows else "No tasks.")


def _show(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import life

    view = life.view(open_store(args), args.task)
    log = [f"{entry.action} by {entry.by}" + f": {entry.reason}" * bool(entry.reason) for entry in view.log]
    text = "\n\n".join([_standing(view.task), _content(view.task.content), "Log\n" + "\n".join(log)])
    task = view.task
    return Outcome({"state": task.state, "version": task.version, "task": task.as_task(), "log": view.log}, text)


def _form(args: argparse.Namespace) -> Outcome:
    import msgspec

    from chartseal import atomic
    from chartseal.evaluation import forms

    _check_new(args.out)
    store = open_store(args)
    if args.control and not args.task:
        raise InputError("--control needs the TASK that the control is for.")
    form: forms.Form | None = (
        forms.for_task(store, args.task, args.handle, control=args.control)
        if args.task
        else forms.for_grading(store, args.handle)
    )
    if form is None:
        return Outcome({"file": None}, "Nothing waits for this rater.", False)
    atomic.write(args.out, msgspec.json.format(msgspec.json.encode(form)) + b"\n")
    text = f"Wrote the form to {args.out}. Fill it in, then run `chartseal eval submit` on it."
    return Outcome({"file": args.out, "step": form.__struct_config__.tag}, text)


def _submit(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import forms, grading, life

    store, form = open_store(args), forms.read(args.form)
    if args.preview:
        if not isinstance(form, forms.Authoring):
            raise InputError("Only an author's form can be previewed.")
        content = life.preview(store, form.task_id, form.content)[0]
        return Outcome(content, _content(content) + "\n\nNothing was stored.")
    done = forms.submit(store, args.handle, form)
    if done is None:
        return Outcome({"ok": True}, "Done.")
    if isinstance(done, grading.Receipt):
        gold = ", ".join(f"{item} {str(met).lower()}" for item, met in (done.gold or {}).items())
        paused = " You are paused, and will be given practice sheets." * done.paused
        return Outcome(done, "Graded." + f" The gold was: {gold}." * bool(gold) + paused)
    text = _standing(done)
    if isinstance(form, forms.Authoring) and done.content != form.content:
        text += " Scrubbing changed some of your text: `chartseal eval show` prints what was stored."
    return Outcome({"task_id": done.task_id, "state": done.state, "version": done.version}, text)


def _another(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import life

    task = life.another(open_store(args), args.task)
    return Outcome({"task_id": task.task_id}, _standing(task))


def _drop(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import life

    store = open_store(args)
    task = life.drop(store, args.task, args.handle, life.view(store, args.task).task.version, args.reason)
    return Outcome({"task_id": task.task_id, "state": task.state}, _standing(task))


def _standing(task: "Stored") -> str:
    return f"Task {task.task_id} {_NEXT[task.state]}."


def _content(content: "Content") -> str:
    from chartseal.verify.findings import printable

    rubric = [
        f"{item.id} ({item.polarity}, {item.severity}, {item.failure_mode}, weight {item.weight:g}): {item.criterion}"
        for item in content.rubric
    ]
    parts = {"Context": content.context, "Prompt": content.prompt, "Gold": content.gold, "Rubric": "\n".join(rubric)}
    text = "\n\n".join(f"{name}\n{body.strip()}" for name, body in parts.items() if body.strip())
    return "".join(each if each in "\n\t" else printable(each) for each in text)


def _check_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists, and may hold somebody's work. Name a new file.")
