-- An old index is rebuilt in batches, while the cortex is in use.

-- The traces whose rows were written under older rules. `urgent` ones may come out differently.
CREATE TABLE outdated (trace_id TEXT PRIMARY KEY, urgent INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX outdated_first ON outdated (trace_id) WHERE urgent;

-- Rows from before rules 5 do not say which agents may read them, so none may until they do.
UPDATE traces SET agents = '[]'
WHERE (SELECT CAST(value AS INTEGER) FROM meta WHERE key = 'rules') < 5;
