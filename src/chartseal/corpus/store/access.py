"""An open corpus. Whatever reads from it commits an entry to the access log first."""

import getpass
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from chartseal.corpus import settings as corpus_settings
from chartseal.corpus.settings import Settings
from chartseal.corpus.store.database import Database, as_json, insert_row, sqlite
from chartseal.errors import BusyError, InputError
from chartseal.release import timestamp
from chartseal.workspace import Workspace

Place = Workspace | Path | str


@dataclass(frozen=True)
class Corpus:
    workspace: Workspace
    settings: Settings
    db: Database
    actor: str
    vault: Path
    """This store's own folder in the vault."""

    def log(self, action: str, version: str | None = None, **detail: object) -> None:
        """Called outside any transaction, so that no rollback can take the entry back."""
        with self.db.transaction():
            insert_row(
                self.db,
                "ml_access_log",
                actor=self.actor,
                action=action,
                snapshot_version=version,
                detail=as_json(detail),
            )


@contextmanager
def opened(
    place: Place, actor: str | None = None, *, lock: Literal["wait", "try", "none"] = "wait"
) -> Iterator[Corpus]:
    """One command at a time holds the lock, and a killed one lets go of it. `actor` defaults to the login name."""
    workspace = Workspace.of(place)
    settings = corpus_settings.load(workspace)
    home = workspace.vault / "corpus"
    home.mkdir(0o700, exist_ok=True)
    with ExitStack() as stack:
        if lock != "none":
            import filelock

            try:
                stack.enter_context(filelock.FileLock(home / "lock", mode=0o600).acquire(blocking=lock == "wait"))
            except filelock.Timeout:
                raise BusyError("Another command is changing the corpus. Try again when it has finished.") from None
        if settings.store.url:
            from chartseal.corpus.store import postgresql

            db = stack.enter_context(postgresql.connect(settings.store.url))
        else:
            db = stack.enter_context(sqlite(home / "corpus.sqlite"))
        vault = home / _store_id(db, workspace)
        vault.mkdir(0o700, exist_ok=True)
        yield Corpus(workspace, settings, db, actor or _login(), vault)


def now() -> str:
    return timestamp(datetime.now(UTC))


def named(name: str | None, what: str) -> str:
    name = (name or "").strip()
    if not name or len(name) > 200 or not name.isprintable():
        raise InputError(f"{what} needs a name of 1 to 200 printable characters.")
    return name


def _store_id(db: Database, workspace: Workspace) -> str:
    fingerprint = workspace.keys.mac("corpus", "store")[:16].hex()
    while not (found := db.execute("SELECT store_id, key_fingerprint FROM ml_store")):
        with db.transaction():
            db.execute(
                "INSERT INTO ml_store VALUES (1, ?, ?) ON CONFLICT DO NOTHING", secrets.token_hex(8), fingerprint
            )
    if found[0][1] != fingerprint:
        raise InputError("This store belongs to another workspace. Use that workspace, or a database of its own.")
    return str(found[0][0])


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user with no name.
        return "unnamed"
