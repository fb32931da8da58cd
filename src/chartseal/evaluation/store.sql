-- The evaluation store, format 1. Only `drafts` holds text that has not been scrubbed.

CREATE TABLE clinicians (
    handle TEXT PRIMARY KEY,
    pseudonym TEXT NOT NULL UNIQUE,
    licence_digest TEXT NOT NULL UNIQUE,  -- one licence is one person, however many handles they ask for
    details TEXT NOT NULL,
    retired INTEGER NOT NULL DEFAULT 0,
    paused_at TEXT,
    window_from INTEGER NOT NULL DEFAULT 0  -- only later assignments count towards pausing or resuming
);
CREATE TABLE notices (at TEXT NOT NULL, handle TEXT NOT NULL, event TEXT NOT NULL, by TEXT NOT NULL, detail TEXT NOT NULL);

-- The releases that seeds came from, each with the expert opinion that it had attached.
CREATE TABLE sources (digest TEXT PRIMARY KEY, manifest BLOB NOT NULL, opinion BLOB);
CREATE TABLE deliveries (licence TEXT, number INTEGER, digest TEXT NOT NULL, PRIMARY KEY (licence, number));
CREATE TABLE tasks (
    number INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL UNIQUE,
    encounter_id TEXT NOT NULL,
    licence TEXT,  -- null for an imported task, which has no seed and is never delivered
    source TEXT,
    cleared INTEGER NOT NULL,  -- whether its text may be sent to another machine
    state TEXT NOT NULL,
    split TEXT NOT NULL DEFAULT '',
    specialty TEXT NOT NULL,
    language TEXT NOT NULL,
    version INTEGER NOT NULL DEFAULT 0,  -- rises with each step of a clinician's
    edition INTEGER NOT NULL DEFAULT 0,  -- rises while the rubric is reopened, which calls for new ratings
    withdrawn_at TEXT,
    seed TEXT,  -- this and `content` are cleared by a withdrawal
    content TEXT
);
CREATE INDEX tasks_by_state ON tasks (state, specialty, language, split);
CREATE INDEX tasks_by_encounter ON tasks (encounter_id);
CREATE TABLE steps (
    task INTEGER, seq INTEGER, role TEXT, handle TEXT, entry TEXT NOT NULL, event BLOB NOT NULL, PRIMARY KEY (task, seq)
);
CREATE TABLE params (digest TEXT PRIMARY KEY, configuration TEXT NOT NULL);
CREATE TABLE drafts (
    handle TEXT, subject TEXT, tab TEXT, task INTEGER NOT NULL, saved_at TEXT NOT NULL, body TEXT NOT NULL,
    version INTEGER,  -- The task's, if the draft was of the step that the task then waited for.
    UNIQUE (handle, subject, tab)
);
CREATE INDEX drafts_by_task ON drafts (task);

CREATE TABLE models (name TEXT PRIMARY KEY, reference INTEGER NOT NULL, settings TEXT NOT NULL);
CREATE TABLE responses (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL,
    model TEXT,  -- null for an answer that was written to be a control
    wanted INTEGER NOT NULL,  -- how many more raters it needs
    rank REAL NOT NULL,
    confidence REAL,
    abstained INTEGER,
    cut_short INTEGER NOT NULL DEFAULT 0,
    answer TEXT NOT NULL,
    UNIQUE (task, model)
);
CREATE INDEX responses_waiting ON responses (rank, wanted, task) WHERE wanted > 0;
CREATE INDEX responses_by_model ON responses (model, wanted);
CREATE TABLE failures (task INTEGER, model TEXT, reason TEXT NOT NULL, PRIMARY KEY (task, model));
CREATE TABLE controls (
    id INTEGER PRIMARY KEY,
    response INTEGER NOT NULL UNIQUE,
    gold TEXT NOT NULL,
    fixed_by TEXT  -- null where the gold is that of raters who agreed on every item
);
CREATE TABLE assignments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    token TEXT NOT NULL UNIQUE,
    response INTEGER NOT NULL,
    handle TEXT NOT NULL,
    kind TEXT NOT NULL,  -- grade, control or recalibration
    state TEXT NOT NULL,  -- open, done, skipped, lapsed or set_aside
    edition INTEGER NOT NULL,
    given_at TEXT NOT NULL,
    agreement REAL  -- with a control's gold
);
CREATE INDEX assignments_by_response ON assignments (response, handle, edition, state, kind, given_at);
CREATE INDEX assignments_by_rater ON assignments (handle, kind, state, agreement);
CREATE INDEX assignments_open ON assignments (handle) WHERE state = 'open';
-- A rating stops counting when its item is rewritten or removed, or its rater's work is set aside.
CREATE TABLE ratings (
    assignment INTEGER, item TEXT, met INTEGER NOT NULL, counts INTEGER NOT NULL DEFAULT 1, PRIMARY KEY (assignment, item)
) WITHOUT ROWID;
CREATE TABLE verdicts (
    response INTEGER, judge TEXT, item TEXT, met INTEGER NOT NULL, PRIMARY KEY (response, judge, item)
) WITHOUT ROWID;

-- These two follow from the ratings, and are kept up to date so that no page has to read them all.
CREATE TABLE items (
    task INTEGER, item TEXT, alpha REAL, responses INTEGER NOT NULL, raw REAL, status TEXT NOT NULL,
    PRIMARY KEY (task, item)
) WITHOUT ROWID;
CREATE INDEX items_by_status ON items (status, alpha);
CREATE TABLE pairs (
    first TEXT, second TEXT, first_met INTEGER, second_met INTEGER, count INTEGER NOT NULL,
    PRIMARY KEY (first, second, first_met, second_met)
) WITHOUT ROWID;
