-- Format 2: merging by history, and saves from an editor that had not reloaded.

-- A cache that lets the next merge of a trace start where the last one ended. It holds text.
CREATE TABLE checkpoints (trace_id TEXT PRIMARY KEY, data BLOB NOT NULL);

-- The versions that Noema has written over in a note's file since an editor last saved it.
CREATE TABLE overwritten (
    n INTEGER PRIMARY KEY,
    trace_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    parents TEXT NOT NULL,
    seen TEXT NOT NULL
);
CREATE INDEX overwritten_by_trace ON overwritten (trace_id);

-- The last save of a note, if it came from a stale buffer. `time` is in milliseconds since 1970.
CREATE TABLE stale_saves (
    trace_id TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    time INTEGER NOT NULL
) WITHOUT ROWID;

-- The diverged heads that a note shows a part of.
ALTER TABLE traces ADD COLUMN included TEXT NOT NULL DEFAULT '';

-- A running node asks every second, to say when a divergence appears.
CREATE INDEX traces_diverged ON traces (id) WHERE diverged != '';
