-- The event log, and what this node knows of its peers and its disk.

CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- `n` is the order of arrival. `header` and `signature` are kept as they were received.
-- The columns from `state` on are conclusions, and can be drawn again from the rest.
CREATE TABLE events (
    n INTEGER PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    stream TEXT NOT NULL,
    seq INTEGER NOT NULL,
    trace_id TEXT NOT NULL,
    payload_hash TEXT NOT NULL,
    local INTEGER NOT NULL,
    state TEXT NOT NULL,            -- live, void, or waiting for a parent
    reason TEXT NOT NULL,           -- why it is void
    head INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    content TEXT NOT NULL,          -- stored, broken, lacking, erased or none
    digest TEXT NOT NULL,           -- SHA-256 of the file's text, until it is erased
    header TEXT NOT NULL,
    signature TEXT NOT NULL
);
CREATE INDEX events_by_stream ON events (stream, seq);
CREATE INDEX events_by_trace ON events (trace_id, depth);
CREATE INDEX events_open ON events (trace_id) WHERE head OR state = 'waiting';
CREATE INDEX events_by_payload ON events (substr(payload_hash, 1, 10));
CREATE INDEX events_lacking ON events (n) WHERE content = 'lacking';
CREATE INDEX events_not_live ON events (n) WHERE state != 'live';
CREATE INDEX events_unshared ON events (digest) WHERE local AND head AND depth = 0;

-- A zstd frame. With `base`, that event's payload is its dictionary; `chain` counts the bases.
CREATE TABLE payloads (
    n INTEGER PRIMARY KEY,
    base INTEGER,
    chain INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX payloads_by_base ON payloads (base) WHERE base IS NOT NULL;

CREATE TABLE streams (stream TEXT PRIMARY KEY, key TEXT NOT NULL, origin TEXT NOT NULL) WITHOUT ROWID;

-- Every event that no `prev` names. A forked stream has several.
CREATE TABLE tips (hash TEXT PRIMARY KEY, stream TEXT NOT NULL, seq INTEGER NOT NULL) WITHOUT ROWID;

-- The keys trusted for each cortex. An empty key trusts the next new one, once.
CREATE TABLE pins (cortex_id TEXT, key TEXT, PRIMARY KEY (cortex_id, key)) WITHOUT ROWID;

CREATE TABLE peers (name TEXT PRIMARY KEY, report TEXT NOT NULL) WITHOUT ROWID;

-- Things that `status` tells the user. `until` is in milliseconds since 1970.
CREATE TABLE notices (
    key TEXT PRIMARY KEY,
    subject TEXT NOT NULL,
    reason TEXT NOT NULL,
    until INTEGER NOT NULL
) WITHOUT ROWID;

-- What was last read or written at each path, and the versions that it came from.
CREATE TABLE files (
    path TEXT NOT NULL UNIQUE,
    trace_id TEXT NOT NULL UNIQUE,
    digest TEXT NOT NULL,
    id_key TEXT NOT NULL,
    stamp TEXT NOT NULL,
    claim TEXT NOT NULL,
    parents TEXT NOT NULL,
    seen TEXT NOT NULL
);
CREATE INDEX files_by_digest ON files (substr(digest, 1, 10));

-- Pending writes: traces whose file does not show their state yet.
-- `blocked` says why it could not be written.
CREATE TABLE owed (trace_id TEXT PRIMARY KEY, blocked TEXT NOT NULL DEFAULT '') WITHOUT ROWID;

-- Paths that are left alone: a refused file, one of a mass delete, or one that cannot be read.
CREATE TABLE held (path TEXT PRIMARY KEY, kind TEXT NOT NULL, reason TEXT NOT NULL) WITHOUT ROWID;
