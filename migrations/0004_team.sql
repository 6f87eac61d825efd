-- Who belongs to the team, and which events have no effect because of their author. Both are
-- derived from the log.
CREATE TABLE members (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,             -- writer, reader, revoked or unadmitted
    key TEXT NOT NULL,
    certificate TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    admitted_by TEXT NOT NULL,
    box TEXT NOT NULL               -- the public key that team keys are sealed to
) WITHOUT ROWID;
CREATE INDEX members_by_fingerprint ON members (fingerprint);

CREATE TABLE barred (hash TEXT PRIMARY KEY, reason TEXT NOT NULL) WITHOUT ROWID;

-- Invitations made on this node, by the SHA-256 of their secret.
CREATE TABLE invitations (
    digest TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    expires INTEGER NOT NULL,
    used INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
