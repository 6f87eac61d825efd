-- The index. All of it is derived from the log, and is rebuilt when its rules change.

CREATE TABLE traces (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    area TEXT NOT NULL,
    claim TEXT NOT NULL,            -- the wanted path, within its area
    claim_key TEXT NOT NULL,        -- the same from the root, case-folded
    path TEXT NOT NULL,             -- the path that it gets, from the root
    displaced INTEGER NOT NULL DEFAULT 0,
    digest TEXT NOT NULL,
    shown TEXT NOT NULL,
    diverged TEXT NOT NULL,
    locked_by TEXT NOT NULL,
    changed INTEGER NOT NULL,
    title TEXT NOT NULL,
    type TEXT NOT NULL,
    tags TEXT NOT NULL,
    tier TEXT NOT NULL,
    author TEXT NOT NULL,
    origin TEXT NOT NULL,
    created TEXT NOT NULL,
    updated TEXT NOT NULL,
    project TEXT NOT NULL,
    status TEXT NOT NULL,           -- pending, rejected, quarantined, or empty
    sensitivity TEXT NOT NULL,
    valid_from TEXT NOT NULL,
    valid_until TEXT NOT NULL,
    source TEXT NOT NULL,
    vouched INTEGER NOT NULL,       -- approved: a person wrote or accepted it
    warning TEXT NOT NULL
);
CREATE INDEX traces_by_claim ON traces (claim_key);
CREATE INDEX traces_displaced ON traces (n) WHERE displaced;
CREATE INDEX traces_by_status ON traces (status) WHERE status != '';
CREATE INDEX traces_by_update ON traces (updated, changed);

CREATE TABLE texts (n INTEGER PRIMARY KEY, text TEXT NOT NULL);

-- Tags, entities, files, the names that a trace answers to, and the traces that it points at.
CREATE TABLE labels (
    kind TEXT,
    value TEXT,
    trace INTEGER,
    PRIMARY KEY (kind, value, trace)
) WITHOUT ROWID;
CREATE INDEX labels_by_trace ON labels (trace);

-- The rowid is `traces.n << 16`, plus 0 for the title and frontmatter or the passage's number.
CREATE VIRTUAL TABLE passages USING fts5 (
    title,
    body,
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
);
