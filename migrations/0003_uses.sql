-- How often each trace was read and recalled on this node. It is not synced, and touches no file.

CREATE TABLE uses (
    trace_id TEXT PRIMARY KEY,
    reads INTEGER NOT NULL,
    recalls INTEGER NOT NULL
) WITHOUT ROWID;
