"""Scores, delivery, and other tools' formats."""

import argparse
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from chartseal.cli.eval.actions import Actions, action, add_policy, counted, open_store
from chartseal.cli.outcome import Outcome
from chartseal.columns import aligned
from chartseal.errors import InputError

if TYPE_CHECKING:
    from chartseal.evaluation.scores import Results


def configure(actions: Actions) -> None:
    score = action(actions, "score", "score judgements from files, a delivery or a workspace", _score, workspace=False)
    _add_source(score)
    score.add_argument("--report", type=Path, metavar="HTML", help="also write a page with the plots")
    score.add_argument("--seed", type=int, default=0, metavar="N", help="for the resamples (default: 0)")
    table = action(actions, "agreement", "alpha and kappa for any table of ratings", _agreement, workspace=False)
    table.add_argument("table", type=Path, metavar="TABLE")
    table.add_argument("--raters", required=True, metavar="A,B,C", help="the columns, one for each rater")
    deliver = action(actions, "deliver", "write the finished tasks as a signed release", _deliver)
    deliver.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    deliver.add_argument("--finished-only", action="store_true", help="leave unfinished tasks for a later delivery")
    deliver.add_argument("--release-time", type=datetime.fromisoformat, metavar="T", help="default: now")
    add_policy(deliver)
    taken = action(actions, "import", "take in HealthBench's JSON Lines, to run and grade", _import)
    taken.add_argument("file", type=Path, metavar="FILE")
    taken.add_argument("--public", action="store_true", help="it holds no patient's data, so any endpoint may see it")
    export = action(actions, "export", "write results as JSON Lines, for HealthBench or for Inspect", _export, False)
    _add_source(export)
    export.add_argument("--format", choices=("jsonl", "healthbench", "inspect"), default="jsonl")
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")


def _add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", nargs="?", type=Path, metavar="TASKS", help="a file of tasks, or a delivery's folder")
    parser.add_argument("judgements", nargs="?", type=Path, metavar="JUDGEMENTS")
    parser.add_argument("--responses", type=Path, metavar="FILE", help="each response's confidence and abstention")
    parser.add_argument("--workspace", type=Path, metavar="W", help="in place of the files")
    parser.add_argument("--imported", action="store_true", help="the workspace's imported tasks, not your own")


def _results(args: argparse.Namespace, judged: bool) -> "Results":
    from chartseal.evaluation import scores

    if args.workspace and not (args.tasks or args.responses):
        from chartseal.evaluation import results

        return results.from_store(open_store(args), imported=args.imported or None)
    if args.tasks and not (args.workspace or args.imported):
        if args.judgements:
            return scores.read_results(args.tasks, args.judgements, args.responses)
        if args.tasks.is_dir() and not args.responses:
            return scores.read_delivery(args.tasks)
        if not (judged or args.responses):
            return scores.Results(scores.read_tasks(args.tasks))
    raise InputError("Give TASKS and JUDGEMENTS, or a delivery's folder, or --workspace W.")


def _score(args: argparse.Namespace) -> Outcome:
    from chartseal import atomic
    from chartseal.evaluation import scores

    if args.report and args.report.suffix.lower() not in (".html", ".htm"):
        raise InputError("--report takes the name of an .html file.")
    found = scores.score(_results(args, judged=True), seed=args.seed)
    if args.report:
        args.report.parent.mkdir(parents=True, exist_ok=True)
        atomic.write(args.report, scores.report(found).encode(), public=True)
    return Outcome(found, scores.summary(found) + f"\n\nThe report is {args.report}." * bool(args.report))


def _agreement(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation.scores.presenting import figure
    from chartseal.evaluation.scores.ratings import table_agreement

    found = table_agreement(args.table, [name.strip() for name in args.raters.split(",")])
    pairs = [(f"{p.first}, {p.second}", figure(p.kappa, ".4f"), figure(p.raw, ".1%"), p.ratings) for p in found.pairs]
    headline = f"Alpha {figure(found.alpha, '.4f')} on {found.rows:,} rows; raw agreement {figure(found.raw, '.1%')}"
    return Outcome(found, f"{headline}\n\n{aligned([('Pair', 'Kappa', 'Raw', 'Rows'), *pairs])}")


def _deliver(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import delivery

    done = delivery.deliver(
        open_store(args), args.out, finished_only=args.finished_only, release_time=args.release_time
    )
    evaluation = done.evaluation
    name = "a DRAFT, which must stay in the hospital," if done.manifest.draft else f"delivery {done.manifest.number}"
    lines = [
        f"Built and verified {name} in {args.out}: {evaluation.tasks:,} tasks ({counted(evaluation.splits)}).",
        *(f"Left out {count:,}: {reason}." for reason, count in evaluation.left_out.items()),
        f"The report is {args.out / 'REPORT.html'}.",
    ]
    return Outcome(done, "\n".join(lines))


def _import(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import exchange, healthbench

    found = healthbench.read(args.file)
    added = exchange.add_tasks(open_store(args), found, public=args.public)
    return Outcome({"read": len(found), "added": added}, f"Read {len(found):,} tasks, of which {added:,} are new.")


def _export(args: argparse.Namespace) -> Outcome:
    from chartseal.evaluation import exchange

    results = _results(args, judged=False)
    files = exchange.export(results, args.out, args.format)
    lines = [
        f"Wrote {len(results.tasks):,} tasks: {', '.join(map(str, files))}",
        *(f"Note: {n}" for n in results.notes),
    ]
    return Outcome({"tasks": len(results.tasks), "files": files, "notes": results.notes}, "\n".join(lines))
