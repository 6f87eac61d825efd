-- Embeddings of passages. They are local and derived. `digest` is of the text that was embedded,
-- and `vector` is float32, of length 1. Ids are never used again, so that caches can follow.
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    trace_id TEXT NOT NULL,
    slot INTEGER NOT NULL,
    model TEXT NOT NULL,
    digest TEXT NOT NULL,
    vector BLOB NOT NULL
);
CREATE INDEX vectors_by_trace ON vectors (trace_id);
CREATE INDEX vectors_by_text ON vectors (digest);

-- Which text of each trace its vectors are of.
CREATE TABLE embedded (trace_id TEXT PRIMARY KEY, model TEXT NOT NULL, digest TEXT NOT NULL) WITHOUT ROWID;

-- What each consolidation did, so that it can be undone. It holds ids and no text.
CREATE TABLE runs (run TEXT NOT NULL, trace_id TEXT NOT NULL, was TEXT NOT NULL, became TEXT NOT NULL);
