"""The markers' work, gathered for the recall audit. Every marker's spans on a note count."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from chartseal import atomic
from chartseal.build.audit import Scored, audit_score
from chartseal.build.marks import MarkedNote
from chartseal.errors import BusyError, RefusedError
from chartseal.release import Recall
from chartseal.web import database, readings
from chartseal.workspace import Workspace, audits


class Progress(NamedTuple):
    """`marked` counts notes with at least one marker, `twice` those with more, and `spans` the fullest markings."""

    attempt: audits.Attempt
    notes: int
    marked: int = 0
    twice: int = 0
    spans: int = 0
    recall: Recall | None = None
    training_file: Path | None = None


def progress(workspace: Workspace) -> list[Progress]:
    """The newest attempt first."""
    with workspace.registry() as registry:
        attempts = audits.attempts(registry)
    found = []
    for attempt in reversed(attempts):
        if attempt.scored_at:
            tries = sum(other.language == attempt.language and other.id <= attempt.id for other in attempts)
            recall = Recall.of(attempt.found or 0, attempt.spans or 0, tries, attempt.recogniser or "")
            file = _training_file(workspace, attempt.id)
            found.append(Progress(attempt, attempt.notes, recall=recall, training_file=file if file.exists() else None))
        else:
            sizes = [[len(marked.spans or ()) for marked in each] for each in _marked(workspace, attempt.id)]
            marked = [each for each in sizes if each]
            twice = sum(len(each) > 1 for each in marked)
            found.append(Progress(attempt, len(sizes), len(marked), twice, sum(map(max, marked))))
    return found


def score(workspace: Workspace, attempt: int, by: str, address: str = "", *, keep: bool = False) -> Scored:
    """Scoring erases the sample. With `keep`, a failed audit's marked notes are written out for `chartseal train`."""
    with workspace.exclusive(_busy):
        by_note = _marked(workspace, attempt)
    if not by_note or not all(by_note):
        raise RefusedError("This audit has been scored already, or some of its notes have not been marked.")
    (scored,) = audit_score([marked for each in by_note for marked in each], workspace)
    file = _training_file(workspace, attempt) if keep and not scored.recall.passed else None
    with database.writing(workspace) as db:
        database.log(db, by, "audit scored", f"{scored.language}, attempt {attempt}", address)
        if file:
            database.log(db, by, "marked notes kept", file.name, address)
    if file:
        file.parent.mkdir(exist_ok=True)
        atomic.write(file, msgspec.json.Encoder().encode_lines([_row(each) for each in by_note]))
    return scored


def _marked(workspace: Workspace, attempt: int) -> list[list[MarkedNote]]:
    """For each note of an open sample, what each of its markers handed in."""
    with workspace.registry() as registry:
        sample = audits.sample(registry, attempt)
    query = "SELECT marks FROM readings WHERE purpose = 'audit' AND note = ? AND state = 'done' ORDER BY handle"
    with database.reading(workspace) as db:
        return [
            [
                MarkedNote(note.ref.hex(), note.text, note.language, readings.decode_marks(marks))
                for (marks,) in db.execute(query, (note.ref,))
            ]
            for note in sample
        ]


def _row(marked: list[MarkedNote]) -> dict[str, object]:
    spans = sorted({span for each in marked for span in each.spans or ()})
    return {
        "id": marked[0].id,
        "text": marked[0].text,
        "spans": [{"start": start, "end": end, "label": label} for start, end, label in spans],
    }


def _training_file(workspace: Workspace, attempt: int) -> Path:
    return workspace.vault / "audits" / f"marked-{attempt}.jsonl"


def _busy() -> None:
    raise BusyError("A build or a withdrawal is running in this workspace. Score the audit when it has ended.")
