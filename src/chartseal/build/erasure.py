"""After a withdrawal, the vault keeps no identified copy of what was withdrawn.

The registry and the vault's files are brought in line with what has been withdrawn, so each step can be repeated.
"""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import msgspec

from chartseal import atomic
from chartseal.sources.store import forget_text
from chartseal.workspace import Workspace
from chartseal.workspace.derivations import text_ref
from chartseal.workspace.notes import StoredNote, note_ref
from chartseal.workspace.people import WITHDRAWN, forget_notes_of_withdrawn

_IN_FORCE = f"SELECT 1 FROM units WHERE unit_id = ? AND revoked_at IS NULL AND person NOT IN ({WITHDRAWN})"


def erase_attributed(workspace: Workspace) -> list[Path]:
    """Erase what can be told by its person, unit or text. Returns the files of notes that could not be read."""
    with workspace.registry() as db:
        texts = {text for (text,) in db.execute("SELECT text FROM withdrawn_texts")}
        _erase_notes(db, workspace, texts)
        drawn = {ref for (ref,) in db.execute(f"SELECT ref FROM audit_notes WHERE person IN ({WITHDRAWN})")}
        for file in [*workspace.vault.glob("video/*"), *workspace.vault.glob("openings/*")]:
            if not db.execute(_IN_FORCE, (file.name.partition(".")[0],)).fetchone():
                file.unlink()
    ids = {ref.hex() for ref in drawn}

    def is_withdrawn(row: dict[str, Any]) -> bool:
        """Label Studio nests a note under `data`, and can replace its id."""
        note, keys = row.get("data", row), workspace.keys
        text = note.get("text", "")
        return note.get("id") in ids or note_ref(keys, text) in drawn or text_ref(keys, text) in texts

    files = sorted(path for path in workspace.vault.glob("audits/**/*") if path.is_file()) if texts or drawn else []
    return [file for file in files if not _drop_rows(file, is_withdrawn)]


def erase_unattributed(workspace: Workspace, records: Sequence[str]) -> None:
    """Nothing says whose a rejected record, a cached transcript or a build's scratch file is. A build remakes them."""
    forget_text(workspace.vault / "cache")
    for name in ("rejected", "work"):
        with suppress(FileNotFoundError):
            shutil.rmtree(workspace.vault / name)
    # An opening also holds the records that made no row, which the registry does not list.
    spelt = [msgspec.json.encode(key).decode() for key in records]
    for opening in workspace.vault.glob("openings/*.json") if records else ():
        content = opening.read_bytes()
        if any(msgspec.json.encode(key)[1:-1] in content for key in spelt):
            opening.unlink()


def _erase_notes(db: Connection, workspace: Workspace, texts: set[bytes]) -> None:
    forget_notes_of_withdrawn(db)
    for table, erase in {"reviews": "DELETE FROM reviews", "audit_notes": "UPDATE audit_notes SET note = NULL"}.items():
        query = f"SELECT note FROM {table} WHERE note IS NOT NULL AND person IN (SELECT person FROM withdrawn_texts)"
        for note in [StoredNote.decode(content) for (content,) in db.execute(query)]:
            if text_ref(workspace.keys, note.text) in texts:
                db.execute(f"{erase} WHERE ref = ?", (note.ref,))


def _drop_rows(file: Path, is_withdrawn: Callable[[dict[str, Any]], bool]) -> bool:
    """People mark a sample in place, so the other notes stay as they are. False if it is no file of notes."""
    try:
        content = file.read_text("utf-8-sig")
        is_array = content.lstrip().startswith("[")
        rows = msgspec.json.decode(content) if is_array else msgspec.json.Decoder().decode_lines(content)
        kept = [row for row in rows if not is_withdrawn(row)]
    except (ValueError, msgspec.DecodeError, AttributeError, TypeError, RecursionError):
        return False
    if len(kept) < len(rows):
        atomic.write(file, msgspec.json.encode(kept) if is_array else msgspec.json.Encoder().encode_lines(kept))
    return True
