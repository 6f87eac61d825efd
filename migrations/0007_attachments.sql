-- Format 2: attachments, modification times, and files that a node leaves out.

-- `modified` is in milliseconds since 1970. `size` is an attachment's, and 0 for a note.
ALTER TABLE traces ADD COLUMN modified INTEGER NOT NULL DEFAULT 0;
ALTER TABLE traces ADD COLUMN size INTEGER NOT NULL DEFAULT 0;

-- The text of a PDF. It is NULL until the file has been read.
ALTER TABLE texts ADD COLUMN extracted TEXT;

-- Why a write is put off: empty for a failure, or waiting, skipped or ignored.
ALTER TABLE owed ADD COLUMN kind TEXT NOT NULL DEFAULT '';
CREATE INDEX owed_by_kind ON owed (kind);

-- Files and folders on this disk that this node's own settings or a limit keep from syncing.
CREATE TABLE skipped (path TEXT PRIMARY KEY, reason TEXT NOT NULL) WITHOUT ROWID;

-- Where each block stands in each version that has been current here. `digest` names the version.
CREATE TABLE blocks (
    hash TEXT,
    digest TEXT,
    position INTEGER NOT NULL,
    PRIMARY KEY (hash, digest)
) WITHOUT ROWID;
CREATE INDEX blocks_by_digest ON blocks (digest);

CREATE INDEX events_of_attachments ON events (n) WHERE trace_id GLOB 'file--*';
CREATE INDEX traces_by_digest ON traces (digest) WHERE type = 'attachment';
