-- The segments that this node has read from each bucket or written to it. `bucket` is its URL, and
-- `mark` changes when the object does. `state` is whole, partial (some events could not be stored
-- yet) or damaged.
CREATE TABLE segments (
    id INTEGER PRIMARY KEY,
    bucket TEXT NOT NULL,
    name TEXT NOT NULL,
    mark TEXT NOT NULL,
    state TEXT NOT NULL,
    events INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    UNIQUE (bucket, name)
);

-- Which events each segment holds, by `events.n`, and whether with their payload.
CREATE TABLE shelved (
    n INTEGER,
    segment INTEGER,
    has_payload INTEGER NOT NULL,
    PRIMARY KEY (n, segment)
) WITHOUT ROWID;
CREATE INDEX shelved_by_segment ON shelved (segment);
CREATE INDEX events_not_here ON events (content) WHERE content IN ('erased', 'lacking', 'offloaded');

-- Traces whose fold waits for a payload in a bucket that could not be reached.
CREATE TABLE deferred (trace_id TEXT PRIMARY KEY) WITHOUT ROWID;
