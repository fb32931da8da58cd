"""The coordinator's actions: the register, paused raters, and how the work stands."""

import argparse
from datetime import date
from pathlib import Path

from chartseal.cli.eval.actions import Actions, action, add_policy, counted, open_store
from chartseal.cli.outcome import Outcome
from chartseal.columns import aligned
from chartseal.errors import InputError


def configure(actions: Actions) -> None:
    add_policy(action(actions, "status", "show progress, agreement, paused raters and what blocks delivery", _status))
    register = action(actions, "register", "add or update clinicians", _register)
    register.add_argument("handle", nargs="?", metavar="HANDLE", help="a short name, which is also their login")
    register.add_argument("--name", default="")
    register.add_argument("--licence", default="", metavar="NUMBER")
    register.add_argument("--issuer", default="", metavar="BODY", help="who issued the licence")
    register.add_argument("--specialty", action="append", default=[], help="may be repeated")
    register.add_argument("--language", action="append", default=[], help="may be repeated (default: any)")
    register.add_argument("--expires", type=date.fromisoformat, metavar="YYYY-MM-DD")
    register.add_argument(
        "--from", dest="file", type=Path, help="a table: handle, name, licence, issuer, specialties, languages, expires"
    )
    action(actions, "retire", "give a clinician no more work", _retire).add_argument("handle", metavar="HANDLE")
    for name, summary, perform in (
        ("resume", "end a rater's pause, having recalibrated them in person", _resume),
        ("set-aside", "have others regrade what a paused rater graded while drifting", _set_aside),
    ):
        parser = action(actions, name, summary, perform)
        parser.add_argument("handle", metavar="HANDLE")
        parser.add_argument("--by", required=True, metavar="NAME", help="who decided this")
        parser.add_argument("--reason", required=True)


def _register(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import clinicians

    if bool(args.file) == bool(args.handle):
        raise InputError("Give a HANDLE with --name, --licence, --issuer and --specialty, or a table with --from.")
    if args.file:
        wanted = clinicians.read(args.file)
    else:
        fields = {name: getattr(args, name) for name in ("handle", "name", "licence", "issuer", "expires")}
        wanted = [clinicians.Clinician(**fields, specialties=tuple(args.specialty), languages=tuple(args.language))]
    pseudonyms = {each.handle: each.pseudonym for each in clinicians.register(open_store(args), *wanted)}
    lines = [f"Registered {handle}, who appears in deliveries as {name}." for handle, name in pseudonyms.items()]
    return Outcome({"registered": pseudonyms}, "\n".join(lines) or "The table has no rows.")


def _retire(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import clinicians

    clinicians.retire(open_store(args), args.handle)
    return Outcome({"retired": args.handle}, "Retired. Their finished work stands.")


def _resume(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import controls

    controls.resume(open_store(args), args.handle, args.by, args.reason)
    return Outcome({"resumed": args.handle}, "Resumed, with a fresh window of controls.")


def _set_aside(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import controls

    count = controls.set_aside(open_store(args), args.handle, args.by, args.reason)
    return Outcome({"set_aside": count}, f"Sheets set aside for others to grade: {count:,}.")


def _status(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import delivery, overview
    from chartseal.evaluation.scores.presenting import figure

    store = open_store(args)
    progress, agreement, waiting = overview.progress(store), overview.agreements(store), delivery.obstacles(store)
    parts = [
        f"Tasks by step   {counted(progress.tasks)}\nProbed tasks    {counted(progress.splits)}\n"
        f"Rubric items    {counted(progress.items)}\nSheets wanted   {progress.ratings_wanted:,}\n"
        f"Controls        {progress.controls:,}"
    ]
    models = [(m.name, "yes" if m.reference else "no", m.answers, m.graded, m.failed) for m in progress.models]
    raters = [
        (r.handle + " (simulated)" * r.simulated, r.pseudonym, r.graded, r.controls, figure(r.agreement, ".2f"),
         "retired" if r.retired else "PAUSED" if r.paused else "")
        for r in progress.raters
    ]  # fmt: skip
    pairs = [(f"{p.first}, {p.second}", figure(p.kappa, ".2f"), p.ratings) for p in agreement.pairs]
    for header, rows in (
        (("Model", "Reference", "Answers", "Graded", "Failed"), models),
        (("Clinician", "Pseudonym", "Graded", "Controls", "Agreement", ""), raters),
        (("Pair", "Kappa", "Ratings"), pairs),
        (("Tasks", "Blocking delivery", "Such as"), [(len(ids), reason, ids[0]) for reason, ids in waiting.items()]),
    ):
        parts += [aligned([header, *rows])] * bool(rows)
    if progress.ratings_wanted and sum(not (rater.retired or rater.paused) for rater in progress.raters) < 4:
        parts.append("A task's adjudicator does not grade it, so a third rating takes a fourth clinician.")
    if behind := [rater.handle for rater in progress.raters if rater.controls_owed and not rater.retired]:
        parts.append(f"Too few controls are new to {', '.join(behind)}. Write more: `chartseal eval form --control`.")
    return Outcome({"progress": progress, "agreement": agreement, "obstacles": waiting}, "\n\n".join(parts))
