"""`chartseal withdraw`."""

import argparse
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from chartseal.cli.ledger import add_ledger
from chartseal.cli.outcome import Outcome, add_workspace
from chartseal.cli.unlock import open_workspace
from chartseal.errors import InputError

if TYPE_CHECKING:
    from chartseal.build.withdrawal import Withdrawal

# A column's name, a spreadsheet's `sep=` line, or an empty line.
_HEADING = re.compile(
    r"(?i)(?:(?:patient(?:en)?|person|record|subject|mrn|pat|medical|hospital|nhs|source|value|resource|id|identifier"
    r"|number|num|no|nummer|nr|key|reference|ref)s?[ _.#-]{0,2}){0,4}|sep="
)
# Two words, which no id has outside the system in SYSTEM|VALUE.
_TITLE = re.compile(r"(?=[^|]*$).*?[^\W\d_]{4}\W* [^\W\d_]{2}")
_PROBLEMS = {
    "unmatched": "matches nothing that {}. Check it. Should it turn up in a later build, it will be left out.",
    "ambiguous": "matches several patients, so none was withdrawn. Give it as Patient/ID or SYSTEM|VALUE, "
    "or add --all-matches.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--patient",
        metavar="ID",
        help="an id or identifier from the sources; can be repeated",
        action="append",
        default=[],
    )
    parser.add_argument(
        "--record", metavar="TYPE/ID", help="such as Encounter/42; can be repeated", action="append", default=[]
    )
    parser.add_argument("--patients", type=Path, metavar="FILE", help="a file with one patient's id on each line")
    parser.add_argument("--records", type=Path, metavar="FILE", help="a file with one record on each line")
    parser.add_argument("--all-matches", action="store_true", help="withdraw every patient who shares an id")
    add_workspace(parser)
    add_ledger(parser)


def run(args: argparse.Namespace) -> Outcome:
    from chartseal.build.withdrawal import withdraw

    given = {
        "patient": _given("--patient", args.patient, args.patients),
        "record": _given("--record", args.record, args.records),
    }
    done = withdraw(
        open_workspace(args),
        patients=[name for _, name in given["patient"]],
        records=[key for _, key in given["record"]],
        all_matches=args.all_matches,
        ledger=args.ledger,
        on_wait=lambda: print("Waiting for another command in this workspace.", file=sys.stderr),
    )
    return Outcome(done, _describe(done, given), done.ok)


def _given(option: str, ids: list[str], file: Path | None) -> list[tuple[str, str]]:
    """Each id, after the words by which a message can point to it without repeating it."""
    given = [(f"{option} number {number}" if len(ids) > 1 else option, name) for number, name in enumerate(ids, 1)]
    if file is None:
        return given
    import pyarrow as pa

    from chartseal.sources.cells import ids as plain_ids
    from chartseal.tables.layout import check_utf8, whole_lines

    with file.open("rb") as stream:
        content = b"".join(whole_lines(stream, str(file)))
    check_utf8(content, str(file), 1)
    cells = [line.strip().strip(",;").strip('"').strip() for line in content.decode().splitlines()]
    header = next((at for at, cell in enumerate(cells) if cell not in ("", "sep=") and _HEADING.fullmatch(cell)), 0)
    cells[:header] = ["" if _TITLE.match(cell) else cell for cell in cells[:header]]
    listed = [(f"{file}, line {line}", cell) for line, cell in enumerate(cells, 1) if not _HEADING.fullmatch(cell)]
    for where, cell in listed:
        if re.search(r"[,;\t]", cell):
            raise InputError(f"{where}: more than one column. Save the ids alone, one on each line, with no title.")
    if not listed:
        raise InputError(f"{file} holds no id.")
    spelt = plain_ids(pa.array([cell for _, cell in listed]), str(file)).to_pylist()
    return given + [(where, plain or cell) for (where, cell), plain in zip(listed, spelt, strict=True)]


def _describe(done: "Withdrawal", given: dict[str, list[tuple[str, str]]]) -> str:
    withdrawn = sum(request.outcome == "withdrawn" for request in done.requests)
    lines = [f"Withdrew {withdrawn:,} of {len(done.requests):,}. Later builds leave them out."] if withdrawn else []
    for listed in done.lists:
        if listed.added:
            lines.append(
                f"Licence {listed.licence}: {listed.added:,} more units are revoked, {listed.units:,} in all. Send "
                f"{listed.file} (list {listed.number}) and its .sig, to be purged by {listed.purge_by[:10]}."
            )
    if withdrawn and not any(listed.added for listed in done.lists):
        lines.append("No released unit was left to revoke, so no revocation list has changed.")
    lines += [f"{file} cannot be read as notes, so nothing in it was erased. Check it." for file in done.unread]
    for request in done.requests:
        if request.outcome != "withdrawn":
            problem = _PROBLEMS[request.outcome].format("was read" if request.kind == "patient" else "was released")
            where, name = given[request.kind][request.position - 1]
            # Without a known header below it, a title cannot be told from a mistyped id, so it is never passed over.
            if request.outcome == "unmatched" and not where.startswith("--") and _reads_as_words(name):
                problem += " If this line is a title or a column's name, remove it."
            lines.append(f"{where}: {problem}")
    return "\n".join(lines)


def _reads_as_words(cell: str) -> bool:
    return "|" not in cell and bool(re.search(r"^[^\d/]+$|[^\W\d_]{4}\W* ", cell))
