import argparse
import importlib
import runpy
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from chartseal.cli.outcome import Outcome, add_action, add_workspace
from chartseal.cli.unlock import open_workspace
from chartseal.columns import aligned
from chartseal.errors import InputError

if TYPE_CHECKING:
    from chartseal.corpus.evaluating import Ranker
    from chartseal.corpus.governance import Purged

_FORMATS = ("parquet", "jsonl", "chat", "rag")


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def action(name: str, summary: str, *, of_version: bool = False) -> argparse.ArgumentParser:
        added = add_action(actions, name, summary)
        if of_version:
            added.add_argument("version", metavar="VERSION", help="as `corpus list` names it, or `latest`")
        add_workspace(added)
        return added

    action("init", "write the commented corpus.toml, and set up or migrate the store")

    consent = action("consent", "record that a tenant opts in or out; opting out purges its data")
    consent.add_argument("tenant", metavar="TENANT")
    choice = consent.add_mutually_exclusive_group(required=True)
    choice.add_argument("--enable", action="store_true")
    choice.add_argument("--disable", action="store_true")
    consent.add_argument("--by", required=True, metavar="NAME", help="who approved it")
    consent.add_argument("--domains", nargs="+", metavar="DOMAIN", help="only these (default: all)")
    consent.add_argument(
        "--signals", nargs="+", choices=("attention", "action", "transcript"), help="default: the first two"
    )
    consent.add_argument("--formats", nargs="+", choices=_FORMATS, help="only these (default: all)")

    refresh = action("refresh", "turn events into a new version, unless nothing has changed")
    refresh.add_argument(
        "events",
        nargs="+",
        metavar="EVENTS",
        help="CSV, JSON Lines, Parquet, XES, a folder, a postgresql:// URL or a release",
    )
    refresh.add_argument("--owner", required=True, metavar="NAME", help="who answers for this data")
    refresh.add_argument("--column", action="append", default=[], metavar="FIELD=NAME", help="a field's column")
    refresh.add_argument("--tenant", metavar="T", help="the tenant of events that name none; others are left out")
    refresh.add_argument("--domain", default="navigation", help="what the corpus is for (default: navigation)")
    refresh.add_argument("--since", type=moment, metavar="TIME", help="the window's start, such as 2026-01-01")
    refresh.add_argument("--until", type=moment, metavar="TIME", help="its end, which is left out")
    refresh.add_argument("--last-days", type=int, metavar="N", help="the N whole days before today")
    refresh.add_argument("--date-order", choices=("dmy", "mdy"), help="for dates such as 03/04/2026")
    refresh.add_argument(
        "--dry-run", action="store_true", help="store no version, and list names withheld for their looks"
    )

    action("list", "list the versions")
    action("show", "check and show a version's manifest, with its exports", of_version=True)

    export = action("export", "write a version's gold to a folder or to S3", of_version=True)
    export.add_argument("--out", metavar="DIR|s3://...", help="a new place (default: under the settings' `storage`)")
    export.add_argument("--format", choices=_FORMATS, default="parquet")
    export.add_argument("--model", metavar="M", help="for rag: an ONNX model's folder, or its name on Hugging Face")

    search = action("search", "find typical workflows among a version's embeddings", of_version=True)
    search.add_argument("query", metavar="QUERY")
    search.add_argument("-n", type=int, default=5, help="how many (default: 5)")

    evaluate = action("evaluate", "measure accuracy@1, 3 and 5 on the test users", of_version=True)
    evaluate.add_argument(
        "--ranker", action="append", default=[], metavar="FILE.py:FUNCTION", help="your own model; or MODULE:FUNCTION"
    )

    erase = action("erase", "remove a user or a patient from every version and managed export")
    subject = erase.add_mutually_exclusive_group(required=True)
    subject.add_argument("--user", metavar="ID")
    subject.add_argument("--patient", metavar="ID")

    action("drop", "destroy a version's data and exports, and keep its manifest", of_version=True)

    log = action("log", "show the access log")
    log.add_argument("-n", type=int, default=100, help="the last N entries (default: 100)")
    log.add_argument("--consent", action="store_true", help="show the history of consent instead")


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text)


def run(args: argparse.Namespace) -> Outcome:
    actions = (_init, _consent, _refresh, _list, _show, _export, _search, _evaluate, _erase, _drop, _log)
    return next(each for each in actions if each.__name__ == f"_{args.action}")(args)


def _init(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import initialise

    path = initialise(open_workspace(args))
    return Outcome({"settings": path}, f"The store is ready. Its settings are in {path}.")


def _consent(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import Scope, set_consent

    scope = Scope(**{name: tuple(given) for name in Scope.__struct_fields__ if (given := getattr(args, name))})
    result = set_consent(args.tenant, open_workspace(args), enabled=args.enable, by=args.by, scope=scope)
    lines = [f"{result.consent.tenant} has opted {'in' if args.enable else 'out'}, approved by {args.by}."]
    if args.disable and result.is_new_tenant:
        lines.append(
            "No tenant of that name had ever opted in. Check the spelling in `chartseal corpus log --consent`."
        )
    return Outcome(result, "\n".join(lines + _purged(result.purged)))


def _refresh(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import refresh

    names = ("owner", "tenant", "domain", "since", "until", "last_days", "date_order", "dry_run")
    result = refresh(args.events, open_workspace(args), columns=args.column, **{n: getattr(args, n) for n in names})
    heading = {"created": "Froze {}.", "unchanged": "Nothing has changed since {}.", "dry run": "Stored no version."}
    gap = f"{result.session_gap_minutes} minutes of silence" if result.session_gap_minutes else "no silence"
    lines = [heading[result.status].format(result.version), f"Read {result.events:,} events."]
    lines += [f"  Dropped {count:,}: {reason}." for reason, count in result.dropped.items()]
    if result.examples:
        lines.append(f"Users: {result.users:,}. Sessions: {result.sessions:,}. Without a session id, {gap} ends one.")
    if result.kept:
        lines.append(
            f"Gold holds {result.kept:,} of {result.examples:,} examples ({result.kept / result.examples:.1%})."
        )
    if result.why_empty:
        lines.append(f"The corpus is empty. {result.why_empty}")
    else:
        lines += [f"  {split}: {size.rows:,} rows, of weight {size.weight:,}" for split, size in result.splits.items()]
    if result.names_withheld_for_looks:
        advice = "If one is safe, add it to [allow] in corpus.toml:" if args.dry_run else "--dry-run lists them."
        lines.append(f"Names withheld as they look like identifiers: {result.names_withheld_for_looks:,}. {advice}")
        lines += [f"  {name!r}: {reason}" for name, reason in (result.withheld or {}).items()]
    return Outcome(result, "\n".join(lines))


def _list(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import list_versions

    listed = list_versions(open_workspace(args))
    rows = [
        (each.version, f"{each.rows:,} rows", each.owner, f"purged ({each.purge.reason})" if each.purge else "frozen")
        for each in listed
    ]
    return Outcome({"versions": listed}, aligned(rows) or "There are no versions. Run `chartseal corpus refresh`.")


def _show(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import show
    from chartseal.release import pretty

    shown = show(args.version, open_workspace(args))
    lines = [pretty(shown.manifest).decode() + "Its signature holds."]
    lines += [f"Tenant {ref} is {tenant}." for ref, tenant in shown.tenants.items()]
    if purge := shown.purge:
        lines.append(f"Purged on {purge.at.date()} ({purge.reason}). Successor: {purge.successor or 'none'}.")
    lines += [f"Exported as {each.format} to {each.location}: {each.state}." for each in shown.exports]
    return Outcome(shown, "\n".join(lines))


def _export(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import export

    result = export(args.version, open_workspace(args), args.out, format=args.format, model=args.model)
    lines = [f"Exported {result.version} to {result.location}."]
    lines += [f"  {name}: {count:,} rows" for name, count in result.rows.items()]
    if result.workflows_left_out:
        lines.append(f"The {result.workflows_left_out:,} least frequent workflows were left out.")
    if args.format == "rag" and not result.model:
        lines.append("The texts have no embeddings. To add them and search, give --model Xenova/all-MiniLM-L6-v2.")
    return Outcome(result, "\n".join(lines))


def _search(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import search

    matches = search(args.version, args.query, open_workspace(args), count=args.n)
    return Outcome({"matches": matches}, aligned((f"{match.similarity:.3f}", match.text) for match in matches))


def _evaluate(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import evaluate

    result = evaluate(args.version, open_workspace(args), rankers={name: _ranker(name) for name in args.ranker})
    return Outcome(result, result.table())


def _ranker(name: str) -> "Ranker":
    home, _, function = name.rpartition(":")
    try:
        found = runpy.run_path(str(Path(home))) if home.endswith(".py") else vars(importlib.import_module(home))
        ranker: Ranker = found[function]
    except Exception as error:
        raise InputError(
            f"--ranker {name} cannot be loaded ({type(error).__name__}). Give FILE.py:FUNCTION or MODULE:FUNCTION."
        ) from None
    return ranker


def _erase(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import erase

    purged = erase(open_workspace(args), user=args.user, patient=args.patient)
    lines = _purged(purged) or [f"No version holds a {'user' if args.user else 'patient'} with that id."]
    return Outcome(purged, "\n".join([*lines, "Later refreshes will leave that id out."]))


def _drop(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import drop

    purged = drop(args.version, open_workspace(args))
    return Outcome(purged, "\n".join(_purged(purged)))


def _log(args: argparse.Namespace) -> Outcome:
    from chartseal.corpus import access_log, consent_history
    from chartseal.corpus.store.database import as_json
    from chartseal.release import timestamp

    if args.consent:
        history = consent_history(open_workspace(args))
        rows = [
            (timestamp(c.approved_at), c.tenant, f"in: {as_json(c.scope)}" if c.enabled else "out", c.approved_by)
            for c in history
        ]
        return Outcome({"consents": history}, aligned(rows) or "No tenant has opted in.")
    entries = access_log(open_workspace(args), last=max(args.n, 1))
    lines = [
        (timestamp(e.at), e.actor, e.action, e.version or "", as_json(e.detail) if e.detail else "") for e in entries
    ]
    return Outcome({"entries": entries}, aligned(lines))


def _purged(purged: "Purged") -> list[str]:
    lines = [f"Purged {old}." + (f" Its successor is {new}." if new else "") for old, new in purged.successors.items()]
    for each in purged.exports:
        missing = f"The export at {each.location} was no longer there. If it was moved, delete it yourself."
        lines.append(missing if each.state == "missing" else f"Deleted the export at {each.location}.")
    return lines + ["Tell whoever holds a copy to delete it."] * bool(purged.exports)
