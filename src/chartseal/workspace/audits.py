"""The record of recall audits. Every attempt is kept, and no note serves in two."""

from collections.abc import Iterable, Mapping, Set
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import NamedTuple

from chartseal.release import Recall, timestamp
from chartseal.workspace.keys import Keys
from chartseal.workspace.notes import StoredNote, note_ref
from chartseal.workspace.releases import split_refs


class Attempt(NamedTuple):
    """`language` is an `audit_key`. The last four fields are None until it is scored."""

    id: int
    language: str
    drawn_at: str
    notes: int
    scored_at: str | None
    recogniser: str | None
    spans: int | None
    found: int | None


class Standing(NamedTuple):
    """A language's latest audit that bears on this build, and why its notes cannot ship, if they cannot."""

    recall: Recall | None
    obstacle: str


def attempts(db: Connection) -> list[Attempt]:
    size = "(SELECT count(*) FROM audit_notes WHERE audit = audits.id)"
    query = f"SELECT id, language, drawn_at, {size}, scored_at, recogniser, spans, found FROM audits ORDER BY id"
    return [Attempt(*row) for row in db.execute(query)]


def spent(db: Connection) -> frozenset[bytes]:
    return frozenset(ref for (ref,) in db.execute("SELECT ref FROM audit_notes"))


def bar(db: Connection, keys: Keys, texts: Iterable[str]) -> None:
    """Notes that a recogniser was trained on can no longer measure it, even if they are in a sample that is open."""
    db.executemany(
        "INSERT INTO audit_notes (ref) VALUES (?) ON CONFLICT (ref) DO UPDATE SET note = NULL",
        ((note_ref(keys, text),) for text in texts),
    )


def open_attempt(db: Connection, language: str, population: Set[bytes], sample: Iterable[StoredNote]) -> int:
    query = "INSERT INTO audits (language, drawn_at, population) VALUES (?, ?, ?)"
    audit = db.execute(query, (language, timestamp(datetime.now(UTC)), b"".join(sorted(population)))).lastrowid or 0
    rows = ((note.ref, audit, note.person, note.encode()) for note in sample)
    db.executemany("INSERT INTO audit_notes VALUES (?, ?, ?, ?)", rows)
    return audit


def sample(db: Connection, audit: int) -> list[StoredNote]:
    """The notes of an attempt that is still open."""
    rows = db.execute("SELECT note FROM audit_notes WHERE audit = ? AND note IS NOT NULL ORDER BY rowid", (audit,))
    return [StoredNote.decode(note) for (note,) in rows]


def close_attempt(db: Connection, audit: int, recogniser: str, spans: int, found: int) -> Recall:
    query = "UPDATE audits SET scored_at = ?, recogniser = ?, spans = ?, found = ? WHERE id = ?"
    db.execute(query, (timestamp(datetime.now(UTC)), recogniser, spans, found, audit))
    (language,) = db.execute("SELECT language FROM audits WHERE id = ?", (audit,)).fetchone()
    db.execute("UPDATE audit_notes SET note = NULL WHERE audit = ?", (audit,))
    return Recall.of(found, spans, _count(db, language), recogniser)


def standings(
    db: Connection, notes: Mapping[str, Set[bytes]], recogniser: str, min_share: float
) -> dict[str, Standing]:
    """For each language of a build's notes. The audit scored last decides, so a failure undoes an earlier pass."""
    return {language: _standing(db, language, notes[language], recogniser, min_share) for language in sorted(notes)}


def _standing(db: Connection, language: str, notes: Set[bytes], recogniser: str, min_share: float) -> Standing:
    query = "SELECT population, recogniser, spans, found FROM audits WHERE language = ? AND scored_at IS NOT NULL"
    obstacle = "no recall audit in this language"
    for population, audited, spans, found in db.execute(query + " ORDER BY scored_at DESC, id DESC", (language,)):
        if audited != recogniser:
            obstacle = "the recall audit was of another recogniser"
        elif sum(ref in notes for ref in split_refs(population)) < min_share * len(notes):
            obstacle = "the recall audit was drawn from other notes"
        else:
            recall = Recall.of(found, spans, _count(db, language), recogniser)
            return Standing(recall, "" if recall.passed else "the recall audit failed")
    return Standing(None, obstacle)


def _count(db: Connection, language: str) -> int:
    return int(db.execute("SELECT count(*) FROM audits WHERE language = ?", (language,)).fetchone()[0])
