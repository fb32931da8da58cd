import argparse
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chartseal.cli.ledger import add_ledger
from chartseal.cli.outcome import Outcome, add_workers, add_workspace
from chartseal.cli.progress import progress_bar
from chartseal.cli.unlock import open_workspace
from chartseal.release.layout import PACK_ABOVE

if TYPE_CHECKING:
    from chartseal.build.summary import Account, BuildSummary


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler: tls://HOST:PORT, or tcp:// on loopback")


def add_options(parser: argparse.ArgumentParser) -> None:
    """Those that `enclave run` takes too."""
    add_sources(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="RELEASE", help="a new folder")
    parser.add_argument("--vocabulary", type=Path, metavar="DIR", help="an unzipped Athena download")
    parser.add_argument("--draft", action="store_true", help="include notes with no audit, for use inside the hospital")
    parser.add_argument("--strict", action="store_true", help="stop at the first record that cannot be read")
    parser.add_argument("--release-time", type=moment, metavar="T", help="such as 2027-01-31T00:00:00Z (default: now)")
    parser.add_argument(
        "--pack-above",
        type=int,
        default=PACK_ABOVE,
        metavar="N",
        help="pack a release of more units into tar shards (default: %(default)s)",
    )
    add_ledger(parser)


def options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments that `add_options` stands for."""
    names = ("vocabulary", "workers", "draft", "strict", "release_time", "ledger", "pack_above")
    return {name: getattr(args, name) for name in names}


def add_sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a file, a folder, a zip or a URL")
    add_workspace(parser)
    parser.add_argument("--policy", type=Path, metavar="FILE", help="another licence's policy (default: W/policy.toml)")
    add_workers(parser)


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text)


def run(args: argparse.Namespace) -> Outcome:
    from chartseal.build.pipeline import build

    workspace = open_workspace(args)
    with progress_bar() as progress:
        summary = build(args.sources, workspace, args.out, cluster=args.cluster, progress=progress, **options(args))
    return Outcome(summary, describe(summary, args.out))


def describe(summary: "BuildSummary", out: Path) -> str:
    manifest, people, diagnoses = summary.manifest, summary.people, summary.diagnoses
    lines = [
        f"Built and verified {'a draft of ' * manifest.draft}release {manifest.number} in {out}: "
        f"{manifest.unit_count:,} units of {people.released:,} people ({people.suppressed:,} suppressed).",
        f"Risk       k = {people.smallest_class}, l = {people.least_diverse_class} over {people.classes:,} classes; "
        f"highest {manifest.risk.rho_max:.1%}, average {manifest.risk.rho_avg:.1%}",
        *_account("Records", summary.records),
        *(_account("Notes", summary.notes) if summary.notes.read else ()),
        f"Diagnoses  {diagnoses.kept:,} kept, {diagnoses.lifted:,} rolled up, {diagnoses.dropped:,} dropped",
    ]
    if summary.vocabulary == "none":
        lines.append(
            "Mapped     nothing: with no --vocabulary, rows have only their source codes, are not routed by domain, "
            "and rare diagnoses roll up by ICD-10 alone."
        )
    else:
        shares = (f"{domain} {each.coverage:.1%}" for domain, each in summary.coverage_before_roll_up.items())
        lines.append(f"Mapped     {', '.join(shares)}")
    if summary.skipped_files:
        lines.append(f"Skipped    {len(summary.skipped_files):,} files that are not data (--json lists them)")
    if summary.rejected_file:
        lines.append(f"Rejected records are in {summary.rejected_file}, with file, line and reason.")
    if any("audit" in line.reason for line in summary.notes.lines):
        lines.append("To release the notes, measure recall first: see `chartseal audit sample --help`.")
    if manifest.draft:
        lines.append("A draft is for use inside the hospital. `chartseal verify` refuses it.")
    return "\n".join([*lines, f"The privacy officer's report is {out / 'REPORT.html'}."])


def _account(name: str, account: "Account") -> list[str]:
    totals = f"{account.read:,} read, {account.released:,} released"
    return [
        f"{name:<11}{totals}",
        *(f"{count:>18,} {outcome}: {reason}" for outcome, reason, count in account.reasons()),
    ]
