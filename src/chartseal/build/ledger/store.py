"""Keep events that are signed by a trusted key and follow an event that is already kept. Never change one.

An event's own signature leaves out its unit, stage and time, so whoever holds a release could alter those and send it
again. Each batch is therefore signed as a whole, by a key that is valid today.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from sqlite3 import Connection

from chartseal.build.ledger.protocol import Receipt
from chartseal.errors import InputError, RefusedError
from chartseal.release import Event, Trust, layout, timestamp
from chartseal.release.ledger import NO_EVENT, SIGNED_BYTES
from chartseal.release.signing import signature_holds, sshsig_key
from chartseal.release.unit import UNIT_ID
from chartseal.verify.chains import event_time, is_canonical, link_fault, read_event
from chartseal.verify.findings import MESSAGES
from chartseal.workspace import database

_SCHEMA = """
CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    unit_id TEXT NOT NULL,
    digest BLOB NOT NULL,
    received_at TEXT NOT NULL,
    line BLOB NOT NULL,
    UNIQUE (unit_id, digest)
);
CREATE TRIGGER no_update BEFORE UPDATE ON events BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER no_delete BEFORE DELETE ON events BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
"""


class Store:
    """The trust file is read for each batch, so keys can rotate while the endpoint runs."""

    def __init__(self, path: Path, trust_file: Path) -> None:
        self._path, self._trust_file = path, trust_file
        self._writing = threading.Lock()
        Trust.load(trust_file)
        with _connect(path):
            pass

    def append(self, batch: bytes, signature: bytes) -> Receipt:
        trust, now = Trust.load(self._trust_file), datetime.now(UTC).replace(microsecond=0)
        public = sshsig_key(batch, signature)
        sender = trust.holding(public) if public else None
        if sender is None or sender.role == "clinician" or not sender.valid_at(now):
            raise RefusedError("The batch is not signed by an enclave or system key that this ledger trusts today.")
        if batch[-1:] not in (b"", b"\n"):
            raise RefusedError("The batch does not end in a newline.")
        lines, stored = batch.split(b"\n")[:-1], 0
        rules, received = _Rules(trust), timestamp(now)
        with self._writing, _connect(self._path) as db:
            db.execute("PRAGMA synchronous = EXTRA")
            for number, line in enumerate(lines, 1):
                unit_id, digest = line[-38:-2].decode("ascii", "replace"), sha256(line).digest()
                if _find(db, unit_id, digest):
                    continue
                if fault := rules.fault(db, line):
                    raise RefusedError(f"Line {number} of the batch: {MESSAGES[fault]} ({fault}). Nothing was stored.")
                db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", (unit_id, digest, received, line))
                stored += 1
        return Receipt(stored, len(lines) - stored)


def stored_events(path: Path, unit_id: str | None = None) -> Iterator[bytes]:
    """Lines in the order of their arrival. The store is locked only for a page at a time."""
    if not path.is_file():
        raise InputError(f"{path} is not a ledger store. `chartseal ledger serve` makes one.")
    last, only = 0, "AND unit_id = :unit" if unit_id else ""
    query = f"SELECT number, line FROM events WHERE number > :last {only} ORDER BY number LIMIT 10000"
    while True:
        with _connect(path) as db:
            page = db.execute(query, {"last": last, "unit": unit_id}).fetchall()
        if not page:
            return
        yield from (line + b"\n" for _, line in page)
        last = page[-1][0]


class _Rules:
    """A unit begins a new chain in each release, so its stored events form a tree. `withdraw` ends a branch."""

    def __init__(self, trust: Trust) -> None:
        self._keys = {key.key_id: (key, key.raw) for key in trust.keys}

    def fault(self, db: Connection, line: bytes) -> str | None:
        if len(line) >= layout.MAX_EVENT_BYTES or not (read := read_event(line)):
            return "event_malformed"
        event, signed = read
        if not is_canonical(event, line):
            return "event_not_canonical"
        if not UNIT_ID.fullmatch(event.unit_id):
            return "unit_id"
        return self._signer_fault(event, signed) or _chain_fault(db, event)

    def _signer_fault(self, event: Event, signed: bytes) -> str | None:
        if event.actor.key_id not in self._keys:
            return "key_unknown"
        key, public = self._keys[event.actor.key_id]
        if key.role != event.actor.kind or (key.role == "clinician" and event.stage in ("release", "withdraw")):
            return "key_role"
        if not (time := event_time(event.ts)) or not key.valid_at(time):
            return "key_validity"
        return None if signature_holds(public, signed, SIGNED_BYTES) else "event_signature"


def _chain_fault(db: Connection, event: Event) -> str | None:
    if event.seq == 0:
        return link_fault(event, 0, NO_EVENT, None)
    prev = bytes.fromhex(event.prev)
    read = read_event(_find(db, event.unit_id, prev))
    if read is None or read[0].stage == "withdraw":
        return "chain_broken"
    return link_fault(event, read[0].seq + 1, prev, read[0].output_digest)


def _find(db: Connection, unit_id: str, digest: bytes) -> bytes:
    row = db.execute("SELECT line FROM events WHERE unit_id = ? AND digest = ?", (unit_id, digest)).fetchone()
    return bytes(row[0]) if row else b""


def _connect(path: Path) -> AbstractContextManager[Connection]:
    return database.connect(path, [_SCHEMA])
