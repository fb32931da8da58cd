-- The registry, format 1. Patients and records appear only as keyed digests; the two tables of notes hold text.

CREATE TABLE people (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    ref BLOB NOT NULL,  -- what the date offset, the split and the released ids are derived from
    withdrawn INTEGER NOT NULL DEFAULT 0,
    held_out INTEGER NOT NULL DEFAULT 0  -- an evaluation task came from them, so they stay out of training
);
-- Keys and matched identifiers. Two patients with one alias are one person.
CREATE TABLE aliases (alias BLOB PRIMARY KEY, person INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX aliases_by_person ON aliases (person);
-- Every id by which the hospital might ask for a patient. Several people can share one.
CREATE TABLE handles (person INTEGER, handle BLOB, PRIMARY KEY (person, handle)) WITHOUT ROWID;
CREATE INDEX handles_by_handle ON handles (handle);
-- Ids that were withdrawn before any patient had them.
CREATE TABLE awaited_handles (handle BLOB PRIMARY KEY) WITHOUT ROWID;
-- What a withdrawn patient is recognised by under another key. `birth` is empty where it is unknown.
CREATE TABLE identifiers (
    person INTEGER, value BLOB, system BLOB, birth BLOB, PRIMARY KEY (person, value, system, birth)
) WITHOUT ROWID;
CREATE INDEX identifiers_by_value ON identifiers (value);
CREATE TABLE withdrawn_records (ref BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE withdrawn_texts (person INTEGER, text BLOB, PRIMARY KEY (person, text)) WITHOUT ROWID;
CREATE TABLE derivations (person INTEGER NOT NULL, content BLOB NOT NULL);  -- see derivations.py
CREATE INDEX derivations_by_person ON derivations (person);

CREATE TABLE licences (reference TEXT PRIMARY KEY, start TEXT NOT NULL, rows_allotted INTEGER NOT NULL DEFAULT 0);
CREATE TABLE releases (
    id INTEGER PRIMARY KEY,
    licence TEXT NOT NULL,
    number INTEGER NOT NULL,
    draft INTEGER NOT NULL,
    time TEXT NOT NULL,
    edition TEXT NOT NULL,  -- a digest of all that decided its bytes
    manifest_digest TEXT NOT NULL,
    params TEXT NOT NULL,  -- the stages' configurations, as a JSON array
    path TEXT NOT NULL,
    unit_count INTEGER NOT NULL,
    controller TEXT NOT NULL,
    revocations INTEGER NOT NULL,  -- the number of the revocation list that it ships, or 0
    state TEXT NOT NULL DEFAULT 'pending'  -- then 'published' or 'abandoned'
);
-- A row for each release in which a person's profile was set or became coarser.
CREATE TABLE profiles (
    licence TEXT,
    person INTEGER,
    release INTEGER,
    profile TEXT NOT NULL,
    PRIMARY KEY (person, licence, release)
) WITHOUT ROWID;
CREATE TABLE units (
    licence TEXT NOT NULL,
    unit_id TEXT NOT NULL UNIQUE,
    source_ref BLOB NOT NULL,
    person INTEGER NOT NULL,
    first_row INTEGER NOT NULL,
    row_capacity INTEGER NOT NULL,
    records BLOB NOT NULL DEFAULT x'',  -- the ref of each source record that has been in it, end to end
    release INTEGER,  -- the latest that held it, or null if none has; a draft never displaces a release
    chain BLOB,  -- its events in that release, compressed with zlib
    revoked_at TEXT
);
CREATE INDEX units_by_source ON units (source_ref);
CREATE INDEX units_by_person ON units (person);

CREATE TABLE revoked (
    licence TEXT,
    unit_id TEXT,  -- or a task's id, which has no chain here
    revoked_at TEXT NOT NULL,
    chain BLOB,  -- ends in the withdraw event
    params TEXT,  -- that event's configuration
    PRIMARY KEY (licence, unit_id)
);
CREATE TABLE revocation_lists (
    licence TEXT PRIMARY KEY,
    number INTEGER NOT NULL,
    units INTEGER NOT NULL,
    purge_by TEXT NOT NULL,
    document BLOB NOT NULL,
    signature BLOB NOT NULL
);

CREATE TABLE audits (
    id INTEGER PRIMARY KEY,
    language TEXT NOT NULL,
    drawn_at TEXT NOT NULL,
    population BLOB NOT NULL,  -- the ref of each note that could have been drawn, end to end
    scored_at TEXT,
    recogniser TEXT,
    spans INTEGER,
    found INTEGER
);
-- `note` is cleared once its audit is scored. A note in this table is never drawn again.
CREATE TABLE audit_notes (ref BLOB PRIMARY KEY, audit INTEGER, person INTEGER, note BLOB);
CREATE TABLE reviews (
    ref BLOB PRIMARY KEY,
    person INTEGER NOT NULL,
    note BLOB,  -- cleared once decided
    decision TEXT,
    marked TEXT,
    decided_by TEXT,
    decided_at TEXT
);
