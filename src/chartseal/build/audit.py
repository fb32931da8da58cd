"""The recall audit: a random sample of the corpus, marked by people who cannot see what the recogniser finds."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Literal

import msgspec
from msgspec import Struct

from chartseal import atomic, parallel
from chartseal.build import intake, normalise, tools
from chartseal.build.marks import MarkedNote, read_marked
from chartseal.build.normalised import Survey, load_subjects
from chartseal.build.work import Progress, silent, working
from chartseal.errors import InputError, RefusedError
from chartseal.release import Recall, audit_key, spans_needed
from chartseal.text import ClinicalPrivacyDocument, ClinicalPrivacyResult
from chartseal.workspace import Policy, Workspace, audits, derivations
from chartseal.workspace.notes import Mark, StoredNote, note_ref

DEFAULT_SPANS = 1000

_NOTES_FOR_EACH_SPAN = 3
_BATCH = 16


class Drawn(Struct, frozen=True):
    """`attempt` is None where the language has too few unused notes for an audit to pass."""

    language: str
    attempt: int | None
    notes: int
    of: int
    expected_spans: int


class Sample(Struct, frozen=True):
    """`spans_needed` gives the smallest audit that passes with no miss, with one, and so on."""

    file: Path
    languages: list[Drawn]
    spans_needed: list[int]


class Miss(Struct, frozen=True):
    id: str
    start: int
    end: int


class Scored(Struct, frozen=True):
    language: str
    recall: Recall
    spans_needed: int
    misses: list[Miss]


def audit_sample(
    sources: intake.Sources,
    workspace: Workspace | str | Path,
    out: str | Path | None = None,
    *,
    languages: Sequence[str] = (),
    spans: int = DEFAULT_SPANS,
    file_format: Literal["jsonl", "label-studio"] = "jsonl",
    workers: int | None = 1,
    progress: Progress = silent,
) -> Sample:
    """Draw notes in each language until they should hold `spans` identifiers. The file holds identified text."""
    workspace, sources, needed = Workspace.of(workspace), intake.listed(sources), spans_needed()
    if spans < needed:
        raise InputError(f"An audit of fewer than {needed} spans cannot pass. Ask for {needed} or more.")
    if out and (Path(out).exists() or not Path(out).absolute().parent.is_dir()):
        raise InputError(f"{out} exists, or its folder does not. Choose a new file in an existing folder.")
    with working(workspace, sources, parallel.worker_count(workers), progress) as work:
        taken = intake.read(work, workspace, sources, strict=False)
        folder, summaries = normalise.run(work, taken, workspace.policy, None, datetime.now(UTC).year)
        population, trained_on = Survey.of(summaries).notes, tools.trained_on(workspace.policy)
        with workspace.registry() as db:
            spent, drawn, rows = audits.spent(db), [], []
            for language in languages or sorted(population.keys() - {"und"}):
                fresh = sorted(population.get(language, set()) - spent)
                order = random.SystemRandom().sample(fresh, min(len(fresh), _NOTES_FOR_EACH_SPAN * spans))
                unseen = [note for note in _fetch(db, folder, taken.shards.count, order) if not trained_on(note.text)]
                notes, expected = _enough(unseen, language, workspace.policy, spans)
                attempt = None
                if notes and (languages or expected >= needed):
                    attempt = audits.open_attempt(db, language, population[language], notes)
                    rows += [
                        {"id": note.ref.hex(), "lang": language.partition("/")[0], "text": note.text} for note in notes
                    ]
                drawn.append(Drawn(language, attempt, len(notes), len(population.get(language, ())), expected))
            if not rows:
                raise RefusedError(
                    f"No language has unused notes that should hold the {needed} identifiers an audit needs. Add "
                    "notes, or name a language with --language to draw what there is."
                )
            path = Path(out) if out else _default_path(workspace, drawn, file_format)
            tasks = msgspec.json.encode([{"data": row} for row in rows])
            atomic.write(path, tasks if file_format == "label-studio" else msgspec.json.Encoder().encode_lines(rows))
    return Sample(path, drawn, [spans_needed(misses) for misses in range(5)])


def audit_score(marked: str | Path | Iterable[MarkedNote], workspace: Workspace | str | Path) -> list[Scored]:
    """Score and record each open sample that the marked notes belong to. A sample is scored whole, and once."""
    workspace = Workspace.of(workspace)
    marked = read_marked(marked) if isinstance(marked, str | Path) else list(marked)
    with workspace.exclusive(), workspace.registry() as db:
        samples = {each: audits.sample(db, each.id) for each in audits.attempts(db) if not each.scored_at}
        marks = _by_note(marked, {note.ref: note for notes in samples.values() for note in notes}, workspace)
        scored = []
        for attempt, notes in samples.items():
            if unmarked := sum(note.ref not in marks for note in notes):
                if unmarked == len(notes):
                    continue
                raise InputError(
                    f"{unmarked} of the {len(notes)} notes in the {attempt.language} sample are not marked. Mark them "
                    'all, and give a note that holds no identifier "spans": []. Nothing was recorded.'
                )
            if any(map(tools.trained_on(workspace.policy), (note.text for note in notes))):
                raise InputError("The policy's recogniser was trained on notes of this sample. Draw a fresh one.")
            if notes:
                total, misses = _compare(notes, attempt.language, marks, workspace.policy)
                recall = audits.close_attempt(
                    db, attempt.id, tools.recogniser(workspace.policy), total, total - len(misses)
                )
                scored.append(Scored(attempt.language, recall, spans_needed(len(misses)), misses))
        if not scored:
            raise InputError('No note is marked. Add "spans": [{"start", "end", "label"}] to each line of the sample.')
    return scored


def _fetch(db: Connection, folder: Path, shards: int, order: list[bytes]) -> list[StoredNote]:
    """Also records whose each note is, so that withdrawing its record finds it in the sample."""
    wanted, found, owners = set(order), {}, {}
    for shard in range(shards if order else 0):
        for subject in load_subjects(folder, shard).people:
            for note in (note for case in subject.cases for item in case.items for note in item.notes):
                if note.ref in wanted:
                    owners[subject.number] = subject.derivations
                    found[note.ref] = StoredNote(
                        note.ref, subject.number, note.text, note.language_option, subject.identity
                    )
    derivations.record(db, owners.items())
    return [found[ref] for ref in order]


def _enough(notes: list[StoredNote], audit: str, policy: Policy, spans: int) -> tuple[list[StoredNote], int]:
    """The first notes in which the recogniser finds `spans` identifiers, and how many it finds."""
    expected = 0
    for taken, result in enumerate(_recognise(notes, audit, policy), 1):
        expected += len(result.spans)
        if expected >= spans:
            return notes[:taken], expected
    return notes, expected


def _recognise(notes: Sequence[StoredNote], audit: str, policy: Policy) -> Iterator[ClinicalPrivacyResult]:
    """As a build would, with what the structured data says of each patient."""
    for start in range(0, len(notes), _BATCH):
        documents = [
            ClinicalPrivacyDocument(
                note.ref.hex(), note.text, tools.options(policy, note.language), tools.known(note.identity)
            )
            for note in notes[start : start + _BATCH]
        ]
        spoken = audit == audit_key(audit.partition("/")[0], transcript=True)
        yield from tools.recognise(policy, documents, {document.id for document in documents if spoken})


def _default_path(workspace: Workspace, drawn: list[Drawn], file_format: str) -> Path:
    folder = workspace.vault / "audits"
    folder.mkdir(exist_ok=True)
    first = min(each.attempt for each in drawn if each.attempt)
    return folder / f"sample-{first}.{'json' if file_format == 'label-studio' else 'jsonl'}"


def _by_note(
    marked: list[MarkedNote], sampled: dict[bytes, StoredNote], workspace: Workspace
) -> dict[bytes, list[Mark]]:
    """Several people may have marked one note. Label Studio can replace an id, so the text identifies a note too."""
    by_id = {ref.hex(): ref for ref in sampled}
    marks: defaultdict[bytes, list[Mark]] = defaultdict(list)
    for place, note in enumerate(marked, 1):
        ref = note_ref(workspace.keys, note.text) if note.text else by_id.get(note.id)
        if ref not in sampled:
            cause = "has another text than was drawn" if note.id in by_id else "is in no open sample"
            raise InputError(
                f"Marked note {place} {cause}. Keep each text exactly as drawn; a sample that was scored or trained "
                "on is spent, so draw a new one with `chartseal audit sample`."
            )
        if any(end > len(sampled[ref].text) for _, end, _ in note.spans or ()):
            raise InputError(f"Marked note {place} has a span that ends outside it. Count code points from 0.")
        if note.spans is not None:
            marks[ref] += note.spans
    return marks


def _compare(
    notes: list[StoredNote], audit: str, marks: dict[bytes, list[Mark]], policy: Policy
) -> tuple[int, list[Miss]]:
    """A span is found only if every letter and digit of it is replaced. A note that fails misses all of its own."""
    total, misses = 0, []
    for note, result in zip(notes, _recognise(notes, audit, policy), strict=True):
        covered: Set[int] = {at for span in result.spans if span.action != "keep" for at in range(span.start, span.end)}
        for start, end in _merged(marks[note.ref]):
            if letters := {at for at in range(start, end) if note.text[at].isalnum()}:
                total += 1
                if not letters <= covered:
                    misses.append(Miss(note.ref.hex(), start, end))
    return total, misses


def _merged(marks: list[Mark]) -> list[tuple[int, int]]:
    """Marks that overlap are one identifier. Counting them twice would narrow the bound for nothing."""
    merged: list[tuple[int, int]] = []
    for start, end, _ in sorted(marks):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
